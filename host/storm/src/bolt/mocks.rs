//! Mocks of the connectors, so that any topology runs as a bolt without changes. No real connector is opened.

use std::path::Path;
use std::sync::Arc;

use contextor_model::connector::{
    BoxFuture, Connector, ConnectorInfo, Error, Feed, Planned, Recovery, STANDARD, Sink, SinkContext, Source,
    SourceContext, SourceInfo,
};
use contextor_model::plan::Plan;
use contextor_model::{Field, Problem};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::Bolt;
use super::sinks::{BoltSink, SinkRole};
use crate::multilang::{Tuple, TupleDecoder, TupleFields};

const TUPLES_PER_CHUNK: usize = 1024;

type Delivery = (Arc<TupleDecoder>, Tuple);

/// Carries tuples to one source. The ack tracker bounds the queue, and dropping the queue ends the source.
pub struct SourceQueue {
    pub name: String,
    /// The source's index among the plan's parts.
    pub index: usize,
    pub fields: TupleFields,
    pub queue: UnboundedSender<Delivery>,
}

/// A mock source whose name and index are not known until planning is over.
pub struct PlannedSource {
    source: Arc<dyn Source>,
    fields: TupleFields,
    queue: UnboundedSender<Delivery>,
}

impl PlannedSource {
    pub fn find_in(self, plan: &Plan) -> Option<SourceQueue> {
        let (index, named) = plan.sources().find(|(_, named)| Arc::ptr_eq(&named.source, &self.source))?;
        Some(SourceQueue { name: named.name.clone(), index, fields: self.fields, queue: self.queue })
    }
}

pub struct MockConnector {
    pub real: Arc<dyn Connector>,
    pub bolt: Bolt,
}

impl MockConnector {
    /// Returns the fields that `contextor run` would infer, unless that would mean reading from a pipe.
    fn undeclared_fields(
        &self,
        settings: Value,
        context: SourceContext<'_>,
    ) -> Result<Vec<Field>, Vec<Problem>> {
        if settings["file"].as_str().is_some_and(|file| file == STANDARD || !Path::new(file).is_file()) {
            let problem = Problem::error("Storm does not say what types a tuple's values have");
            return Err(vec![problem.cure("Declare them, as in `fields: { id: text, value: float }`.")]);
        }
        Ok(self.real.plan_source(settings, context)?.info().fields.clone())
    }
}

impl Connector for MockConnector {
    fn info(&self) -> ConnectorInfo {
        self.real.info()
    }

    fn plan_source(&self, settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        let fields = TupleFields::plan(settings.clone(), || self.undeclared_fields(settings, context))?;
        let (queue, waiting) = unbounded_channel();
        let source: Arc<dyn Source> = Arc::new(BoltSource {
            info: SourceInfo {
                is_live: true,
                ..SourceInfo::new(fields.fields(), vec!["Storm".into()], Vec::new(), Recovery::Never)
            },
            waiting: Mutex::new(Some(waiting)),
        });
        let planned = PlannedSource { source: source.clone(), fields, queue };
        self.bolt.planned.lock().push(planned);
        Ok(source)
    }

    fn plan_sink(&self, _settings: Value, _context: SinkContext<'_>) -> Planned<dyn Sink> {
        Ok(Arc::new(BoltSink::new(SinkRole::Emits, &self.bolt.tracker)))
    }
}

struct BoltSource {
    info: SourceInfo,
    /// None once the source runs.
    waiting: Mutex<Option<UnboundedReceiver<Delivery>>>,
}

impl Source for BoltSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        let waiting = self.waiting.lock().take();
        Box::pin(async move {
            if let Some(waiting) = waiting {
                forward(waiting, feed).await;
            }
            Ok(())
        })
    }
}

async fn forward(mut waiting: UnboundedReceiver<Delivery>, feed: Feed) {
    loop {
        let mut deliveries = Vec::new();
        let count = tokio::select! {
            count = waiting.recv_many(&mut deliveries, TUPLES_PER_CHUNK) => count,
            () = feed.stopped() => 0,
        };
        if count == 0 {
            return;
        }
        for alike in deliveries.chunk_by(|one, next| Arc::ptr_eq(&one.0, &next.0)) {
            if feed.send(alike[0].0.chunk(alike.iter().map(|(_, tuple)| tuple))).await.is_err() {
                return;
            }
        }
    }
}
