//! Followed files that are copied, rewritten, rotated and started anew each day.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use crate::harness::{Folder, Live, repository};

const STATE: [&str; 2] = ["--state", "state"];

fn following(file: &str) -> Folder {
    Folder::with_topology(&format!(
        "
sources: {{ rows: {{ file: '{file}', follow: true, fields: {{ n: int }} }} }}
sinks: {{ out: {{ from: rows, file: '-', format: json }} }}
"
    ))
}

fn rows(numbers: Range<u64>) -> String {
    numbers.map(|number| format!("{number},some note\n")).collect()
}

fn csv(numbers: Range<u64>) -> String {
    format!("n,note\n{}", rows(numbers))
}

fn append(folder: &Folder, name: &str, text: &str) {
    File::options().append(true).open(folder.path(name)).unwrap().write_all(text.as_bytes()).unwrap();
}

fn rename(folder: &Folder, from: &str, to: &str) {
    fs::rename(folder.path(from), folder.path(to)).unwrap();
}

/// As rsync does it.
fn replace(folder: &Folder, name: &str, text: &str) {
    rename(folder.write(".copy", text), ".copy", name);
}

#[track_caller]
fn expect(run: &mut Live, numbers: impl IntoIterator<Item = u64>) {
    for number in numbers {
        assert_eq!(run.row()["n"], number);
    }
}

/// No further row has come, and none was rejected.
#[track_caller]
fn stop(run: Live) {
    let outcome = run.stop().succeeded();
    assert_eq!(outcome.stdout, "");
    assert!(
        !outcome.stderr.contains("rejected") && !outcome.stderr.contains("was replaced"),
        "{}",
        outcome.stderr
    );
}

/// Two rows through another file show that the source has looked at all its files since now.
fn let_it_look(folder: &Folder, run: &mut Live) {
    for _ in 0..2 {
        append(folder, "in/clock.csv", "999999,tick\n");
        expect(run, [999_999]);
    }
}

#[test]
fn a_longer_copy_repeats_no_row() {
    let folder = following("log.csv");
    let mut run = folder.write("log.csv", csv(0..3)).start(&STATE);
    expect(&mut run, 0..3);
    replace(&folder, "log.csv", &csv(0..5));
    expect(&mut run, 3..5);
    folder.write("log.csv", csv(0..6));
    expect(&mut run, [5]);
    // As an editor saves, with a line that is not yet whole.
    rename(&folder, "log.csv", "log.csv~");
    folder.write("log.csv", csv(0..7) + "7");
    expect(&mut run, [6]);
    replace(&folder, "log.csv", &(csv(0..7) + "70,x\n71,half"));
    expect(&mut run, [70]);
    // A logger drops its unfinished line after a crash.
    folder.write("log.csv", csv(0..7) + "70,x\n72,x\n");
    expect(&mut run, [72]);
    stop(run);

    replace(&folder, "log.csv", &(csv(0..7) + "70,x\n72,x\n73,x\n"));
    let mut run = folder.start(&STATE);
    expect(&mut run, [73]);
    stop(run);
}

