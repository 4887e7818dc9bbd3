//! Storm's Kafka spout and bolt.

use contextor_model::Problem;

use super::converter::Converter;
use super::native::{Part, list, map, map_of, plain, put, quoted};
use super::object::{Call, Object, text};
use super::streams::Stream;
use crate::yaml::{Content, Entry, Node, Scalar};

/// How Storm tracks tuples, which checkpoints replace.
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

/// Java's client has them, and here they are fixed or mean nothing.
const JAVA_PROPERTIES: [&str; 7] = [
    "acks",
    "retries",
    "enable.auto.commit",
    "enable.idempotence",
    "max.poll.records",
    "buffer.memory",
    "max.block.ms",
];

/// What goes under `kafka`.
#[derive(Default)]
struct Client {
    settings: Vec<Entry>,
    properties: Vec<Entry>,
}

impl Client {
    fn finish(mut self, object: &Object) -> Node {
        if !self.properties.is_empty() {
            put(&mut self.settings, "properties", map_of(&object.class_span, self.properties));
        }
        map_of(&object.class_span, self.settings)
    }
}

impl<'a> Converter<'a> {
    pub fn kafka_spout(&mut self, source: &mut Part, spout: &'a Object) -> Option<()> {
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
        let (mut client, mut only_value) = (Client::default(), false);
        put(&mut client.settings, "brokers", brokers.clone());
        put(&mut client.settings, "topic", list(&topics[0].span, self.names(topics)?.into_iter().cloned()));
        let mut rereads = None;
        for call in &builder.calls {
            match (call.word().as_str(), &call.arguments[..]) {
                ("prop", _) => self.add_properties(&mut client, builder, call),
                ("groupid", [group]) => put(&mut client.settings, "group", group.clone()),
                ("firstpolloffsetstrategy", [strategy]) => {
                    let name = text(strategy).unwrap_or_default().to_lowercase();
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

    pub fn kafka_bolt(&mut self, sink: &mut Part, bolt: &'a Object, stream: &Stream) {
        self.refuse_arguments(bolt);
        let (mut client, span) = (Client::default(), &bolt.class_span);
        let (mut key, mut message) = (("key", span), ("message", span));
        let field = |(name, span): (&str, _)| quoted(span, format!("{{{name}}}"));
        for call in &bolt.calls {
            match (call.word().as_str(), &call.arguments[..]) {
                ("producerproperties", [_]) => self.add_properties(&mut client, bolt, call),
                ("topicselector", [topic]) if text(topic).is_some() => {
                    put(&mut client.settings, "topic", topic.clone())
                }
                ("topicselector" | "tupletokafkamapper", [reference]) => {
                    let Some(helper) = self.component(reference) else { continue };
                    helper.calls.iter().for_each(|call| self.refuse_call(helper, call));
                    let names: Vec<_> =
                        helper.arguments.iter().filter_map(|it| Some((text(it)?, &it.span))).collect();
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
        // As in Storm, rows that lack the key's field are sent without a key.
        if self.input_fields(stream).is_none_or(|fields| fields.contains(&key.0)) {
            put(&mut client.settings, "key", field(key));
        }
        sink.set("kafka", client.finish(bolt));
        sink.set("format", map(span, [("template", field(message))]));
    }

    fn other_kafka_call(&mut self, object: &Object, call: &Call) {
        match TRACKING.contains(&call.word().as_str()) {
            true => {
                self.warn(&call.span, format!("`{}` has no effect: delivery is at least once", call.name))
            }
            false => self.refuse_call(object, call),
        }
    }

    /// From a name and a value, a map, or a component such as `java.util.Properties`.
    fn add_properties(&mut self, client: &mut Client, object: &Object, call: &Call) {
        let [reference] = &call.arguments[..] else { return self.add_pairs(client, object, call) };
        if reference.entry("ref").is_none() {
            return self.add_pairs(client, object, call);
        }
        let Some(holder) = self.component(reference) else { return };
        if !holder.class.starts_with("java.util.") {
            return self.refuse_class(holder, "Give the properties as a map.").unwrap_or(());
        }
        holder.arguments.iter().flat_map(Node::entries).for_each(|it| self.add_property(client, it));
        for call in &holder.calls {
            match call.name.as_str() {
                "put" | "putAll" | "setProperty" => self.add_pairs(client, holder, call),
                _ => self.refuse_call(holder, call),
            }
        }
    }

    fn add_pairs(&mut self, client: &mut Client, object: &Object, call: &Call) {
        match &call.arguments[..] {
            [Node { content: Content::Map(entries), .. }] => {
                entries.iter().for_each(|it| self.add_property(client, it))
            }
            [Node { content: Content::Scalar(name), span }, value] => {
                self.add_property(
                    client,
                    &Entry { key: name.text.clone(), key_span: span.clone(), value: value.clone() },
                );
            }
            _ => self.refuse_call(object, call),
        }
    }

    fn add_property(&mut self, client: &mut Client, entry: &Entry) {
        let (key, span, word) =
            (entry.key.as_str(), &entry.value.span, text(&entry.value).unwrap_or_default());
        let mut set = |name: &str, value: Node| put(&mut client.settings, name, value);
        match key {
            "bootstrap.servers" => set("brokers", entry.value.clone()),
            "group.id" => set("group", entry.value.clone()),
            "auto.offset.reset" => set("start", entry.value.clone()),
            "sasl.mechanism" => set("mechanism", plain(span, word.to_lowercase())),
            "security.protocol" => set("tls", plain(span, word.to_uppercase().ends_with("SSL"))),
            "sasl.jaas.config" => match ["username", "password"].map(|name| login(&entry.value, name)) {
                [Some(username), Some(password)] => {
                    set("username", username);
                    set("password", password);
                }
                _ => self
                    .refuse(
                        span,
                        Problem::error("only a login by `username` and `password` has a counterpart"),
                    )
                    .unwrap_or(()),
            },
            "key.serializer" | "value.serializer" | "key.deserializer" | "value.deserializer" => {
                if !word.ends_with(".StringSerializer") && !word.ends_with(".StringDeserializer") {
                    let problem = Problem::error(format!("the Java class `{word}` has no counterpart"));
                    self.refuse::<()>(span, problem.cure("Run `contextor import`, and choose a `format`."));
                }
            }
            _ if JAVA_PROPERTIES.contains(&key) => {
                self.warn(&entry.key_span, format!("`{key}` has no effect here"))
            }
            _ => {
                client.properties.retain(|other| other.key != key);
                client.properties.push(entry.clone());
            }
        }
    }
}

/// One value of a JAAS line. If the whole line comes from a variable, the value becomes a variable of its own.
fn login(jaas: &Node, name: &str) -> Option<Node> {
    let Content::Scalar(scalar) = &jaas.content else { return None };
    let value_in = |line: &str| {
        let rest = line.split_once(&format!("{name}="))?.1;
        let quote = rest.chars().next().filter(|quote| ['"', '\''].contains(quote))?;
        Some(rest[1..].split_once(quote)?.0.to_owned())
    };
    let template =
        scalar.template.as_deref().map(|it| value_in(it).unwrap_or_else(|| format!("${{kafka.{name}}}")));
    let template = template.filter(|template| template.contains("${"));
    let scalar = Scalar { text: value_in(&scalar.text)?, quoted: true, template, ..Scalar::default() };
    Some(Node { span: jaas.span.clone(), content: Content::Scalar(scalar) })
}
