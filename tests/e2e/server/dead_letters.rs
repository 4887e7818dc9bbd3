//! The rows that a hosted topology sets aside.

use serde_json::json;

use super::{COUNTING, numbers, send};
use crate::harness::{Server, column, wait_until};

#[test]
fn rows_that_are_set_aside_outlast_a_crash_and_a_kill_and_can_be_sent_again() {
    let server = Server::start(&[]);
    let (admin, vic) = (server.admin(), server.user("vic", "viewer"));
    server.install("fickle");
    let refusing = COUNTING.replace("use: count", "use: fickle, with: { flaw: refuses-all }");
    let keeps = |count: u64| {
        let counts =
            || admin.get("/api/topologies/me/a/dead-letters")["counts"]["seen"].as_u64().unwrap_or(0);
        wait_until(&format!("it keeps {count} rows"), || counts() == count);
    };
    admin.submit("a", &refusing).succeeded();
    admin.contextor("share a vic").succeeded();
    admin.contextor("dead-letters --server a").succeeded().said("There are no dead letters");
    send(server.port_of("rows"), 0..3);
    keeps(3);
    admin.contextor("logs a").printed("contextor dead-letters --server admin/a");
    admin.contextor("kill a --confirm state:a").succeeded();
    server.kill();
    server.start_again();

    let shown = vic.contextor("dead-letters --server admin/a").succeeded().json_lines();
    assert_eq!(numbers(column(&shown, "row").as_array().unwrap()), [0, 1, 2]);
    assert_eq!(admin.get("/api/topologies/me/a/dead-letters")["latest"][0], shown[2]);
    assert_eq!(
        admin.get("/api/topologies/me/a/dead-letters?part=out"),
        json!({ "counts": {}, "latest": [] })
    );
    vic.contextor("dead-letters --server admin/a --clear").exited_with(1).said("may only view");
    admin.contextor("delete a").exited_with(1).said("3 dead letters would be erased");

    admin.submit("a", &refusing.replace("refuses-all", "none")).succeeded();
    let port = server.port_of("rows");
    admin.contextor("dead-letters --server a --send").succeeded().said("3 rows will be sent again");
    assert_eq!(numbers(&admin.await_rows("out.jsonl", 3)), [0, 1, 2]);
    keeps(0);

    admin.contextor("rollback a").succeeded();
    send(port, 3..5);
    keeps(2);
    admin.contextor("dead-letters --server a --part seen --clear").succeeded().said("Removed 2 dead letters");
    send(port, 5..6);
    keeps(1);
    admin.contextor("delete a --confirm state:a --confirm dead-letters:a").succeeded();
    assert_eq!(server.workspace_of("admin").with_file_name("dead-letters").read_dir().unwrap().count(), 0);
}
