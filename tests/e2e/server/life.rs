//! Submitting, changing and ending a topology.

use serde_json::json;

use super::{COUNTING, assert_counted, numbers, send, too_large};
use crate::harness::{Server, assert_same_text, column, repository, wait_until};

#[test]
fn updates_and_rollbacks_keep_state_and_a_refused_one_changes_nothing() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.submit("a", COUNTING).succeeded().said("revision 1: started");
    let port = server.port_of("rows");
    send(port, 0..7);

    let filtered = COUNTING
        .replace("from: seen,", "from: kept,")
        .replace("sinks:", "  kept: { from: seen, use: filter, with: { where: n < 10 } }\nsinks:");
    admin.submit("a", &filtered).succeeded().said("revision 2: swapped").said("added `kept`");
    send(port, 7..14);
    wait_until("the filter has had them", || admin.part("a", "seen")["rows_out"] == 14);
    admin
        .submit("a", &format!("# moved a box\n{filtered}"))
        .succeeded()
        .said("revision 3: nothing that runs has changed");

    admin
        .submit("a", &COUNTING.replace("use: count", "use: cuont"))
        .exited_with(2)
        .said("topology.yaml:5")
        .said("Did you mean `count`?");
    let rekeyed = COUNTING.replace("use: count", "use: count, key: []");
    admin.submit("a", &rekeyed).exited_with(2).said("does not fit").said("--reset seen");
    admin.submit("a --reset nothing", COUNTING).exited_with(2).said("no `nothing` to reset");
    admin
        .api("PUT /api/topologies/me/a", json!({ "yaml": COUNTING, "revision": 2 }))
        .refused(409, "at revision 3 now");

    admin.contextor("rollback a 1").succeeded().said("revision 4: swapped").said("removed `kept`");
    send(port, 14..16);
    let rows = admin.await_rows("out.jsonl", 12);
    assert_eq!(numbers(&rows[7..]), [7, 8, 9, 14, 15]);
    assert_eq!(column(&rows[7..], "count"), json!([2, 2, 2, 3, 3]));
    admin.contextor("revisions a").succeeded().printed("rolled back to revision 1");
    assert_eq!(admin.contextor("revisions a 2").stdout, filtered);

    admin.submit("a --reset seen", &rekeyed).succeeded().said("revision 5: restarted");
    send(port, 16..18);
    assert_eq!(column(&admin.await_rows("out.jsonl", 14)[12..], "count"), json!([1, 2]));
}

#[test]
fn a_kill_discards_the_state_and_a_delete_everything_but_the_files() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.submit("a", &too_large(COUNTING)).exited_with(1).said("memory");
    admin.submit("../a", COUNTING).exited_with(2);
    admin.submit("a --dry-run", COUNTING).succeeded().printed("-> seen: { id: text, n: int, count: int }");
    assert_eq!(admin.get("/api/topologies"), json!([]));

    admin.submit("a", COUNTING).succeeded();
    admin.submit("b", COUNTING).exited_with(1).said("another topology, `a`, writes out.jsonl");
    admin.contextor("files remove out.jsonl").exited_with(1).said("topology `a` writes that file");
    let port = server.port_of("rows");
    send(port, 0..14);
    admin.await_rows("out.jsonl", 14);
    admin.confirming("kill a").succeeded();
    admin.contextor("pause a").exited_with(1).said("was killed");
    server.stop();
    server.start_again();
    admin.contextor("status a").succeeded().printed("killed");

    admin.contextor("resume a").succeeded();
    send(server.port_of("rows"), 14..21);
    let rows = admin.await_rows("out.jsonl", 21);
    assert_eq!(numbers(&rows), Vec::from_iter(0..21));
    assert_counted(&rows[14..]);
    admin.confirming("delete a").succeeded();
    assert_eq!(admin.get("/api/topologies"), json!([]));
    assert_eq!(server.workspace_of("admin").with_file_name("topologies").read_dir().unwrap().count(), 0);
    assert_eq!(admin.contextor("files get out.jsonl").json_lines(), rows);
}

#[test]
fn an_example_runs_to_its_end_and_gives_what_it_gives_alone() {
    let (server, examples) = (Server::start(&[]), repository().join("topologies"));
    let admin = server.admin();
    let example = std::fs::read_to_string(examples.join("boiler-watch.yaml")).unwrap();
    admin.submit("boilers", &example).succeeded().said("keeps only its latest rows");
    admin.await_state("boilers", "finished");
    let expected = std::fs::read_to_string(examples.join("expected/boiler-watch/stdout")).unwrap();
    let tapped = admin.contextor(&format!("tap boilers screen -n {}", expected.lines().count() - 1));
    assert_eq!(tapped.succeeded().json_lines().len(), expected.lines().count() - 1);

    admin.submit("boilers", &example.replace("\"-\"", "alarms.csv")).succeeded();
    admin.await_state("boilers", "finished");
    assert_same_text(&expected, &admin.file("alarms.csv"), "the alarms");
}

