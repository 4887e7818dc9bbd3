use serde_json::{Value, json};

use crate::harness::{Folder, Outcome, column};

const ROOMS: &str = "\
room,Wind Speed,value,state,at
hall,1,10,on,2024-01-01T00:00:10Z
\"a,b\",2,20,off,2024-01-01T00:01:10Z
hall,3,60,on,2024-01-01T00:01:59Z
";

fn ask(query: &str, options: &[&str]) -> Outcome {
    Folder::new().write("rooms.csv", ROOMS).contextor(&[&["query", query], options].concat())
}

/// Without the window's bounds.
#[track_caller]
fn answer(query: &str) -> Value {
    let mut rows = ask(query, &["--once", "--format", "json"]).succeeded().json_lines();
    rows.iter_mut()
        .for_each(|row| row.as_object_mut().unwrap().retain(|name, _| !name.starts_with("window_")));
    rows.into()
}

#[test]
fn keywords_take_any_case_and_fillers_are_optional() {
    for query in [
        "EVERY 20 seconds compute the mean value of value of the last 10 minutes FROM file rooms.csv",
        "every 20s mean value last 10m from file rooms.csv;",
        "Every 1 Minute Compute The Average Of The value Over The Past Hour From File 'rooms.csv'",
        "FROM file rooms.csv EVERY minute compute avg(value) starting 1 day ago",
        "every 0.5 minutes\r\n compute mean of \"value\" in the last 1 hour 30 minutes from file rooms.csv",
    ] {
        assert_eq!(answer(query), json!([{ "value_mean": 30.0 }]), "{query}");
    }
}

#[test]
fn every_function_of_aggregate_can_be_asked_for_and_several_at_once() {
    let all = "count, sum, min, max, mean, median, p75, standard deviation, variance, rms, first and last value of value";
    let row =
        answer(&format!("every minute {all} of the last 2 minutes where value < 60 from file rooms.csv"));
    let values: Vec<f64> = row[0]
        .as_object()
        .unwrap()
        .values()
        .map(|it| (it.as_f64().unwrap() * 100.0).round() / 100.0)
        .collect();
    assert_eq!(values, [2.0, 30.0, 10.0, 20.0, 15.0, 15.0, 17.5, 7.07, 50.0, 15.81, 10.0, 20.0]);
    assert_eq!(
        answer(
            "every minute the max of value and \"Wind Speed\", and the sum of value of the last hour by room from file rooms.csv"
        ),
        json!([
            { "room": "a,b", "value_max": 20, "Wind Speed_max": 2, "value_sum": 20 },
            { "room": "hall", "value_max": 60, "Wind Speed_max": 3, "value_sum": 70 },
        ])
    );
    assert_eq!(
        answer(
            "every minute histogram and last of state where room is distinct from 'from' and (value in (10, 20)) of the last hour from file rooms.csv"
        ),
        json!([{ "state_histogram": "{\"off\":1,\"on\":1}", "state_last": "off" }])
    );
}

#[test]
fn a_file_is_replayed_as_a_table_or_as_csv_and_its_topology_runs_alike() {
    let query = "every minute compute the sum of value by room from file rooms.csv";
    let csv = "room,window_start,window_end,value_sum\n\
               hall,2024-01-01T00:00:00Z,2024-01-01T00:01:00Z,10\n\
               \"a,b\",2024-01-01T00:01:00Z,2024-01-01T00:02:00Z,20\n\
               hall,2024-01-01T00:01:00Z,2024-01-01T00:02:00Z,60\n";
    assert_eq!(ask(query, &[]).succeeded().said("its end, 2024-01-01T00:02:00Z, stands for now").stdout, csv);
    ask(query, &["--format", "table"])
        .printed("\nhall  2024-01-01T00:00:00Z  2024-01-01T00:01:00Z         10\n");
    let folder = Folder::with_topology(&ask(query, &["--explain"]).succeeded().stdout);
    assert_eq!(folder.write("rooms.csv", ROOMS).run(&[]).succeeded().stdout, csv);
}

