//! Windows on files: the calendar, late rows, and bounds on memory.

use serde_json::json;

use crate::harness::{Folder, Outcome, WAYS_TO_RUN, assert_same_text, column};

/// Counts the rows of `in.csv`, which has `id,at`, in the given window.
fn counting(settings: &str, csv: impl AsRef<str>) -> Folder {
    let folder = Folder::with_topology(&format!(
        "
sources: {{ a: {{ file: in.csv, fields: {{ id: text, at: time }}, key: id, time: at, order: file }} }}
nodes:
  ones: {{ from: a, use: compute, with: {{ set: {{ n: '1' }} }} }}
  counts: {{ from: ones, {settings}, use: aggregate, with: {{ field: n, functions: [count] }} }}
sinks: {{ out: {{ from: counts, file: '-', format: json }} }}
"
    ));
    folder.write("in.csv", format!("id,at\n{}", csv.as_ref()));
    folder
}

fn bounds_and_counts(outcome: Outcome) -> Vec<String> {
    let line = |row: &serde_json::Value| {
        format!(
            "{} {} {}",
            &row["window_start"].as_str().unwrap()[..16],
            &row["window_end"].as_str().unwrap()[..16],
            row["n_count"]
        )
    };
    outcome.succeeded().json_lines().iter().map(line).collect()
}

fn hourly(month: &str, days: std::ops::RangeInclusive<u32>) -> String {
    days.flat_map(|day| (0..24).map(move |hour| format!("a,{month}-{day:02}T{hour:02}:30:00Z\n"))).collect()
}

#[test]
fn local_days_last_23_and_25_hours_when_the_clocks_change() {
    let daily =
        |csv: String| bounds_and_counts(counting("window: { size: 1d, zone: Europe/Berlin }", csv).run(&[]));
    assert_eq!(daily(hourly("2026-03", 28..=30))[1], "2026-03-28T23:00 2026-03-29T22:00 23");
    assert_eq!(daily(hourly("2026-10", 24..=26))[1], "2026-10-24T22:00 2026-10-25T23:00 25");
}

#[test]
fn hours_and_shifts_follow_the_zone() {
    let windows = |window: &str| {
        bounds_and_counts(counting(&format!("window: {window}"), hourly("2026-10", 25..=25)).run(&[]))
    };
    assert_eq!(windows("{ size: 1h, zone: Europe/Berlin }").len(), 24);
    assert_eq!(windows("{ size: 1h, zone: Asia/Kolkata }")[0], "2026-10-25T00:30 2026-10-25T01:30 1");
    let shifts = windows("{ size: 8h, offset: 6h, zone: Europe/Berlin }");
    assert_eq!(shifts[..2], ["2026-10-24T20:00 2026-10-25T05:00 5", "2026-10-25T05:00 2026-10-25T13:00 8"]);
}

#[test]
fn months_follow_the_calendar() {
    let csv = "a,2024-01-31T23:30:00Z\na,2024-02-29T12:00:00Z\na,2024-03-31T22:00:00Z\n";
    let windows = |window: &str| bounds_and_counts(counting(&format!("window: {window}"), csv).run(&[]));
    assert_eq!(
        windows("{ size: 1mo, zone: Europe/Berlin }"),
        ["2024-01-31T23:00 2024-02-29T23:00 2", "2024-03-31T22:00 2024-04-30T22:00 1"]
    );
    assert_eq!(windows("{ size: 3mo }"), ["2024-01-01T00:00 2024-04-01T00:00 3"]);
}

#[test]
fn the_summary_names_the_lateness_that_would_have_kept_the_late_rows() {
    let csv = "a,2026-01-01T00:00:10Z\na,2026-01-01T00:01:45Z\na,2026-01-01T00:00:20Z\n";
    let with = |lateness: &str| {
        counting(&format!("window: {{ size: 1m, lateness: {lateness} }}"), csv).run(&[]).succeeded()
    };
    with("0s").said("1 row late").said("`lateness: 46s` would have kept them").said("counts.late");
    with("45s").said("`lateness: 46s` would have kept them");
    for enough in ["46s", "all"] {
        assert_eq!(column(&with(enough).json_lines(), "n_count"), json!([2, 1]));
    }
}

