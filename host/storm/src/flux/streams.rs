//! Converts streams and their groupings to a part's `from` and `key`.

use contextor_model::Problem;
use contextor_model::wording::quoted_list;
use contextor_topology::yaml::{Content, Node};
use contextor_topology::{Diagnostics, Span};

use super::converter::Converter;
use super::native::{NativePart, list, map, plain, quoted};
use super::object::{JavaObject, OBJECT_KEYS, check_keys, items, optional, required};
use super::placeholders::is_unfilled;

const GROUPINGS: [&str; 9] =
    ["SHUFFLE", "LOCAL_OR_SHUFFLE", "FIELDS", "PARTIAL_KEY", "ALL", "GLOBAL", "NONE", "DIRECT", "CUSTOM"];

pub struct FluxStream {
    pub from: String,
    pub from_span: Span,
    pub to: String,
    to_span: Span,
    stream_id: Option<(String, Span)>,
    /// The grouping's native name.
    grouping: String,
    grouping_span: Span,
    fields: Vec<Node>,
    pub custom: Option<JavaObject>,
}

impl FluxStream {
    pub fn read(node: &Node, diagnostics: &mut Diagnostics) -> Option<Self> {
        check_keys(node, "a stream", &["name", "from", "to", "grouping"], diagnostics);
        let (from, to) =
            (required(node, "a stream", "from", diagnostics), required(node, "a stream", "to", diagnostics));
        let ((from, from_span), (to, to_span)) = (from?, to?);
        let mut stream = FluxStream {
            from: from.into(),
            from_span: from_span.clone(),
            to: to.into(),
            to_span: to_span.clone(),
            stream_id: None,
            grouping: "none".into(),
            grouping_span: to_span.clone(),
            fields: Vec::new(),
            custom: None,
        };
        match node.entry("grouping") {
            Some(grouping) => stream.read_grouping(&grouping.value, diagnostics),
            None => {
                let problem = Problem::error("a stream needs a `grouping`");
                diagnostics.add(to_span, problem.cure("For example, `grouping: { type: SHUFFLE }`."));
            }
        }
        Some(stream)
    }

    fn read_grouping(&mut self, node: &Node, diagnostics: &mut Diagnostics) {
        check_keys(node, "a grouping", &["type", "args", "streamId", "customClass"], diagnostics);
        self.stream_id = optional(node, "streamId", diagnostics).map(|(id, span)| (id.into(), span.clone()));
        let Some((kind, span)) = required(node, "a grouping", "type", diagnostics) else { return };
        let (kind, fields) = (kind.to_uppercase().replace('-', "_"), items(node, "args", diagnostics));
        let problem = match (kind.as_str(), node.entry("customClass")) {
            ("FIELDS" | "PARTIAL_KEY", _) if fields.is_empty() => {
                Problem::error(format!("a {kind} grouping needs `args`"))
                    .cure("Name the fields, as in `args: [id]`.")
            }
            ("CUSTOM", None) => Problem::error("a CUSTOM grouping needs a `customClass`"),
            (kind, _) if !GROUPINGS.contains(&kind) => Problem::error(format!(
                "there is no grouping `{kind}`"
            ))
            .suggest(kind, GROUPINGS, format!("Use one of {}.", quoted_list(GROUPINGS))),
            (kind, custom) => {
                (self.grouping, self.grouping_span) = (kind.to_lowercase().replace('_', "-"), span.clone());
                if matches!(kind, "FIELDS" | "PARTIAL_KEY") {
                    self.fields = fields.to_vec();
                } else if let Some(first) = fields.first() {
                    diagnostics.add(
                        &first.span,
                        Problem::warning(format!("`args` has no effect on a {kind} grouping")),
                    );
                }
                match custom {
                    Some(custom) if kind == "CUSTOM" => {
                        check_keys(&custom.value, "`customClass`", &OBJECT_KEYS, diagnostics);
                        self.custom = JavaObject::read(&custom.value, "customClass", diagnostics);
                    }
                    Some(custom) => diagnostics
                        .add(&custom.key_span, Problem::warning("`customClass` is for `type: CUSTOM`")),
                    None => {}
                }
                return;
            }
        };
        diagnostics.add(span, problem);
    }

