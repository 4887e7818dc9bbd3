//! Nothing is erased, replaced or taken from under a topology without a confirmation that names it.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use super::{COUNTING, numbers, rows, send};
use crate::harness::{Client, Server, column, wait_until};

const COPYING: &str =
    "{ sources: { rows: { file: in.jsonl } }, sinks: { out: { from: rows, file: out.jsonl } } }";

/// All that a refused command must leave as it was.
fn holdings(user: &Client) -> Vec<String> {
    let files = user.get("/api/files/me");
    let paths = files.as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap());
    let files = paths.filter(|path| *path != "live.jsonl").map(|path| format!("{path}: {}", user.file(path)));
    let lists = ["topologies", "sources", "secrets", "endpoints"];
    files.chain(lists.map(|list| user.get(&format!("/api/{list}")).to_string())).collect()
}

/// The command is refused for exactly these losses and changes nothing, as long as one of them is not confirmed. The
/// command that it prints then goes on.
#[track_caller]
fn asks(user: &Client, command: &str, losses: &[&str]) {
    let (before, flags) =
        (holdings(user), Vec::from_iter(losses.iter().map(|it| format!(" --confirm {it}"))));
    let whole = format!("{command}{}", flags.concat());
    let refusal = user.contextor(command).exited_with(1);
    assert_eq!(refusal.command_to_go_on().as_ref(), Some(&whole), "{}", refusal.stderr);
    user.contextor(&format!("{command} --confirm file:another{}", flags[1..].concat())).exited_with(1);
    assert_eq!(holdings(user), before);
    user.contextor(&whole).succeeded();
}

#[test]
fn a_file_is_overwritten_replaced_or_taken_away_only_once_that_is_confirmed() {
    let server = Server::start(&[]);
    let (ada, folder) = (server.user("ada", "editor"), &server.folder);
    let finishes = |name: &str, with: i64| {
        ada.await_state(name, "finished");
        assert_eq!(numbers(&ada.await_rows("out.jsonl", 1)), Vec::from_iter(0..with));
    };
    ada.upload("in.jsonl", rows(0..5));
    ada.submit("a", COPYING).succeeded();
    finishes("a", 5);

    // The same content, or more after it, loses nothing.
    ada.upload("in.jsonl", rows(0..5));
    ada.upload("in.jsonl", rows(0..6));
    folder.write("in.jsonl", rows(0..3));
    asks(&ada, "files put in.jsonl", &["file:in.jsonl"]);
    asks(&ada, "resume a", &["file:a:out.jsonl"]);
    finishes("a", 3);
    folder.write("topology.yaml", format!("{COPYING} # again"));
    asks(&ada, "submit topology.yaml --name a", &["file:a:out.jsonl"]);
    finishes("a", 3);
    asks(&ada, "rollback a", &["file:a:out.jsonl"]);
    finishes("a", 3);
    asks(&ada, "submit topology.yaml --name b --paused", &["file:b:out.jsonl"]);

    // A confirmation for the file does not cover a topology that has begun to use it.
    asks(&ada, "files put topology.yaml in.jsonl --confirm file:in.jsonl", &["use:b:in.jsonl"]);
    let refusal = ada.raw("DELETE /api/files/me/in.jsonl", b"");
    let losses = &serde_json::from_str::<serde_json::Value>(&refusal.body).unwrap()["losses"];
    let message = "topology `b`: it uses `in.jsonl`, which would be removed";
    assert_eq!(losses, &json!([{ "name": "use:b:in.jsonl", "topology": "b", "message": message }]));
    assert_eq!(refusal.status, 409);
    ada.raw("DELETE /api/files/me/in.jsonl?confirm=use:b:in.jsonl", b"").done();

    folder.install(&["moving-average", "moving-average-2"]);
    let stored = ada.contextor("plugin upload extra/moving-average.wasm").succeeded().stderr;
    let plugin = stored.split(['/', ' ']).nth(2).unwrap();
    let version = plugin.trim_start_matches("moving-average-").trim_end_matches(".wasm");
    ada.contextor("plugin upload extra/moving-average-2.wasm").succeeded();
    ada.upload("names.csv", "id,name\nk0,first\n");
    ada.upload(
        "part.yaml",
        "nodes: { named: { from: seen, use: lookup, with: { file: names.csv, on: id } } }",
    );
    let pinned = COUNTING
        .replace("use: count", &format!("use: moving-average@{version}, with: {{ field: n, count: 2 }}"))
        .replace("from: seen, file: out.jsonl", "from: named, file: live.jsonl");
    ada.submit("c", &format!("include: part.yaml{pinned}")).succeeded();
    asks(&ada, "files remove names.csv", &["use:c:names.csv"]);
    asks(&ada, "files remove part.yaml", &["use:c:part.yaml"]);
    let (path, in_use) = (format!("plugins/{plugin}"), format!("use:c:plugins/{plugin}"));
    asks(&ada, &format!("files put in.jsonl {path}"), &[&format!("file:{path}"), &in_use]);
    asks(&ada, "plugin upload extra/moving-average.wasm", &[&format!("file:{path}"), &in_use]);
    asks(&ada, &format!("plugin remove {plugin}"), &[&in_use]);
}

