//! Converts Storm's Kafka spout and bolt.

use contextor_model::Problem;

use super::converter::Converter;
use super::kafka_client::KafkaSettings;
use super::native::{NativePart, list, map, plain, put, quoted};
use super::object::{Call, JavaObject};
use super::streams::FluxStream;

/// The settings for Storm's tracking of tuples. Checkpoints replace that tracking.
const TRACKING: [&str; 9] = [
    "offsetcommitperiodms",
    "maxuncommittedoffsets",
    "polltimeoutms",
    "partitionrefreshperiodms",
    "processingguarantee",
    "tupletrackingenforced",
    "retry",
    "async",
    "fireandforget",
];

impl<'a> Converter<'a> {
    pub fn kafka_spout(&mut self, source: &mut NativePart, spout: &'a JavaObject) -> Option<()> {
        spout.calls.iter().for_each(|call| self.refuse_call(spout, call));
        let mut builder = spout;
        for class in ["KafkaSpoutConfig", "Builder"] {
            match &builder.arguments[..] {
                [reference] => builder = self.component(reference)?,
                _ => {
                    return self.refuse(
                        &builder.class_span,
                        Problem::error(format!("expected a `ref` to a `{class}`")),
                    );
                }
            }
            if builder.storm_class() != class && builder.factory.as_deref() != Some("builder") {
                return self.refuse_class(builder, "Describe the spout with a `KafkaSpoutConfig$Builder`.");
            }
        }
        let Some((brokers, topics)) =
            builder.arguments.split_first().filter(|(_, topics)| !topics.is_empty())
        else {
            return self.refuse(
                &builder.class_span,
                Problem::error("expected the brokers and the topics as arguments"),
            );
        };
        let (mut client, mut only_value) = (KafkaSettings::default(), false);
        put(&mut client.settings, "brokers", brokers.clone());
        put(&mut client.settings, "topic", list(&topics[0].span, self.names(topics)?.into_iter().cloned()));
        let mut rereads = None;
        for call in &builder.calls {
            match (call.word().as_str(), &call.arguments[..]) {
                ("prop", _) => self.add_properties(&mut client, builder, call),
                ("groupid", [group]) => put(&mut client.settings, "group", group.clone()),
                ("firstpolloffsetstrategy", [strategy]) => {
                    let name = strategy.text().unwrap_or_default().to_lowercase();
                    rereads = Some(&strategy.span).filter(|_| !name.starts_with("uncommitted_"));
                    match name.trim_start_matches("uncommitted_") {
                        start @ ("earliest" | "latest") => {
                            put(&mut client.settings, "start", plain(&strategy.span, start))
                        }
                        _ => self.refuse_call(builder, call),
                    }
                }
                ("recordtranslator", [reference]) => match self.component(reference) {
                    Some(translator) if translator.storm_class() == "OnlyValueRecordTranslator" => {
                        only_value = true
                    }
                    Some(translator) if translator.storm_class() != "DefaultRecordTranslator" => {
                        self.refuse_class::<()>(
                            translator,
                            "Run `contextor import`, and give the source its `fields`.",
                        );
                    }
                    _ => {}
                },
                _ => self.other_kafka_call(builder, call),
            }
        }
        if let Some(span) = rereads.filter(|_| client.settings.iter().any(|entry| entry.key == "group")) {
            self.warn(
                span,
                "this holds only until the group has offsets, as with `UNCOMMITTED_` before it".into(),
            );
        }
        let span = &spout.class_span;
        let labels = [("topic", "text"), ("partition", "int"), ("offset", "int"), ("key", "text")];
        let labels = labels.into_iter().filter(|_| !only_value).map(|(name, kind)| {
            (name, map(span, [("type", plain(span, kind)), ("from", quoted(span, format!("${name}")))]))
        });
        source.set("kafka", client.finish(spout));
        source.set("format", plain(span, "text"));
        source.set("fields", map(span, labels.chain([("value", plain(span, "text"))])));
        Some(())
    }

    pub fn kafka_bolt(&mut self, sink: &mut NativePart, bolt: &'a JavaObject, stream: &FluxStream) {
        self.refuse_arguments(bolt);
        let (mut client, span) = (KafkaSettings::default(), &bolt.class_span);
        let (mut key, mut message) = (("key", span), ("message", span));
        let field = |(name, span): (&str, _)| quoted(span, format!("{{{name}}}"));
        for call in &bolt.calls {
            match (call.word().as_str(), &call.arguments[..]) {
                ("producerproperties", [_]) => self.add_properties(&mut client, bolt, call),
                ("topicselector", [topic]) if topic.text().is_some() => {
                    put(&mut client.settings, "topic", topic.clone())
                }
                ("topicselector" | "tupletokafkamapper", [reference]) => {
                    let Some(helper) = self.component(reference) else { continue };
                    helper.calls.iter().for_each(|call| self.refuse_call(helper, call));
                    if let Some(other) = helper.arguments.iter().find(|it| it.text().is_none()) {
                        self.refuse::<()>(&other.span, Problem::error("expected a name here"));
                        continue;
                    }
                    let names: Vec<_> =
                        helper.arguments.iter().filter_map(|it| Some((it.text()?, &it.span))).collect();
                    match (helper.storm_class(), &names[..]) {
                        ("DefaultTopicSelector", [_]) => {
                            put(&mut client.settings, "topic", helper.arguments[0].clone())
                        }
                        ("FieldNameTopicSelector", [name, (_, fallback)]) => {
                            put(&mut client.settings, "topic", field(*name));
                            self.warn(
                                fallback,
                                "a row without a topic goes to the sink's `.errors`, not to this one".into(),
                            );
                        }
                        ("FieldNameBasedTupleToKafkaMapper", []) => {}
                        ("FieldNameBasedTupleToKafkaMapper", [first, second]) => {
                            (key, message) = (*first, *second)
                        }
                        _ => self
                            .refuse_class(helper, "Run `contextor import`, and finish the sink by hand.")
                            .unwrap_or(()),
                    }
                }
                _ => self.other_kafka_call(bolt, call),
            }
        }
        for (setting, method) in [("brokers", "withProducerProperties"), ("topic", "withTopicSelector")] {
            if client.settings.iter().all(|entry| entry.key != setting) {
                let problem = Problem::error(format!("`{}` has no {setting} to write to", bolt.id));
                self.refuse::<()>(span, problem.cure(format!("Give that with `{method}`.")));
            }
        }
        // As in Storm, rows that lack the key's field are sent without a key.
        if self.input_fields(stream).is_none_or(|fields| fields.contains(&key.0)) {
            put(&mut client.settings, "key", field(key));
        }
        sink.set("kafka", client.finish(bolt));
        sink.set("format", map(span, [("template", field(message))]));
    }

    fn other_kafka_call(&mut self, object: &JavaObject, call: &Call) {
        match TRACKING.contains(&call.word().as_str()) {
            true => {
                self.warn(&call.span, format!("`{}` has no effect: delivery is at least once", call.name))
            }
            false => self.refuse_call(object, call),
        }
    }
}