#[test]
fn a_time_must_be_named_where_there_are_several() {
    let folder = Folder::new();
    folder.write("two.csv", "sent,received,n\n2024-01-01,2024-02-01,1\n2024-01-02,2024-02-01,2\n");
    let ask = |options: &[&str]| {
        folder.contextor(
            &[&["query", "every day sum of n from file two.csv", "--format", "json"], options].concat(),
        )
    };
    ask(&[]).exited_with(2).said("several times: `sent`, `received`").said("--time FIELD");
    assert_eq!(column(&ask(&["--time", "sent"]).succeeded().json_lines(), "n_sum"), json!([1, 2]));
    ask(&["--time", "snet"]).exited_with(2);
}

#[test]
fn names_stay_text_and_passwords_stay_out_of_the_topology() {
    let query = "every minute max of \"a: ${env.HOME} #\" from streaming mqtt topic '${env.HOME}/}, x: \"'";
    let explained = ask(query, &["--explain", "--mqtt", "mqtt://ada:hunter22@127.0.0.1:1"])
        .succeeded()
        .printed("--set mqtt=");
    assert!(
        !explained.stdout.contains("hunter22") && explained.stdout.contains("`${env.HOME}/}, x: \"`"),
        "{}",
        explained.stdout
    );
}

#[test]
fn a_syntax_error_points_at_its_word() {
    for (query, word, message) in [
        ("EVRY 20 seconds compute the mean of value FROM file rooms.csv", "EVRY", "Did you mean `every`?"),
        (
            "EVERY 20 secnds compute the mean of value FROM file rooms.csv",
            "secnds",
            "Did you mean `seconds`?",
        ),
        ("EVERY 0 seconds compute the mean of value FROM file rooms.csv", "0 seconds", "from a millisecond"),
        (
            "EVERY 20s compute the mean of value and maxx of value FROM file rooms.csv",
            "maxx",
            "Did you mean `max`?",
        ),
        (
            "EVERY 20s compute the mean of value of the last ten minutes FROM file rooms.csv",
            "ten",
            "a length of time",
        ),
        (
            "EVERY 20s compute the mean of value of the lst 10 minutes FROM file rooms.csv",
            "lst",
            "Did you mean `last`?",
        ),
        ("EVERY 20s compute the mean of value FORM file rooms.csv", "FORM", "Did you mean `from`?"),
        (
            "EVERY 20s compute the mean of value FROM casandra database d series s",
            "casandra",
            "Did you mean `cassandra`?",
        ),
        (
            "EVERY 20s compute the mean of value FROM influxdb databse d series s",
            "databse",
            "Did you mean `database`?",
        ),
        (
            "EVERY 20s compute the mean of value FROM file a.csv and file b.csv",
            "file b.csv",
            "one store or file",
        ),
        ("EVERY 20s compute the mean of value FROM streaming mqtt topic", "topic", "ends here"),
        ("EVERY 20s compute the mean of valeu FROM file rooms.csv", "valeu", "Did you mean `value`?"),
        ("EVERY 20s compute the mean of value BY 'room FROM file rooms.csv", "'room", "has no end"),
        (
            "EVERY 20s compute the mean of value WHERE value >> FROM file rooms.csv",
            "value >>",
            "expected a value",
        ),
    ] {
        let outcome = ask(query, &[]).exited_with(2).said(message);
        let marks: String =
            outcome.stderr.lines().find_map(|line| line.split_once('·')).unwrap().1.chars().skip(1).collect();
        let marked: String = query
            .chars()
            .zip(marks.chars())
            .filter(|(_, mark)| *mark == '─')
            .map(|(letter, _)| letter)
            .collect();
        assert_eq!(marked, word, "{}", outcome.stderr);
    }
}
