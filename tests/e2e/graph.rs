//! `check --graph` draws the plan.

use crate::harness::{Folder, Outcome};

fn folder() -> Folder {
    let folder = Folder::with_topology(
        r#"
flows:
  split:
    nodes: { high: { from: input, use: filter, with: { where: n > 1 } } }
    outputs: { low: high.rest }
sources: { rows: { file: rows.csv, key: n } }
nodes:
  s: { from: { node: rows, grouping: shuffle, buffer: { size: 10, overflow: spill } }, use: split }
  both: { from: [s.low, { node: rows, grouping: fields }], use: merge, window: { count: 2 } }
sinks:
  '"]<b>&amp;`%%\N ${env.HIDDEN}': { from: both, file: out.csv }"#,
    );
    folder.write("rows.csv", "n\n1\n");
    folder
}

fn drawn(option: &str) -> String {
    let (folder, arguments) = (folder(), ["check", option, "topology.yaml"]);
    Outcome::of(folder.command(&arguments).env("HIDDEN", "hunter\"2")).succeeded().stdout
}

#[test]
fn mermaid_is_the_default() {
    assert_eq!(drawn("--graph"), MERMAID);
}

#[test]
fn dot_has_the_same_graph() {
    assert_eq!(drawn("--graph=dot"), DOT);
}

#[test]
fn a_topology_with_an_error_is_not_drawn() {
    assert_eq!(folder().check(&["--graph"]).exited_with(2).said("`HIDDEN` is not set").stdout, "");
}

const MERMAID: &str = r##"flowchart LR
  p0(["rows<br>file source"])
  p2["both<br>merge<br>window: 2 rows, tumbling"]
  p3{{"#34;#93;#60;b#62;#38;amp#59;#96;#37;#37;#92;N #36;#123;env.HIDDEN#125;/flatten<br>flatten (inserted)"}}
  p4[("#34;#93;#60;b#62;#38;amp#59;#96;#37;#37;#92;N #36;#123;env.HIDDEN#125;<br>sink")]
  subgraph f0 ["s: split"]
    p1["s/high<br>filter"]
  end
  p0 -->|"shuffle<br>buffer of 10 rows, spill"| p1
  p1 -->|"rest"| p2
  p0 -->|"fields"| p2
  p2 --> p3
  p3 --> p4
"##;

const DOT: &str = r#"digraph {
  rankdir=LR
  p0 [shape=ellipse, label="rows\nfile source"]
  p2 [shape=box, label="both\nmerge\nwindow: 2 rows, tumbling"]
  p3 [shape=hexagon, label="\"]<b>&amp;amp;`%%\\N ${env.HIDDEN}/flatten\nflatten (inserted)"]
  p4 [shape=cylinder, label="\"]<b>&amp;amp;`%%\\N ${env.HIDDEN}\nsink"]
  subgraph cluster_0 { label="s: split"
    p1 [shape=box, label="s/high\nfilter"]
  }
  p0 -> p1 [label="shuffle\nbuffer of 10 rows, spill"]
  p1 -> p2 [label="rest"]
  p0 -> p2 [label="fields"]
  p2 -> p3
  p3 -> p4
}
"#;