    pub fn check_vertices(&self, vertices: &[JavaObject], diagnostics: &mut Diagnostics) -> bool {
        let mut exists = |id: &str, span: &Span, may_be_spout: bool| {
            let known = || {
                vertices.iter().filter(|it| may_be_spout || it.section != "spouts").map(|it| it.id.as_str())
            };
            let exists = known().any(|known| known == id);
            if !exists {
                let problem = Problem::error(format!(
                    "there is no {}bolt `{id}`",
                    if may_be_spout { "spout or " } else { "" }
                ));
                diagnostics.add(
                    span,
                    problem.suggest(id, known(), format!("The topology has {}.", quoted_list(known()))),
                );
            }
            exists
        };
        exists(&self.from, &self.from_span, true) & exists(&self.to, &self.to_span, false)
    }
}

impl<'a> Converter<'a> {
    /// Returns the name of the native stream that a Flux stream carries.
    pub fn carried(&self, stream: &FluxStream) -> Node {
        match &stream.stream_id {
            Some((id, span)) => quoted(span, self.output_named(&stream.from, id)),
            None => quoted(&stream.from_span, self.definition.native_name(&stream.from)),
        }
    }

    /// Returns the native name for a `streamId`. A stream that a bolt declares is its plugin's output of that name,
    /// or else the main output.
    pub fn output_named(&self, vertex: &str, stream_id: &str) -> String {
        let (main, named) = (
            self.definition.native_name(vertex),
            format!("{}.{stream_id}", self.definition.native_name(vertex)),
        );
        let vertex = self.definition.vertices.iter().find(|it| it.id == vertex);
        let says = |word: &str| {
            let mut calls = vertex.into_iter().flat_map(|vertex| &vertex.calls);
            calls.any(|call| {
                call.arguments.first().and_then(Node::text) == Some(stream_id) && call.word() == word
            })
        };
        if says("latetuplestream") {
            format!("{main}.late")
        } else if stream_id == "default"
            || says("declarestreamwithfields") && self.inferred.stream(&named).is_none()
        {
            main
        } else {
            named
        }
    }

    /// Refuses a second `streamId` for the main output, because in Storm two ids carry different rows.
    fn check_stream_id(&mut self, stream: &FluxStream) -> Option<()> {
        let (id, span) = stream.stream_id.as_ref().filter(|(id, _)| id != "default")?;
        let main = self.definition.native_name(&stream.from);
        self.inferred.stream(&main).filter(|_| self.output_named(&stream.from, id) == main)?;
        let read = self.definition.streams.iter().filter(|other| other.from == stream.from);
        let other = read
            .map(|other| other.stream_id.as_ref().map_or("default", |(id, _)| id.as_str()))
            .find(|other| other != id && self.output_named(&stream.from, other) == main)?;
        let problem = Problem::error(format!(
            "the plugin of `{}` has no output `{id}`, and its main one cannot be both `{id}` and `{other}`",
            stream.from
        ));
        let outputs = quoted_list(["default"].into_iter().chain(self.inferred.outputs(&main)));
        self.refuse(span, problem.cure(format!("Its outputs are {outputs}. Use those as `streamId`.")))
    }

    /// Checks the fields of a grouping that does not become a key, and which the planner therefore never sees.
    pub fn check_fields(&mut self, stream: &'a FluxStream) {
        let Some((names, known)) = self.names(&stream.fields).zip(self.input_fields(stream)) else { return };
        for name in names {
            let Content::Scalar(scalar) = &name.content else { continue };
            let field = scalar.text.as_str();
            if !is_unfilled(scalar) && !known.contains(&field) {
                let problem = Problem::error(format!(
                    "`{}` is grouped by field `{field}`, which `{}` does not emit",
                    stream.to, stream.from
                ));
                let otherwise = format!("It emits {}.", quoted_list(known.iter().copied()));
                self.refuse::<()>(&name.span, problem.suggest(field, known.iter().copied(), otherwise));
            }
        }
    }