#[test]
fn times_at_the_ends_of_their_range_cause_no_overflow() {
    let csv = "a,1677-09-21T00:12:44Z\na,2026-01-01T00:00:00Z\na,2262-04-11T23:47:16Z\n";
    for window in [
        "size: 1d",
        "size: 1y, zone: Asia/Tokyo",
        "gap: 1d",
        "since: start, every: 1d",
        "size: 1d, slide: 1",
        "count: 2, slide: 1d",
    ] {
        assert!(
            !counting(&format!("window: {{ {window} }}"), csv).run(&[]).succeeded().json_lines().is_empty()
        );
    }
}

#[test]
fn a_forgotten_key_has_its_windows_emitted_first() {
    let csv =
        "a,2026-01-01T00:00:00Z\nb,2026-01-01T00:00:01Z\nc,2026-01-01T00:02:00Z\na,2026-01-01T00:02:01Z\n";
    for (bound, said) in [("state_ttl: 1m", "2 keys expired"), ("max_keys: 2", "2 keys evicted")] {
        for options in WAYS_TO_RUN {
            let outcome = counting(&format!("window: {{ count: 10 }}, {bound}"), csv)
                .run(options)
                .succeeded()
                .said(said);
            assert_eq!(column(&outcome.json_lines(), "id"), json!(["a", "b", "a", "c"]));
        }
    }
}

const MANY_KEYS: &str = "
sources: { a: { simulate: { sensors: 1, rows: 1000000 }, time: timestamp } }
nodes:
  numbered: { from: a, use: count }
  drift: { from: numbered, key: count, BOUND use: cusum, with: { field: value, target: 50, tolerance: 1, threshold: 1000 } }
  none: { from: drift, use: filter, with: { where: cusum <> 0 } }
sinks: { out: { from: none, file: out.csv } }
";

/// A million keys' state does not fit into the plugin's memory, so a run that ends well has levelled off.
#[test]
fn state_levels_off_under_a_million_new_keys() {
    let run = |bound: &str| {
        let folder = Folder::with_topology(&MANY_KEYS.replace("BOUND", bound));
        folder.run(&["--plugin-memory", "8"])
    };
    run("").exited_with(1).said("more than its 8 MB").said("`state_ttl` or `max_keys`");
    run("state_ttl: 1000s,").succeeded().said("998,999 keys expired");
    run("max_keys: 1000,").succeeded().said("999,000 keys evicted");
}

const MEDIANS: &str = "
sources: { a: { simulate: { sensors: SENSORS, rows: 400000 }, key: id, time: timestamp } }
nodes: { medians: { from: a, window: { size: 3650d }, use: aggregate, with: { field: value, functions: [count, median] } } }
sinks: { out: { from: medians, file: '-', format: json } }
";

#[test]
fn rows_past_the_budget_go_to_disk() {
    let folder = Folder::with_topology(&MEDIANS.replace("SENSORS", "40"));
    let in_memory = folder.run(&[]).succeeded().json_lines();
    assert_eq!(column(&in_memory, "value_count"), json!(vec![10_000; 40]));
    assert_eq!(folder.run(&["--window-memory", "1"]).succeeded().json_lines(), in_memory);

    let without_disk = |memory| {
        Outcome::of(
            folder.command(&["run", "topology.yaml", "--window-memory", memory]).env("TMPDIR", "missing"),
        )
    };
    without_disk("64").succeeded();
    without_disk("1").exited_with(1).said("cannot keep its windows' rows on disk").said("TMPDIR");
}

#[test]
fn a_window_too_large_for_the_plugin_names_the_cure() {
    let outcome = Folder::with_topology(&MEDIANS.replace("SENSORS", "1")).run(&["--plugin-memory", "8"]);
    outcome.exited_with(1).said("one window holds 7 MB").said("approximate: true").said("--plugin-memory");
}

