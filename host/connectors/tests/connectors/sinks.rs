use serde_json::json;

use crate::harness::{Folder, Read, assert_refused, at, csv, plan_sink, show, write};

fn rows() -> Read {
    csv("id,value\na,1.5\nb,22\n", json!({}))
}

#[test]
fn a_header_is_written_with_no_rows_and_the_folder_is_made() {
    let folder = Folder::new();
    let path = folder.path("new/folder/out.tsv");
    write(at(&path, json!({})), &rows().fields, &[]).unwrap();
    assert_eq!(std::fs::read_to_string(path).unwrap(), "id\tvalue\n");
}

#[test]
fn wrong_settings_are_found_at_planning() {
    let folder = Folder::new();
    let plan =
        |name, settings| plan_sink(at(&folder.path(name), settings), &rows().fields).map_err(|it| show(&it));
    assert_refused(plan("out", json!({ "format": { "template": "{valeu}" } })), &["Did you mean `value`?"]);
    assert_refused(plan("out", json!({ "format": { "template": "{\"a\": \"{id}}" } })), &["begins as JSON"]);
    assert_refused(plan("out.json", json!({ "spreadsheet": true })), &["spreadsheet: "]);
    assert_refused(plan("", json!({ "format": "bytes" })), &["is a folder", "one field"]);
    assert_eq!(folder.path("").read_dir().unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn a_closed_pipe_is_told_from_a_failure() {
    let folder = Folder::new();
    let path = crate::harness::named_pipe(folder.path("pipe"));
    let Read { fields, rows, .. } = rows();
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| drop(std::fs::File::open(&path)));
        write(at(&path, json!({})), &fields, &vec![rows; 100_000])
    });
    assert!(matches!(outcome, Err(contextor_model::connector::Error::PipeClosed)), "{outcome:?}");
}