    /// Sets a sink's `from`. A sink has one task, so all groupings have the same effect.
    pub fn connect_sink(&mut self, sink: &mut NativePart, streams: &[&'a FluxStream]) {
        for stream in streams {
            self.check_stream_id(stream);
            self.check_fields(stream);
            let (span, what) = match &stream.custom {
                Some(custom) => (&custom.class_span, format!("the grouping `{}`", custom.class)),
                None if stream.grouping == "direct" => (&stream.grouping_span, "a DIRECT grouping".into()),
                None => continue,
            };
            self.warn(
                span,
                format!("{what} is left out: `{}` has one task, which gets every row", stream.to),
            );
        }
        sink.set(
            "from",
            one_or_list(&sink.span, streams.iter().map(|stream| self.carried(stream)).collect()),
        );
    }

    /// Sets a node's `from`, `key` and `parallelism`. `own_key` is for a class that keeps its state by certain
    /// fields, however its input is grouped.
    pub fn connect_node(
        &mut self,
        node: &mut NativePart,
        bolt: &JavaObject,
        streams: &[&'a FluxStream],
        own_key: Option<Node>,
    ) {
        let (mut edges, mut key) = (Vec::new(), None::<Vec<&Node>>);
        for stream in streams {
            self.check_stream_id(stream);
            if own_key.is_some() {
                self.check_fields(stream);
            }
            let (grouping, fields) =
                self.grouping(stream).unwrap_or((plain(&stream.grouping_span, "none"), Vec::new()));
            let names =
                |fields: &[&'a Node]| fields.iter().filter_map(|field| field.text()).collect::<Vec<_>>();
            match &key {
                Some(key) if !fields.is_empty() && names(key) != names(&fields) => {
                    let problem = Problem::error(format!(
                        "the streams into `{}` are grouped by different fields",
                        bolt.id
                    ));
                    self.refuse::<()>(
                        &fields[0].span,
                        problem.cure("A node has one key. Rename the fields with `select`."),
                    );
                }
                None if !fields.is_empty() => key = Some(fields),
                _ => {}
            }
            edges.push(map(&stream.from_span, [("node", self.carried(stream)), ("grouping", grouping)]));
        }
        node.set("from", list(&streams[0].from_span, edges));

        // Storm's tuples carry no key, so only this bolt's own groupings give the node a key.
        let may_be_keyed = |stream: &&FluxStream| {
            let inferred = self.carried(stream).text().and_then(|name| self.inferred.stream(name));
            inferred.is_none_or(|inferred| !inferred.key.is_empty())
        };
        let key = key.map(|key| list(&key[0].span, key.into_iter().cloned()));
        let none = streams.iter().any(may_be_keyed).then(|| list(&bolt.id_span, []));
        if let Some(key) = own_key.or(key).or(none) {
            node.set("key", key);
        }
        let parallelism = bolt.node.entry("parallelism").map(|entry| entry.value.clone());
        node.set("parallelism", parallelism.unwrap_or_else(|| plain(&bolt.id_span, 1)));
    }

    /// Returns the native grouping, and the fields that it groups by.
    fn grouping(&mut self, stream: &'a FluxStream) -> Option<(Node, Vec<&'a Node>)> {
        let Some(custom) = &stream.custom else {
            return Some((plain(&stream.grouping_span, &stream.grouping), self.names(&stream.fields)?));
        };
        let span = &custom.class_span;
        self.refuse_factory(custom);
        match custom.storm_class() {
            "ShuffleGrouping" | "LoadAwareShuffleGrouping" => Some((plain(span, "shuffle"), Vec::new())),
            "PartialKeyGrouping" if !custom.arguments.is_empty() => {
                Some((plain(span, "partial-key"), self.names(&custom.arguments)?))
            }
            _ => {
                let Some(plugin) = self.plugin_named(custom) else {
                    let message =
                        format!("the grouping `{}` is a Java class with no counterpart", custom.class);
                    return self.refuse(
                        span,
                        Problem::error(message).cure("Use another grouping, or write it as a plugin."),
                    );
                };
                self.refuse_arguments(custom);
                let with = self.parameters(&plugin, custom, &custom.calls.iter().collect::<Vec<_>>());
                let settings =
                    [("use", quoted(span, plugin))].into_iter().chain(with.map(|with| ("with", with)));
                Some((map(span, [("custom", map(span, settings))]), Vec::new()))
            }
        }
    }
}

fn one_or_list(span: &Span, mut items: Vec<Node>) -> Node {
    if items.len() == 1 { items.remove(0) } else { list(span, items) }
}
