//! What becomes of an output file that is there already, is in use, or is taken away.

use std::fs;

use super::{OFTEN, append, await_text, files_in, following};
use crate::harness::{Folder, wait_until};

const DELIVERIES: [&str; 2] = ["at-least-once", "exactly-once"];

/// A run without state on just these rows. They are in `out` when it returns.
fn run_once(folder: &Folder, rows: &str, out: &str) -> String {
    let run = folder.write("in.csv", format!("n,site\n{rows}\n")).start(&["--no-state"]);
    let site = rows.rsplit(',').next().unwrap();
    wait_until("the rows are written", || folder.shell(&format!("zcat -f {out}")).stdout.contains(site));
    run.stop().succeeded().stderr
}

#[test]
fn a_live_run_adds_to_what_an_earlier_one_left() {
    let csv = "n,site\n1,north\n2,south\n";
    let json = "{\"n\":1,\"site\":\"north\"}\n{\"n\":2,\"site\":\"south\"}\n";
    for (out, expected) in [("out.csv", csv), ("out.csv.gz", csv), ("out.jsonl", json)] {
        let folder = following(&format!("file: {out}"));
        run_once(&folder, "1,north", out);
        run_once(&folder, "2,south", out);
        assert_eq!(folder.shell(&format!("zcat -f {out}")).succeeded().stdout, expected);
    }
    for delivery in DELIVERIES {
        let folder = following(&format!("file: out.csv, delivery: {delivery}"));
        let run =
            folder.write("out.csv", "n,site\n1,north\n").write("in.csv", "n,site\n2,south\n").start(&OFTEN);
        await_text(&folder, "out.csv", "south");
        run.stop().succeeded();
        assert_eq!(folder.read("out.csv"), csv);
    }
}

#[test]
fn an_unfinished_end_is_neither_erased_nor_joined_to_the_next_row() {
    let folder = following("file: out.csv");
    assert!(run_once(folder.write("out.csv", "n,site\n1,nor"), "2,south", "out.csv").contains("has no end"));
    assert_eq!(folder.read("out.csv"), "n,site\n1,nor\n2,south\n");

    // As an editor may leave a file between two runs.
    let folder = following("file: 'out/{site}.csv'");
    let run = folder.write("in.csv", "n,site\n1,north\n").start(&OFTEN);
    await_text(&folder, "out/north.csv", "1,north");
    run.stop().succeeded();
    append(folder.write("out/north.csv", "n,site\n1,north, checked"), "in.csv", "2,north\n");
    let run = folder.start(&OFTEN);
    await_text(&folder, "out/north.csv", "2,north");
    run.stop().succeeded().said("has no end");
    assert_eq!(folder.read("out/north.csv"), "n,site\n1,north, checked\n2,north\n");

    let folder = following("file: out.csv.gz");
    folder.shell("printf 'n,site\\n1,north\\n' | gzip | head -c -4 | tee cut > out.csv.gz").succeeded();
    assert!(run_once(&folder, "2,south", "out.csv.gz").contains("out~1.csv.gz"));
    assert_eq!(
        folder.shell("cmp cut out~1.csv.gz && zcat out.csv.gz").succeeded().stdout,
        "n,site\n2,south\n"
    );
}

#[test]
fn a_file_with_other_columns_is_refused_and_a_reset_moves_it_aside() {
    let (folder, old) = (following("file: out.csv"), "n,site,more\n1,north,x\n");
    folder.write("out.csv", old).write("in.csv", "n,site\n2,south\n");
    let refused = folder.run(&["--no-state"]).exited_with(1).said("`out.csv` has other columns");
    assert!(!refused.said("move it away").stderr.contains("--reset"));
    folder.run(&OFTEN).exited_with(1).said("--reset out");
    assert_eq!(folder.read("out.csv"), old);

    let run = folder.start(&["--state", "state", "--reset", "out"]);
    await_text(&folder, "out.csv", "south");
    run.stop().succeeded().said("out~1.csv");
    assert_eq!([folder.read("out~1.csv"), folder.read("out.csv")], [old, "n,site\n2,south\n"]);
}

