//! `bare-loop mqtt PORT FROM TO` relays a topic for ever; `bare-loop kafka BROKERS FROM TO COUNT` copies one.

use std::error::Error;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use rumqttc::{AsyncClient, Event, MqttOptions, Packet, QoS};

type Outcome = Result<(), Box<dyn Error>>;

const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["mqtt", port, from, to] => tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(relay(port.parse()?, from, to)),
        ["kafka", brokers, from, to, count] => copy(brokers, from, to, count.parse()?),
        _ => Err("expected `mqtt PORT FROM TO` or `kafka BROKERS FROM TO COUNT`".into()),
    }
}

async fn relay(port: u16, from: &str, to: &str) -> Outcome {
    let (client, mut events) = AsyncClient::new(MqttOptions::new("bare-loop", "127.0.0.1", port), 10_000);
    events.network_options.set_tcp_nodelay(true);
    client.subscribe(from, QoS::AtLeastOnce).await?;
    loop {
        if let Event::Incoming(Packet::Publish(message)) = events.poll().await? {
            client.publish_bytes(to, QoS::AtLeastOnce, false, message.payload).await?;
        }
    }
}

fn copy(brokers: &str, from: &str, to: &str, count: usize) -> Outcome {
    let config = || ClientConfig::new().set("bootstrap.servers", brokers).clone();
    // With the default, a full prefetch queue pauses fetching for a second.
    let consumer: BaseConsumer = config()
        .set("group.id", to)
        .set("enable.auto.commit", "false")
        .set("fetch.queue.backoff.ms", "10")
        .create()?;
    let producer: ThreadedProducer<DefaultProducerContext> =
        config().set("enable.idempotence", "true").set("partitioner", "murmur2_random").create()?;
    let mut partitions = TopicPartitionList::new();
    for partition in consumer.fetch_metadata(Some(from), PATIENCE)?.topics()[0].partitions() {
        partitions.add_partition_offset(from, partition.id(), Offset::Beginning)?;
    }
    consumer.assign(&partitions)?;
    for message in consumer.iter().take(count) {
        let message = message?;
        let mut record = BaseRecord::to(to)
            .key(message.key().unwrap_or_default())
            .payload(message.payload().unwrap_or_default());
        while let Err((_, unsent)) = producer.send(record) {
            record = unsent;
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    Ok(producer.flush(PATIENCE)?)
}
