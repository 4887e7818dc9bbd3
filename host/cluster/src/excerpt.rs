//! The plan of one task: a stage's parts, with relays in place of the other stages.

use std::sync::Arc;

use contextor_connectors::fabric::{Fabric, Partitioned, Share, Transaction};
use contextor_model::connector::Error;
use contextor_model::edge::Edge;
use contextor_model::plan::{Exchange, Part, Plan, SinkPlan, SourcePlan, StreamId};
use serde_json::Value;

use crate::charter::Charter;
use crate::feeder::Fed;
use crate::progress::Progress;
use crate::{Crossing, Layout};

const RELAY: &str = "relay";

pub struct Excerpt<'a> {
    pub layout: &'a Layout,
    pub charter: &'a Charter,
    pub fabric: &'a Fabric,
    pub transaction: &'a Arc<Transaction>,
    pub progress: &'a Progress,
    pub stage: usize,
    pub partition: i32,
}

impl Excerpt<'_> {
    pub fn plan(&self) -> Result<Plan, Error> {
        let (whole, stage) = (&self.layout.plan, &self.layout.stages[self.stage]);
        let mut plan = Plan { name: whole.name.clone(), streams: whole.streams.clone(), ..Plan::default() };
        for crossing in &stage.imports {
            let source = self.import(crossing, unread_copy(&mut plan, crossing.stream))?;
            plan.parts.push(Part::Source(Arc::new(source)));
        }
        for place in &stage.parts {
            plan.parts.push(self.own(&whole.parts[*place])?);
        }
        for (to, crossing) in self.layout.exports(self.stage) {
            let sink = self.export(to, crossing, unread_copy(&mut plan, crossing.stream));
            plan.parts.push(Part::Sink(Box::new(sink)));
        }
        Ok(plan)
    }

    fn share(&self) -> Share {
        let of = self.charter.partitions_of(&self.layout.stages[self.stage]);
        Share { index: self.partition, of, lag: self.progress.add_lag() }
    }

    fn own(&self, part: &Part) -> Result<Part, Error> {
        Ok(match part {
            Part::Node(_) => part.clone(),
            Part::Source(plan) => {
                let source = match (Partitioned::of(&*plan.source), &self.layout.stages[self.stage].feed) {
                    (Some(topics), _) => topics.reader(self.share()),
                    (None, feed) => {
                        let topic = self.fabric.reader(feed.as_deref().unwrap_or_default(), self.share())?;
                        Arc::new(Fed::new(plan.source.clone(), topic))
                    }
                };
                Part::Source(Arc::new(SourcePlan { source, ..SourcePlan::clone(plan) }))
            }
            Part::Sink(plan) => {
                let sink = self.transaction.take_over(&*plan.sink).unwrap_or_else(|| plan.sink.clone());
                Part::Sink(Box::new(SinkPlan { sink, exactly_once: false, ..*plan.clone() }))
            }
        })
    }

    fn import(&self, crossing: &Crossing, rejects: StreamId) -> Result<SourcePlan, Error> {
        let stream = &self.layout.plan.streams[crossing.stream];
        Ok(SourcePlan {
            name: format!("{} to {}", stream.name, self.layout.stages[self.stage].name),
            connector: RELAY,
            transport: Value::Null,
            settings: Value::Null,
            source: self.fabric.reader(&crossing.topic, self.share())?,
            key: Vec::new(),
            time: (!stream.timing.by_arrival).then_some(0),
            zone: None,
            max_ahead: None,
            fills_in_time: false,
            sorts: false,
            drives_reports: self.layout.plan.sources().any(|(_, source)| source.drives_reports),
            history: None,
            pushdown: None,
            is_exchange: true,
            output: crossing.stream,
            rejects,
        })
    }

    fn export(&self, to: usize, crossing: &Crossing, errors: StreamId) -> SinkPlan {
        let reader = &self.layout.stages[to];
        SinkPlan {
            name: format!("{} to {}", self.layout.plan.streams[crossing.stream].name, reader.name),
            connector: RELAY,
            transport: Value::Null,
            settings: Value::Null,
            sink: self.transaction.relay_to(&crossing.topic),
            inputs: vec![crossing.stream],
            edges: vec![Edge::default()],
            errors,
            replies: None,
            exactly_once: false,
            exchange: Some(Exchange {
                route: crossing.route.clone(),
                partitions: self.charter.partitions_of(reader) as usize,
            }),
        }
    }
}

/// A relay neither rejects nor refuses a row, so any stream will do for those.
fn unread_copy(plan: &mut Plan, stream: StreamId) -> StreamId {
    plan.streams.push(plan.streams[stream].clone());
    plan.streams.len() - 1
}