#[test]
fn the_files_of_a_sink_that_rotates_are_overwritten_or_expire_only_once_that_is_confirmed() {
    let server = Server::start(&[]);
    let (admin, folder) = (server.admin(), &server.folder);
    admin.upload("in.jsonl", rows(0..3));
    admin.submit("a", &COPYING.replace("out.jsonl", "'out/{id}.jsonl'")).succeeded();
    admin.await_state("a", "finished");
    asks(&admin, "resume a", &["file:a:out/{id}.jsonl"]);
    admin.await_state("a", "finished");

    // A live topology adds to its files, and only `keep` takes any away.
    admin.upload("log/2020.jsonl", rows(0..3));
    let keeping = |age: &str| COUNTING.replace("out.jsonl", &format!("'log/%Y.jsonl', keep: {age}"));
    folder.write("topology.yaml", keeping("30d"));
    asks(&admin, "submit topology.yaml --name b", &["keep:b:30d:log/%Y.jsonl"]);
    admin.submit("b", &keeping("60d")).succeeded();
    asks(&admin, "rollback b", &["keep:b:30d:log/%Y.jsonl"]);
    admin
        .submit("c", &COPYING.replace("out.jsonl", "log/2020.jsonl"))
        .exited_with(1)
        .said("another topology, `b`");
    asks(&admin, "files remove log/2020.jsonl", &["use:b:log/2020.jsonl"]);
}

#[test]
fn a_live_sink_takes_a_file_that_another_topology_uses_only_once_that_is_confirmed() {
    let server = Server::start(&[]);
    let (admin, folder) = (server.admin(), &server.folder);
    let writing = |file: &str| COUNTING.replace("out.jsonl", file);
    admin.upload("names.csv", "id,name\nk0,first\n");
    admin.upload("counts.csv", "id,n,count\nk0,0,1\n");
    admin.upload("log.jsonl", rows(0..1));
    let using = "
sources:
  posts: { http: { listen: 0 }, fields: { id: text } }
  log: { file: log.jsonl, follow: true, fields: { id: text, n: int } }
nodes:
  named: { from: posts, use: lookup, with: { file: names.csv, on: id } }
  counted: { from: named, use: lookup, with: { file: counts.csv, on: id } }
sinks:
  out: { from: counted, file: '-' }
  copy: { from: log, file: live.jsonl }
";
    admin.submit("u", using).succeeded();

    // A new topology has nothing to reset.
    let refusal = admin.submit("x --confirm use:u:names.csv", &writing("names.csv")).exited_with(1);
    assert!(!refusal.said("other columns").said("`contextor files remove`").stderr.contains("--reset"));
    folder.write("topology.yaml", writing("counts.csv"));
    asks(&admin, "submit topology.yaml --name x", &["use:u:counts.csv"]);
    admin.submit("x", &format!("{} # again", writing("counts.csv"))).succeeded();
    folder.write("topology.yaml", writing("names.csv"));
    asks(&admin, "submit topology.yaml --name x --reset out", &["use:u:names.csv"]);
    assert_eq!(admin.file("names~1.csv"), "id,name\nk0,first\n");

    // A file that is followed may be added to, and is not renamed unasked.
    admin.submit("x", &writing("log.jsonl")).succeeded();
    asks(&admin, "resume x --reset out", &["use:u:log.jsonl"]);
}

