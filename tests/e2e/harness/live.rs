//! A run that a test feeds and reads while it goes on.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Outcome;

/// Only so that a hang fails the test.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Live {
    child: Child,
    lines: Receiver<String>,
    said: Receiver<String>,
    /// What has been taken from `said`.
    stderr: String,
}

impl Live {
    pub fn start(mut command: Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        // Unread output backs up into the run, as it would behind a slow reader.
        let (sender, lines) = sync_channel(0);
        thread::spawn(move || BufReader::new(stdout).lines().try_for_each(|line| sender.send(line.unwrap())));
        let (sender, said) = channel();
        thread::spawn(move || BufReader::new(stderr).lines().try_for_each(|line| sender.send(line.unwrap())));
        Live { child, lines, said, stderr: String::new() }
    }

    /// Waits for the next line on standard error that has this text, and returns it.
    #[track_caller]
    pub fn await_said(&mut self, text: &str) -> String {
        self.await_said_any(&[text])
    }

    #[track_caller]
    pub fn await_said_any(&mut self, texts: &[&str]) -> String {
        let deadline = Instant::now() + PATIENCE;
        while let Ok(line) = self.said.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            self.stderr += &format!("{line}\n");
            if texts.iter().any(|text| line.contains(text)) {
                return line;
            }
        }
        panic!("none of {texts:?} in:\n{}", self.stderr)
    }

    /// Of an `http` source, once it listens.
    #[track_caller]
    pub fn listening_port(&mut self) -> u16 {
        let line = self.await_said("is listening");
        line.rsplit(':')
            .next()
            .unwrap()
            .split(|it: char| !it.is_ascii_digit())
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }

    pub fn said_so_far(&self) -> &str {
        &self.stderr
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// As `kill -9`.
    pub fn kill(mut self) -> Outcome {
        self.child.kill().unwrap();
        self.wait()
    }

    /// As a service manager would.
    pub fn stop(self) -> Outcome {
        self.signal("TERM");
        self.wait()
    }

    pub fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Waits for the next line of output.
    #[track_caller]
    pub fn line(&mut self) -> String {
        self.lines.recv_timeout(PATIENCE).unwrap_or_else(|_| {
            let rest: Vec<_> = self.said.try_iter().collect();
            panic!("no line came:\n{}{}", self.stderr, rest.join("\n"))
        })
    }

    #[track_caller]
    pub fn row(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    /// Such as `INT`.
    pub fn signal(&self, name: &str) {
        let sent = Command::new("sh")
            .args(["-c", "kill -s \"$0\" \"$1\"", name, &self.child.id().to_string()])
            .status();
        assert!(sent.unwrap().success());
    }

    /// Closes its input, and waits for its end.
    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        self.wait()
    }

    /// The outcome has the output that was not read yet.
    pub fn wait(mut self) -> Outcome {
        let mut stdout = String::new();
        loop {
            match self.lines.recv_timeout(PATIENCE) {
                Ok(line) => stdout += &(line + "\n"),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => panic!("the run did not end"),
            }
        }
        let stderr =
            self.said.iter().fold(std::mem::take(&mut self.stderr), |text, line| text + &line + "\n");
        Outcome { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        // A test that waited in vain for something outside the run would not show why the run did nothing.
        if thread::panicking() {
            let rest: Vec<_> = self.said.try_iter().collect();
            eprintln!("A run had said:\n{}{}", self.stderr, rest.join("\n"));
        }
    }
}

/// Looks again and again until something outside the run has come about.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
