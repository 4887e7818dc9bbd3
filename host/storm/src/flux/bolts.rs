//! Converts bolts to nodes and sinks.

use contextor_model::Problem;
use contextor_topology::yaml::Node;

use super::algorithm::is_generic;
use super::converter::Converter;
use super::native::{NativePart, list, map, plain, quoted};
use super::object::JavaObject;
use super::streams::FluxStream;

const LOGGERS: [&str; 3] = ["LogInfoBolt", "TestPrintBolt", "PrinterBolt"];

/// Whether the bolt's class emits nothing.
pub fn is_sink(bolt: &JavaObject) -> bool {
    LOGGERS.contains(&bolt.storm_class()) || bolt.storm_class() == "KafkaBolt"
}

#[derive(Clone, Copy, PartialEq)]
enum NodeClass {
    RunningCount,
    /// Emits a count of 1 for each word, and leaves the adding to HBase.
    CountOfOne,
    Splitter,
    Shell,
    WindowSize,
}

fn node_class(bolt: &JavaObject) -> Option<NodeClass> {
    match bolt.storm_class() {
        "TestWordCounter" | "StatefulWordCounter" | "WordCountBolt" | "WordCount" => {
            Some(NodeClass::RunningCount)
        }
        "WordCounter" => Some(NodeClass::CountOfOne),
        "SplitSentence" => Some(NodeClass::Splitter),
        "FluxShellBolt" => Some(NodeClass::Shell),
        "TestWindowBolt" => Some(NodeClass::WindowSize),
        _ => None,
    }
}

impl<'a> Converter<'a> {
    pub fn bolt(&mut self, bolt: &'a JavaObject) {
        match self.incoming.get(bolt.id.as_str()).cloned() {
            None => self.idle_bolt(bolt),
            Some(streams) if is_sink(bolt) => {
                streams.iter().for_each(|it| self.sink(bolt, it, streams.len() == 1))
            }
            Some(streams) => {
                if self.is_known(bolt) {
                    self.refuse_factory(bolt);
                }
                if self.node(bolt, &streams).is_some() {
                    return self.discard_if_unread(bolt);
                }
                let section = if self.is_read(bolt) { "nodes" } else { "sinks" };
                let mut part = self.new_part(section, bolt);
                match section {
                    "nodes" => self.connect_node(&mut part, bolt, &streams, None),
                    _ => self.connect_sink(&mut part, &streams),
                }
                self.add(part);
            }
        }
    }

    fn is_known(&self, bolt: &JavaObject) -> bool {
        is_sink(bolt) || is_generic(bolt) || node_class(bolt).is_some() || self.plugin_named(bolt).is_some()
    }

    fn idle_bolt(&mut self, bolt: &JavaObject) {
        let (id, class) = (&bolt.id, &bolt.class);
        if !self.is_known(bolt) {
            self.refuse_class::<()>(bolt, "No row can reach it either. Remove it.");
            return self.omit();
        }
        self.refuse_factory(bolt);
        self.omit();
        let cure = match self.definition.streams.iter().find(|stream| stream.to == *id) {
            Some(stream) => format!("It reads `{}`, which emits nothing.", stream.from),
            None => "Add a stream that leads to it.".into(),
        };
        let problem = Problem::warning(format!("no row can reach `{id}` ({class}), so it is left out"));
        self.diagnostics.add(&bolt.id_span, problem.cure(cure));
        self.native.omissions.push((format!("`{id}`, which no row can reach"), bolt.id_span.clone()));
    }

    /// Adds the sink for one of a bolt's streams. Each stream gets its own sink, as their fields may differ.
    fn sink(&mut self, bolt: &'a JavaObject, stream: &'a FluxStream, is_alone: bool) {
        let name = if is_alone {
            self.definition.native_name(&bolt.id)
        } else {
            self.extra_name(bolt, &stream.from)
        };
        let mut sink = NativePart::new("sinks", name, &bolt.id_span);
        self.connect_sink(&mut sink, &[stream]);
        self.refuse_factory(bolt);
        if bolt.storm_class() == "KafkaBolt" {
            self.kafka_bolt(&mut sink, bolt, stream);
        } else {
            self.refuse_settings(bolt);
            sink.set("file", quoted(&bolt.class_span, "-"));
            sink.set("format", plain(&bolt.class_span, "json"));
        }
        self.add(sink);
    }