#[test]
fn a_second_run_is_refused_before_it_touches_any_file() {
    for out in ["out.csv", "out.parquet", "out/{site}.csv"] {
        let folder = following(&format!("file: '{out}' }}\n  seen: {{ from: in, file: '-'"));
        let mut run = folder.write("in.csv", "n,site\n1,north\n").start(&["--no-state"]);
        run.line();
        let sinks = format!("a: {{ from: in, file: other.csv }}, b: {{ from: in, file: './{out}' }}");
        folder.write("second.yaml", format!("sources: {{ in: {{ file: in.csv }} }}\nsinks: {{ {sinks} }}"));
        folder.write("other.csv", "earlier");
        folder.contextor(&["run", "second.yaml"]).exited_with(1).said("another run is writing it");
        assert_eq!(folder.read("other.csv"), "earlier");
        run.kill();
        folder.contextor(&["run", "second.yaml"]).succeeded();
    }
}

#[test]
fn rows_follow_the_name_when_the_file_is_moved_compressed_emptied_or_deleted() {
    for (delivery, options) in
        [(DELIVERIES[0], &["--no-state"][..]), (DELIVERIES[0], &OFTEN), (DELIVERIES[1], &OFTEN)]
    {
        let folder = following(&format!("file: logs/out.csv, delivery: {delivery}"));
        let run = folder.start(options);
        let steps = [
            "mv logs/out.csv old.csv && gzip old.csv",
            ": > logs/out.csv",
            "rm logs/out.csv",
            "mv logs older",
            ":",
        ];
        for (n, step) in steps.iter().enumerate() {
            append(&folder, "in.csv", &format!("{n},north\n"));
            await_text(&folder, "logs/out.csv", &format!("{n},north"));
            assert_eq!(folder.read("logs/out.csv"), format!("n,site\n{n},north\n"));
            folder.shell(step).succeeded();
        }
        run.stop().succeeded();
    }
}

#[test]
fn a_crash_soon_after_a_move_repeats_no_row() {
    let folder = following("file: out.csv, delivery: exactly-once");
    let options = ["--state", "state", "--checkpoint-every", "300ms"];
    let run = folder.start(&options);
    append(&folder, "in.csv", "1,north\n");
    await_text(&folder, "out.csv", "1,north");
    // The next commit begins a file that the checkpoint does not know.
    folder.shell("mv out.csv first.csv").succeeded();
    append(&folder, "in.csv", "2,north\n");
    await_text(&folder, "out.csv", "2,north");
    run.kill();

    let run = folder.start(&options);
    append(&folder, "in.csv", "3,north\n");
    await_text(&folder, "out.csv", "3,north");
    run.kill();
    // The last commit is in a file that has another name now.
    folder.shell("mv out.csv second.csv").succeeded();
    let run = folder.start(&options);
    append(&folder, "in.csv", "4,north\n");
    await_text(&folder, "out.csv", "4,north");
    run.stop().succeeded();
    let all = ["first.csv", "second.csv", "out.csv"].map(|name| folder.read(name));
    assert_eq!(all, ["n,site\n1,north\n", "n,site\n2,north\n3,north\n", "n,site\n4,north\n"]);
}

#[test]
fn a_folder_that_cannot_be_written_is_an_outage() {
    for (out, delivery) in [("logs/north.csv", DELIVERIES[0]), ("logs/{site}.csv", DELIVERIES[1])] {
        let folder = following(&format!("file: '{out}', delivery: {delivery}"));
        let mut run = folder.write("in.csv", "n,site\n1,north\n").start(&OFTEN);
        await_text(&folder, "logs/north.csv", "1,north");
        run.signal("STOP");
        folder.shell("mv logs older && touch logs").succeeded();
        run.signal("CONT");
        append(&folder, "in.csv", "2,north\n");
        run.await_said("keeps trying");
        fs::remove_file(folder.path("logs")).unwrap();
        await_text(&folder, "logs/north.csv", "2,north");
        run.stop().succeeded();
        assert_eq!(folder.read("logs/north.csv"), "n,site\n2,north\n");
        assert_eq!(files_in(&folder, "logs"), ["north.csv"]);
    }
}