#[test]
fn a_failing_topology_says_why_restarts_and_disturbs_no_other() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.submit("sound", COUNTING).succeeded();
    let sound = server.port_of("rows");
    server.install("fickle");
    let strict = "use: fickle, with: { flaw: refuses-all }, on_error: fail";
    let frail = COUNTING.replace("use: count", strict).replace("out.jsonl", "frail.jsonl");
    admin.submit("frail", &frail).succeeded();
    let port = server.port_of("rows");
    send(port, 1..2);
    server.await_said("admin/frail: Failed, and is tried again in 1 s");
    server.await_said("admin/frail: Failed, and is tried again in 2 s");
    admin.contextor("status frail").printed("on_error: fail");
    admin.contextor("logs frail").printed("ERROR Failed");

    send(sound, 0..5);
    admin.await_rows("out.jsonl", 5);
    assert_eq!(admin.status("sound")["failures"], 0);
    // Its source has gone on collecting.
    send(port, 2..5);
    admin.submit("frail", &frail.replace("refuses-all", "none")).succeeded();
    assert_eq!(numbers(&admin.await_rows("frail.jsonl", 4)), [1, 2, 3, 4]);
}

#[test]
fn rebalancing_leaves_the_output_equal() {
    let topology = "
sources:
  rows: { http: { listen: 0 }, fields: { id: text, n: int }, key: id }
nodes:
  drift: { from: rows, use: cusum, with: { field: n, target: 900, tolerance: 1, threshold: 5000 } }
  means: { from: drift, window: { count: 40, slide: 15 }, use: aggregate, with: { field: cusum, functions: [sum, median] } }
  plain: { from: means, use: select, with: { drop: [window_start, window_end] } }
sinks:
  each: { from: drift, file: '${to}/each.jsonl' }
  windows: { from: plain, file: '${to}/windows.jsonl' }
";
    let server = Server::start(&[]);
    let admin = server.admin();
    let ports = ["steady", "moved"].map(|name| {
        admin.submit(&format!("{name} --set to={name}"), topology).succeeded();
        server.port_of("rows")
    });
    for (turn, tasks) in (0..).zip(["drift=3 -e means=2", "drift=1", "means=5 -e drift=4", "drift=2"]) {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                (0..20).for_each(|at| {
                    ports.iter().for_each(|port| send(*port, turn * 500 + at * 25..turn * 500 + at * 25 + 25))
                })
            });
            admin.contextor(&format!("rebalance moved -e {tasks}")).succeeded().said("swapped");
        });
    }
    admin.contextor("rebalance moved -e rows=2").exited_with(2).said("no node `rows`");
    admin.contextor("rebalance moved -e drift=0").exited_with(2).said("1 to 128");
    ["steady", "moved"]
        .into_iter()
        .for_each(|name| _ = admin.await_rows(&format!("{name}/each.jsonl"), 2000));
    server.stop();
    server.start_again();
    for file in ["each", "windows"] {
        let steady = admin.file(&format!("steady/{file}.jsonl"));
        assert!(steady.lines().count() > 100);
        assert_same_text(&steady, &admin.file(&format!("moved/{file}.jsonl")), file);
    }

    admin
        .submit("moved --set to=moved", &topology.replace("use: cusum", "use: cusum, parallelism: 6"))
        .succeeded();
    assert_eq!(["drift", "means"].map(|node| admin.part("moved", node)["parallelism"].clone()), [6, 5]);
}

#[test]
fn a_quiet_source_still_fires_timers_and_closes_windows_through_a_merge() {
    let topology = "
sources:
  rows: { http: { listen: 0 }, fields: { id: text, n: int }, key: id }
  other: { call: true, fields: { id: text, alarm: int }, key: id }
nodes:
  quiet: { from: rows, use: silence, with: { after: 1500ms } }
  marks: { from: quiet, use: select, with: { keep: [id] } }
  asked: { from: other, use: select, with: { keep: [id] } }
  sums: { from: rows, window: { size: 700ms }, use: aggregate, with: { field: n, functions: [sum] } }
sinks:
  alarms: { from: [marks, asked], file: alarms.jsonl }
  windows: { from: sums, file: windows.jsonl }
  back: { from: asked, reply: true }
";
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.submit("a", topology).succeeded();
    let began = std::time::Instant::now();
    send(server.port_of("rows"), 5..6);
    assert_eq!(admin.await_rows("windows.jsonl", 1)[0]["n_sum"], 5);
    assert_eq!(admin.await_rows("alarms.jsonl", 1), [json!({ "id": "k5" })]);
    // A source that nothing wakes says the time only twice a minute.
    assert!(began.elapsed().as_secs() < 25);
}
