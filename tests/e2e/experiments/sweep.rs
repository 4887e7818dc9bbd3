use serde_json::{Value, json};

use crate::harness::{Folder, Outcome, column, public_data};

const LIMITED: &str = "
vars: { limit: 5, input: data.csv, size: 2m }
sources: { in: { file: '${input}', key: id, time: at } }
nodes:
  high: { from: in, use: filter, with: { where: 'value > ${limit}' } }
  alarm: { from: in, use: alarm, with: { raise: 'value > ${limit}' } }
  level: { from: in, use: classify, with: { field: value, bounds: [5, 8], labels: [low, middle, high] } }
  windowed: { from: in, window: { size: '${size}' }, use: aggregate, with: { field: value, functions: [max] } }
sinks:
  a: { from: high, file: high.jsonl }
  b: { from: alarm, file: alarm.jsonl }
  c: { from: level, file: level.jsonl }
  d: { from: windowed, file: windowed.jsonl }
";

/// A reading of each of two keys every minute. The incidents are `a` from minute 2 to 6, and `b` from 8 to 9.
fn folder() -> Folder {
    let series = [("a", [1, 6, 1, 6, 9, 1, 1, 1, 1, 1]), ("b", [1, 1, 1, 6, 1, 1, 1, 1, 1, 9])];
    let rows = (0..10).flat_map(|minute| {
        series.map(|(id, values)| format!("{id},2024-01-01 00:0{minute},{}\n", values[minute]))
    });
    let folder = Folder::with_topology(LIMITED);
    folder.write("data.csv", format!("id,at,value\n{}", rows.collect::<String>()));
    folder.write(
        "labels.csv",
        "id,start,end\na,2024-01-01 00:02,2024-01-01 00:06\nb,2024-01-01 00:08,2024-01-01 00:09\n",
    );
    folder
}

fn sweep(folder: &Folder, options: &str) -> Outcome {
    folder.shell(&format!("contextor sweep topology.yaml {options}"))
}

fn figures(folder: &Folder, options: &str, names: &[&str]) -> Value {
    let rows = sweep(folder, &format!("{options} --format json")).succeeded().json_lines();
    rows.iter()
        .map(|row| {
            names.iter().map(|name| row.pointer(&format!("/{name}")).unwrap().clone()).collect::<Value>()
        })
        .collect()
}

#[test]
fn signals_and_changes_are_counted_for_each_key_by_the_kind_of_node() {
    let folder = folder();
    let counts = |options| figures(&folder, options, &["vars/limit", "signals", "changes"]);
    assert_eq!(counts("--vary limit=9,5,7 --signals high"), json!([["7", 2, 3], ["5", 5, 7], ["9", 0, 0]]));
    assert_eq!(counts("--vary limit=5 --signals alarm"), json!([["5", 4, 7]]));
    assert_eq!(counts("--vary limit=5 --signals level --quiet low"), json!([["5", 5, 8]]));
    assert_eq!(counts("--vary limit=5 --signals in --field value --quiet 1 --quiet 6"), json!([["5", 2, 3]]));
    assert!(!folder.path("high.jsonl").exists());
}

#[test]
fn labels_give_what_is_caught_how_soon_and_at_what_cost() {
    let folder = folder();
    let names =
        ["vars/limit", "caught", "missed", "false_alarms", "delay_seconds", "settling_seconds", "score"];
    let scored =
        |labels: &str| figures(&folder, &format!("--vary limit=5,7,9 --signals high {labels}"), &names);
    let (strict, lax) =
        (json!(["7", 2, 0, 0, 90.0, 120.0, 1.0]), json!(["5", 2, 0, 2, 60.0, 120.0, 4.0 / 6.0]));
    let blind = json!(["9", 0, 2, 0, null, null, 0.0]);
    assert_eq!(scored("--labels labels.csv"), json!([strict, lax, blind]));
    assert_eq!(scored("--labels labels.csv --rank delay"), json!([lax, strict, blind]));

    // Without a key, the signal of `b` at minute 3 is no false alarm.
    let pairs =
        json!([["2024-01-01 00:02:00.000000", "2024-01-01 00:06:00.000000"], [1704067680, 1704067740]]);
    folder.write("pairs.json", pairs.to_string());
    folder.write("sets.json", json!({ "x/other.csv": [], "x/data.csv": pairs }).to_string());
    folder.write(
        "bare.csv",
        "2024-01-01T00:02:00Z;2024-01-01T00:06:00Z\n2024-01-01T00:08:00Z;2024-01-01T00:09:00Z\n",
    );
    for labels in ["pairs.json", "sets.json", "bare.csv"] {
        assert_eq!(
            scored(&format!("--labels {labels}"))[1],
            json!(["5", 2, 0, 1, 60.0, 120.0, 0.8]),
            "{labels}"
        );
    }
}

