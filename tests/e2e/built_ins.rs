//! What holds for every built-in plugin, tried on the example in its own description.

use std::fmt::Write;

use crate::harness::{Folder, WAYS_TO_RUN, assert_golden, assert_same_text, repository};

fn reference() -> String {
    Folder::new().contextor(&["plugins", "--markdown"]).succeeded().stdout
}

#[test]
fn the_reference_in_the_docs_is_current() {
    assert_golden(&repository().join("docs/reference/plugins.md"), &reference());
}

fn readings(seed: u64) -> String {
    let mut csv = String::from("id,value,timestamp,temperature,humidity,energy,count_hits,status,message\n");
    let (mut random, mut time) = (seed, 1_767_225_600);
    for row in 0..1500u64 {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let draw = |shift: u32, below: u64| (random >> shift) % below;
        time += if draw(20, 50) == 0 { 5000 } else { draw(26, 200) };
        let level = [0.0, 6.0, -6.0, 40.0][(row / 100 % 4) as usize] + draw(34, 400) as f64 / 100.0;
        let value = if draw(44, 30) == 0 { String::new() } else { (48.0 + level).to_string() };
        let (id, status) =
            (["a", "b", "c"][draw(50, 3) as usize], ["ok", "ok", "fault"][draw(54, 3) as usize]);
        writeln!(
            csv,
            "{id},{value},{time},{},{},{},{},{status},word{} {status}",
            level + 18.0,
            25.0 + level,
            row * 3,
            1 + draw(58, 9),
            draw(40, 20)
        )
        .unwrap();
    }
    csv
}

pub fn folder_with_readings() -> Folder {
    let folder = Folder::new();
    folder
        .write("hall.csv", readings(1))
        .write("kitchen.csv", readings(2))
        .write("limits.csv", "id,low,high\na,1,2\nb,3,4\n")
        .write("model.onnx", std::fs::read(repository().join("tests/fixtures/onnx/example.onnx")).unwrap());
    folder
}

/// Each under its plugin's name.
pub fn topologies() -> Vec<(String, String)> {
    let named = |page: &str| (page.lines().next().unwrap().into(), topology_around(page));
    let all: Vec<_> = reference().split("\n## ").skip(1).map(named).collect();
    assert!(all.len() >= 43, "{}", all.len());
    all
}

#[test]
fn moving_or_restoring_state_in_mid_stream_changes_no_plugins_output() {
    let folder = folder_with_readings();
    for (name, topology) in topologies() {
        folder.write("topology.yaml", topology);
        let expected = folder.run(WAYS_TO_RUN[0]).succeeded().stdout;
        assert!(expected.lines().count() > 2, "{name} emits too little for a test:\n{expected}");
        for options in [&["--move-state-every", "37"][..], WAYS_TO_RUN[3], WAYS_TO_RUN[4]] {
            assert_same_text(
                &expected,
                &folder.run(options).succeeded().stdout,
                &format!("{name} with {options:?}"),
            );
        }
        let resumed = folder.in_legs(&["run", "topology.yaml"], &[450, 600]);
        assert_same_text(&expected, &resumed.stdout, &format!("{name} with stops"));
    }
}

fn topology_around(page: &str) -> String {
    let (_, example) = page.split_once("### Example").unwrap_or_else(|| panic!("no example in {page}"));
    let yaml = example.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let node: String = yaml.lines().map(|line| format!("    {line}\n")).collect();
    let from = match () {
        () if yaml.starts_with("from:") => "",
        () if page.contains("Families: fused to") => "    from: merged\n",
        () => "    from: hall\n",
    };
    format!(
        "
sources:
  hall: &room {{ file: hall.csv, key: id, time: timestamp }}
  kitchen: {{ <<: *room, file: kitchen.csv }}
nodes:
  merged: {{ from: [hall, kitchen], window: {{ size: 10m }}, use: merge }}
  example:
{node}{from}
sinks:
  out: {{ from: example, file: '-', format: csv }}
  unused: {{ from: merged.errors, file: unused.csv }}
"
    )
}

#[test]
fn a_listing_compiles_no_built_in_plugin() {
    let folder = Folder::new();
    folder.shell("CONTEXTOR_CACHE=cache contextor plugins").succeeded().printed("anomaly");
    assert!(!folder.path("cache").exists());
    folder.shell("CONTEXTOR_CACHE=cache contextor plugins anomaly").succeeded();
    assert_eq!(folder.path("cache").read_dir().unwrap().count(), 1);
}
