//! Tests of topologies, recordings, sweeps, and the pages that teach them.

mod replay;
mod sweep;
mod test;

use std::fs;

use crate::harness::{Folder, assert_golden, repository};

/// The page is its own expected output: each `console` block is written anew from what its commands print.
#[test]
fn the_tutorial_does_what_it_shows() {
    let (file, folder) = (repository().join("docs/getting-started/tutorial.md"), Folder::new());
    let page = fs::read_to_string(&file).unwrap();
    let blocks = page.split("```").map(|block| {
        if let Some(yaml) = block.strip_prefix("yaml\n") {
            let before = if yaml.starts_with("# pumps.yaml, continued") {
                folder.read("pumps.yaml")
            } else {
                "".into()
            };
            folder.write("pumps.yaml", before + yaml);
        }
        let Some(session) = block.strip_prefix("console") else { return block.into() };
        let commands = session.split("\n$ ").skip(1).map(|entry| {
            let lines = 1 + entry.lines().take_while(|line| line.ends_with('\\')).count();
            let command = entry.lines().take(lines).collect::<Vec<_>>().join("\n");
            format!("$ {command}\n{}", folder.shell(&command).succeeded().stdout)
        });
        format!("console\n{}", commands.collect::<String>())
    });
    assert_golden(&file, &blocks.collect::<Vec<String>>().join("```"));
    assert!(page.matches("\n$ contextor ").count() > 5 && folder.read("pumps.html").contains("<svg"));
}

#[test]
fn the_test_in_the_manual_passes() {
    let page = fs::read_to_string(repository().join("docs/guides/experiments.md")).unwrap();
    let yaml = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    Folder::with_topology(yaml).contextor(&["test", "topology.yaml"]).succeeded().said("1 test passed");
}

#[test]
fn what_init_says_to_do_next_works_and_it_overwrites_nothing() {
    let folder = Folder::new();
    let advice = folder.contextor(&["init", "my pumps"]).succeeded().stdout;
    let commands: Vec<&str> = advice.lines().filter_map(|line| line.strip_prefix("    ")).collect();
    folder.shell(&commands.join(" && ")).succeeded().printed("3 of 3").said("1 test passed");

    folder.write("readings.csv", "mine");
    folder.contextor(&["init"]).exited_with(2).said("readings.csv exists already");
    assert!(folder.read("readings.csv") == "mine" && !folder.path("topology.yaml").exists());
}
