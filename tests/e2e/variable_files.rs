//! `--vars` reads YAML, .properties and .env files.

use serde_json::json;

use crate::harness::Folder;

/// Prints `label` as its one row's field `label`.
fn labelled(label: &str) -> Folder {
    let folder = Folder::with_topology(&format!(
        "
sources: {{ one: {{ file: one.csv, fields: {{ x: int, label: {{ type: text, default: '<{label}>' }} }} }} }}
sinks: {{ out: {{ from: one, file: '-', format: json }} }}"
    ));
    folder.write("one.csv", "x,label\n1,\n");
    folder
}

#[test]
fn each_format_is_read_by_its_own_rules() {
    let cases: &[(&str, &[u8], &str)] = &[
        ("a.properties", b"# v=1 \\\n  v = a=b # c \n! v=2\n", "a=b # c "),
        ("a.properties", b"v:1\r\nv\\ w 2\rv\\:x=3", "1"),
        ("a.properties", b"v=1\nv \t one, \\\n    #two\\\\\nw=3", "one, #two\\"),
        ("a.properties", b"\\u0076=\\u00e9\\ud83d\\ude00\\t\\q${w}\\", "é😀\tq${w}"),
        ("a.properties", "v=café".as_bytes(), "café"),
        ("A.PROPERTIES", "\u{feff}v=café".as_bytes(), "café"),
        ("a.properties", b"v", ""),
        (".env", b"# v=1\n\nexport v = a#b=c # d\r\n", "a#b=c"),
        (".env.local", b"w=2\nv='${w} \\n\n\"' # d", "${w} \\n\n\""),
        ("site.env", b"w=2\nv=\"${w} \\${w} \\n\\\" # \\d\"", "2 ${w} \n\" # \\d"),
        ("site.env", b"v= # none", ""),
        (".env.yaml", b"v: a=b", "a=b"),
    ];
    let folder = labelled("${v}");
    for (name, content, value) in cases {
        let rows = folder.write(name, content).run(&["--vars", name]).succeeded().json_lines();
        assert_eq!(rows[0]["label"], format!("<{value}>"), "{}", content.escape_ascii());
    }
}

#[test]
fn a_fault_names_its_line_and_shows_no_value() {
    let folder = labelled("${v}");
    for (name, content, said) in [
        ("a.properties", "a=hunter2\\\n b\nv=hunter2\\users", "a.properties:3: a `\\u` here"),
        ("a.env", "a='hunter2\n'\nhunter2\nb=1", "a.env:3: expected `NAME=value`"),
        ("a.env", "a=hunter2\nv=\"hunter2\n", "a.env:2: this value's quote is never closed"),
        ("a.env", "v='hunter2'hunter2", "a.env:1: this value goes on"),
        ("a.yaml", "a: hunter2\nv: hunter2: x\n", "a.yaml:2: this is not valid YAML"),
    ] {
        let outcome = folder.write(name, content).check(&["--vars", name]).exited_with(2).said(said);
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
}

#[test]
fn a_file_that_is_not_utf8_is_refused_with_its_line() {
    let folder = labelled("${v}");
    for name in ["a.properties", "a.env", "a.yaml"] {
        let outcome = folder.write(name, b"# first\nv=hunter2\xe9").check(&["--vars", name]).exited_with(2);
        let outcome =
            outcome.said(&format!("{name}:2: this character is not UTF-8")).said("Save the file as UTF-8.");
        assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    }
}

#[test]
fn a_value_takes_the_type_of_its_place_and_a_dotenv_file_stands_in_for_the_environment() {
    let folder = Folder::with_topology(
        "
sources: { one: { file: '${env.READINGS_FILE}' } }
nodes: { all: { from: one, window: { count: '${n}' }, use: aggregate, with: { field: x, functions: '${f}' } } }
sinks: { out: { from: all, file: '-', format: json } }",
    );
    folder.write("one.csv", "x\n1\n3\n").write(".env", "READINGS_FILE=one.csv");
    folder.write("a.properties", "n=2\nf=[mean, max]");
    let options = ["--vars", ".env", "--vars", "a.properties"];
    let row = &folder.run(&options).succeeded().json_lines()[0];
    assert_eq!(json!([row["x_mean"].as_f64(), row["x_max"].as_f64()]), json!([2.0, 3.0]));
    folder.check(&options).printed("${env.READINGS_FILE}");
}