#[test]
fn an_invalid_combination_is_reported_in_its_row_and_the_others_run() {
    let folder = folder();
    let options = "--vary size=soon,1m..3m:2m --vary input=data.csv,absent.csv --signals windowed";
    let csv = sweep(&folder, &format!("{options} --format csv"))
        .succeeded()
        .said("6 settings")
        .said("4 could not be run")
        .stdout;
    let lines: Vec<&str> = csv.lines().collect();
    assert_eq!(
        lines[..3],
        ["rank,size,input,signals,changes,set_aside,error", "1,3m,data.csv,8,7,0,", "2,1m,data.csv,20,10,0,"]
    );
    assert!(
        lines[3].starts_with(",soon,data.csv,,,0,\"`size` must be") && lines[6].contains("absent.csv"),
        "{csv}"
    );
    sweep(&folder, options).succeeded().printed("soon    data.csv  error: `size` must be");
    sweep(&folder, "--vary size=a,b --signals windowed")
        .exited_with(2)
        .said("topology.yaml:8")
        .said("no setting can be run");
}

#[test]
fn ranges_count_in_decimals_and_brackets_keep_their_commas() {
    let folder = folder();
    let values =
        |list: &str| figures(&folder, &format!("--vary 'limit={list}' --signals in"), &["vars/limit"]);
    assert_eq!(
        values("-0.1..0.3:0.1,10..11"),
        json!([["-0.1"], ["0"], ["0.1"], ["0.2"], ["0.3"], ["10"], ["11"]])
    );
    assert_eq!(values("least(1, 2), 3, 3"), json!([["least(1, 2)"], ["3"]]));
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let folder = folder();
    folder
        .write("old.csv", "start,end\n2020-01-01,2020-01-02\n")
        .write("backwards.csv", "start,end\n2024-01-02,2024-01-01\n");
    folder
        .write("odd.csv", "start,end\n2024-01-01,2024-01-02\n2024-01-01,later\n")
        .write("sets.json", r#"{"a": [], "b": []}"#);
    folder.write("capitals.csv", folder.read("labels.csv").replace("\na", "\nA").replace("\nb", "\nB"));
    folder.write("comma.json", "[[1, 2],]");
    for (options, message) in [
        ("--vary limt=1", "Did you mean `limit`?"),
        ("--vary limit=1..100 --vary size=1m..51m", "100 × 51 settings pass the limit of 5,000"),
        ("--vary limit=1..1000000000000", "more than 100,000 values"),
        ("--vary limit=5..1", "must rise"),
        ("--vary size=1m..2h", "numbers of one unit"),
        ("--vary limit=1,,2", "a value of `limit` is empty"),
        ("--vary limit=1 --vary limit=2", "`limit` is varied twice"),
        ("--vary limit=1 --field valeu", "Did you mean `value`?"),
        ("--vary limit=1 --rank delay", "without labels"),
        ("--vary limit=1 --report data.csv", "End its name in `.html`"),
        ("--vary limit=1 --labels old.csv", "the labels lie outside the data: they run from 2020-01-01"),
        ("--vary limit=1 --labels capitals.csv", "keys that the data does not have: `A`, `B`"),
        ("--vary limit=1 --labels comma.json", "they are not JSON: trailing comma"),
        ("--vary limit=1 --labels backwards.csv", "before its start"),
        ("--vary limit=1 --labels odd.csv", "line 3"),
        ("--vary limit=1 --labels data.csv", "Give them a `start` and an `end`"),
        ("--vary limit=1 --labels sets.json", "Choose among `a`, `b`"),
        ("--vary limit=1 --labels sets.json --labels-for a", "there are none"),
        ("--vary limit=1 --labels absent.csv", "cannot read absent.csv"),
    ] {
        assert_eq!(
            sweep(&folder, &format!("--signals high {options}")).exited_with(2).said(message).stdout,
            ""
        );
    }
    sweep(&folder, "--vary limit=1 --signals hgih").exited_with(2).said("Did you mean `high`?");

    folder.write("some.csv", folder.read("labels.csv") + "a,2020-01-01,2020-01-02\n");
    sweep(&folder, "--vary limit=7 --signals high --labels some.csv")
        .succeeded()
        .said("1 label outside the data")
        .printed("2 of 2");
    folder.write("other.csv", folder.read("data.csv"));
    sweep(&folder, "--vary input=data.csv,other.csv --signals high --labels labels.csv")
        .succeeded()
        .printed("other.csv  error: it reads other data");
    sweep(&folder, "--vary size=1m,2m --signals high")
        .succeeded()
        .said("every setting gives `high` the same");
    folder.write(
        "topology.yaml",
        LIMITED.replace("file: '${input}', key: id, time: at", "simulate: {}, time: timestamp"),
    );
    sweep(&folder, "--vary limit=1 --signals high").exited_with(2).said("cannot give the same rows");
    folder.write("topology.yaml", LIMITED.replace("file: '${input}'", "file: data.csv, follow: true"));
    sweep(&folder, "--vary limit=1 --signals high").exited_with(2).said("--record DIR");
}

#[test]
fn the_report_needs_nothing_else_and_keeps_text_as_text() {
    let folder = folder();
    folder.write("data.csv", folder.read("data.csv").replace("b,", "<img src=x>,"));
    sweep(&folder, "--vary 'limit=5,7,<script>' --signals high --labels labels.csv --report out.html")
        .succeeded();
    let page = folder.read("out.html");
    assert!(
        page.contains("value of &lt;img src=x&gt;") && page.contains("<td>&lt;script&gt;</td>"),
        "{page}"
    );
    assert!(["<script", "<img", "http:", "https:", "url("].iter().all(|text| !page.contains(text)));
    let strips = page.split("stroke-width=\"2\" d=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
    let steps =
        |strip: &str| strip.split('M').skip(1).map(|mark| mark.split('.').next().unwrap().into()).collect();
    assert_eq!(
        strips.map(steps).collect::<Vec<Vec<String>>>(),
        [vec!["355", "799"], vec!["89", "266", "355", "799"]]
    );
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn each_of_a_hundred_rows_on_the_machine_agrees_with_a_run_of_its_own() {
    let nab = public_data("nab");
    let folder = Folder::with_topology(&format!(
        "sources: {{ in: {{ file: '{nab}/machine_temperature_system_failure.csv', time: timestamp }} }}
nodes:
  drift: {{ from: in, use: cusum, with: {{ field: value, target: 86, tolerance: '${{k}}', threshold: '${{h}}' }} }}
  alarms: {{ from: drift, use: filter, with: {{ where: cusum <> 0 }} }}
sinks: {{ out: {{ from: alarms, file: '-', format: json }} }}"
    ));
    let labels: Value =
        serde_json::from_str(&std::fs::read_to_string(format!("{nab}/label_windows.json")).unwrap()).unwrap();
    let incidents = labels["realKnownCause/machine_temperature_system_failure.csv"].as_array().unwrap();
    let moment = |time: &Value| time.as_str().unwrap()[..19].replace('T', " ");
    let options = format!(
        "--vary k=4..40:4 --vary h=50..500:50 --signals drift --labels {nab}/label_windows.json --format json"
    );
    let rows = sweep(&folder, &options).succeeded().json_lines();
    assert_eq!(column(&rows, "rank"), Value::from_iter(1..=100));
    for row in &rows {
        let set = |name: &str| format!("--set={name}={}", row["vars"][name].as_str().unwrap());
        let times: Vec<String> = folder
            .run(&[&set("k"), &set("h")])
            .succeeded()
            .json_lines()
            .iter()
            .map(|it| moment(&it["timestamp"]))
            .collect();
        let is_in =
            |time: &String, incident: &Value| (moment(&incident[0])..=moment(&incident[1])).contains(time);
        let caught =
            incidents.iter().filter(|incident| times.iter().any(|time| is_in(time, incident))).count();
        let false_alarms =
            times.iter().filter(|time| !incidents.iter().any(|incident| is_in(time, incident))).count();
        assert_eq!(
            json!([row["signals"], row["caught"], row["false_alarms"]]),
            json!([times.len(), caught, false_alarms]),
            "{row}"
        );
    }
}

#[test]
fn labels_are_read_in_the_sources_zone() {
    let folder = folder();
    folder.write(
        "pairs.json",
        json!([["2024-01-01 00:02", "2024-01-01 00:06"], ["2024-01-01 00:08", "2024-01-01 00:09"]])
            .to_string(),
    );
    for zone in ["zone: Asia/Tokyo", "fields: { id: text, value: int, at: { type: time, zone: Asia/Tokyo } }"]
    {
        folder.write("topology.yaml", LIMITED.replace("time: at", &format!("time: at, {zone}")));
        for labels in ["labels.csv", "pairs.json"] {
            let options = format!("--vary limit=7 --signals high --labels {labels}");
            assert_eq!(
                figures(&folder, &options, &["caught", "delay_seconds"]),
                json!([[2, 90.0]]),
                "{zone}"
            );
        }
    }
}

#[test]
fn signals_behind_a_sinks_replies_are_refused() {
    let folder = folder();
    folder.write(
        "topology.yaml",
        "
vars: { limit: 200 }
sources: { in: { file: data.csv, key: id, time: at } }
nodes: { high: { from: scorer.replies, use: filter, with: { where: 'status > ${limit}' } } }
sinks:
  scorer: { from: in, http: { url: 'http://127.0.0.1:9/score' } }
  log: { from: high, file: high.jsonl }
",
    );
    sweep(&folder, "--vary limit=100,300 --signals high")
        .exited_with(2)
        .said("what sink `scorer` gives back");
}

#[test]
fn the_nab_score_rewards_early_signals_and_spares_the_first_rows() {
    // Signals: while it learns, long before the first incident, twice in it, and soon after it. The second is missed.
    let value = |row: usize| if [10, 30, 45, 47, 54].contains(&row) { 6 } else { 1 };
    let rows = (0..100).flat_map(|row| {
        [format!("a,{},{}\n", 1_700_000_000 + row, value(row)), format!("b,{},1\n", 1_700_000_000 + row)]
    });
    let folder = Folder::with_topology(LIMITED);
    folder.write("data.csv", format!("id,at,value\n{}", rows.collect::<String>()));
    folder.write("labels.json", "[[1700000040, 1700000049], [1700000080, 1700000089]]");
    let worth = |position: f64| 2.0 / (1.0 + (5.0 * position).exp()) - 1.0;
    let expected = 100.0 * (1.0 + worth(-0.5) / worth(-1.0) - 0.11 + 0.11 * worth(5.0 / 9.0)) / 4.0;
    let options = "--vary limit=9,5 --signals high --labels labels.json --rank nab";
    let scores = figures(&folder, options, &["nab"]);
    assert!((scores[0][0].as_f64().unwrap() - expected).abs() < 1e-9 && scores[1][0] == 0.0, "{scores}");
    sweep(&folder, options).printed(&format!(" {expected:.1} "));
}
