//! Stands in front of a real InfluxDB 1.x, and differs from it as InfluxDB 3 Core's source does: `iox_v1_query_api` for
//! queries, and `influxdb3_server/src/http.rs` for writes.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::Reading;

/// A Parquet file holds ten minutes.
const FILE_LENGTH: i64 = 600_000_000_000;

pub struct StandIn {
    backend: u16,
    /// Their first times.
    files: BTreeSet<i64>,
    file_limit: usize,
    started: Instant,
    /// For each write that was accepted, the number of the flush that it waited for.
    pub flushes: Mutex<Vec<u64>>,
    pub rejections: Mutex<usize>,
}

impl StandIn {
    /// `stored` is what the backend has. Also gives the port.
    pub fn start(backend: u16, stored: &[Reading], file_limit: usize) -> (Arc<StandIn>, u16) {
        let files = stored.iter().map(|it| it.at * 1_000_000 / FILE_LENGTH * FILE_LENGTH).collect();
        let (flushes, rejections) = Default::default();
        let server =
            Arc::new(StandIn { backend, files, file_limit, started: Instant::now(), flushes, rejections });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let started = (server.clone(), listener.local_addr().unwrap().port());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.serve(&stream));
            }
        });
        started
    }

    fn serve(&self, mut stream: &TcpStream) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let head: Vec<String> =
            (&mut reader).lines().map_while(|line| line.ok().filter(|it| !it.is_empty())).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = String::new();
        reader.take(length.unwrap_or(0)).read_to_string(&mut body).ok()?;
        let request = head.first()?.strip_suffix(" HTTP/1.1")?;
        let (status, parts) = if request.starts_with("POST /write") {
            self.write(request, &body)
        } else {
            (200, self.query(request))
        };
        let chunks: String = parts.iter().map(|part| format!("{:x}\r\n{part}\r\n", part.len())).collect();
        let rest = if status == 204 {
            "\r\n".into()
        } else {
            format!("Transfer-Encoding: chunked\r\n\r\n{chunks}0\r\n\r\n")
        };
        write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n{rest}").ok()
    }

    fn forward(&self, request: &str, body: &str) -> String {
        let (mut stream, mut answer) =
            (TcpStream::connect(("127.0.0.1", self.backend)).unwrap(), String::new());
        stream
            .write_all(
                format!("{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
            )
            .unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer.split_once("\r\n\r\n").unwrap().1.into()
    }

    /// No line's end follows a chunk, and a result without rows has no chunk.
    fn query(&self, request: &str) -> Vec<String> {
        let bound = |relation: &str| {
            request
                .split_once(relation)
                .map(|(_, rest)| rest.split(['+', '&']).next().unwrap().parse::<i64>().unwrap())
        };
        let (since, until) =
            (bound("time+%3E%3D+").unwrap_or(i64::MIN), bound("time+%3C+").unwrap_or(i64::MAX));
        let files = self.files.iter().filter(|first| **first < until && **first + FILE_LENGTH > since);
        if request.contains("q=SELECT") && files.count() > self.file_limit {
            let error = format!(
                "External error: Query would scan {} Parquet files, exceeding the file limit. InfluxDB 3 Core caps file access",
                self.file_limit
            );
            return vec![json!({ "results": [{ "statement_id": 0, "error": error }] }).to_string()];
        }
        // The smaller size makes several chunks of a few rows.
        let answer = self.forward(&request.replace("chunk_size=5000", "chunk_size=50"), "");
        answer
            .lines()
            .filter(|chunk| chunk.contains("\"series\"") || chunk.contains("\"error\""))
            .map(String::from)
            .collect()
    }

    /// One bad line fails the whole request at once. A good request waits for the log's next flush, once a second.
    /// The column `x` holds text, and a line with the word `unparsable` is that.
    fn write(&self, request: &str, lines: &str) -> (u16, Vec<String>) {
        if lines.is_empty() {
            return (400, vec!["incoming write was empty".into()]);
        }
        for (number, line) in (1..).zip(lines.lines()) {
            let fault = match line {
                _ if line.contains("unparsable") => "Could not parse entire line",
                _ if line.contains(",x=") => {
                    "invalid column type for column 'x', expected iox::column_type::field::string, got iox::column_type::field::float"
                }
                _ => continue,
            };
            *self.rejections.lock().unwrap() += 1;
            let data = json!({ "original_line": line, "line_number": number, "error_message": fault });
            return (
                400,
                vec![json!({ "error": "parsing failed for write_lp endpoint", "data": data }).to_string()],
            );
        }
        assert_eq!(self.forward(request, lines), "");
        let flush = self.started.elapsed().as_secs() + 1;
        self.flushes.lock().unwrap().push(flush);
        thread::sleep(Duration::from_secs(flush).saturating_sub(self.started.elapsed()));
        (204, Vec::new())
    }
}
