//! The topology file as people write and save it.

use serde_json::json;

use crate::harness::{Folder, Outcome, column};

/// Sets a field of one row to a YAML scalar that stands where text is expected.
const LABEL: &str = "
sources:
  one: { file: one.csv }
nodes:
  labelled:
    from: one
    use: classify
    with:
      field: x
      bounds: [0]
      labels:
        - low
        - LABEL
sinks:
  out: { from: labelled, file: '-', format: json }
";

fn labelled(scalar: &str) -> Folder {
    let folder = Folder::with_topology(&LABEL.replace("LABEL", scalar));
    folder.write("one.csv", "x\n1\n");
    folder
}

fn label(outcome: Outcome) -> String {
    outcome.succeeded().json_lines()[0]["class"].as_str().unwrap().into()
}

#[test]
fn unquoted_scalars_keep_their_spelling_where_text_is_expected() {
    for spelling in ["0x00158d000361cf51", "0710", "1e10", "on", "1.10", "null", "2026-01-01"] {
        assert_eq!(label(labelled(spelling).run(&[])), spelling);
    }
}

#[test]
fn a_password_arrives_exactly_and_is_never_printed() {
    const PASSWORD: &str = r#">a #b"c\d$e"#;
    let with_password = |folder: &Folder, command| {
        Outcome::of(folder.command(&[command, "topology.yaml"]).env("PW", PASSWORD))
    };
    assert_eq!(label(with_password(&labelled("${env.PW}"), "run")), PASSWORD);

    for (setting, spoiled) in [
        ("file: one.csv", "file: '${env.PW}'"),
        ("field: x", "field: ${env.PW}"),
        ("[0]", "['${env.PW}']"),
        ("from: one", "from: ${env.PW}"),
    ] {
        let folder = labelled("high");
        folder.write("topology.yaml", folder.read("topology.yaml").replace(setting, spoiled));
        let outcome = with_password(&folder, "check").exited_with(2).said("${env.PW}");
        assert!(!outcome.stderr.contains("#b"), "{}", outcome.stderr);
    }
}

#[test]
fn variables_come_from_defaults_files_and_the_command_line_in_that_order() {
    let folder = labelled("${a}-${b}-${c}-$${d}");
    folder.write("topology.yaml", format!("vars: {{ a: 1, b: 1, c: 1 }}{}", folder.read("topology.yaml")));
    folder.write("site.yaml", "b: 02\nc: 2");
    assert_eq!(label(folder.run(&["--set", "c=${a}: [", "--vars", "site.yaml"])), "1-02-${a}: [-${d}");
    folder.run(&["--set", "aa=1"]).succeeded().said("`--set aa` has no effect");
}

#[test]
fn a_variable_takes_the_type_expected_in_its_place() {
    let folder = Folder::with_topology(
        r#"
vars: { limit: "2", fields: [x] }
sources: { numbers: { file: numbers.csv } }
nodes:
  high: { from: numbers, use: threshold, with: { field: x, above: "${limit}" } }
  kept: { from: high, use: select, with: { keep: "${fields}" } }
sinks: { out: { from: kept, file: "-", format: json } }
"#,
    );
    folder.write("numbers.csv", "x,y\n1,a\n3,b\n");
    assert_eq!(folder.run(&[]).succeeded().json_lines(), [json!({ "x": 3 })]);
    let rows = folder.run(&["--set", "limit=-1e3", "--set", "fields=[y]"]).succeeded().json_lines();
    assert_eq!(column(&rows, "y"), json!(["a", "b"]));
}

#[test]
fn paths_start_at_the_topology_unless_they_come_from_the_command_line() {
    let folder = Folder::new();
    folder.write("site/t.yaml", "vars: { input: in.csv }\nsources: { a: { file: '${input}' } }\nsinks: { b: { from: a, file: out.csv } }");
    folder.write("site/in.csv", "place\nbeside\n").write("in.csv", "place\nhere\n");
    folder.contextor(&["run", "site/t.yaml"]).succeeded();
    assert_eq!(folder.read("site/out.csv"), "place\nbeside\n");
    folder.contextor(&["run", "site/t.yaml", "--set", "input=in.csv"]).succeeded();
    assert_eq!(folder.read("site/out.csv"), "place\nhere\n");
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let folder = labelled("größe");
    let windows = format!("\u{feff}{}", folder.read("topology.yaml").replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.into_bytes(), utf16] {
        assert_eq!(label(folder.write("topology.yaml", bytes).run(&[])), "größe");
    }
    folder
        .write("topology.yaml", b"sources:\n  gr\xf6\xdfe: 1")
        .check(&[])
        .exited_with(2)
        .said("topology.yaml:2")
        .said("not UTF-8");
}

#[test]
fn anchors_and_merge_keys_share_settings() {
    let folder = Folder::with_topology(
        "
sources: { numbers: { file: numbers.csv } }
nodes:
  low: &band { from: numbers, use: threshold, with: &bounds { field: x, above: 0, below: 5 } }
  high: { <<: *band, with: { <<: *bounds, above: 5, below: 10 } }
sinks: { out: { from: [low, high], file: '-', format: json } }
",
    );
    folder.write("numbers.csv", "x\n7\n5\n2\n11\n");
    assert_eq!(column(&folder.run(&[]).succeeded().json_lines(), "x"), json!([7, 2]));
}

#[test]
fn a_file_that_expands_past_the_limits_is_refused() {
    let doubling = |item: fn(usize) -> String| {
        (1..60).map(|level| format!("  v{level}: {}\n", item(level))).collect::<String>()
    };
    let aliases =
        format!("vars:\n  v0: &v0 x\n{}", doubling(|level| format!("&v{level} [*v{0}, *v{0}]", level - 1)));
    let variables = format!(
        "name: ${{v30}}\nvars:\n  v0: x\n{}",
        doubling(|level| format!("${{v{0}}}${{v{0}}}", level - 1))
    );
    let nested = format!("vars: {}{}", "[".repeat(200), "]".repeat(200));
    for yaml in [aliases, variables, nested, "#".repeat(5 << 20)] {
        Folder::with_topology(&yaml).check(&[]).exited_with(2).said("limit");
    }
}
