//! Sinks that write into their partition's transaction, which the next checkpoint commits.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use contextor_connectors::kafka::client::ConnectionMonitor;
use contextor_connectors::kafka::{KafkaSinkConfig, Rows, TopicCache};
use contextor_model::connector::{
    BoxFuture, Committer, Connection, Error, Link, Offset, Position, Positions, Refusal, Sink, SinkInfo,
    Writer, WriterContext, Written, nothing_to_do,
};

use super::TransactionalProducer;

#[derive(Clone)]
enum Content {
    Rows(Arc<KafkaSinkConfig>),
    /// An exchange's batches, for this topic.
    SerializedBatches(String),
}

#[derive(Clone)]
struct TransactionalSink {
    info: SinkInfo,
    transaction: Arc<TransactionalProducer>,
    content: Content,
}

impl TransactionalProducer {
    /// Replaces a `kafka` sink. None unless the cluster [can write for](super::KafkaCoordination::can_write_for) it.
    pub fn row_sink(self: &Arc<Self>, config: &Arc<KafkaSinkConfig>) -> Option<Arc<dyn Sink>> {
        let sink = || self.sink(config.description.clone(), Content::Rows(config.clone()));
        self.kafka.can_write_for(config).then(sink)
    }

    /// The sending side of an exchange.
    pub fn exchange_sink(self: &Arc<Self>, topic: &str) -> Arc<dyn Sink> {
        self.sink(format!("Kafka topic `{topic}`"), Content::SerializedBatches(topic.into()))
    }

    fn sink(self: &Arc<Self>, description: String, content: Content) -> Arc<dyn Sink> {
        let info = SinkInfo {
            syncs_between_writes: true,
            ..SinkInfo::new(description, self.kafka.producer.addresses())
        };
        Arc::new(TransactionalSink { info, transaction: self.clone(), content })
    }
}

impl Sink for TransactionalSink {
    fn info(&self) -> &SinkInfo {
        &self.info
    }

    fn open(&self, context: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        Box::pin(async {
            let topics = TopicCache::new(&self.transaction.kafka.producer.client);
            let sender = Some(RecordSender { sink: self.clone(), topics, link: context.link });
            let transaction = self.transaction.clone();
            Ok(Box::new(TransactionalWriter { transaction, sender, resumes_at: 0 }) as _)
        })
    }
}

struct TransactionalWriter {
    transaction: Arc<TransactionalProducer>,
    /// None while a blocking thread has it.
    sender: Option<RecordSender>,
    /// The number of commits to wait for before the next write. Without that wait, rows from after a barrier would be
    /// committed with that barrier's checkpoint.
    resumes_at: u64,
}

impl Writer for TransactionalWriter {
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

struct RecordSender {
    sink: TransactionalSink,
    topics: TopicCache,
    link: Link,
}

impl RecordSender {
    fn send(&mut self, rows: RecordBatch) -> Result<Vec<Refusal>, Error> {
        match self.sink.content.clone() {
            Content::Rows(config) => self.send_rows(&config, &Rows::of(&[rows])),
            Content::SerializedBatches(topic) => self.sink.transaction.add(|producer| {
                let (partitions, batches) =
                    (rows.column(0).as_primitive::<Int32Type>(), rows.column(1).as_binary::<i32>());
                for (partition, batch) in partitions.values().iter().zip(batches) {
                    producer.send((&topic, *partition), None, batch)?;
                }
                Ok(Vec::new())
            }),
        }
    }

    fn send_rows(&mut self, config: &KafkaSinkConfig, rows: &Rows) -> Result<Vec<Refusal>, Error> {
        self.look_up_topics(config, rows)?;
        self.sink.transaction.add(|producer| {
            let (mut payload, mut refusals) = (Vec::new(), Vec::new());
            for (number, row) in rows.iter().enumerate() {
                match self.topics.checked_record(&config.encoder, row, &mut payload) {
                    Ok(record) => producer.send_record(&record)?,
                    Err(reason) => refusals.push(Refusal { row: number, reason }),
                }
            }
            Ok(refusals)
        })
    }

    /// Fetches the settings of new topics, since one record that a broker refuses would abort the whole transaction.
    fn look_up_topics(&mut self, config: &KafkaSinkConfig, rows: &Rows) -> Result<(), Error> {
        self.topics.evict_stale();
        let unknown = self.topics.unknown(&config.encoder, rows);
        if unknown.is_empty() {
            return Ok(());
        }
        let (transaction, topics) = (&self.sink.transaction, &mut self.topics);
        let TransactionalProducer { kafka, token, .. } = &**transaction;
        token.retry(&mut ConnectionMonitor::new(self.link.clone(), kafka.brokers()), |timeout| {
            topics.look_up(unknown.clone(), &config.encoder, &transaction.lock().0.inner, timeout)
        })?;
        self.link.change_to(Connection::Up);
        Ok(())
    }
}
