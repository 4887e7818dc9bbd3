//! Sinks whose rows go into a transaction that the checkpoint commits.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use contextor_model::connector::{
    BoxFuture, Committer, Connection, Error, Link, Offset, Position, Positions, Refusal, Sink, SinkInfo,
    Writer, WriterContext, Written, nothing_to_do,
};
use tokio::runtime::Handle;

use super::Transaction;
use crate::kafka::contact::Contact;
use crate::kafka::sink::Job;
use crate::kafka::sink::records::Rows;
use crate::kafka::sink::topics::Topics;

#[derive(Clone)]
enum Cargo {
    Rows(Arc<Job>),
    /// For this topic.
    Parcels(String),
}

#[derive(Clone)]
struct Joined {
    info: SinkInfo,
    transaction: Arc<Transaction>,
    cargo: Cargo,
}

impl Transaction {
    /// None unless its brokers [reach](super::Fabric::reaches) the sink.
    pub fn take_over(self: &Arc<Self>, sink: &dyn Sink) -> Option<Arc<dyn Sink>> {
        let job = Job::of(sink).filter(|_| self.fabric.reaches(sink))?;
        Some(self.sink(job.description.clone(), Cargo::Rows(job.clone())))
    }

    /// For a sink with a relay.
    pub fn relay_to(self: &Arc<Self>, topic: &str) -> Arc<dyn Sink> {
        self.sink(format!("Kafka topic `{topic}`"), Cargo::Parcels(topic.into()))
    }

    fn sink(self: &Arc<Self>, description: String, cargo: Cargo) -> Arc<dyn Sink> {
        let info = SinkInfo {
            syncs_between_writes: true,
            ..SinkInfo::new(description, self.fabric.producer.addresses())
        };
        Arc::new(Joined { info, transaction: self.clone(), cargo })
    }
}

impl Sink for Joined {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(
        &self,
        WriterContext { link, .. }: WriterContext,
    ) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async {
            let topics = Topics::new(&self.transaction.fabric.producer.config, Handle::current());
            let sender = Some(Sender { sink: self.clone(), topics, link });
            Ok(Box::new(JoinedWriter { transaction: self.transaction.clone(), sender, resumes_at: 0 }) as _)
        })
    }
}

struct JoinedWriter {
    transaction: Arc<Transaction>,
    /// None while it is at work.
    sender: Option<Sender>,
    /// Rows from after a barrier wait for so many commits, or they would be in the one that is for that barrier.
    resumes_at: u64,
}

impl Writer for JoinedWriter {
    fn write(&mut self, rows: RecordBatch, _: Positions) -> BoxFuture<'_, Result<Written, Error>> {
        Box::pin(async {
            self.transaction.commits.subscribe().wait_for(|count| *count >= self.resumes_at).await.ok();
            let broken = || Error::Refused("its writer broke down".into());
            let mut sender = self.sender.take().ok_or_else(broken)?;
            let sending = tokio::task::spawn_blocking(move || (sender.send(rows), Some(sender)));
            let refusals;
            (refusals, self.sender) = sending.await.map_err(|_| broken())?;
            Ok(Written { refusals: refusals?, replies: Vec::new() })
        })
    }

    fn advance(&mut self, _: Position) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn flush(&mut self) -> BoxFuture<'_, Result<(), Error>> {
        nothing_to_do()
    }

    fn sync(&mut self) -> BoxFuture<'_, Result<Option<Offset>, Error>> {
        self.resumes_at = self.transaction.commits.borrow().saturating_add(1);
        Box::pin(async { Ok(None) })
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        None
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, Result<(), Error>> {
        nothing_to_do()
    }
}

struct Sender {
    sink: Joined,
    topics: Topics,
    link: Link,
}

impl Sender {
    fn send(&mut self, rows: RecordBatch) -> Result<Vec<Refusal>, Error> {
        match self.sink.cargo.clone() {
            Cargo::Rows(job) => self.send_rows(&job, &Rows::of(&[rows])),
            Cargo::Parcels(topic) => self.sink.transaction.add(|appender| {
                let (partitions, parcels) =
                    (rows.column(0).as_primitive::<Int32Type>(), rows.column(1).as_binary::<i32>());
                for (partition, parcel) in partitions.values().iter().zip(parcels) {
                    appender.send((&topic, *partition), None, parcel)?;
                }
                Ok(Vec::new())
            }),
        }
    }

    fn send_rows(&mut self, job: &Job, rows: &Rows) -> Result<Vec<Refusal>, Error> {
        self.learn_topics(job, rows)?;
        self.sink.transaction.add(|appender| {
            let (mut payload, mut refusals) = (Vec::new(), Vec::new());
            for (number, row) in rows.iter().enumerate() {
                match job.recipe.record(row, &mut payload).and_then(|it| self.topics.admit(&it).map(|()| it))
                {
                    Ok(record) => appender.send_record(&record)?,
                    Err(reason) => refusals.push(Refusal { row: number, reason }),
                }
            }
            Ok(refusals)
        })
    }

    /// One record that a broker refuses would undo the whole transaction.
    fn learn_topics(&mut self, job: &Job, rows: &Rows) -> Result<(), Error> {
        self.topics.forget_stale();
        let is_fixed = job.recipe.only_topic.is_some();
        let named = rows
            .iter()
            .take(if is_fixed { 1 } else { usize::MAX })
            .filter_map(|row| job.recipe.topic(row).ok());
        let unknown: BTreeSet<String> =
            named.filter(|topic| !self.topics.knows(topic)).map(String::from).collect();
        if unknown.is_empty() {
            return Ok(());
        }
        let (transaction, topics) = (&self.sink.transaction, &mut self.topics);
        let Transaction { fabric, recall, .. } = &**transaction;
        recall.persist(&mut Contact::new(self.link.clone(), fabric.brokers()), |patience| {
            topics.learn(
                unknown.clone(),
                is_fixed,
                &transaction.lock().0.producer,
                &fabric.producer.config,
                patience,
            )
        })?;
        self.link.change_to(Connection::Up);
        Ok(())
    }
}
