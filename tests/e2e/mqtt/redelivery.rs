//! What a broker sends again counts once, and what is merely alike counts each time.

use serde_json::json;

use super::scripted::Scripted;
use super::*;
use crate::harness::{Server, column, wait_until};

const FIRST: bool = false;
const AGAIN: bool = true;

fn into_file(broker: &Scripted) -> String {
    let topology = reading(broker.port(), "topic: a, version: 5");
    topology.replace("file: '-'", "file: out.jsonl, delivery: exactly-once")
}

#[test]
fn stored_messages_are_dropped_even_after_a_crash_during_their_redelivery() {
    let broker = Scripted::new();
    let folder = Folder::with_topology(&into_file(&broker));
    let crash_after = |has_session, is_dup, messages: &[(u8, u8)]| {
        let run = folder.start(&["--state=state"]);
        let mut peer = broker.accept(has_session, &[]);
        peer.deliver(is_dup, messages);
        run.kill();
    };
    crash_after(false, FIRST, &[(1, 7), (2, 7), (3, 8)]);
    crash_after(true, AGAIN, &[(1, 7)]);
    crash_after(true, AGAIN, &[(1, 7), (2, 7), (3, 8), (4, 8)]);

    let run = folder.start(&["--state=state"]);
    let mut peer = broker.accept(true, &[]);
    peer.deliver(AGAIN, &[(2, 7), (3, 8), (4, 8), (5, 7)]);
    peer.deliver(FIRST, &[(2, 7), (6, 9)]);
    wait_until("the last row is out", || folder.read("out.jsonl").contains('9'));
    run.stop().succeeded().said("readings: 3 messages that the broker delivered again, dropped");
    assert_eq!(column(&folder.json_lines("out.jsonl"), "n"), json!([7, 7, 8, 8, 7, 7, 9]));
}

#[test]
fn an_id_that_is_used_again_for_an_equal_reading_hides_nothing() {
    let broker = Scripted::new();
    let folder = Folder::with_topology(&reading(broker.port(), "topic: a, version: 5"));
    let mut run = folder.start(NO_STATE);
    let mut peer = broker.accept(false, &[]);
    peer.deliver(FIRST, &[(1, 7)]);
    peer.answer_ping();
    peer.deliver(FIRST, &[(2, 8)]);
    drop(peer);

    // The first try of each was lost: one after a confirmed acknowledgement, and one of a reading that is known to recur.
    broker.accept(true, &[]).deliver(AGAIN, &[(2, 8), (1, 7)]);
    broker.accept(true, &[]).deliver(AGAIN, &[(1, 7), (3, 9)]);
    assert_eq!(next_numbers(&mut run, 5), [7, 8, 7, 7, 9]);
}

#[test]
fn a_server_drops_and_counts_them_too_and_shows_a_gap() {
    let (broker, server) = (Scripted::new(), Server::start(&[]));
    let admin = server.admin();
    admin.submit("t", &into_file(&broker)).succeeded();
    let mut peer = broker.accept(false, &[]);
    peer.deliver(FIRST, &[(1, 7), (2, 7)]);
    server.kill();
    server.start_again();
    broker.accept(true, &[]).deliver(AGAIN, &[(1, 7), (2, 7), (3, 7)]);
    let mut peer = broker.accept(false, &[]);
    peer.deliver(FIRST, &[(1, 9)]);
    assert_eq!(column(&admin.await_rows("out.jsonl", 4), "n"), json!([7, 7, 7, 9]));

    wait_until("the gap shows", || admin.part("t", "readings")["gaps"] == 1);
    assert_eq!(admin.part("t", "readings")["redelivered"], 2);
    admin.contextor("status t").printed("`readings` has a gap from 20");
}
