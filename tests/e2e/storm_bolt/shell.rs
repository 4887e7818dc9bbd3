//! Storm's side of the protocol. Like a ShellBolt, it allows no anchor to a settled tuple, and no second ack.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Folder, Live, Outcome};

pub struct Shell {
    pub live: Live,
    in_hand: BTreeSet<String>,
    pub heard: Vec<Value>,
}

pub fn framed(message: impl std::fmt::Display) -> String {
    format!("{message}\nend\n")
}

pub fn tuple(id: &str, from: &str, values: impl std::fmt::Display) -> String {
    let (component, stream) = from.split_once('/').unwrap();
    framed(format!(r#"{{"id":"{id}","comp":"{component}","stream":"{stream}","task":4,"tuple":{values}}}"#))
}

/// Starts the bolt and sends the handshake.
pub fn launch(folder: &Folder, context: Value, options: &[&str]) -> Live {
    let mut live = Live::start(folder.command(&[&["storm-bolt", "topology.yaml"], options].concat()));
    live.send(&framed(json!({ "conf": {}, "pidDir": folder.path(""), "context": context })));
    live
}

impl Shell {
    pub fn start(folder: &Folder, context: Value, options: &[&str]) -> Self {
        let mut shell =
            Shell { live: launch(folder, context, options), in_hand: BTreeSet::new(), heard: Vec::new() };
        assert_eq!(shell.next(), json!({ "pid": shell.live.id() }));
        assert_eq!(folder.read(&shell.live.id().to_string()), "");
        shell
    }

    pub fn send(&mut self, id: &str, from: &str, values: impl std::fmt::Display) {
        self.in_hand.insert(id.into());
        self.live.send(&tuple(id, from, values));
    }

    pub fn next(&mut self) -> Value {
        let message = self.live.row();
        assert_eq!(self.live.line(), "end");
        match message["command"].as_str() {
            Some("ack" | "fail") => {
                assert!(self.in_hand.remove(message["id"].as_str().unwrap()), "{message}")
            }
            Some("emit") => {
                assert_eq!(message["need_task_ids"], false);
                let mut anchors = message["anchors"].as_array().unwrap().iter();
                assert!(anchors.all(|id| self.in_hand.contains(id.as_str().unwrap())), "{message}");
            }
            _ => {}
        }
        self.heard.push(message.clone());
        message
    }

    pub fn until(&mut self, command: &str) -> Value {
        std::iter::repeat_with(|| self.next()).find(|message| message["command"] == command).unwrap()
    }

    /// Until no tuple is in hand.
    pub fn settle(&mut self) -> &mut Self {
        while !self.in_hand.is_empty() {
            self.next();
        }
        self
    }

    pub fn all(&self, command: &'static str) -> impl Iterator<Item = &Value> {
        self.heard.iter().filter(move |message| message["command"] == command)
    }

    /// Each as its anchors and its values.
    pub fn emits(&self, stream: &str) -> Value {
        let emits = self.all("emit").filter(|emit| emit["stream"] == stream);
        emits.map(|emit| json!([emit["anchors"], emit["tuple"]])).collect()
    }

    #[track_caller]
    pub fn logged(&self, text: &str) {
        let lines: Vec<_> = self.heard.iter().filter_map(|message| message["msg"].as_str()).collect();
        assert!(lines.iter().any(|line| line.contains(text)), "no `{text}` in {lines:#?}");
    }

    /// Ends the input. All that follows must be protocol too.
    pub fn finish(self) -> Outcome {
        let outcome = self.live.finish();
        assert!(outcome.stdout.ends_with("\nend\n"), "{}", outcome.stdout);
        for message in outcome.stdout.split_terminator("\nend\n") {
            assert!(serde_json::from_str::<Value>(message).unwrap()["command"].is_string());
        }
        outcome
    }
}