#[test]
fn a_logger_may_write_its_whole_file_for_every_row() {
    let object = |number| format!(r#"{{"n": {number}}}"#);
    let objects = |count: u64, between: &str| (0..count).map(object).collect::<Vec<_>>().join(between);
    let layouts: [(&str, &dyn Fn(u64) -> String); 4] = [
        ("log.csv", &|count| csv(0..count)),
        ("log.jsonl", &|count| objects(count, "\n")),
        ("log.json", &|count| format!("[{}]", objects(count, ", "))),
        ("log.json", &|count| format!("[\n  {}\n]\n", objects(count, ",\n  "))),
    ];
    for (name, text) in layouts {
        let folder = following(name);
        let mut run = folder.write(name, text(1)).start(&[]);
        expect(&mut run, [0]);
        for count in (2..=300).step_by(2) {
            folder.write(name, text(count));
            if count % 100 == 0 {
                expect(&mut run, (count - 100).max(1)..count);
            }
        }
        stop(run);
    }
}

#[test]
fn a_copy_that_is_still_being_written_is_waited_for_even_across_a_restart() {
    let folder = following("in/*.csv");
    let mut run = folder.write("in/clock.csv", "n,note\n").write("in/log.csv", csv(0..2000)).start(&STATE);
    expect(&mut run, 0..2000);
    let copy = csv(0..2002);
    folder.write("in/log.csv", "");
    for part in [0..3, 3..40, 40..20_000] {
        append(&folder, "in/log.csv", &copy[part]);
        let_it_look(&folder, &mut run);
    }
    stop(run);
    let mut run = folder.start(&STATE);
    let_it_look(&folder, &mut run);
    append(&folder, "in/log.csv", &copy[20_000..]);
    expect(&mut run, 2000..2002);

    // Other rows under the same header are new at once, though the file is shorter.
    folder.write("in/log.csv", csv(5000..5001));
    expect(&mut run, [5000]);
    stop(run);
}

#[test]
fn the_rest_of_a_file_that_was_rotated_during_a_stop_is_read() {
    let folder = following("log.csv");
    let mut run = folder.write("log.csv", csv(0..2)).start(&STATE);
    expect(&mut run, 0..2);
    stop(run);

    append(&folder, "log.csv", "2,no line end");
    rename(&folder, "log.csv", "yesterday.csv");
    let mut run = folder.write("log.csv", csv(3..4)).start(&STATE);
    expect(&mut run, 2..4);
    stop(run);

    // As logrotate's `copytruncate` and `compress`.
    append(&folder, "log.csv", &rows(4..5));
    folder.shell("gzip -c log.csv > log.csv.1.gz").succeeded();
    let mut run = folder.write("log.csv", csv(5..6)).start(&STATE);
    expect(&mut run, 4..6);
    stop(run);
}

#[test]
fn a_pattern_takes_up_each_days_file_and_reads_on_in_the_old_ones() {
    let folder = following("in/**/*.csv");
    let mut run = folder.start(&STATE);
    run.await_said("no file matches");
    folder.write("in/day-9.csv", csv(0..2));
    expect(&mut run, 0..2);
    append(&folder, "in/day-9.csv", &rows(2..3));
    folder.write("in/day-10.csv", "note;n\nx;3\n");
    expect(&mut run, 2..4);
    append(&folder, "in/day-9.csv", &rows(4..5));
    expect(&mut run, [4]);

    rename(&folder, "in/day-9.csv", "in/old-9.csv");
    append(&folder, "in/old-9.csv", &rows(5..6));
    expect(&mut run, [5]);
    append(&folder, "in/old-9.csv", &rows(6..7));
    fs::remove_file(folder.path("in/old-9.csv")).unwrap();
    expect(&mut run, [6]);
    // Another device's file may have the very same rows.
    folder.write("in/south/other.csv", "note;n\nx;3\n");
    expect(&mut run, [3]);
    stop(run);

    append(&folder, "in/day-10.csv", "x;7\n");
    rename(&folder, "in/day-10.csv", "in/south/moved.csv");
    let mut run = folder.write("in/day-11.csv", csv(8..9)).start(&STATE);
    expect(&mut run, 7..9);
    stop(run);
}

#[test]
fn a_pattern_that_matches_rotated_copies_reads_their_rows_once() {
    let folder = following("log*");
    let mut run = folder.write("log", csv(0..3)).start(&[]);
    expect(&mut run, 0..3);
    folder.write("log.1", csv(0..4)).write("log", csv(4..5));
    expect(&mut run, 3..5);
    folder.shell("gzip log.1").succeeded();
    // This copy was made a moment before the last row was written.
    folder.write("log.2", csv(4..5));
    append(&folder, "log", &rows(5..6));
    expect(&mut run, [5]);
    folder.write("log", csv(6..7));
    expect(&mut run, [6]);
    append(&folder, "log", &rows(7..8));
    expect(&mut run, [7]);
    stop(run);
}

#[test]
fn a_file_is_known_by_its_own_name_after_an_editor_has_had_it_as_a_backup() {
    let folder = following("log*");
    let mut run = folder.write("log", csv(0..2)).start(&[]);
    expect(&mut run, 0..2);
    rename(&folder, "log", "log~");
    append(&folder, "log~", &rows(2..3));
    expect(&mut run, [2]);
    fs::remove_file(folder.path("log~")).unwrap();
    folder.write("log.1", csv(0..4));
    expect(&mut run, [3]);
    stop(run);
}

#[test]
fn the_last_line_of_an_old_file_needs_no_end() {
    let folder = following("*.csv");
    folder.write("1.csv", "n,note\n1,x").write("2.csv", "n,note\n2,x\n3");
    let last_week = SystemTime::now() - Duration::from_secs(7 * 86400);
    File::open(folder.path("1.csv")).unwrap().set_modified(last_week).unwrap();
    let mut run = folder.start(&[]);
    expect(&mut run, 1..3);
    append(&folder, "2.csv", "0,x\n");
    expect(&mut run, [30]);
    stop(run);
}

#[test]
fn a_lone_line_without_an_end_is_a_row_once_it_is_replaced() {
    let folder = following("in/*.csv");
    let mut run = folder.write("in/clock.csv", "n,note\n").write("in/value.csv", "17").start(&[]);
    let_it_look(&folder, &mut run);
    folder.write("in/value.csv", "8");
    expect(&mut run, [17]);
    stop(run);
}

#[test]
fn many_files_may_grow_at_once_and_deleted_ones_are_forgotten() {
    const FILES: u64 = 100;
    let folder = following("in/*.csv");
    let size = || {
        let checkpoints = fs::read_dir(folder.path("state")).unwrap().map(Result::unwrap);
        let checkpoints =
            checkpoints.filter(|it| it.file_name().to_string_lossy().starts_with("checkpoint-"));
        checkpoints.map(|it| it.metadata().unwrap().len()).max().unwrap()
    };
    let mut sizes = Vec::new();
    for round in 0..4 {
        let numbers = round * 1000..round * 1000 + FILES;
        let name = |number| format!("in/{number}.csv");
        numbers.clone().for_each(|number| _ = folder.write(&name(number), csv(number..number + 1)));
        let mut run = folder.start(&STATE);
        expect(&mut run, numbers.clone());
        numbers.clone().for_each(|number| append(&folder, &name(number), &rows(number + 500..number + 501)));
        let mut added: Vec<_> = numbers.clone().map(|_| run.row()["n"].as_u64().unwrap() - 500).collect();
        added.sort_unstable();
        assert!(added.into_iter().eq(numbers));
        stop(run);
        fs::remove_dir_all(folder.path("in")).unwrap();
        sizes.push(size());
    }
    assert!(sizes[3] < sizes[0] * 3 / 2, "{sizes:?}");
}

#[test]
fn a_pattern_goes_on_from_where_it_was_when_it_was_not_followed_and_back() {
    let folder = following("*.csv");
    let followed = folder.read("topology.yaml");
    let bounded = followed.replace("follow: true, ", "");
    folder.write("1.csv", csv(0..2)).write("2.csv", csv(2..4));
    assert_eq!(folder.write("topology.yaml", &bounded).run(&STATE).succeeded().json_lines().len(), 4);
    let mut run = folder.write("topology.yaml", followed).write("2.csv", csv(2..5)).start(&STATE);
    expect(&mut run, [4]);
    stop(run);
    folder.write("topology.yaml", bounded).write("2.csv", csv(2..6));
    assert_eq!(folder.run(&STATE).succeeded().stdout, "{\"n\":5}\n");
}

/// The state was saved by release 1.0.0, after it had followed `log.csv` through three rows.
#[test]
fn it_goes_on_from_an_offset_of_the_first_release() {
    for (file, content, expected) in [("log.csv", 0..5, 3..5), ("log.csv", 7..8, 7..8), ("*.csv", 0..5, 3..5)]
    {
        let folder = following(file);
        let archive = repository().join("tests/fixtures/follow-state-1.0.0.tar.gz");
        folder.shell(&format!("tar -xzf '{}'", archive.display())).succeeded();
        let mut run = folder.write("log.csv", csv(content)).start(&STATE);
        expect(&mut run, expected);
        assert_eq!(run.stop().succeeded().stdout, "");
    }
}

#[test]
fn a_source_waits_for_its_file_only_if_it_has_fields() {
    let folder = following("log.csv");
    let mut run = folder.start(&[]);
    run.await_said("there is no file `log.csv` yet");
    folder.write("log.csv", csv(0..1));
    expect(&mut run, [0]);
    stop(run);
    let inferring =
        folder.read("topology.yaml").replace("log.csv", "*.tsv").replace(", fields: { n: int }", "");
    folder
        .write("topology.yaml", inferring)
        .check(&[])
        .exited_with(2)
        .said("To wait for it, name the `fields`");
}
