//! Sinks whose files are named by the rows' times and fields.

use std::collections::BTreeSet;

use serde_json::json;

use super::{OFTEN, append, await_text, copying, files_in, following};
use crate::harness::{Folder, Server, wait_until};

const DAYS: &str =
    "at,site\n2024-03-20T08:00:00Z,north\n2024-03-20T23:30:00Z,south\n2024-03-21T08:00:00Z,north\n";

fn daily(sink: &str) -> Folder {
    let folder = copying("file: in.csv, time: at", sink);
    folder.write("in.csv", DAYS);
    folder
}

#[test]
fn rows_go_to_the_files_of_their_times_and_fields() {
    let folder = daily("file: 'alarms/%Y-%m-%d/{site}.csv'");
    folder
        .write("alarms/2024-03-19/north.csv", "at,site\n")
        .write("alarms/2024-03-20/south.csv", "a budget\n");
    folder.run(&[]).succeeded().said("south~1.csv");
    folder.run(&[]).succeeded();
    let files =
        ["19/north", "20/north", "20/south", "20/south~1", "21/north"].map(|it| format!("2024-03-{it}.csv"));
    assert_eq!(files_in(&folder, "alarms"), files);
    assert_eq!(folder.read("alarms/2024-03-20/north.csv"), "at,site\n2024-03-20T08:00:00Z,north\n");
    assert_eq!(folder.read("alarms/2024-03-20/south~1.csv"), "a budget\n");

    let folder = daily("file: 'out/%FT%H.jsonl', zone: Europe/Berlin");
    folder.run(&[]).succeeded();
    assert_eq!(
        files_in(&folder, "out"),
        ["2024-03-20T09.jsonl", "2024-03-21T00.jsonl", "2024-03-21T09.jsonl"]
    );
}

