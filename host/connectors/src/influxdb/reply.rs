//! Reads a server's answer as it comes.

use contextor_model::wording::excerpt;
use reqwest::Response;
use serde::Deserialize;
use serde_json::Value;

use crate::limits::{DOCUMENT_BYTES, MIB};
use crate::net::root_cause;
use crate::store::{Setback, Tried};

/// The answer to one statement: a JSON document on each line.
pub struct Reply {
    response: Response,
    pending: Vec<u8>,
    searched: usize,
    /// The last document did not say that more follows.
    is_whole: bool,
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
        Reply { response, pending: Vec::new(), searched: 0, is_whole: false }
    }

    /// None at the end of an answer that is whole.
    pub async fn next(&mut self) -> Tried<Option<Vec<Series>>> {
        let Some(line) = self.line().await? else {
            return if self.is_whole {
                Ok(None)
            } else {
                Err(Setback::Break("its answer was cut short".into()))
            };
        };
        let Document { results, error } =
            serde_json::from_slice(&line).map_err(|error| match error.is_eof() {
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

    async fn line(&mut self) -> Tried<Option<Vec<u8>>> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.pending[self.searched..]) {
                let line: Vec<u8> = self.pending.drain(..=std::mem::take(&mut self.searched) + end).collect();
                if line.trim_ascii().is_empty() {
                    continue;
                }
                return Ok(Some(line));
            }
            self.searched = self.pending.len();
            if self.searched > DOCUMENT_BYTES {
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
                    self.searched = 0;
                    return Ok(Some(std::mem::take(&mut self.pending)).filter(|rest| !rest.is_empty()));
                }
            }
        }
    }
}
