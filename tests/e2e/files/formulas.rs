//! CSV that no spreadsheet runs, and that reads back as it was.

use serde_json::{Value, json};

use super::copying;
use crate::harness::{Folder, column};

#[test]
fn formulas_get_an_apostrophe_unless_that_is_turned_off_and_numbers_get_none() {
    let table = "id,=value\n=1+1,-1\n@pump,2\n-5,3\n+49301,4\n-2+3,5\n-1e-7,6\n'tis,7\n";
    let safe = "id,'=value\n'=1+1,-1\n'@pump,2\n-5,3\n+49301,4\n'-2+3,5\n-1e-7,6\n'tis,7\n";
    for (setting, expected) in [("", safe), (", spreadsheet: true", safe), (", spreadsheet: false", table)] {
        let folder = copying("file: in.csv", &format!("file: '-'{setting}"));
        assert_eq!(folder.write("in.csv", table).run(&[]).succeeded().stdout, expected);
    }
}

#[test]
fn every_text_and_name_comes_back_from_csv() {
    let starts = ["", "'", "''", " ", "' ", "\t", "'\t", "\r", "\n"];
    let rests = ["=1+1", "-", "-5", "+a", "@", "＝1", "x", "", "=\"a\",b", "=a ", "'"];
    let texts: Vec<String> =
        starts.iter().flat_map(|start| rests.map(|rest| format!("{start}{rest}"))).collect();
    // Enough plain rows in a run for the reader's short cut.
    let plain = ["=1", "'=1", "'a", "-1"].repeat(50).into_iter().map(String::from);
    let rows: Vec<Value> =
        texts.into_iter().chain(plain).map(|text| json!({ "n": 1, "@text": text })).collect();
    let folder = copying("file: '${from}'", "file: '${to}'");
    folder.write("first.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    for step in ["first.jsonl", "a.csv", "b.tsv", "last.jsonl"].windows(2) {
        folder.run(&["--set", &format!("from={}", step[0]), "--set", &format!("to={}", step[1])]).succeeded();
    }
    assert_eq!(column(&folder.json_lines("last.jsonl"), "@text"), column(&rows, "@text"));
    assert!(!folder.read("a.csv").contains(",="));
}

#[test]
fn the_answers_of_a_query_are_safe_too() {
    let folder = Folder::new();
    folder.write("in.csv", "time,id,value\n2024-03-20T08:00:00Z,=1+1,-5\n");
    let query = "EVERY 1 minute compute the max of value of the last 1 minute BY id FROM file in.csv";
    folder.contextor(&["query", query]).succeeded().printed("'=1+1,").printed(",-5");
}
