//! Converts the `mqttconfig` and `kafkaconfig` sections, which give a broker and how to split and type its messages.

use contextor_model::Problem;
use contextor_model::wording::plain_name;
use contextor_topology::Diagnostics;
use contextor_topology::yaml::{Content, Entry, Node, Scalar};

use super::converter::Converter;
use super::definition::FluxDefinition;
use super::native::{NativePart, map, map_of, plain, put};
use super::object::{JavaObject, check_keys, items};
use super::placeholders::Placeholders;

/// Each setting with its native name.
const MQTT: [(&str, &str); 6] = [
    ("brokerUrl", "url"),
    ("topic", "topic"),
    ("clientId", "client_id"),
    ("qos", "qos"),
    ("username", "username"),
    ("password", "password"),
];
const KAFKA: [(&str, &str); 3] = [("brokers", "brokers"), ("topic", "topic"), ("clientId", "group")];

/// Kafka's clients no longer find the brokers through ZooKeeper, so the user has to name them.
pub fn ask_for_brokers(
    definition: &mut FluxDefinition,
    placeholders: &mut Placeholders,
    diagnostics: &mut Diagnostics,
) {
    let configs = definition.components.iter_mut().filter(|component| component.section == "kafkaconfig");
    for config in configs.filter(|config| config.node.entry("brokers").is_none()) {
        let Some(span) = config.node.entry("zkHosts").map(|hosts| hosts.key_span.clone()) else { continue };
        let name = [format!("{}.brokers", config.id), "brokers".into()]
            .into_iter()
            .find(|it| placeholders.is_given(it));
        let mut brokers = plain(&span, format!("${{{}}}", name.as_deref().unwrap_or("brokers")));
        if name.is_some() {
            placeholders.fill(&mut brokers, diagnostics);
        } else {
            let problem = Problem::error(format!(
                "`{}` names ZooKeeper, but Kafka is reached through its brokers",
                config.id
            ));
            diagnostics.add(&span, problem.cure("Give them with `--set brokers=HOST:9092`."));
            let text = String::from("${brokers}");
            brokers.content =
                Content::Scalar(Scalar { template: Some(text.clone()), text, ..Scalar::default() });
        }
        if let Content::Map(entries) = &mut config.node.content {
            put(entries, "brokers", brokers);
        }
    }
}

fn native_type(class: &str) -> Option<&'static str> {
    match class.rsplit('.').next()?.to_lowercase().as_str() {
        "string" | "character" | "char" => Some("text"),
        "long" | "integer" | "int" | "short" | "byte" => Some("int"),
        "double" | "float" | "number" | "bigdecimal" => Some("float"),
        "boolean" => Some("bool"),
        "date" | "instant" | "timestamp" => Some("time"),
        _ => None,
    }
}

impl<'a> Converter<'a> {
    /// Returns the spout's reference to an `mqttconfig` or a `kafkaconfig`, if its class is named for that kind of
    /// broker.
    pub fn broker_config(&self, spout: &'a JavaObject) -> Option<&'a Node> {
        let [reference] = &spout.arguments[..] else { return None };
        let config = self.definition.component(reference.entry("ref")?.value.text()?)?;
        plain_name(spout.short_class()).contains(config.section.strip_suffix("config")?).then_some(reference)
    }

    pub fn fusion_spout(
        &mut self,
        source: &mut NativePart,
        spout: &JavaObject,
        reference: &Node,
    ) -> Option<()> {
        let config = self.component(reference)?;
        spout.calls.iter().for_each(|call| self.refuse_call(spout, call));
        let (connector, renamed, unused) = match config.section {
            "mqttconfig" => ("mqtt", &MQTT[..], &[][..]),
            _ => ("kafka", &KAFKA[..], &["zkHosts", "zkRoot"][..]),
        };
        let keys =
            renamed.iter().map(|(key, _)| *key).chain(["id", "className", "regex", "fields", "classes"]);
        let keys: Vec<&str> = keys.chain(unused.iter().copied()).collect();
        check_keys(&config.node, &format!("`{}`", config.id), &keys, self.diagnostics);
        if let Some(root) = config.node.entry("zkRoot") {
            let message = "offsets in ZooKeeper are not read: Kafka keeps them, with `clientId` as the group";
            self.warn(&root.key_span, message.into());
        }
        let settings =
            renamed.iter().filter_map(|(key, native)| Some((*native, config.node.entry(key)?.value.clone())));
        source.set(connector, map(&config.id_span, settings));
        let format = match config.node.entry("regex") {
            Some(Entry { value, .. }) => {
                map(&value.span, [("text", map(&value.span, [("split", value.clone())]))])
            }
            None => plain(&config.id_span, "text"),
        };
        source.set("format", format);

        let (names, classes) = (
            items(&config.node, "fields", self.diagnostics),
            items(&config.node, "classes", self.diagnostics),
        );
        if let Some(entry) = config.node.entry("classes").filter(|_| names.len() != classes.len()) {
            let problem = Problem::error(format!(
                "there are {} `fields`, but {} `classes`",
                names.len(),
                classes.len()
            ));
            return self.refuse(&entry.key_span, problem.cure("Give one class for each field."));
        }
        let (mut fields, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for (position, name) in names.iter().enumerate() {
            let Some(key) = name.text().filter(|key| seen.insert(*key)) else {
                return self.refuse(&name.span, Problem::error("each field needs a name of its own"));
            };
            let class = classes.get(position);
            let (span, class) =
                class.map_or((&name.span, "String"), |it| (&it.span, it.text().unwrap_or_default()));
            let Some(kind) = native_type(class) else {
                let problem =
                    Problem::error(format!("the Java class `{class}` has no counterpart among the types"));
                return self.refuse(
                    span,
                    problem.cure("Use `String`, `Long`, `Integer`, `Double`, `Float` or `Boolean`."),
                );
            };
            fields.push(Entry { key: key.into(), key_span: name.span.clone(), value: plain(span, kind) });
        }
        if let Some(first) = names.first() {
            source.set("fields", map_of(&first.span, fields));
        }
        Some(())
    }
}
