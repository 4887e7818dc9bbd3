//! `contextor query --server`.

use std::sync::Arc;

use contextor_api::{Answer, Explanation, Question};
use contextor_topology::Document;
use reqwest::Method;

use super::http::ApiClient;

use crate::failure::Failure;
use crate::terminal::failed;

pub fn explain(question: &Question, text: &Arc<Document>) -> Result<Explanation, Failure> {
    ApiClient::connect()?.send(Method::POST, &["query", "explain"], question).about(text).answer()
}

/// Passes each answer to `take`, until `take` returns false.
pub fn ask(
    question: &Question,
    text: &Arc<Document>,
    mut take: impl FnMut(Answer) -> Result<bool, Failure>,
) -> Result<(), Failure> {
    let mut wants_more = true;
    ApiClient::connect()?.send(Method::POST, &["query"], question).about(text).events(|data| {
        // Unknown kinds of answer are skipped, since a later server may have more.
        wants_more = serde_json::from_slice(data).map_or(Ok(true), &mut take)?;
        Ok(wants_more)
    })?;
    if wants_more {
        return Err(failed("the server has ended the query", None));
    }
    Ok(())
}