    /// Adds the node for a bolt. None if the bolt's class has no counterpart.
    fn node(&mut self, bolt: &'a JavaObject, streams: &[&'a FluxStream]) -> Option<()> {
        let Some(class) = node_class(bolt) else { return self.plugin_bolt(bolt, streams) };
        let span = &bolt.class_span;
        let word =
            quoted(span, self.input_fields(streams[0]).and_then(|it| it.first().copied()).unwrap_or("word"));
        let splitting = map(
            span,
            [("field", word.clone()), ("on", quoted(span, " ")), ("keep_empty", plain(span, true))],
        );
        let fields = self.input_fields(streams[0]);
        let count = if fields.as_ref().is_some_and(|it| it.contains(&"count")) { "_count" } else { "count" };
        let (plugin, with, name) = match class {
            NodeClass::RunningCount => {
                ("count", (count != "count").then(|| map(span, [("as", quoted(span, count))])), "word")
            }
            NodeClass::CountOfOne => {
                ("compute", Some(map(span, [("set", map(span, [(count, quoted(span, "1"))]))])), "word")
            }
            NodeClass::Splitter => ("split", Some(splitting), "word"),
            NodeClass::Shell => {
                ("split", Some(splitting), self.stock_script(bolt, "splitsentence", "`split`")?)
            }
            NodeClass::WindowSize => return self.window_size_bolt(bolt, streams),
        };
        let key = (class == NodeClass::RunningCount).then(|| list(span, [word.clone()]));
        if class != NodeClass::Shell {
            self.refuse_settings(bolt);
        }
        let mut node = self.new_part("nodes", bolt);
        self.connect_node(&mut node, bolt, streams, key);
        node.set("use", plain(span, plugin));
        with.into_iter().for_each(|with| node.set("with", with));
        if fields.is_none_or(|fields| fields == [name]) {
            self.add(node);
            return Some(());
        }
        // These classes read their input's first field, and emit it under a fixed name.
        let outputs = [(word.text().unwrap_or_default(), name), (count, "count")];
        let outputs = &outputs[..if plugin == "split" { 1 } else { 2 }];
        let keep = list(span, outputs.iter().map(|(old, _)| quoted(span, *old)));
        let renamed =
            outputs.iter().filter(|(old, new)| old != new).map(|(old, new)| (*old, quoted(span, *new)));
        let rename = Some(("rename", map(span, renamed))).filter(|(_, names)| !names.entries().is_empty());
        self.add_with_select(node, bolt, map(span, [("keep", keep)].into_iter().chain(rename)));
        Some(())
    }

    /// `TestWindowBolt` emits the number of rows in each window. In Storm, one task has one window for all keys.
    fn window_size_bolt(&mut self, bolt: &'a JavaObject, streams: &[&'a FluxStream]) -> Option<()> {
        let (span, mut node) = (&bolt.class_span, self.new_part("nodes", bolt));
        self.connect_node(&mut node, bolt, streams, None);
        if node.setting("parallelism").is_some_and(|tasks| tasks.text() == Some("1")) {
            node.set("from", list(span, streams.iter().map(|stream| self.carried(stream))));
            node.set("key", list(span, []));
            streams.iter().for_each(|stream| self.check_fields(stream));
        }
        self.refuse_arguments(bolt);
        self.window(&mut node, bolt).into_iter().for_each(|call| self.refuse_call(bolt, call));
        node.set("use", plain(span, "aggregate"));
        node.set("with", map(span, [("functions", list(span, [plain(span, "count")]))]));
        self.add(node);
        Some(())
    }

    fn add_with_select(&mut self, mut node: NativePart, bolt: &JavaObject, with: Node) {
        let mut select = NativePart::new("nodes", node.name, &bolt.id_span);
        node.name = self.extra_name(bolt, "rows");
        select.set("from", quoted(&bolt.id_span, &node.name));
        select.set("use", plain(&bolt.class_span, "select"));
        select.set("with", with);
        self.add(node);
        self.add(select);
    }

    pub fn input_fields(&self, stream: &FluxStream) -> Option<Vec<&'a str>> {
        self.inferred.fields(self.carried(stream).text()?)
    }
}
