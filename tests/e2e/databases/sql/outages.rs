//! A database that fails under a sink.

use serde_json::json;

use crate::databases::writing;
use crate::harness::{Database, System, column, wait_until};

#[test]
fn a_read_only_server_a_revoked_grant_and_a_locked_account_are_outages() {
    let database = Database::shared(System::Postgres, "failing");
    database.run(
        "CREATE ROLE failing LOGIN PASSWORD 'right'; CREATE TABLE failing.t (n int);
         GRANT USAGE ON SCHEMA failing TO failing; GRANT ALL ON failing.t TO failing",
    );
    let sink = database.connector("t", "username: failing, password: right");
    let folder = writing("fields: { n: int }, follow: true", &sink, &[json!({ "n": 0 })]);
    let mut run = folder.start(&["--verbose"]);
    wait_until("the first row is in", || database.numbers("t") == [0]);
    let cut = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'failing'";
    let faults = [
        (
            format!("ALTER ROLE failing SET default_transaction_read_only = on; {cut}"),
            "read-only",
            "ALTER ROLE failing RESET ALL",
        ),
        (
            "REVOKE INSERT ON failing.t FROM failing".into(),
            "permission denied",
            "GRANT INSERT ON failing.t TO failing",
        ),
        (
            format!("ALTER ROLE failing PASSWORD 'other'; {cut}"),
            "authentication failed",
            "ALTER ROLE failing PASSWORD 'right'",
        ),
    ];
    for (n, (fault, reason, cure)) in (1..).zip(faults) {
        database.run(&fault);
        append(&folder, n);
        run.await_said(reason);
        database.run(cure);
        wait_until("the row is in", || database.numbers("t") == Vec::from_iter(0..=n));
    }
    assert_eq!(run.stop().succeeded().stdout, "");
}

fn append(folder: &crate::harness::Folder, n: i64) {
    let mut file = std::fs::File::options().append(true).open(folder.path("rows.jsonl")).unwrap();
    std::io::Write::write_all(&mut file, format!("{}\n", json!({ "n": n })).as_bytes()).unwrap();
}

#[test]
fn a_row_that_a_policy_or_a_rollback_refuses_holds_up_no_other() {
    let rows = [1, -2, 3, -4, 5].map(|n| json!({ "n": n }));
    for system in [System::Sqlite, System::Postgres] {
        let database = Database::shared(system, "policed");
        let account = if system == System::Sqlite {
            database.run("CREATE TABLE t (n INTEGER)");
            database.run(
                "CREATE TRIGGER up BEFORE INSERT ON t WHEN new.n < 0 BEGIN SELECT RAISE(ROLLBACK, 'no'); END",
            );
            ""
        } else {
            database.run(
                "CREATE ROLE policed LOGIN PASSWORD 'right'; CREATE TABLE policed.t (n int);
                 GRANT USAGE ON SCHEMA policed TO policed; GRANT ALL ON policed.t TO policed;
                 ALTER TABLE policed.t ENABLE ROW LEVEL SECURITY; CREATE POLICY up ON policed.t USING (n > 0)",
            );
            "username: policed, password: right"
        };
        let refused =
            writing("fields: { n: int }", &database.connector("t", account), &rows).run(&[]).succeeded();
        assert_eq!(column(&refused.json_lines(), "n"), json!([-2, -4]), "{system:?}");
        assert_eq!(database.numbers("t"), [1, 3, 5]);
    }
}

#[test]
fn a_sqlite_file_that_is_moved_away_is_made_anew() {
    let database = Database::shared(System::Sqlite, "");
    database.run("CREATE TABLE t (n INTEGER)");
    let folder =
        writing("fields: { n: int }, follow: true", &database.connector("t", ""), &[json!({ "n": 0 })]);
    let mut run = folder.start(&[]);
    wait_until("the first row is in", || database.numbers("t") == [0]);
    std::fs::rename(database.file(), folder.path("old.db")).unwrap();
    append(&folder, 1);
    run.await_said("deleted or replaced");
    run.await_said("is writing to");
    wait_until("the row is in", || database.numbers("t") == [1]);
    run.stop().succeeded();
}
