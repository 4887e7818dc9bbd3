//! Converts the properties of Kafka's Java client to the settings of the `kafka` connector.

use contextor_model::Problem;
use contextor_topology::yaml::{Content, Entry, Node, Scalar};

use super::converter::Converter;
use super::native::{map_of, plain, put};
use super::object::{Call, JavaObject, is_compound};

/// Properties of the Java client that are fixed or meaningless in the `kafka` connector.
const JAVA_PROPERTIES: [&str; 7] = [
    "acks",
    "retries",
    "enable.auto.commit",
    "enable.idempotence",
    "max.poll.records",
    "buffer.memory",
    "max.block.ms",
];

/// The settings that go under `kafka`.
#[derive(Default)]
pub struct KafkaSettings {
    pub settings: Vec<Entry>,
    properties: Vec<Entry>,
}

impl KafkaSettings {
    pub fn finish(mut self, object: &JavaObject) -> Node {
        if !self.properties.is_empty() {
            put(&mut self.settings, "properties", map_of(&object.class_span, self.properties));
        }
        map_of(&object.class_span, self.settings)
    }
}

impl Converter<'_> {
    /// Adds properties that are given as a name and a value, as a map, or as a component such as
    /// `java.util.Properties`.
    pub fn add_properties(&mut self, client: &mut KafkaSettings, object: &JavaObject, call: &Call) {
        let [reference] = &call.arguments[..] else { return self.add_pairs(client, object, call) };
        if reference.entry("ref").is_none() {
            return self.add_pairs(client, object, call);
        }
        let Some(holder) = self.component(reference) else { return };
        if !holder.class.starts_with("java.util.") {
            return self.refuse_class(holder, "Give the properties as a map.").unwrap_or(());
        }
        if let Some(other) = holder.arguments.iter().find(|it| matches!(it.content, Content::List(_))) {
            self.refuse::<()>(&other.span, Problem::error("expected a map of properties here"));
        }
        holder.arguments.iter().flat_map(Node::entries).for_each(|it| self.add_property(client, it));
        for call in &holder.calls {
            match call.name.as_str() {
                "put" | "putAll" | "setProperty" => self.add_pairs(client, holder, call),
                _ => self.refuse_call(holder, call),
            }
        }
    }

    fn add_pairs(&mut self, client: &mut KafkaSettings, object: &JavaObject, call: &Call) {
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

    fn add_property(&mut self, client: &mut KafkaSettings, entry: &Entry) {
        let (key, span, word) =
            (entry.key.as_str(), &entry.value.span, entry.value.text().unwrap_or_default());
        let mut set = |name: &str, value: Node| put(&mut client.settings, name, value);
        match key {
            "bootstrap.servers" => set("brokers", entry.value.clone()),
            "group.id" => set("group", entry.value.clone()),
            "auto.offset.reset" => set("start", entry.value.clone()),
            "sasl.mechanism" | "security.protocol" if is_compound(&entry.value) => {
                let problem = Problem::error(format!("`{key}` must be a text, not a list or a map"));
                self.refuse::<()>(&entry.key_span, problem);
            }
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

/// Returns one value of a JAAS line. If the whole line comes from a variable, the value becomes a variable of its
/// own.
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
    Some(Scalar { text: value_in(&scalar.text)?, quoted: true, template, ..Scalar::default() }.at(&jaas.span))
}
