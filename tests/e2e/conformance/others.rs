use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{Destination, conforms, number_in, too_long};
use crate::http::server::{Server, answer};

struct Webhook {
    server: Server,
    /// The answer to every request, if there is one, and the rows that it has taken.
    state: Arc<Mutex<(Option<&'static str>, Vec<i64>)>>,
}

impl Webhook {
    fn fail_with(&self, status: &'static str, is_well: bool) -> bool {
        self.state.lock().unwrap().0 = Some(status).filter(|_| !is_well);
        true
    }
}

impl Destination for Webhook {
    fn sink(&self, _: &Path) -> String {
        format!("http: {{ url: '{}' }}", self.server.url)
    }

    fn numbers(&mut self, _: &Path) -> Vec<i64> {
        self.state.lock().unwrap().1.clone()
    }

    fn set_reachable(&mut self, _: &Path, is_reachable: bool) -> bool {
        self.fail_with("500 Internal Server Error", is_reachable)
    }

    fn set_permitted(&mut self, is_permitted: bool) -> bool {
        self.fail_with("401 Unauthorized", is_permitted)
    }

    fn bad_row(&self) -> Option<(Value, String)> {
        too_long()
    }
}

#[test]
fn http() {
    let state = Arc::new(Mutex::new((None::<&str>, Vec::new())));
    let known = state.clone();
    let server = Server::start(move |request, _| match &mut *known.lock().unwrap() {
        (Some(failure), _) => answer(failure, ""),
        _ if request.body.len() > 1000 => answer("413 Content Too Large", ""),
        (None, numbers) => {
            numbers.push(number_in(&request.body));
            answer("200 OK", "")
        }
    });
    conforms(Webhook { server, state });
}

/// A file takes every row, and needs no credentials. Its outage is that somebody moves it away.
struct File;

impl Destination for File {
    fn sink(&self, _: &Path) -> String {
        "file: out/SIDE.jsonl".into()
    }

    fn numbers(&mut self, folder: &Path) -> Vec<i64> {
        let files = ["out", "moved"]
            .iter()
            .flat_map(|it| ["inline", "named"].map(|side| format!("{it}/{side}.jsonl")));
        let text: String = files.filter_map(|file| std::fs::read_to_string(folder.join(file)).ok()).collect();
        text.lines()
            .filter(|line| line.ends_with('}') && line.matches('{').count() == 1)
            .map(number_in)
            .collect()
    }

    fn set_reachable(&mut self, folder: &Path, is_reachable: bool) -> bool {
        if !is_reachable {
            std::fs::rename(folder.join("out"), folder.join("moved")).unwrap();
        }
        false
    }

    fn set_permitted(&mut self, _: bool) -> bool {
        false
    }

    fn bad_row(&self) -> Option<(Value, String)> {
        None
    }
}

#[test]
fn file() {
    conforms(File);
}
