//! Plugins from a folder, and what becomes of those that misbehave.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::json;

use crate::harness::{Folder, Outcome, column, repository};

fn with_node(plugin: &str, parameters: &str) -> Folder {
    let folder = Folder::with_topology(&format!(
        "
sources: {{ numbers: {{ file: numbers.csv, key: n }} }}
nodes: {{ odd: {{ from: numbers, use: {plugin}, with: {parameters} }} }}
sinks:
  out: {{ from: odd, file: '-', format: json }}
  errors: {{ from: odd.errors, file: errors.jsonl }}
"
    ));
    folder
        .write("numbers.csv", (10..20).fold("n\n".to_owned(), |csv, n| format!("{csv}{n}\n")))
        .install(&[plugin]);
    folder
}

const EXTRA: [&str; 2] = ["--plugins", "extra"];

#[test]
fn a_row_that_a_plugin_refuses_goes_to_errors() {
    let folder = with_node("misbehave", "{ field: n, by: failing }");
    let outcome = folder.run(&[&EXTRA[..], &["--parallelism", "3", "--move-state-every", "2"]].concat());
    let rows = outcome.succeeded().said("1 failed").said("13 is unlucky").json_lines();
    assert_eq!(column(&rows, "n"), json!([10, 11, 12, 14, 15, 16, 17, 18, 19]));
    assert_eq!(column(&rows, "seen"), json!([1, 2, 3, 4, 5, 6, 7, 8, 9]));
    assert_eq!(folder.json_lines("errors.jsonl"), [json!({ "n": 13, "error": "13 is unlucky" })]);
}

#[test]
fn a_flood_of_log_lines_is_cut_short() {
    let outcome = with_node("misbehave", "{ field: n, by: chattering }").run(&EXTRA).succeeded();
    assert!(outcome.said("odd: line 0").said("the rest are left out").stderr.lines().count() < 1000);
}

#[test]
fn a_plugin_sees_only_the_file_that_it_is_granted() {
    for wanted in ["link.txt", "secret.txt", "./granted.txt", "granted.txt/../secret.txt"] {
        let folder = with_node(
            "misbehave",
            &format!("{{ field: n, by: prying, granted: granted.txt, wanted: {wanted} }}"),
        );
        folder.write("granted.txt", "yes").write("secret.txt", "no");
        std::os::unix::fs::symlink("secret.txt", folder.path("link.txt")).unwrap();
        let outcome = Outcome::of(folder.command(&["run", "topology.yaml"]).args(EXTRA).env("SECRET", "1"));
        outcome.succeeded().said("variables=0 clock=0 direct=false asked=false written=false granted=yes");
        assert_eq!([folder.read("granted.txt"), folder.read("secret.txt")], ["yes", "no"]);
    }
}

#[test]
fn a_plugin_cannot_open_a_socket() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = with_node(
        "misbehave",
        &format!("{{ field: n, by: calling, wanted: '{}' }}", listener.local_addr().unwrap()),
    );
    folder.run(&EXTRA).succeeded().said("it tried to use the network");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn a_plugin_needs_neither_the_sdk_nor_the_optional_interfaces() {
    let rows = with_node("raw", "{}").run(&EXTRA).succeeded().json_lines();
    assert_eq!((rows.len(), &rows[0]), (10, &json!({ "n": 10, "mark": "x" })));
}

#[test]
fn no_part_of_an_answer_is_trusted() {
    for flaw in ["short", "offsets", "encoding", "type", "causes", "failures", "postponed"] {
        let folder = with_node("raw", &format!("{{ flaw: {flaw} }}"));
        folder.run(&EXTRA).exited_with(1).said("breaks the contract");
        assert_eq!(folder.json_lines("errors.jsonl").len(), 10);
    }
    // One task, so that a call has more rows than one byte of validity covers.
    let outcome = with_node("raw", "{ flaw: validity }").run(&[&EXTRA[..], &["--parallelism", "1"]].concat());
    let outcome = outcome.succeeded().said("but on none alone").said("its validity is too short");
    assert_eq!(outcome.json_lines().len(), 10);
    with_node("raw", "{ flaw: deluge }").run(&EXTRA).exited_with(1).said("more than the host takes");
    for flaw in ["carries", "reads", "keyed"] {
        with_node("raw", &format!("{{ flaw: {flaw} }}"))
            .check(&EXTRA)
            .exited_with(2)
            .said("breaks the contract");
    }
}

