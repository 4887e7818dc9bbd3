//! The plugin guide shows the files in `tests/plugins`, and they do what it says.

use std::fs;

use serde_json::json;

use crate::harness::{Folder, assert_same_text, column, repository};

#[test]
fn each_block_of_rust_is_the_file_that_is_linked_before_it() {
    let guide = fs::read_to_string(repository().join("docs/guides/writing-plugins.md")).unwrap();
    let pieces: Vec<&str> = guide.split("```rust\n").collect();
    assert!(pieces.len() > 7);
    for pair in pieces.windows(2) {
        let (_, link) = pair[0].rsplit_once("](../../").unwrap();
        let (file, block) = (link.split(')').next().unwrap(), pair[1].split("```\n").next().unwrap());
        assert_same_text(&fs::read_to_string(repository().join(file)).unwrap(), block, file);
    }
}

/// Runs the guide's topology for a plugin, which must pass `plugin test` too.
fn example(plugin: &str, inputs: &[(&str, &str)]) -> Folder {
    let guide = fs::read_to_string(repository().join("docs/guides/writing-plugins.md")).unwrap();
    let mut blocks = guide.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let topology = blocks.find(|block| block.contains(&format!("use: {plugin}"))).unwrap();
    let folder = Folder::new();
    folder.install(&[plugin]).write("extra/topology.yaml", topology);
    for (name, text) in inputs {
        folder.write(&format!("extra/{name}"), text);
    }
    if plugin == "frames" {
        let formatter = fs::read(Folder::new().install(&["unframe"]).path("extra/unframe.wasm")).unwrap();
        folder.write("extra/plugins/unframe.wasm", formatter);
    }
    folder.contextor(&["plugin", "test", "extra"]).succeeded();
    folder.contextor(&["run", "extra/topology.yaml", "--plugins", "extra"]).succeeded();
    folder
}

/// Rows of key `a`, a minute apart.
fn series(field: &str, values: &[&str]) -> String {
    let row = |(minute, value)| format!("a,2026-01-01T00:{minute:02}:00Z,{value}\n");
    format!("id,time,{field}\n") + &values.iter().enumerate().map(row).collect::<String>()
}

#[test]
fn the_decoder_reads_bytes_and_refuses_short_ones() {
    let folder = example(
        "beacon",
        &[(
            "uplinks.jsonl",
            "{\"id\":\"a\",\"payload\":\"Af84C7g=\"}\n{\"id\":\"a\",\"payload\":\"AQ==\"}\n",
        )],
    );
    let rows = folder.json_lines("extra/decoded.jsonl");
    assert_eq!([column(&rows, "celsius"), column(&rows, "millivolts")], [json!([-2.0]), json!([3000])]);
    assert_eq!(column(&folder.json_lines("extra/broken.jsonl"), "error"), json!(["expected 5 bytes, not 1"]));
}

#[test]
fn the_window_plugin_and_the_formatter_give_rows_for_each_window() {
    let readings = [("readings.csv", &*series("value", &["1", "60", "58", "", "7", "3"]))];
    assert_eq!(
        column(&example("largest-step", &readings).json_lines("extra/steps.jsonl"), "step"),
        json!([59.0, null])
    );
    assert_eq!(
        column(&example("frames", &readings).json_lines("extra/bands.jsonl"), "readings"),
        json!([3, 2])
    );
}

#[test]
fn the_timer_fires_only_for_a_door_that_stays_open() {
    let doors = series("open", &["true", "false", "true", "true", "true", "true", "false"]);
    let rows = example("left-open", &[("doors.csv", &doors)]).json_lines("extra/alarms.jsonl");
    assert_eq!(rows, [json!({ "id": "a", "open_since": "2026-01-01T00:02:00Z" })]);
}

#[test]
fn two_inputs_feed_two_outputs() {
    let targets = "id,time,target\na,2026-01-01T00:00:30Z,20\n";
    let folder =
        example("setpoint", &[("readings.csv", &series("value", &["18", "23"])), ("targets.csv", targets)]);
    assert_eq!(folder.json_lines("extra/offsets.jsonl"), [json!({ "id": "a", "offset": 3.0 })]);
    assert_eq!(folder.json_lines("extra/unset.jsonl"), [json!({ "id": "a", "value": 18.0 })]);
}

#[test]
fn the_library_guide_shows_the_whole_example() {
    let read = |file| fs::read_to_string(repository().join(file)).unwrap();
    assert!(read("docs/guides/library.md").contains(&read("host/contextor/examples/cusum.rs")));
}

#[test]
fn every_recipe_passes_check() {
    let page = fs::read_to_string(repository().join("docs/guides/recipes.md")).unwrap();
    let recipes: Vec<_> =
        page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(recipes.len() >= 10);
    for recipe in recipes {
        Folder::with_topology(recipe).contextor(&["check", "topology.yaml"]).succeeded();
    }
}
