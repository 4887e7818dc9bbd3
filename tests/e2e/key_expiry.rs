//! A key whose windows have all closed costs nothing.

use std::fs;

use serde_json::json;

use crate::harness::{Folder, column};

fn counting(source: &str, window: &str) -> Folder {
    Folder::with_topology(&format!(
        "sources: {{ rows: {{ {source}, fields: {{ id: text, n: int, at: {{ type: time, unit: s }} }}, key: id }} }}
nodes: {{ sums: {{ from: rows, window: {window}, use: aggregate, with: {{ field: n, functions: [sum] }} }} }}
sinks: {{ out: {{ from: sums, file: '-', format: json }} }}"
    ))
}

/// The bytes of the newest checkpoint and of the key files.
fn state_bytes(folder: &Folder) -> u64 {
    let files = fs::read_dir(folder.path("state")).unwrap().map(Result::unwrap);
    let files: Vec<_> =
        files.map(|it| (it.file_name().into_string().unwrap(), it.metadata().unwrap())).collect();
    let named = |prefix| files.iter().filter(move |(name, _)| name.starts_with(prefix));
    let newest = named("checkpoint-").max_by_key(|(name, _)| (name.len(), name)).unwrap();
    named("keys-").chain([newest]).map(|(_, file)| file.len()).sum()
}

#[test]
fn ever_new_keys_of_count_windows_leave_no_state() {
    let bytes_after = |keys: usize| {
        let folder = counting("file: in.csv", "{ count: 2 }");
        let rows: String = (0..2 * keys + 1).map(|row| format!("order-{},{row},0\n", row / 2)).collect();
        folder.write("in.csv", format!("id,n,at\n{rows}"));
        let run =
            folder.run(&["--state=state", "--checkpoint-every=1h", &format!("--stop-after={}", 2 * keys)]);
        let sums: Vec<_> = (0..keys).map(|key| 4 * key + 1).collect();
        assert_eq!(column(&run.succeeded().json_lines(), "n_sum"), json!(sums));
        state_bytes(&folder)
    };
    let (few, many) = (bytes_after(10_000), bytes_after(50_000));
    assert!(many < few + 1000, "{few} and {many} bytes");
}

#[test]
fn a_live_key_is_forgotten_when_its_window_by_arrival_has_closed() {
    const KEYS: usize = 2000;
    let folder = counting("file: in.csv, follow: true", "{ size: 100ms }");
    let rows: String = (0..KEYS).map(|key| format!("order-{key},1,0\n")).collect();
    folder.write("in.csv", format!("id,n,at\n{rows}"));
    let mut run = folder.start(&["--state=state", "--checkpoint-every=20ms"]);
    (0..KEYS).for_each(|_| assert_eq!(run.row()["n_sum"], 1));
    // Each result shows that the clock has moved on by another window.
    for n in 2..5 {
        let text = folder.read("in.csv") + &format!("order-0,{n},0\n");
        let mut file = fs::OpenOptions::new().write(true).open(folder.path("in.csv")).unwrap();
        std::io::Write::write_all(&mut file, text.as_bytes()).unwrap();
        assert_eq!(run.row()["n_sum"], n);
    }
    run.stop().succeeded();
    assert!(state_bytes(&folder) < KEYS as u64, "{} bytes", state_bytes(&folder));
}

#[test]
fn a_row_for_a_reported_window_is_late_although_its_key_was_silent() {
    let folder = counting("file: '-', follow: true, format: csv, time: at", "{ size: 10s, idle: 50ms }");
    let mut run = folder.start(&[]);
    run.send("id,n,at\na,1,1\n");
    assert_eq!(run.row()["n_sum"], 1);
    run.send("b,2,1\n");
    assert_eq!(run.row()["n_sum"], 2);
    run.send("a,4,2\na,8,11\n");
    assert_eq!(run.row()["n_sum"], 8);
    run.finish().succeeded().said("1 late");
}
