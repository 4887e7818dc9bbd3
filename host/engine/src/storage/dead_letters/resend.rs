//! Resends dead letters to the part that set them aside, when the user asks for that.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use contextor_model::plan::{Part, Plan};
use contextor_model::wording::counted;
use tokio::sync::{mpsc, oneshot};

use super::{DeadLetters, RowLayout, StoredLetter};
use crate::data::Batch;

/// How often to look for a request to resend, while there are dead letters.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Dead letters on their way to an input gate.
pub struct ResentRows {
    pub rows: Batch,
    /// The part's index in the operator chain behind that gate.
    pub chain_index: usize,
    pub taken: oneshot::Sender<()>,
}

struct Route {
    layout: RowLayout,
    chain_index: usize,
    input_gate: mpsc::Sender<ResentRows>,
}

pub struct Resender {
    letters: Arc<DeadLetters>,
    routes: BTreeMap<String, Route>,
}

impl Resender {
    pub fn new(letters: &Arc<DeadLetters>) -> Option<Self> {
        letters.is_resent.then(|| Resender { letters: letters.clone(), routes: BTreeMap::new() })
    }

    /// Returns the receiver for an input gate. `parts` is a sink, or the nodes of a chain.
    pub fn connect<'a>(
        &mut self,
        plan: &Plan,
        parts: impl Iterator<Item = &'a Part>,
    ) -> mpsc::Receiver<ResentRows> {
        let (input_gate, receiver) = mpsc::channel(1);
        for (chain_index, part) in parts.enumerate() {
            let route = RowLayout::of(plan, part).map(|layout| Route {
                layout,
                chain_index,
                input_gate: input_gate.clone(),
            });
            self.routes.extend(route.map(|route| (part.name().into(), route)));
        }
        receiver
    }

    /// `checkpoint` resolves once a new checkpoint is durable. It is None in a run without state.
    pub async fn run<F: Future>(self, checkpoint: Option<impl Fn() -> F>) -> Infallible {
        loop {
            if self.letters.has_requests() {
                if let Err(error) = self.send(checkpoint.as_ref()).await {
                    tracing::warn!("Cannot send the dead letters again: {error}");
                    return std::future::pending().await;
                }
            } else if self.letters.is_empty() {
                self.letters.added.notified().await;
            } else {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
    }

    async fn send<F: Future>(&self, checkpoint: Option<impl Fn() -> F>) -> io::Result<()> {
        let (mut sent, mut incompatible) = (0, Vec::new());
        for record in self.blocking(DeadLetters::take_requests).await? {
            let route = self.routes.get(&record.part);
            let Some((route, rows)) = route.and_then(|route| Some((route, adapted(&record, &route.layout)?)))
            else {
                incompatible.push(record);
                continue;
            };
            sent += rows.len();
            let (taken, has_been_taken) = oneshot::channel();
            route.input_gate.send(ResentRows { rows, chain_index: route.chain_index, taken }).await.ok();
            if has_been_taken.await.is_err() {
                // The plan is stopping. The next plan sends these letters from the start.
                return std::future::pending().await;
            }
        }
        if let Some(checkpoint) = checkpoint {
            checkpoint().await;
        }
        if let Some(first) = incompatible.first() {
            let count =
                counted(incompatible.iter().map(|record| record.rows.len() as u64).sum(), "dead letter");
            tracing::warn!(
                "{count} cannot be sent again: `{}` is gone, or takes other fields now",
                first.part
            );
        }
        let finish = move |letters: &DeadLetters| {
            incompatible.iter().try_for_each(|record| letters.add(record).map(drop))?;
            letters.confirm_sent()
        };
        self.blocking(finish).await?;
        if sent > 0 {
            tracing::info!("Sent {} again", counted(sent as u64, "dead letter"));
        }
        Ok(())
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&DeadLetters) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let letters = self.letters.clone();
        tokio::task::spawn_blocking(move || work(&letters)).await?
    }
}

/// Returns the rows with the fields that the part takes now, or None if they lack any.
fn adapted(StoredLetter { layout: old, rows, .. }: &StoredLetter, new: &RowLayout) -> Option<Batch> {
    if old == new {
        return Some(rows.clone());
    }
    let is_alike = (old.inputs, new.inputs) == (1, 1) && old.key == new.key && !new.is_of_windows;
    let column = |field| Some(rows.columns[old.fields.iter().position(|it| it == field)?].clone());
    let columns = new.fields.iter().map(column).collect::<Option<Vec<_>>>()?;
    is_alike.then(|| rows.with_columns(columns))
}
