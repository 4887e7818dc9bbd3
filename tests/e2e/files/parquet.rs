//! Parquet from runs that are stopped, killed and started again.

use serde_json::{Value, json};

use super::{OFTEN, append, await_text, copying, files_in, following};
use crate::harness::{Folder, column, wait_until};

/// Its rows also go to `seen.csv`, once the checkpoint that holds them is on disk.
fn watched(sink: &str) -> Folder {
    following(&format!("{sink} }}\n  seen: {{ from: in, file: seen.csv, delivery: exactly-once"))
}

fn read(folder: &Folder, files: &str) -> Vec<Value> {
    let sink = "sinks: { out: { from: in, file: '-', format: json } }";
    folder.write("read.yaml", format!("sources: {{ in: {{ file: '{files}' }} }}\n{sink}"));
    folder.contextor(&["run", "read.yaml"]).succeeded().json_lines()
}

#[test]
fn one_file_goes_on_in_numbered_ones_and_a_crash_loses_no_row() {
    for delivery in ["at-least-once", "exactly-once"] {
        let folder = watched(&format!("file: out/all.parquet, delivery: {delivery}"));
        for n in 0..3 {
            let run = folder.start(&OFTEN);
            append(&folder, "in.csv", &format!("{n},north\n"));
            await_text(&folder, "seen.csv", &format!("{n},north"));
            if n == 1 {
                run.kill()
            } else {
                run.stop().succeeded()
            };
        }
        assert_eq!(files_in(&folder, "out"), ["all.parquet", "all~1.parquet", "all~2.parquet"]);
        assert_eq!(column(&read(&folder, "out/*.parquet"), "n"), json!([0, 1, 2]));
    }
}

#[test]
fn a_commit_that_is_in_a_finished_file_is_not_repeated() {
    for out in ["out/north.parquet", "out/{site}.parquet"] {
        let folder = watched(&format!("file: '{out}', delivery: exactly-once"));
        let options = ["--state", "state", "--checkpoint-every", "300ms"];
        let run = folder.write("in.csv", "n,site\n1,north\n").start(&options);
        await_text(&folder, "seen.csv", "1,north");
        run.signal("STOP");
        folder.shell("cp -r state earlier").succeeded();
        run.signal("CONT");
        run.stop().succeeded();
        // As if it had crashed between finishing the file and its last checkpoint.
        folder.shell("rm -r state && mv earlier state").succeeded();
        let run = folder.start(&options);
        append(&folder, "in.csv", "2,north\n");
        await_text(&folder, "seen.csv", "2,north");
        run.stop().succeeded();
        assert_eq!(column(&read(&folder, "out/*.parquet"), "n"), json!([1, 2]));
    }
}

#[test]
fn a_file_is_finished_once_its_period_is_over() {
    let folder = following("file: 'out/%F-%H%M%S.parquet'");
    let run = folder.write("in.csv", "n,site\n1,north\n").start(&OFTEN);
    wait_until("there is a file", || folder.shell("ls out/*.parquet").code == Some(0));
    assert_eq!(read(&folder, "out/*.parquet"), [json!({ "n": 1, "site": "north" })]);
    run.stop().succeeded();
}

#[test]
fn every_type_comes_through_rotation_and_times_take_their_unit() {
    let fields = "{ at: time, id: text, n: int, x: float, open: bool, raw: bytes }";
    let table =
        "at,id,n,x,open,raw\n1969-12-31T23:59:59.123456789Z,é,-3,0.1,true,AP8=\n2024-03-20T08:00:00Z,,,,,\n";
    for (unit, decimals) in [("ns", "123456789"), ("us", "123456"), ("ms", "123")] {
        let sink = format!("file: 'out/%Y.parquet', format: {{ parquet: {{ unit: {unit} }} }}");
        let folder = copying(&format!("file: in.csv, time: at, fields: {fields}"), &sink);
        folder.write("in.csv", table).run(&[]).succeeded();
        folder.run(&[]).succeeded();
        assert_eq!(files_in(&folder, "out"), ["1969.parquet", "2024.parquet"]);
        let at = format!("1969-12-31T23:59:59.{decimals}Z");
        let expected = [
            json!({ "at": at, "id": "é", "n": -3, "x": 0.1, "open": true, "raw": "AP8=" }),
            json!({ "at": "2024-03-20T08:00:00Z", "id": null, "n": null, "x": null, "open": null, "raw": null }),
        ];
        assert_eq!(read(&folder, "out/*.parquet"), expected);
    }
}