#[test]
fn no_value_leaves_the_folder_or_shares_a_file() {
    let long = "é".repeat(400);
    let texts = [
        "..", ".", "../x", "/x", "a/b", "a%2Fb", "a\\b", "", "@empty", "@null", "\0", "a-", "-a", "a", "a~1",
        &long,
    ];
    let values: Vec<_> =
        texts.iter().map(|it| json!(it)).chain([json!(null), json!(format!("{long}x"))]).collect();
    let rows =
        values.iter().flat_map(|a| values.iter().map(move |b| format!("{}\n", json!({ "a": a, "b": b }))));
    let rows: String = rows.collect();
    for pattern in ["{a}/{b}", "{a}-{b}.jsonl"] {
        let sink = format!("file: 'deep/out/{pattern}', format: json");
        let folder = copying("file: in.jsonl, fields: { a: text, b: text }", &sink);
        folder.write("in.jsonl", &rows).run(&[]).succeeded();
        let files = files_in(&folder, "deep/out");
        assert_eq!(files.len(), values.len() * values.len());
        assert!(files.iter().all(|file| !file.starts_with('.') && !file.contains("/.")));
        assert!(files.iter().all(|file| folder.json_lines(&format!("deep/out/{file}")).len() == 1));

        // Each is known as the pattern's own again.
        let dated = sink.replace("deep/out", "deep/%Y") + ", keep: 1d";
        let folder = copying("file: in.jsonl, fields: { a: text, b: text }", &dated);
        folder.write("in.jsonl", &rows).run(&[]).succeeded();
        folder.shell("find deep -type f -exec touch -d '2 days ago' {} +").succeeded();
        folder.write("in.jsonl", "").run(&[]).succeeded();
        assert_eq!(folder.path("deep").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_value_that_leads_to_a_link_or_a_file_costs_only_its_row() {
    let folder = daily("file: 'out/{site}/all.csv' }\n  bad: { from: out.errors, file: '-'");
    folder.write("out/east", "").write("in.csv", format!("{DAYS}2024-03-22T08:00:00Z,east\n"));
    folder.shell("mkdir elsewhere && ln -s ../elsewhere out/south").succeeded();
    folder.run(&[]).succeeded().printed("which is a link").printed("which is not a folder");
    assert_eq!(files_in(&folder, "out"), ["east", "north/all.csv"]);
    assert!(files_in(&folder, "elsewhere").is_empty());
}

#[test]
fn a_pattern_stays_in_a_servers_workspace() {
    let server = Server::start(&[]);
    let topology =
        "sources: { in: { simulate: {} } }\nsinks: { out: { from: in, file: '%Y/../../{id}.csv' } }";
    server.admin().submit("a", topology).exited_with(2).said("leads out of the workspace");
}

#[test]
fn keep_deletes_only_old_files_that_the_pattern_makes() {
    let folder = daily("file: 'out/%F/{site}.csv', keep: 30d");
    let old = ["2020-01-01/east.csv", "2020-01-02/east~1.csv"];
    let others = ["2020-01-02/east.csv.gz", "2020-01-02/my notes.csv", "2020-13-01/east.csv", "east.csv"];
    for name in old.iter().chain(&others) {
        folder.write(&format!("out/{name}"), "x");
    }
    folder.write("elsewhere/east.csv", "x");
    let aging =
        "find out elsewhere -type f -exec touch -d '31 days ago' {} + && ln -s ../elsewhere out/2020-01-03";
    folder.shell(aging).succeeded();
    folder.write("out/2020-01-04/recent.csv", "x").run(&[]).succeeded().said("Deleted");
    let made =
        ["2020-01-04/recent.csv", "2024-03-20/north.csv", "2024-03-20/south.csv", "2024-03-21/north.csv"];
    let expected: BTreeSet<&str> = others.into_iter().chain(made).collect();
    assert_eq!(files_in(&folder, "out"), Vec::from_iter(expected));
    assert!(!folder.path("out/2020-01-01").exists() && folder.path("elsewhere/east.csv").exists());

    let folder = following("file: 'out/%Y.csv', keep: 1s");
    let mut run = folder.write("in.csv", "n,site\n1,north\n").start(&OFTEN);
    run.await_said("Deleted");
    run.stop().succeeded();
}

#[test]
fn a_run_that_is_stopped_and_resumed_replaces_each_file_once() {
    for delivery in ["at-least-once", "exactly-once"] {
        let folder = copying("file: in.csv", &format!("file: 'out/{{site}}.csv', delivery: {delivery}"));
        folder.write("in.csv", "n,site\n0,a\n1,a\n2,b\n3,a\n4,c\n").run(&["--state", "first"]).succeeded();
        folder.in_legs(&["run", "topology.yaml"], &[1, 2]);
        let files = ["a", "b", "c"].map(|site| folder.read(&format!("out/{site}.csv")));
        assert_eq!(files, ["n,site\n0,a\n1,a\n3,a\n", "n,site\n2,b\n", "n,site\n4,c\n"]);
    }
}

#[test]
fn kills_repeat_no_row_among_more_files_than_are_kept_open() {
    const SITES: usize = 80;
    for extension in ["csv", "csv.gz", "parquet"] {
        let folder = following(&format!(
            "file: 'out/{{site}}.{extension}', delivery: exactly-once }}\n  seen: {{ from: in, file: seen.csv, delivery: exactly-once"
        ));
        for round in 0..3 {
            let run = folder.start(&OFTEN);
            let numbers = round * SITES..(round + 1) * SITES;
            append(
                &folder,
                "in.csv",
                &numbers.clone().map(|n| format!("{n},s{}\n", n % SITES)).collect::<String>(),
            );
            // The other sink is then in the middle of the same commit.
            await_text(&folder, "seen.csv", &format!("\n{},", numbers.end - 1));
            if round < 2 {
                run.kill()
            } else {
                run.stop().succeeded()
            };
        }
        let source = format!("sources: {{ in: {{ file: 'out/*.{extension}' }} }}");
        folder.write("read.yaml", source + "\nsinks: { out: { from: in, file: '-', format: json } }");
        let rows = folder.contextor(&["run", "read.yaml"]).succeeded().json_lines();
        let mut numbers: Vec<u64> = rows.iter().map(|row| row["n"].as_u64().unwrap()).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..3 * SITES as u64), "{extension}");
    }
}

#[test]
fn a_swap_takes_over_the_files_of_the_sink_that_it_replaces() {
    for out in ["out/north.csv", "out/{site}.csv"] {
        let folder = following(&format!("file: '{out}'"));
        let mut run = folder.write("in.csv", "n,site\n1,north\n").start(&["--watch"]);
        await_text(&folder, "out/north.csv", "1,north");
        let renamed = folder.read("topology.yaml").replace("out: {", "log: {").replace("'out/", "'./out/");
        folder.write("topology.yaml", renamed);
        run.await_said("`log`");
        append(&folder, "in.csv", "2,north\n");
        await_text(&folder, "out/north.csv", "2,north");
        assert!(!run.stop().succeeded().stderr.contains("another run"));
        assert_eq!(folder.read("out/north.csv"), "n,site\n1,north\n2,north\n");
    }
}

#[test]
fn many_files_are_written_with_few_open() {
    let folder = following("file: 'out/{n}.csv'");
    let run = folder.start(&["--no-state"]);
    append(&folder, "in.csv", &(0..1000).map(|n| format!("{n},north\n")).collect::<String>());
    wait_until("all are written", || folder.path("out/999.csv").exists());
    assert!(std::fs::read_dir(format!("/proc/{}/fd", run.id())).unwrap().count() < 200);
    run.stop().succeeded();
}

#[test]
fn a_literal_percent_sign_or_brace_is_doubled_and_mistakes_are_found_by_check() {
    let folder = daily("file: '100% %%d {{site}}.csv'");
    folder.shell("mkdir '%d{site}' && mv in.csv topology.yaml '%d{site}'").succeeded();
    folder.contextor(&["run", "%d{site}/topology.yaml"]).succeeded();
    assert_eq!(folder.read("%d{site}/100% %d {site}.csv"), DAYS);

    for (sink, said) in [
        ("file: '{stie}.csv'", "Did you mean `site`?"),
        ("file: 'out/%b.csv'", "`%%`"),
        ("file: 'out/{site}{at}.csv'", "run together"),
        ("file: 'out/{site}/../x.csv'", "`..` cannot follow"),
        ("file: 'out/{site}.csv', keep: 1d", "with a time in their names"),
        ("file: 'out/%F.csv', keep: 0s", "keep"),
        ("file: '{site}.csv'", "in.csv, the input of source `in`"),
        ("file: 'out/{site}.csv' }\n  b: { from: in, file: out/north.csv", "the output of sink"),
    ] {
        daily(sink).check(&[]).exited_with(2).said(said);
    }
}