#[test]
fn no_output_is_touched_if_a_plugin_cannot_be_prepared() {
    let folder = with_node("raw", "{ flaw: unprepared }");
    folder.write("errors.jsonl", "precious").run(&EXTRA).exited_with(1).said("not today");
    assert_eq!(folder.read("errors.jsonl"), "precious");
}

#[test]
fn a_bad_file_in_the_folder_does_not_stop_the_others() {
    let folder = with_node("raw", "{}");
    let whole = fs::read(folder.path("extra/raw.wasm")).unwrap();
    folder.write("extra/half.wasm", &whole[..whole.len() / 2]).write("extra/text.wasm", "hello");
    folder.write("extra/module.wasm", b"\0asm\x01\0\0\0").write("extra/other.wasm", b"\0asm\x0d\0\x01\0");
    let outcome = folder.run(&EXTRA).succeeded().said("half.wasm is left out").said("not WebAssembly");
    outcome.said("wasm32-wasip2").said("not a Contextor plugin");
    folder
        .contextor(&["plugins", "--plugins", "extra"])
        .succeeded()
        .printed("extra/raw.wasm")
        .printed("cusum");
}

#[test]
fn compiled_plugins_are_cached_and_a_damaged_entry_is_replaced() {
    let folder = with_node("raw", "{}");
    let run = || {
        Outcome::of(folder.command(&["run", "topology.yaml"]).args(EXTRA).env("CONTEXTOR_CACHE", "cache"))
            .succeeded()
    };
    run();
    let entry = fs::read_dir(folder.path("cache")).unwrap().next().unwrap().unwrap().path();
    let identity = || entry.metadata().unwrap().ino();
    let (good, first) = (fs::read(&entry).unwrap(), identity());
    run();
    assert_eq!(identity(), first);

    let mut damaged = good.clone();
    damaged[good.len() / 2] ^= 1;
    fs::write(&entry, damaged).unwrap();
    run();
    assert_eq!(fs::read(&entry).unwrap(), good);
}

#[test]
fn a_cache_that_others_can_write_is_not_used() {
    let folder = with_node("raw", "{}");
    let warnings = || {
        let outcome = Outcome::of(
            folder.command(&["run", "topology.yaml"]).args(EXTRA).env("CONTEXTOR_CACHE", "cache"),
        );
        let said = outcome.succeeded().stderr;
        said.lines().filter(|line| line.contains("cache")).map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(warnings(), [""; 0]);
    let cache = folder.path("cache");
    let entry = fs::read_dir(&cache).unwrap().next().unwrap().unwrap().path();
    let modes = || [&cache, &entry].map(|path| path.metadata().unwrap().mode() & 0o777);
    assert_eq!(modes(), [0o700, 0o600]);

    // An entry that is loaded is marked as used, and one that is compiled again is replaced.
    let age = || fs::File::open(&entry).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let warns_once = |text: &str| assert!(matches!(&warnings()[..], [only] if only.contains(text)), "{text}");
    age();
    fs::set_permissions(&cache, fs::Permissions::from_mode(0o770)).unwrap();
    warns_once("cache can be written by other users");
    assert_eq!(entry.metadata().unwrap().mtime(), 0);

    fs::set_permissions(&cache, fs::Permissions::from_mode(0o700)).unwrap();
    fs::set_permissions(&entry, fs::Permissions::from_mode(0o606)).unwrap();
    warns_once(".cwasm can be written by other users");
    assert_eq!(modes(), [0o700, 0o600]);

    // Only root can give a folder away.
    age();
    if std::os::unix::fs::chown(&cache, Some(65534), None).is_ok() {
        warns_once("cache belongs to another user");
        assert_eq!(entry.metadata().unwrap().mtime(), 0);
    }
}

#[test]
fn the_guides_plugin_is_the_one_that_is_built_and_it_runs() {
    let read = |file| fs::read_to_string(repository().join(file)).unwrap();
    assert!(
        read("docs/guides/writing-plugins.md").contains(&read("tests/plugins/moving-average/src/lib.rs"))
    );
    let folder = with_node("moving-average", "{ field: n, count: 2 }");
    folder.write("topology.yaml", folder.read("topology.yaml").replace(", key: n", ""));
    assert_eq!(
        column(&folder.run(&EXTRA).succeeded().json_lines()[..3], "average"),
        json!([10.0, 10.5, 11.5])
    );
    let page = folder.contextor(&["plugins", "moving-average", "--plugins", "extra"]).succeeded();
    page.printed("count: a whole number, at least 1; default `10`").printed("How many readings.");
}
