use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{LOG, assert_running_counts, first_rows, import};
use crate::harness::{Folder, Live, Service};

fn publish(command: &mut Command, lines: &str) {
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_window_over_mqtt_is_closed_on_the_right() {
    let port = Service::shared("mosquitto").port.to_string();
    let flux = Folder::with_topology(&format!(
        "mqttconfig:
  - id: broker
    brokerUrl: tcp://127.0.0.1:{port}
    topic: flux/window
    regex: ';'
    fields: [id, value, at]
    classes: [java.lang.String, java.lang.Integer, java.lang.Long]
components:
  - {{ id: hour, className: a.BaseWindowedBolt$Duration, constructorArgs: [1, HOURS] }}
  - {{ id: sum, className: a.Aggregate, properties: [{{ name: field, value: value }}, {{ name: functions, value: [sum] }}] }}
spouts: [{{ id: live, className: a.FusionMqttSpout, constructorArgs: [ref: broker] }}]
bolts:
  - id: sums
    className: a.GenericWindowedBolt
    configMethods:
      - {{ name: setAlgorithm, args: [ref: sum] }}
      - {{ name: withTumblingWindow, args: [ref: hour] }}
      - {{ name: withTimestampField, args: [at] }}
      - {{ name: withLateTupleStream, args: [stragglers] }}
  - {LOG}
streams:
  - {{ from: live, to: sums, grouping: {{ type: FIELDS, args: [id] }} }}
  - {{ from: sums, to: log, grouping: {{ type: SHUFFLE }} }}
  - {{ from: sums, to: log, grouping: {{ type: SHUFFLE, streamId: stragglers }} }}"
    ));
    let native = Folder::with_topology(&import(&flux, &[]).succeeded().stdout);
    let mut runs = [flux.start(&[]), native.start(&[])];
    runs.iter_mut().for_each(|run| drop(run.await_said("is subscribed")));
    let mut send = |lines: &str| -> [Value; 2] {
        let options = ["-h", "127.0.0.1", "-p", &port, "-t", "flux/window", "-q", "1", "-l"];
        publish(Command::new("mosquitto_pub").args(options), lines);
        runs.each_mut().map(Live::row)
    };
    let (start, end) = ("1970-01-01T00:00:00Z", "1970-01-01T01:00:00Z");
    for row in send("a;1;1\na;2;3600000\na;4;3600001\n") {
        assert_eq!(row, json!({ "id": "a", "window_start": start, "window_end": end, "value_sum": 3 }));
    }
    for row in send("a;8;3600000\n") {
        assert_eq!(row, json!({ "id": "a", "value": 8, "at": end }));
    }
}

/// Sentences through Storm's spout and bolt, and back in through a `kafkaconfig`.
#[test]
fn words_are_counted_from_kafka_to_kafka() {
    let kafka = Service::shared("kafka");
    ["flux-sentences", "flux-counts"].iter().for_each(|topic| kafka.create_topic(topic, 1, &[]));
    let folder = Folder::with_topology(&format!(
        "components:
  - {{ id: value, className: org.apache.storm.flux.examples.OnlyValueRecordTranslator }}
  - id: builder
    className: org.apache.storm.kafka.spout.KafkaSpoutConfig$Builder
    constructorArgs: [${{brokers}}, [flux-sentences]]
    properties: [{{ name: firstPollOffsetStrategy, value: EARLIEST }}, {{ name: recordTranslator, ref: value }}]
  - {{ id: config, className: org.apache.storm.kafka.spout.KafkaSpoutConfig, constructorArgs: [ref: builder] }}
  - id: producer
    className: java.util.Properties
    configMethods: [{{ name: put, args: [bootstrap.servers, ${{brokers}}] }}, {{ name: put, args: [linger.ms, 1] }}]
  - id: mapper
    className: org.apache.storm.kafka.bolt.mapper.FieldNameBasedTupleToKafkaMapper
    constructorArgs: [word, count]
  - {{ id: back, className: 'org.apache.storm.kafka.spout.KafkaSpoutConfig$Builder', constructorArgs: [${{brokers}}, flux-counts] }}
  - {{ id: back-config, className: org.apache.storm.kafka.spout.KafkaSpoutConfig, constructorArgs: [ref: back] }}
kafkaconfig:
  - {{ id: old, zkHosts: '127.0.0.1:1', topic: flux-sentences, regex: ' ', fields: [a, b, c] }}
spouts:
  - {{ id: sentences, className: org.apache.storm.kafka.spout.KafkaSpout, constructorArgs: [ref: config] }}
  - {{ id: counts, className: org.apache.storm.kafka.spout.KafkaSpout, constructorArgs: [ref: back-config] }}
  - {{ id: pieces, className: a.FusionKafkaSpout, constructorArgs: [ref: old] }}
bolts:
  - {{ id: split, className: 'org.apache.storm.starter.WordCountTopology$SplitSentence' }}
  - {{ id: count, className: org.apache.storm.testing.TestWordCounter }}
  - id: out
    className: org.apache.storm.kafka.bolt.KafkaBolt
    configMethods:
      - {{ name: withProducerProperties, args: [ref: producer] }}
      - {{ name: withTopicSelector, args: [flux-counts] }}
      - {{ name: withTupleToKafkaMapper, args: [ref: mapper] }}
  - {LOG}
streams:
  - {{ from: sentences, to: split, grouping: {{ type: SHUFFLE }} }}
  - {{ from: split, to: count, grouping: {{ type: FIELDS, args: [word] }} }}
  - {{ from: count, to: out, grouping: {{ type: SHUFFLE }} }}
  - {{ from: counts, to: log, grouping: {{ type: SHUFFLE }} }}
  - {{ from: pieces, to: log, grouping: {{ type: SHUFFLE }} }}"
    ));
    let brokers = format!("127.0.0.1:{}", kafka.port);
    publish(Command::new("kcat").args(["-b", &brokers, "-t", "flux-sentences", "-P"]), "day by day\n");
    let rows = first_rows(&mut folder.start(&["--set", &format!("brokers={brokers}")]), 4);
    let (counts, pieces): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row["topic"] == "flux-counts");
    assert_eq!(pieces, [json!({ "a": "day", "b": "by", "c": "day" })]);
    let count = |row: &Value| row["value"].as_str().unwrap().parse::<i64>().unwrap();
    assert_running_counts(
        &counts.iter().map(|row| json!({ "word": row["key"], "count": count(row) })).collect::<Vec<_>>(),
    );
}
