//! Encodes the commands that a bolt sends to Storm.

use arrow_array::RecordBatch;
use contextor_formats::field::print::Values;
use contextor_formats::json::{escape, write_value};

#[derive(Clone, Copy)]
pub enum Level {
    Debug = 1,
    Info = 2,
    Warn = 3,
}

/// Whole messages, to be sent in one write.
#[derive(Default)]
pub struct Commands(Vec<u8>);

impl Commands {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn pid(mut self, pid: u32) -> Self {
        self.push(&format!(r#"{{"pid":{pid}"#)).end();
        self
    }

    pub fn sync(mut self) -> Self {
        self.begin("sync").end();
        self
    }

    pub fn log(mut self, level: Level, text: &str) -> Self {
        self.begin("log").push(&format!(r#","level":{},"msg":"#, level as u8)).quote(text).end();
        self
    }

    pub fn error(mut self, text: &str) -> Self {
        self.begin("error").push(r#","msg":"#).quote(text).end();
        self
    }

    pub fn ack(mut self, id: &str) -> Self {
        self.begin("ack").push(r#","id":"#).quote(id).end();
        self
    }

    pub fn fail(mut self, id: &str) -> Self {
        self.begin("fail").push(r#","id":"#).quote(id).end();
        self
    }

    /// `anchors` returns the ids of the tuples that a row is anchored to.
    pub fn emit<'a>(
        mut self,
        stream: &str,
        rows: &RecordBatch,
        anchors: impl Fn(usize) -> Vec<&'a str>,
    ) -> Self {
        let columns = Values::of_batch(rows);
        for row in 0..rows.num_rows() {
            self.begin("emit").push(r#","stream":"#).quote(stream).push(r#","anchors":["#);
            for (number, id) in anchors(row).into_iter().enumerate() {
                self.separate(number).quote(id);
            }
            self.push(r#"],"need_task_ids":false,"tuple":["#);
            for (number, values) in columns.iter().enumerate() {
                write_value(values.get(row), &mut self.separate(number).0);
            }
            self.push("]").end();
        }
        self
    }

    fn begin(&mut self, command: &str) -> &mut Self {
        self.push(r#"{"command":"#).quote(command)
    }

    fn separate(&mut self, items_before: usize) -> &mut Self {
        self.push(if items_before > 0 { "," } else { "" })
    }

    fn quote(&mut self, text: &str) -> &mut Self {
        escape(text, &mut self.push("\"").0);
        self.push("\"")
    }

    fn push(&mut self, json: &str) -> &mut Self {
        self.0.extend_from_slice(json.as_bytes());
        self
    }

    fn end(&mut self) {
        self.push("}\nend\n");
    }
}
