//! Parses the response to a query as it streams in.

use contextor_formats::limits::{DOCUMENT_BYTES, MIB};
use contextor_model::wording::excerpt;
use reqwest::header::TRANSFER_ENCODING;
use reqwest::{Response, Version};
use serde::Deserialize;
use serde_json::Value;

use crate::net::root_cause;
use crate::store::{StoreError, StoreResult};

/// The response to one statement: JSON documents, with or without line breaks between them.
pub struct QueryResponse {
    response: Response,
    pending: Vec<u8>,
    scan: DocumentScanner,
    /// Whether the response may end here: the last document did not say that more follows.
    is_complete: bool,
}

/// How far the search for a document's end has come.
#[derive(Default)]
struct DocumentScanner {
    length: usize,
    depth: usize,
    is_in_text: bool,
    is_escaped: bool,
}

impl DocumentScanner {
    /// Also stops at a byte that cannot begin a document, which the parser then reports.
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

impl QueryResponse {
    pub fn new(response: Response) -> Self {
        // From version 3.7 on, an empty result is an empty body. In versions 1 and 2 an empty body is an aborted query.
        // A body that is delimited only by the end of the connection may have been cut off.
        let headers = response.headers();
        let version = headers.get("x-influxdb-version").and_then(|it| it.to_str().ok()).unwrap_or_default();
        let is_earlier = ["1.", "2."].iter().any(|it| version.trim_start_matches('v').starts_with(it));
        let is_framed = response.content_length().is_some()
            || headers.contains_key(TRANSFER_ENCODING)
            || response.version() >= Version::HTTP_2;
        QueryResponse {
            response,
            pending: Vec::new(),
            scan: DocumentScanner::default(),
            is_complete: is_framed && !is_earlier,
        }
    }

    /// Returns None at the end of a complete response.
    pub async fn next(&mut self) -> StoreResult<Option<Vec<Series>>> {
        let Some(document) = self.document().await? else {
            return if self.is_complete {
                Ok(None)
            } else {
                Err(StoreError::Interrupted("its answer was cut short".into()))
            };
        };
        let Document { results, error } =
            serde_json::from_slice(&document).map_err(|error| match error.is_eof() {
                true => StoreError::Interrupted("its answer was cut short".into()),
                false => StoreError::fatal(format!("its answer is not one of InfluxDB's: {error}")),
            })?;
        if let Some(reason) = error.iter().chain(results.iter().flat_map(|it| &it.error)).next() {
            // A server says this while it shuts down.
            let is_transient = reason.contains("query interrupted") || reason.contains("shutdown");
            return Err(if is_transient {
                StoreError::Interrupted(excerpt(reason, 400))
            } else {
                StoreError::fatal(excerpt(reason, 400))
            });
        }
        self.is_complete =
            results.last().is_some_and(|it| !it.partial && !it.series.iter().any(|series| series.partial));
        Ok(Some(results.into_iter().flat_map(|outcome| outcome.series).collect()))
    }

    pub async fn all(mut self) -> StoreResult<Vec<Series>> {
        let mut all = Vec::new();
        while let Some(series) = self.next().await? {
            all.extend(series);
        }
        Ok(all)
    }

    async fn document(&mut self) -> StoreResult<Option<Vec<u8>>> {
        loop {
            if self.scan.finds_end(&self.pending) {
                return Ok(Some(self.pending.drain(..std::mem::take(&mut self.scan).length).collect()));
            }
            if self.pending.len() > DOCUMENT_BYTES {
                return Err(StoreError::fatal(format!(
                    "one page of its answer is larger than {} MiB",
                    DOCUMENT_BYTES / MIB
                )));
            }
            let broken = |error: reqwest::Error| {
                StoreError::Interrupted(format!("its answer was cut short: {}", root_cause(&error)))
            };
            match self.response.chunk().await.map_err(broken)? {
                Some(more) => self.pending.extend_from_slice(&more),
                None => {
                    self.scan = DocumentScanner::default();
                    return Ok(
                        Some(std::mem::take(&mut self.pending)).filter(|rest| !rest.trim_ascii().is_empty())
                    );
                }
            }
        }
    }
}
