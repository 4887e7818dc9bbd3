//! Reads a server's answer as it comes.

use contextor_model::wording::excerpt;
use reqwest::header::TRANSFER_ENCODING;
use reqwest::{Response, Version};
use serde::Deserialize;
use serde_json::Value;

use crate::net::root_cause;
use crate::store::{Setback, Tried};
use contextor_formats::limits::{DOCUMENT_BYTES, MIB};

/// The answer to one statement: JSON documents, with or without a line's end between them.
pub struct Reply {
    response: Response,
    pending: Vec<u8>,
    scan: Scan,
    /// The last document did not say that more follows.
    is_whole: bool,
}

/// How far the search for a document's end has come.
#[derive(Default)]
struct Scan {
    length: usize,
    depth: usize,
    is_in_text: bool,
    is_escaped: bool,
}

impl Scan {
    /// Also stops at what can begin no document, which the parser then reports.
    fn finds_end(&mut self, bytes: &[u8]) -> bool {
        for byte in &bytes[self.length..] {
            self.length += 1;
            match (self.is_in_text, byte) {
                (true, _) if self.is_escaped => self.is_escaped = false,
                (true, b'\\') => self.is_escaped = true,
                (true, _) => self.is_in_text = *byte != b'"',
                (false, b'{') => self.depth += 1,
                (false, _) if self.depth == 0 && !byte.is_ascii_whitespace() => return true,
                (false, b'}') if self.depth == 1 => return true,
                (false, b'}') => self.depth -= 1,
                (false, _) => self.is_in_text = *byte == b'"',
            }
        }
        false
    }
}

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    results: Vec<Outcome>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Outcome {
    #[serde(default)]
    series: Vec<Series>,
    error: Option<String>,
    #[serde(default)]
    partial: bool,
}

#[derive(Deserialize)]
pub struct Series {
    #[serde(default)]
    pub tags: serde_json::Map<String, Value>,
    #[serde(default)]
    pub values: Vec<Vec<Value>>,
    #[serde(default)]
    partial: bool,
}

impl Reply {
    pub fn new(response: Response) -> Self {
        // From 3.7 on, an empty result is an empty body. From versions 1 and 2 that is a query that was aborted, and
        // if only the connection's end marks a body's, it may have been cut off.
        let headers = response.headers();
        let version = headers.get("x-influxdb-version").and_then(|it| it.to_str().ok()).unwrap_or_default();
        let is_earlier = ["1.", "2."].iter().any(|it| version.trim_start_matches('v').starts_with(it));
        let is_framed = response.content_length().is_some()
            || headers.contains_key(TRANSFER_ENCODING)
            || response.version() >= Version::HTTP_2;
        Reply { response, pending: Vec::new(), scan: Scan::default(), is_whole: is_framed && !is_earlier }
    }

    /// None at the end of an answer that is whole.
    pub async fn next(&mut self) -> Tried<Option<Vec<Series>>> {
        let Some(document) = self.document().await? else {
            return if self.is_whole {
                Ok(None)
            } else {
                Err(Setback::Break("its answer was cut short".into()))
            };
        };
        let Document { results, error } =
            serde_json::from_slice(&document).map_err(|error| match error.is_eof() {
                true => Setback::Break("its answer was cut short".into()),
                false => Setback::fatal(format!("its answer is not one of InfluxDB's: {error}")),
            })?;
        if let Some(reason) = error.iter().chain(results.iter().flat_map(|it| &it.error)).next() {
            // That is what a server says as it shuts down.
            let is_passing = reason.contains("query interrupted") || reason.contains("shutdown");
            return Err(if is_passing {
                Setback::Break(excerpt(reason, 400))
            } else {
                Setback::fatal(excerpt(reason, 400))
            });
        }
        self.is_whole =
            results.last().is_some_and(|it| !it.partial && !it.series.iter().any(|series| series.partial));
        Ok(Some(results.into_iter().flat_map(|outcome| outcome.series).collect()))
    }

    pub async fn all(mut self) -> Tried<Vec<Series>> {
        let mut all = Vec::new();
        while let Some(series) = self.next().await? {
            all.extend(series);
        }
        Ok(all)
    }

    async fn document(&mut self) -> Tried<Option<Vec<u8>>> {
        loop {
            if self.scan.finds_end(&self.pending) {
                return Ok(Some(self.pending.drain(..std::mem::take(&mut self.scan).length).collect()));
            }
            if self.pending.len() > DOCUMENT_BYTES {
                return Err(Setback::fatal(format!(
                    "one page of its answer is larger than {} MiB",
                    DOCUMENT_BYTES / MIB
                )));
            }
            let broken = |error: reqwest::Error| {
                Setback::Break(format!("its answer was cut short: {}", root_cause(&error)))
            };
            match self.response.chunk().await.map_err(broken)? {
                Some(more) => self.pending.extend_from_slice(&more),
                None => {
                    self.scan = Scan::default();
                    return Ok(
                        Some(std::mem::take(&mut self.pending)).filter(|rest| !rest.trim_ascii().is_empty())
                    );
                }
            }
        }
    }
}
