//! Plugins in Python. Each test builds one component, which is slow, so the SDK's own tests cover the rest.

use std::collections::HashSet;
use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs, io};

use serde_json::{Value, json};

use crate::harness::{Folder, Outcome, WAYS_TO_RUN, assert_same_text, column, python_tool, repository};

/// `contextor plugin VERB project`, with the tools on PATH.
fn plugin(folder: &Folder, verb: &str) -> Outcome {
    let path = env::var_os("PATH").unwrap_or_default();
    let tools = python_tool("componentize-py").parent().unwrap().into();
    let path = env::join_paths([tools].into_iter().chain(env::split_paths(&path))).unwrap();
    Outcome::of(folder.command(&["plugin", verb, "project"]).env("PATH", path))
}

/// A topology that can use the plugin in this file of the repository.
fn with_plugin(source: &str, topology: &str) -> Folder {
    let folder = Folder::with_topology(&format!("plugins: [project]\n{topology}"));
    folder.contextor(&["plugin", "new", "project", "--lang", "python"]).succeeded();
    folder.write("project/plugin.py", fs::read(repository().join(source)).unwrap());
    plugin(&folder, "build").succeeded();
    folder
}

fn readings() -> String {
    let row = |row: u64| {
        let noise = (row.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as f64 / 3e6;
        let value =
            if row % 53 == 7 { String::new() } else { (45.0 + noise + (row / 200 % 5) as f64).to_string() };
        format!("s{},{value},{row}\n", row % 7)
    };
    format!("id,value,at\n{}", (0..2000).map(row).collect::<String>())
}

const READINGS: &str = "sources: { readings: { file: in.csv, fields: { id: text, value: float, at: { type: time, unit: s } }, key: id, time: at } }";

#[test]
fn a_new_project_passes_its_checks_builds_and_runs() {
    let folder = Folder::new();
    folder.contextor(&["plugin", "new", "project", "--lang", "python"]).succeeded();
    let inside = |name: &str, arguments: &[&str]| {
        Outcome::of(Command::new(python_tool(name)).args(arguments).current_dir(folder.path("project")))
    };
    inside("python3", &["-m", "unittest"]).succeeded().said("Ran 1 test");
    inside("mypy", &["--strict", "."]).printed("Success: no issues found in 2 source files");
    inside("ruff", &["check", "."]).printed("All checks passed");
    inside("ruff", &["format", "--check", "."]).succeeded();

    let version = inside("componentize-py", &["--version"]).stdout.trim().replace(' ', "==");
    Outcome::of(folder.command(&["plugin", "build", "project"]).env("PATH", "").env_remove("VIRTUAL_ENV"))
        .exited_with(1)
        .said(&format!(".venv/bin/pip install {version}"));

    plugin(&folder, "build").succeeded().said("Compiling a plugin of").said("Built project 0.1.0");
    let tested = plugin(&folder, "test").succeeded();
    assert!(!tested.stderr.contains("Building") && !tested.stderr.contains("Compiling"), "{}", tested.stderr);
    folder
        .contextor(&["run", "project/topology.yaml"])
        .succeeded()
        .printed("boiler,55.0,2026-01-01T00:02:00Z,52.0\n");
    folder
        .contextor(&["plugins", "project", "--plugins", "project"])
        .printed("count: a whole number, at least 1; default `10`\n      How many readings.");
    let topology = folder.read("project/topology.yaml").replace("field: value", "field: valeu");
    folder.write("project/topology.yaml", topology);
    folder.contextor(&["check", "project/topology.yaml"]).exited_with(2).said("Did you mean `value`?");

    folder.write("project/plugin.py", "import math\nimport no_such_package\n");
    plugin(&folder, "build")
        .exited_with(1)
        .said("it raised ModuleNotFoundError at plugin.py:2: No module named 'no_such_package'");
}

#[test]
fn cusum_equals_the_built_in_byte_for_byte() {
    let folder = with_plugin(
        "sdk/python/examples/cusum.py",
        &format!(
            "vars: {{ use: python-cusum }}
{READINGS}
nodes: {{ drift: {{ from: readings, use: '${{use}}', with: {{ field: value, target: 50, tolerance: 0.7, threshold: 8, sums: true }} }} }}
sinks: {{ out: {{ from: drift, file: '-' }} }}"
        ),
    );
    folder.write("in.csv", readings());
    let expected = folder.run(&["--set", "use=cusum"]).succeeded().stdout;
    assert!(["Z,1,", "Z,-1,", "Z,0,", "Z,,"].iter().all(|signal| expected.contains(signal)));
    for options in WAYS_TO_RUN {
        assert_same_text(&expected, &folder.run(options).succeeded().stdout, &options.join(" "));
    }
    assert_same_text(&expected, &folder.in_legs(&["run", "topology.yaml"], &[333, 1000]).stdout, "in legs");
}

#[test]
fn a_mergeable_window_plugin_equals_built_ins() {
    let folder = with_plugin(
        "sdk/python/examples/spread.py",
        &format!(
            "{READINGS}
nodes:
  python: {{ from: readings, window: &window {{ size: 5m, slide: 1m }}, use: spread, with: {{ field: value }} }}
  extremes: {{ from: readings, window: *window, use: aggregate, with: {{ field: value, functions: [min, max] }} }}
sinks:
  out: {{ from: python, file: '-', format: json }}
  expected: {{ from: extremes, file: extremes.jsonl }}"
        ),
    );
    folder.write("in.csv", readings());
    let straight = folder.run(&[]).succeeded();
    let spread = |row: &Value| row["value_max"].as_f64().unwrap() - row["value_min"].as_f64().unwrap();
    let expected: Vec<f64> = folder.json_lines("extremes.jsonl").iter().map(spread).collect();
    let rows = straight.json_lines();
    assert!(expected.len() > 200 && rows.len() == expected.len());
    assert!(
        rows.iter()
            .zip(expected)
            .all(|(row, spread)| (row["spread"].as_f64().unwrap() - spread).abs() < 1e-9)
    );
    assert_same_text(&straight.stdout, &folder.run(WAYS_TO_RUN[4]).succeeded().stdout, "with state moved");
    assert_same_text(&straight.stdout, &folder.in_legs(&["run", "topology.yaml"], &[777]).stdout, "in legs");
}

#[test]
fn a_formatter_turns_windows_into_a_family_of_its_own() {
    let folder = with_plugin(
        "sdk/python/examples/bands.py",
        "sources: { a: { file: in.csv } }
nodes: { counts: { from: a, window: { count: 3 }, use: unframe } }
sinks: { out: { from: counts, file: '-', format: json } }",
    );
    folder.write("in.csv", "value\n-1\n9\n-2\n7\n8\n9\n").install(&["unframe"]);
    folder.check(&["--plugins", "extra"]).succeeded().printed("counts/bands: bands, window to bands");
    let rows = folder.run(&["--plugins", "extra"]).succeeded().json_lines();
    assert_eq!(column(&rows, "band"), json!(["low", "high", "low", "high"]));
    assert_eq!(column(&rows, "readings"), json!([2, 1, 0, 3]));
}

const PROBE: &str = "tests/fixtures/python/probe.py";
const EVERY_TYPE: &str = "id,n,x,ok,note,raw,at
a,-9223372036854775808,0.5,true,grüß,00ff,1970-01-01T00:00:01Z
a,,,,,,1970-01-01T00:00:02Z
";

#[test]
fn a_plugin_has_inputs_outputs_timers_and_logs_but_nothing_of_the_machine() {
    let folder = with_plugin(
        PROBE,
        "
sources:
  readings: { file: in.csv, fields: { id: text, n: int, x: float, ok: bool, note: text, raw: bytes, at: time }, key: id, time: at }
  orders: { file: orders.csv, fields: { id: text, order: text, at: { type: time, unit: s } }, key: id, time: at }
nodes: { probe: { from: [readings, orders], use: probe, with: { patience: 10s, notes: notes.txt } } }
sinks:
  copies: { from: probe, file: copies.csv }
  replies: { from: probe.replies, file: '-', format: json }
  errors: { from: probe.errors, file: errors.jsonl }
  late: { from: probe.late, file: late.jsonl }",
    );
    folder.write("in.csv", EVERY_TYPE).write("notes.txt", "granted").write("secret.txt", "not granted");
    // One order a second, from the third.
    let obey = |orders: &[&str], options: &[&str]| {
        let rows = orders.iter().zip(3..).map(|(order, second)| format!("a,{order},{second}\n"));
        folder.write("orders.csv", format!("id,order,at\n{}", rows.collect::<String>()));
        Outcome::of(folder.command(&[&["run", "topology.yaml"], options].concat()).env("SECRET", "seen"))
    };
    let replies = |outcome: Outcome| column(&outcome.succeeded().json_lines(), "reply");

    let orders =
        ["notes", "environment SECRET", "weekday 01.01.2026", "repeat 2", "repeat 0", "speak", "dance"];
    let outcome = obey(&orders, &[]).said("INFO probe: printed 2").said("WARN probe: logged 2");
    assert_eq!(replies(outcome), json!(["granted", "unset", "Thursday", "again", "again"]));
    assert_eq!(folder.read("copies.csv"), EVERY_TYPE);
    assert!(folder.read("errors.jsonl").contains("`dance` is no order"));

    let draws = replies(obey(&["draw"; 12], &[]));
    assert!(draws[10] == "silent after 2" && draws[0] != draws[1], "{draws}");
    assert_eq!(replies(obey(&["draw"; 12], &["--batch-rows", "1", "--move-state-every", "1"])), draws);

    // No row of its own key comes to fire the timer.
    folder.write("orders.csv", "id,order,at\nb,count,20\nb,count,21\n");
    assert_eq!(replies(folder.run(&[])), json!(["silent after 2", "0", "0"]));

    // Secure random bytes differ at every call and in every run, but an instance that is rebuilt gets its own again.
    let drawn = [(); 2].map(|()| replies(obey(&["unique", "unique"], &[])));
    let distinct: HashSet<_> = drawn.iter().flat_map(|run| run.as_array().unwrap()).collect();
    assert_eq!(distinct.len(), 8, "{drawn:?}");
    let sessions = replies(obey(&["session", "divide 0", "session"], &["--batch-rows", "1"]));
    assert!(sessions[0].is_string() && sessions[0] == sessions[1], "{sessions}");

    let many = obey(&["repeat 40000", "count"], &[]).succeeded().json_lines();
    assert_eq!((many.len(), &many[40000]["reply"]), (40001, &json!("2")));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let source = fs::read_to_string(repository().join(PROBE)).unwrap();
    for (order, code, exception, message) in [
        ("divide 0".into(), "1 / int(by)", "ZeroDivisionError", "division by zero"),
        ("sleep".into(), "time.sleep", "PermissionError", "a plugin cannot sleep"),
        (
            format!("open {}", folder.path("secret.txt").display()),
            "with open",
            "PermissionError",
            "a plugin cannot open files",
        ),
        (format!("list {}", folder.path("project").display()), "os.listdir", "FileNotFoundError", ""),
        (
            format!("connect {}", listener.local_addr().unwrap().port()),
            "socket.socket",
            "PermissionError",
            "a plugin cannot use the network",
        ),
    ] {
        let line = source.lines().position(|line| line.contains(code)).unwrap() + 1;
        // `divide` has changed the count by the time that it fails.
        assert_eq!(replies(obey(&["count", &order, "count"], &[])), json!(["2", "2"]));
        let said = folder.read("errors.jsonl");
        assert!(said.contains(&format!("it raised {exception} at plugin.py:{line}: {message}")), "{said}");
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
}

/// Each build of a Python plugin leaves a large entry.
#[test]
fn the_compile_cache_drops_what_has_gone_unused_for_longest() {
    let folder = Folder::new();
    for (name, day) in [("cache/old.cwasm", 1), ("cache/recent.cwasm", 2)] {
        let sparse = fs::File::create(folder.write(name, "").path(name)).unwrap();
        sparse.set_len(600 << 20).unwrap();
        sparse.set_modified(UNIX_EPOCH + Duration::from_secs(day * 86400)).unwrap();
    }
    Outcome::of(folder.command(&["plugins", "pass"]).env("CONTEXTOR_CACHE", folder.path("cache")))
        .succeeded();
    assert!(!folder.path("cache/old.cwasm").exists() && folder.path("cache/recent.cwasm").exists());
}

/// Each block of Python in the guide is part of the file that was linked to last.
#[test]
fn the_guide_shows_the_tested_examples() {
    let guide = fs::read_to_string(repository().join("docs/guides/python.md")).unwrap();
    let pieces: Vec<&str> = guide.split("```python\n").collect();
    assert!(pieces.len() > 4);
    for pair in pieces.windows(2) {
        let link =
            pair[0].rsplit_once("](../../").expect("a link before each block").1.split(')').next().unwrap();
        let block = pair[1].split("```").next().unwrap();
        assert!(
            fs::read_to_string(repository().join(link)).unwrap().contains(block),
            "{link} lacks:\n{block}"
        );
    }
}