#[test]
fn a_sqlite_database_keeps_its_side_files_and_is_not_taken_from_its_sink() {
    let server = Server::start(&[]);
    let (admin, folder) = (server.admin(), &server.folder);
    let table = |file: &str| format!("sql: {{ url: 'sqlite:./{file}', table: t }}");
    admin.define("destination", "store", &table("named.db")).succeeded();
    let writing = COUNTING.replace("file: out.jsonl", &table("own.db"));
    admin.submit("w", &format!("{writing}  more: {{ from: seen, destination: store }}")).succeeded();
    send(server.port_of("rows"), 0..3);
    wait_until("the rows are written", || admin.part("w", "out")["rows_out"] == 3);
    for database in ["own.db", "named.db"] {
        for file in ["", "-wal", "-shm", "-journal"].map(|ending| format!("{database}{ending}")) {
            for method in ["PUT", "DELETE"] {
                let line = format!("{method} /api/files/me/{file}?confirm=use:w:{file}&confirm=file:{file}");
                admin.raw(&line, b"").refused(409, "topology `w` writes that file");
            }
        }
    }
    admin
        .submit("x", &COUNTING.replace("out.jsonl", "own.db, format: json"))
        .exited_with(1)
        .said("another topology, `w`");

    let reading = format!(
        "{{ sources: {{ t: {{ {} }} }}, sinks: {{ out: {{ from: t, file: '-' }} }} }}",
        table("own.db")
    );
    admin.submit("r --paused", &reading).succeeded();
    admin.confirming("delete w").succeeded();
    folder.write("empty", "");
    asks(&admin, "files put empty own.db-journal", &["use:r:own.db-journal"]);
    asks(&admin, "files remove own.db-journal", &["use:r:own.db-journal"]);
    asks(&admin, "files remove own.db", &["use:r:own.db"]);
    admin.contextor("files remove named.db").succeeded();
}

#[test]
fn a_demotion_stops_a_topology_only_once_that_is_confirmed() {
    let server = Server::start(&[]);
    let (admin, bob) = (server.admin(), server.user("bob", "admin"));
    admin.define("source", "feed", "{ http: { listen: 0 }, fields: { id: text, n: int } }").succeeded();
    let reading = "{ sources: { rows: { source: admin/feed } }, sinks: { out: { from: rows, file: '-' } } }";
    bob.submit("a", reading).succeeded();
    let role = || bob.get("/api/session")["user"]["role"].take();
    admin.contextor("user set bob --role editor").exited_with(1).said("it uses source `feed`");
    assert_eq!(role(), "admin");
    asks(&admin, "user set bob --role editor", &["use:bob/a:feed"]);
    assert_eq!(role(), "editor");
    assert_ne!(bob.status("a")["state"], "running");
}

