//! What a queue delivers again counts once, and what is merely alike is never dropped.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use super::*;
use crate::harness::wait_until;

/// A port that leads to the broker, until the client sends its first acknowledgement. That and all after it is lost.
/// The receiver is told each time that the broker has closed a connection.
fn losing_acknowledgements() -> (u16, Receiver<()>) {
    const BASIC_ACK: [u8; 4] = [0, 60, 0, 80];
    fn forward(client: &mut TcpStream, broker: &mut TcpStream) -> io::Result<u64> {
        io::copy(&mut Read::take(&*client, 8), broker)?;
        loop {
            let mut frame = vec![0; 7];
            client.read_exact(&mut frame)?;
            frame.resize(8 + u32::from_be_bytes(frame[3..].try_into().unwrap()) as usize, 0);
            client.read_exact(&mut frame[7..])?;
            if frame[7..].starts_with(&BASIC_ACK) {
                return io::copy(client, &mut io::sink());
            }
            broker.write_all(&frame)?;
        }
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (tell, closed)) = (listener.local_addr().unwrap().port(), channel());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut broker = TcpStream::connect(("127.0.0.1", BROKER.port)).unwrap();
            let (mut from, mut to) = (broker.try_clone().unwrap(), client.try_clone().unwrap());
            let copying = thread::spawn(move || {
                io::copy(&mut from, &mut to).or_else(|_| io::copy(&mut from, &mut io::sink()))
            });
            forward(&mut client, &mut broker).ok();
            broker.shutdown(Shutdown::Write).ok();
            copying.join().ok();
            tell.send(()).ok();
        }
    });
    (port, closed)
}

struct Trial {
    folder: Folder,
    queue: &'static str,
}

impl Trial {
    fn append(&self, numbers: &[u64]) {
        let rows: String = numbers.iter().map(|n| format!("{n}\n")).collect();
        writing(&format!("url: '{}', queue: {}", url(&BROKER), self.queue), &format!("n\n{rows}"))
            .run(&[])
            .succeeded();
    }

    /// Runs until the output has so many rows.
    fn run(&self, port: u16, rows: usize) -> Live {
        let topology = format!(
            "sources: {{ in: {{ amqp: {{ url: 'amqp://127.0.0.1:{port}', queue: {} }}, fields: {{ n: int }} }} }}\n\
             sinks: {{ out: {{ from: in, file: out.jsonl, delivery: exactly-once }} }}",
            self.queue
        );
        let mut run =
            self.folder.write("topology.yaml", topology).start(&["--state=state", "--checkpoint-every=20ms"]);
        run.await_said("is reading queue");
        wait_until("the rows are out", || self.folder.read("out.jsonl").lines().count() >= rows);
        run
    }

    /// No acknowledgement of this run reaches the broker.
    fn crash_after(&self, rows: usize) {
        let (port, closed) = losing_acknowledgements();
        self.run(port, rows).kill();
        closed.recv().unwrap();
    }

    fn numbers(&self) -> Value {
        column(&self.folder.json_lines("out.jsonl"), "n")
    }
}

#[test]
fn stored_messages_are_dropped_by_their_order_and_count() {
    for queue in ["again-classic", "again-quorum"] {
        let trial = Trial { folder: Folder::new(), queue };
        trial.append(&[1, 1, 2, 1, 3]);
        trial.crash_after(5);
        trial.append(&[3, 4]);
        trial.crash_after(7);
        trial.append(&[5]);
        trial.run(BROKER.port, 8).stop().succeeded();
        assert_eq!(trial.numbers(), json!([1, 1, 2, 1, 3, 3, 4, 5]), "{queue}");
        assert_empty(&BROKER, queue);
    }
}

#[test]
fn a_flagged_message_that_was_never_stored_is_kept_however_like_the_last() {
    let trial = Trial { folder: Folder::new(), queue: "alike" };
    trial.append(&[1]);
    trial.run(BROKER.port, 1).stop().succeeded();
    // Another consumer gets it and gives it back.
    trial.append(&[1]);
    tool(&BROKER, "amqp-consume", &["-q", "alike", "-c", "1", "--", "sh", "-c", "cat; false"]).printed("1");
    trial.crash_after(2);
    // Now nothing can tell a third reading from the second, so it is kept.
    trial.append(&[2]);
    trial.run(BROKER.port, 4).stop().succeeded();
    assert_eq!(trial.numbers(), json!([1, 1, 1, 2]));
}
