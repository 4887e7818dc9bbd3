//! Builds the plan that one partition runs: its stage's parts, with a source or a sink for each exchange.

use std::sync::Arc;

use contextor_connectors::kafka::PartitionSubset;
use contextor_model::connector::Error;
use contextor_model::edge::Edge;
use contextor_model::plan::{Exchange, Part, Plan, SinkPlan, SourcePlan, StreamId};
use serde_json::Value;

use crate::context::HostContext;
use crate::coordination::TransactionalProducer;
use crate::feed::FeedSource;
use crate::progress::PartitionProgress;
use crate::stages::ExchangeEdge;

/// Checkpoints store this name, so it must not change.
const EXCHANGE_CONNECTOR: &str = "relay";

pub struct PartitionPlanner<'a> {
    pub host: &'a HostContext,
    pub transaction: &'a Arc<TransactionalProducer>,
    pub progress: &'a PartitionProgress,
    pub stage: usize,
    pub partition: i32,
}

impl PartitionPlanner<'_> {
    pub fn plan(&self) -> Result<Plan, Error> {
        let (whole, stage) = (&self.host.graph.plan, &self.host.graph.stages[self.stage]);
        let mut plan = Plan { name: whole.name.clone(), streams: whole.streams.clone(), ..Plan::default() };
        for edge in &stage.inputs {
            let source = self.exchange_source(edge, add_unread_stream(&mut plan, edge.stream))?;
            plan.parts.push(Part::Source(Arc::new(source)));
        }
        for index in &stage.parts {
            plan.parts.push(self.adapt(*index)?);
        }
        for (to, edge) in self.host.graph.outputs(self.stage) {
            let sink = self.exchange_sink(to, edge, add_unread_stream(&mut plan, edge.stream));
            plan.parts.push(Part::Sink(Box::new(sink)));
        }
        Ok(plan)
    }

    fn subset(&self) -> PartitionSubset {
        let count = self.host.manifest.partitions_of(&self.host.graph.stages[self.stage]);
        PartitionSubset { index: self.partition, count, lag: self.progress.add_lag() }
    }

    /// Makes a source read only this partition, and a sink write into the partition's transaction if it can.
    fn adapt(&self, index: usize) -> Result<Part, Error> {
        let (part, stage) = (&self.host.graph.plan.parts[index], &self.host.graph.stages[self.stage]);
        Ok(match part {
            Part::Node(_) => part.clone(),
            Part::Source(plan) => {
                let source = match (&stage.kafka_source, &stage.feed) {
                    (Some(config), _) => config.source_for(self.subset()),
                    (None, feed) => {
                        let topic = self
                            .host
                            .kafka
                            .byte_source(feed.as_deref().unwrap_or_default(), self.subset())?;
                        Arc::new(FeedSource::new(plan.source.clone(), topic))
                    }
                };
                Part::Source(Arc::new(SourcePlan { source, ..SourcePlan::clone(plan) }))
            }
            Part::Sink(plan) => {
                let transactional =
                    self.host.graph.kafka_sinks.get(&index).and_then(|it| self.transaction.row_sink(it));
                let sink = transactional.unwrap_or_else(|| plan.sink.clone());
                Part::Sink(Box::new(SinkPlan { sink, exactly_once: false, ..*plan.clone() }))
            }
        })
    }

    fn exchange_source(&self, edge: &ExchangeEdge, rejects: StreamId) -> Result<SourcePlan, Error> {
        let stream = &self.host.graph.plan.streams[edge.stream];
        Ok(SourcePlan {
            name: format!("{} to {}", stream.name, self.host.graph.stages[self.stage].name),
            connector: EXCHANGE_CONNECTOR,
            transport: Value::Null,
            settings: Value::Null,
            source: self.host.kafka.byte_source(&edge.topic, self.subset())?,
            key: Vec::new(),
            time: (!stream.timing.by_arrival).then_some(0),
            zone: None,
            max_ahead: None,
            fills_in_time: false,
            sorts: false,
            drives_reports: self.host.graph.plan.sources().any(|(_, source)| source.drives_reports),
            history: None,
            pushdown: None,
            is_exchange: true,
            output: edge.stream,
            rejects,
        })
    }

    fn exchange_sink(&self, to: usize, edge: &ExchangeEdge, errors: StreamId) -> SinkPlan {
        let reader = &self.host.graph.stages[to];
        SinkPlan {
            name: format!("{} to {}", self.host.graph.plan.streams[edge.stream].name, reader.name),
            connector: EXCHANGE_CONNECTOR,
            transport: Value::Null,
            settings: Value::Null,
            sink: self.transaction.exchange_sink(&edge.topic),
            inputs: vec![edge.stream],
            edges: vec![Edge::default()],
            errors,
            replies: None,
            exactly_once: false,
            exchange: Some(Exchange {
                route: edge.route.clone(),
                partitions: self.host.manifest.partitions_of(reader) as usize,
            }),
        }
    }
}

/// An exchange never rejects or refuses a row, so a copy of any stream can serve as its `rejects` or `errors`.
fn add_unread_stream(plan: &mut Plan, stream: StreamId) -> StreamId {
    plan.streams.push(plan.streams[stream].clone());
    plan.streams.len() - 1
}
