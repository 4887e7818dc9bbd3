//! `include` builds a topology from several files.

use serde_json::json;

use crate::harness::{Folder, column};

const PLAIN: &str = "
sources: { rows: { file: rows.csv } }
sinks: { out: { from: rows, file: '-', format: json } }
";

fn including(list: &str) -> Folder {
    let folder = Folder::with_topology(&format!("include: {list}{PLAIN}"));
    folder.write("rows.csv", "n\n1\n");
    folder
}

#[test]
fn files_nest_and_each_path_starts_where_it_is_written() {
    let folder = Folder::with_topology(
        "
include: ['${site}/a.yaml', lib/deep/b.yaml]
vars: { site: lib, least: 2, out: results }
sinks: { out: { from: large, file: '-', format: json } }",
    );
    folder.write(
        "lib/a.yaml",
        "
include: deep/b.yaml
vars: { least: 0, most: 3 }
nodes: { large: { from: rows, use: filter, with: { where: 'n >= ${least} and n <= ${most}' } } }
sinks:
  here: { from: large.rest, file: rest.csv }
  there: { from: large, file: '${out}/large.csv' }",
    );
    folder.write("lib/deep/b.yaml", "vars: { most: 9 }\nsources: { rows: { file: rows.csv } }");
    folder.write("lib/deep/rows.csv", "n\n1\n2\n3\n4\n");
    assert_eq!(column(&folder.run(&[]).succeeded().json_lines(), "n"), json!([2, 3]));
    assert_eq!(folder.read("lib/rest.csv"), "n\n1\n4\n");
    assert_eq!(folder.read("results/large.csv"), "n\n2\n3\n");

    folder.write("lib/deep/b.yaml", folder.read("lib/deep/b.yaml") + "\nplugins: [absent]");
    folder.check(&[]).exited_with(2).said("b.yaml:3: cannot read plugins from lib/deep/absent");
}

#[test]
fn each_problem_is_shown_in_its_own_file() {
    for (included, said) in [
        ("\ninclude: gone.yaml", "lib/a.yaml:2: cannot read lib/gone.yaml"),
        ("include: .", "lib/a.yaml:1: cannot read lib: it is not a file"),
        ("include: ../topology.yaml", "each other: topology.yaml -> lib/a.yaml -> lib/../topology.yaml"),
        (
            "\n\nsources: { rows: { file: x.csv } }",
            "topology.yaml:2: there is a source `rows` already, at lib/a.yaml:3",
        ),
        ("vars: { v: 1 }", "b.yaml:1: the variable `v` has a default already, at lib/a.yaml:1"),
        ("# é\nnodes:\n\tx: 1", "lib/a.yaml:3: this line is indented with a tab"),
        ("# é\nnode: {}", "lib/a.yaml:2: an included file has no setting `node`"),
        ("# é\n\nsinks: { more: { from: rosw, file: x.csv } }", "lib/a.yaml:3: `more` reads `rosw`"),
        ("sinks: { more: { from: rows, file: ../b.yaml, format: csv } }", "b.yaml, a part of the topology"),
    ] {
        let folder = including("[lib/a.yaml, b.yaml]");
        folder.write("lib/a.yaml", included).write("b.yaml", "vars: { v: 2 }");
        folder.check(&[]).exited_with(2).said(said);
    }
}

#[test]
fn an_included_password_stays_masked() {
    let folder = including("a.yaml");
    let sink =
        "{ from: rows, mqtt: { url: 'mqtt://localhost', topic: t, password: hunter2, qos: hunter2x } }";
    let outcome = folder.write("a.yaml", format!("sinks: {{ more: {sink} }}")).check(&[]).exited_with(2);
    assert!(!outcome.stderr.contains("hunter2"), "{}", outcome.stderr);
    outcome.said("a.yaml:1:");
}

#[test]
fn too_deep_too_many_and_too_large_are_refused() {
    let folder = including("0.yaml");
    (0..20).for_each(|n| _ = folder.write(&format!("{n}.yaml"), format!("include: {}.yaml", n + 1)));
    folder.check(&[]).exited_with(2).said("nested deeper than the limit of 16");
    for (files, content, said) in
        [(101, String::new(), "limit of 100 other files"), (5, "#".repeat(4_000_000), "limit of 16 MB")]
    {
        let names: Vec<String> = (0..files).map(|n| format!("{n}.yaml")).collect();
        let folder = including(&format!("[{}]", names.join(", ")));
        names.iter().for_each(|name| _ = folder.write(name, &content));
        folder.check(&[]).exited_with(2).said(said);
    }
}

#[test]
fn watch_follows_included_files_and_flows_even_those_that_are_missing() {
    let folder = Folder::with_topology(
        "
include: a.yaml
sources: { rows: { file: '-', format: json, fields: { n: int } } }
nodes: { more: { from: rows, use: ./add.yaml } }
sinks: { out: { from: more, file: '-', format: json } }",
    );
    let flow = "{ nodes: { sum: { from: input, use: compute, with: { set: { n: 'n + ${step}' } } } }, outputs: sum }";
    folder.write("add.yaml", flow).write("a.yaml", "vars: { step: 1 }");
    let mut run = folder.start(&["--watch"]);
    for (file, content, said, sum) in [
        ("other.yaml", "", "", 11),
        ("a.yaml", "include: b.yaml", "the old version runs on", 11),
        ("b.yaml", "vars: { step: 2 }", "changed `more/sum`", 12),
        ("add.yaml", &flow.replace('+', "* 10 +"), "changed `more/sum`", 102),
    ] {
        folder.write(file, content);
        if !said.is_empty() {
            run.await_said(said);
        }
        run.send("{\"n\": 10}\n");
        assert_eq!(run.row()["n"], sum);
    }
    run.finish().succeeded();
}
