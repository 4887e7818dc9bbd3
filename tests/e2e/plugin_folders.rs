//! Where plugins are found, and which version a topology gets.

use std::fs;

use serde_json::json;

use crate::harness::{Folder, Outcome, column};

fn using(plugin: &str) -> String {
    format!(
        "
sources: {{ numbers: {{ file: numbers.csv }} }}
nodes: {{ count: {{ from: numbers, use: {plugin} }} }}
sinks: {{ out: {{ from: count, file: '-', format: json }} }}
"
    )
}

/// Writes `fickle` with one word in it replaced by another of the same length.
fn write_fickle(folder: &Folder, file: &str, word: &str, replacement: &str) {
    let mut wasm = fs::read(folder.install(&["fickle"]).path("extra/fickle.wasm")).unwrap();
    fs::remove_file(folder.path("extra/fickle.wasm")).unwrap();
    let places: Vec<_> = (0..wasm.len()).filter(|at| wasm[*at..].starts_with(word.as_bytes())).collect();
    assert!(!places.is_empty());
    places.iter().for_each(|at| wasm[*at..][..word.len()].copy_from_slice(replacement.as_bytes()));
    folder.write(file, wasm);
}

fn write_version(folder: &Folder, file: &str, version: &str) {
    write_fickle(folder, file, "7.77.7", version);
}

#[test]
fn places_are_searched_in_order() {
    let folder = Folder::new();
    let files = [
        "flag/a.wasm",
        "site/one.wasm",
        "site/listed/a.wasm",
        "site/plugins/a.wasm",
        "first/a.wasm",
        "second/a.wasm",
        "data-home/contextor/plugins/a.wasm",
    ];
    write_version(&folder, files[0], "1.10.0");
    for file in &files[1..] {
        folder.write(file, fs::read(folder.path(files[0])).unwrap());
    }
    // A higher version in a later place does not win.
    write_version(&folder, files[6], "1.20.0");
    folder.write("site/numbers.csv", "n\n1\n");
    folder.write("site/t.yaml", format!("plugins: [one.wasm, '${{more}}']{}", using("fickle@2")));
    let contextor = |arguments: &[&str]| {
        let mut command = folder.command(arguments);
        command.args(["--plugins", "flag", "--set", "more=site/listed"]);
        Outcome::of(command.env("CONTEXTOR_PLUGINS", "first:nowhere::second"))
    };

    let expected = format!(
        "Installed: {}, 1.20.0 ({})",
        files[..6].iter().map(|file| format!("1.10.0 ({file})")).collect::<Vec<_>>().join(", "),
        folder.path(files[6]).display()
    );
    contextor(&["check", "site/t.yaml"]).exited_with(2).said("`fickle` has no version `2`").said(&expected);
    contextor(&["plugins", "fickle", "--topology", "site/t.yaml"])
        .succeeded()
        .printed("fickle 1.10.0 (")
        .printed(&expected);
    contextor(&["plugins", "fickle@1.20", "--topology", "site/t.yaml"])
        .succeeded()
        .printed("fickle 1.20.0 (");

    fs::remove_file(folder.path("site/one.wasm")).unwrap();
    contextor(&["check", "site/t.yaml"])
        .exited_with(2)
        .said("t.yaml:1: cannot read plugins from site/one.wasm");
}

#[test]
fn a_version_is_a_prefix_by_whole_components_and_the_highest_wins() {
    let folder = Folder::new();
    for (file, version) in
        [("a", "1.2.10"), ("b", "1.20.0"), ("c", "1.20-b"), ("d", "1.3.00"), ("e", "1.2.09")]
    {
        write_version(&folder, &format!("all/{file}.wasm"), version);
    }
    let show = |wanted| folder.contextor(&["plugins", wanted, "--plugins", "all"]);
    for (wanted, version) in [("fickle", "1.20.0"), ("fickle@1", "1.20.0"), ("fickle@1.2", "1.2.10")] {
        show(wanted).succeeded().printed(&format!("fickle {version} ("));
    }
    show("fickle@1.2.1").exited_with(2).said("has no version `1.2.1`");
    show("fickle@").exited_with(2);
}

#[test]
fn a_topology_picks_versions_of_plugins_and_of_formatters() {
    let folder = Folder::new();
    folder.write("numbers.csv", "n\n1\n2\n").install(&["moving-average", "moving-average-2"]);
    let run = |node: &str| folder.write("topology.yaml", format!("plugins: extra{}", using(node))).run(&[]);
    let last_row = |node| run(node).succeeded().json_lines().pop().unwrap();
    assert_eq!(last_row("moving-average, with: { field: n }"), json!({ "n": 2, "average": 1.5, "seen": 2 }));
    assert_eq!(last_row("moving-average@1.0, with: { field: n }"), json!({ "n": 2, "average": 1.5 }));
    assert_eq!(last_row("pass, window: { count: 2 }, formatter: unwindow@1")["n"], 2);
    run("pass, window: { count: 2 }, formatter: unwindow@9").exited_with(2).said("(built-in)");
}

#[test]
fn the_list_says_what_is_shadowed_and_refused_and_bad_files_stop_nothing() {
    let folder = Folder::with_topology(&using("fickle"));
    folder.write("numbers.csv", "n\n5\n").write("plugins/text.wasm", "hello");
    write_version(&folder, "plugins/good.wasm", "1.10.0");
    write_fickle(&folder, "plugins/named.wasm", "Fickle", "Filter");
    write_fickle(&folder, "plugins/hangs.wasm", "describes:well", "describes:hang");
    write_fickle(&folder, "plugins/traps.wasm", "describes:well", "describes:trap");

    let run = folder.run(&["--plugin-timeout", "1"]).succeeded().said("hangs.wasm is left out");
    assert_eq!(run.json_lines(), [json!({ "n": 5, "seen": 1 })]);
    folder
        .contextor(&["plugins", "--topology", "topology.yaml", "--plugin-timeout", "1"])
        .succeeded()
        .printed("filter 7.77.7 (plugins/named.wasm) shadows ")
        .printed("built-in (shadowed)")
        .printed("plugins/hangs.wasm: `describe` failed: one call took more than 1 s")
        .printed("no comment")
        .printed("plugins/text.wasm: it is not WebAssembly");
}

#[test]
fn a_new_version_keeps_state_of_the_same_layout_and_misreads_no_other() {
    let first_leg = ["--state", "state", "--stop-after", "2"];
    let folder = Folder::with_topology(&using("fickle"));
    folder.write("numbers.csv", "n\n1\n2\n3\n");
    write_version(&folder, "plugins/fickle.wasm", "1.10.0");
    folder.run(&first_leg).succeeded();
    write_version(&folder, "plugins/fickle.wasm", "1.20.0");
    assert_eq!(column(&folder.run(&first_leg[..2]).succeeded().json_lines(), "seen"), json!([3]));

    let folder = Folder::with_topology(&format!(
        "plugins: extra{}",
        using("'moving-average@${v}', with: { field: n }")
    ));
    folder.write("numbers.csv", "n\n1\n2\n3\n").install(&["moving-average", "moving-average-2"]);
    folder.run(&[&first_leg[..], &["--set", "v=2.0"]].concat()).succeeded();
    folder.run(&["--state", "state", "--set", "v=1.0"]).exited_with(2).said("{recent: [f64], seen: i64}");
}