#[test]
fn state_messages_and_access_are_given_up_only_once_that_is_confirmed() {
    let server = Server::confined(&[]);
    let (admin, ada, bob) = (server.admin(), server.user("ada", "editor"), server.user("bob", "editor"));
    admin.contextor("endpoint allow listen:localhost:0").succeeded();
    let counting = COUNTING.replace("out.jsonl", "live.jsonl");
    let passing =
        counting.replace("seen: { from: rows, use: count }", "").replace("from: seen", "from: rows");
    ada.submit("a", &counting).succeeded();
    let port = server.port_of("rows");
    send(port, 0..1);
    ada.await_rows("live.jsonl", 1);

    server.folder.write("topology.yaml", &passing);
    asks(&ada, "submit topology.yaml --name a", &["state:a:seen"]);
    ada.contextor("rollback a").succeeded();
    send(port, 1..2);
    ada.await_rows("live.jsonl", 2);
    ada.contextor("pause a").succeeded();
    ada.contextor("rollback a").exited_with(1).said("the state of `seen` would be discarded");
    send(port, 2..3);
    asks(&ada, "kill a", &["state:a", "backlog:a:rows"]);
    ada.contextor("resume a").succeeded();
    asks(&admin, "endpoint remove listen:localhost:0", &["use:ada/a:listen:localhost:0"]);
    admin.contextor("endpoint allow listen:localhost:0").succeeded();
    ada.await_state("a", "running");
    asks(&ada, "delete a", &["state:a"]);
    // What has neither state nor a backlog goes unasked.
    ada.submit("a", &passing).succeeded();
    ada.contextor("delete a").succeeded();

    ada.define("source", "feed", "{ http: { listen: 0 }, fields: { id: text, n: int } }").succeeded();
    ada.contextor("source share feed bob").succeeded();
    let reading = "{ sources: { rows: { source: ada/feed } }, sinks: { out: { from: rows, file: '-' } } }";
    bob.submit("private --paused", reading).succeeded();
    send(server.port_of("feed"), 0..3);
    asks(&ada, "source share feed bob --remove", &["use:bob/#4:feed"]);
    asks(&ada, "source delete feed", &["spool:feed"]);
    ada.api("PUT /api/secrets/A", json!({ "value": "a value" })).done();
    asks(&admin, "user remove ada", &["files:ada", "secrets:ada"]);
}

#[test]
fn a_terminal_asks_and_then_sends_the_file_again() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.upload("notes.csv", "old");
    server.folder.write("notes.csv", "new");
    for (answer, code, content) in [("", 1, "old"), ("y", 0, "new")] {
        let inner = admin.command("files put notes.csv");
        let mut terminal = Command::new("script");
        terminal.args([
            "-qec",
            &format!("'{}' files put notes.csv", inner.get_program().display()),
            "/dev/null",
        ]);
        terminal.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        terminal.current_dir(server.folder.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = terminal.spawn().unwrap();
        writeln!(child.stdin.as_mut().unwrap(), "{answer}").unwrap();
        let output = child.wait_with_output().unwrap();
        let shown = String::from_utf8_lossy(&output.stdout);
        assert!(shown.contains("`notes.csv`, which holds 3 bytes, would be replaced"), "{shown}");
        assert_eq!((output.status.code(), &*admin.file("notes.csv")), (Some(code), content), "{shown}");
    }
}

#[test]
fn a_renamed_node_keeps_its_state_and_its_rebalance() {
    let server = Server::start(&[]);
    let admin = server.admin();
    admin.submit("a", COUNTING).succeeded();
    let port = server.port_of("rows");
    admin.contextor("rebalance a -e seen=3").succeeded();
    send(port, 0..1);
    admin.submit("a", &COUNTING.replace("seen", "counted")).succeeded().said("swapped").said("renamed");
    send(port, 7..8);
    admin.await_rows("out.jsonl", 2);
    admin.contextor("pause a").succeeded();
    admin.submit("a", &COUNTING.replace("seen", "tally")).succeeded();
    server.stop();
    server.start_again();
    admin.contextor("resume a").succeeded();
    send(server.port_of_stored("rows"), 14..15);
    assert_eq!(column(&admin.await_rows("out.jsonl", 3), "count"), json!([1, 2, 3]));
    assert_eq!(admin.part("a", "tally")["parallelism"], 3);
}