#[test]
fn a_window_that_fails_is_set_aside_whole() {
    for mergeable in [true, false] {
        let folder = Folder::with_topology(&format!(
            "
sources: {{ a: {{ file: in.csv, key: id }} }}
nodes: {{ t: {{ from: a, window: {{ count: 2, slide: 1 }}, use: trace, with: {{ field: n, mergeable: {mergeable} }} }} }}
sinks: {{ out: {{ from: t, file: '-', format: json }}, errors: {{ from: t.errors, file: errors.jsonl }} }}
"
        ));
        folder.write("in.csv", "id,n\na,1\na,\na,3\na,4\n").install(&["trace"]);
        let rows = folder.run(&["--plugins", "extra"]).succeeded().said("2 windows failed").json_lines();
        assert_eq!(column(&rows, "held"), json!(["[1]", "[3,4]"]));
        let errors = folder.json_lines("errors.jsonl");
        assert_eq!(
            (column(&errors, "id"), &errors[0]["error"]),
            (json!(["a", "a"]), &json!("a row has no number"))
        );
    }
}

#[test]
fn sliding_medians_of_many_small_windows_fit_the_plugins_memory() {
    const KEYS: usize = 20_000;
    let folder = Folder::with_topology(
        "
sources: { rows: { file: in.csv, fields: { id: int, a: float, b: float, at: { type: time, unit: s } }, key: id, time: at } }
nodes:
  middle: { from: rows, window: { size: 8m, slide: 1m }, use: aggregate, with: { fields: [a, b], functions: [median] } }
  both: { from: middle, use: filter, with: { where: a_median = 30 } }
sinks: { out: { from: both, file: out.jsonl } }
",
    );
    let row = |row: usize| format!("{0},{1},{1},{1}\n", row % KEYS, row / KEYS * 60);
    folder.write("in.csv", "id,a,b,at\n".to_owned() + &(0..2 * KEYS).map(row).collect::<String>());
    folder.run(&["--plugin-memory=20", "--parallelism=1"]).succeeded();
    assert_eq!(folder.json_lines("out.jsonl").len(), 7 * KEYS);
}

#[test]
fn a_sliding_median_is_that_of_each_whole_window() {
    let folder = Folder::with_topology(
        "
vars: { size: 0, slide: 0 }
sources: { rows: { file: in.csv, fields: { id: text, x: float, n: int, at: { type: time, unit: s } }, key: id, time: at, order: file } }
nodes:
  middle:
    from: rows
    window: { size: '${size}s', slide: '${slide}s', lateness: 20s }
    use: aggregate
    with: { fields: [x, n], functions: [count, median, p90, min, mean, first] }
sinks: { out: { from: middle, file: '-' } }
",
    );
    // With ties, nulls, gaps that empty a window, and rows out of order.
    let row = |row: usize| {
        let x = if row.is_multiple_of(11) { String::new() } else { format!("{}.5", row * 7919 % 23) };
        format!("k{},{x},{},{}\n", row % 3, row * 104_729 % 1009, 100 + row + row / 700 * 500 - row * 31 % 17)
    };
    folder.write("in.csv", "id,x,n,at\n".to_owned() + &(0..2000).map(row).collect::<String>());
    for (size, slide) in [("size=300", "slide=7"), ("size=100", "slide=3"), ("size=40", "slide=1")] {
        let arguments = ["run", "topology.yaml", "--set", size, "--set", slide];
        let with = |option| folder.contextor(&[&arguments[..], &[option]].concat()).succeeded().stdout;
        // Without memory for rows, the host sends whole windows.
        let whole = with("--window-memory=0");
        assert!(whole.lines().count() > 1000);
        assert_same_text(&whole, &with("--batch-rows=50"), size);
        assert_same_text(&whole, &folder.in_legs(&arguments, &[450, 800]).stdout, size);
    }
}
