//! State that outgrows the memory stops a run with a clear error, and loses nothing.

use crate::harness::Folder;

const KEYS: usize = 1_500_000;

const VISITS: &str = "
vars: { keys: 10000000 }
sources: { rows: { file: in.csv, fields: { id: int }, key: id } }
nodes:
  visits: { from: rows, use: count, max_keys: '${keys}' }
  some: { from: visits, use: filter, with: { where: id % 1000 = 0 } }
sinks: { out: { from: some, file: out.jsonl } }
";

fn with_ever_new_keys(topology: &str) -> Folder {
    let folder = Folder::with_topology(topology);
    folder.write("in.csv", (0..KEYS).fold("id\n".to_owned(), |text, key| text + &format!("{key}\n")));
    // Compiling the plugins takes memory too.
    folder.check(&[]).succeeded();
    folder
}

#[test]
fn growing_state_is_warned_of_and_stopped_and_can_be_resumed_with_a_bound() {
    let folder = with_ever_new_keys(VISITS);
    let options = ["--state=state", "--memory-limit=200", "--threads=2"];
    folder
        .run(&options)
        .exited_with(1)
        .said("Memory is filling up")
        .said("the memory limit of 200 MB is reached, and the state of `visits` still grows")
        .said("`max_keys`");
    folder.run(&[&options[..], &["--set=keys=1000"]].concat()).succeeded();
    let ids: Vec<_> = folder.json_lines("out.jsonl").iter().map(|row| row["id"].as_u64().unwrap()).collect();
    assert_eq!(ids, (0..KEYS as u64).step_by(1000).collect::<Vec<_>>());
}

#[test]
fn a_run_whose_keys_have_large_states_can_be_resumed_with_a_bound() {
    let large = "use: bloom, with: { field: id, mode: first-seen, capacity: 2000 }";
    let folder = with_ever_new_keys(&VISITS.replace("use: count", large));
    let options = ["--state=state", "--memory-limit=200", "--threads=2"];
    let stopped = folder.run(&[&options[..], &["--batch-rows=100"]].concat()).exited_with(1).stderr;
    let keys = stopped.rsplit(", with ").next().unwrap().split(' ').next().unwrap().replace(',', "");
    // The worst case is a checkpoint with all the keys that the limit allows.
    std::fs::remove_dir_all(folder.path("state")).unwrap();
    folder.run(&["--state=state", &format!("--stop-after={keys}")]).succeeded();
    let before = folder.json_lines("out.jsonl").len();
    folder.run(&[&options[..], &["--set=keys=1000", "--stop-after=50000"]].concat()).succeeded();
    assert_eq!(folder.json_lines("out.jsonl").len(), before + 50);
}

#[test]
fn state_that_fills_a_plugin_fails_the_run_and_blames_no_row() {
    let folder = with_ever_new_keys(
        &VISITS.replace("sinks: {", "sinks: { bad: { from: visits.errors, file: errors.jsonl },"),
    );
    folder
        .run(&["--plugin-memory=8", "--parallelism=1"])
        .exited_with(1)
        .said("its plugin has used")
        .said("`--plugin-memory");
    assert_eq!(folder.read("errors.jsonl"), "");
}
