//! Walks a Flux definition, and makes a native part of each spout and bolt.

use std::collections::{BTreeSet, HashMap, HashSet};

use contextor_model::Problem;
use contextor_model::plan::{self, Plan};
use contextor_model::plugin::Catalog;
use contextor_topology::yaml::{Content, Node, Size};
use contextor_topology::{Diagnostics, Span};

use super::bolts::is_sink;
use super::definition::FluxDefinition;
use super::native::{NativePart, NativeTopology, plain, quoted};
use super::object::{Call, JavaObject, listed};
use super::streams::FluxStream;
use super::windows::unit;

/// The streams that trial plans have shown so far, by their native names.
#[derive(Default)]
pub struct InferredStreams(HashMap<String, plan::Stream>);

impl InferredStreams {
    pub fn learn(&mut self, plan: Plan) {
        self.0 = plan.streams.into_iter().map(|stream| (stream.name.clone(), stream)).collect();
    }

    pub fn stream(&self, name: &str) -> Option<&plan::Stream> {
        self.0.get(name)
    }

    /// Returns the names of a part's outputs, without its main output.
    pub fn outputs(&self, part: &str) -> BTreeSet<&str> {
        self.0.keys().filter_map(|name| name.strip_prefix(part)?.strip_prefix('.')).collect()
    }

    pub fn fields(&self, name: &str) -> Option<Vec<&str>> {
        let stream = self.stream(name).filter(|stream| stream.is_rows())?;
        Some(stream.fields().iter().map(|field| field.name.as_str()).collect())
    }
}

pub struct Converter<'a> {
    pub definition: &'a FluxDefinition,
    pub plugins: &'a dyn Catalog,
    pub inferred: &'a InferredStreams,
    pub diagnostics: &'a mut Diagnostics,
    pub native: NativeTopology,
    /// The streams that can carry rows, by the id of the bolt that reads them.
    pub incoming: HashMap<&'a str, Vec<&'a FluxStream>>,
    /// For each source that feeds a window: its time field, or None if the window goes by arrival.
    pub time_fields: HashMap<String, Option<String>>,
    /// What could not be converted in the part that is being made.
    gaps: Vec<(String, Span)>,
    /// The total size of the components, counted once for each use. None once the limit is passed.
    size: Option<Size>,
}

impl<'a> Converter<'a> {
    pub fn convert(
        definition: &'a FluxDefinition,
        plugins: &'a dyn Catalog,
        inferred: &'a InferredStreams,
        diagnostics: &'a mut Diagnostics,
    ) -> NativeTopology {
        let omissions =
            definition.foreign.iter().map(|(what, class, span)| (format!("{what} {class}"), span.clone()));
        let native = NativeTopology {
            name: definition.name.clone(),
            parts: Vec::new(),
            omissions: omissions.collect(),
        };
        let (incoming, size) = (incoming(definition), Some(Size::default()));
        let mut converter = Converter {
            definition,
            plugins,
            inferred,
            diagnostics,
            native,
            incoming,
            time_fields: HashMap::new(),
            gaps: Vec::new(),
            size,
        };
        let (spouts, bolts): (Vec<_>, Vec<_>) =
            definition.vertices.iter().partition(|it| it.section == "spouts");
        spouts.into_iter().for_each(|spout| converter.spout(spout));
        bolts.into_iter().for_each(|bolt| converter.bolt(bolt));
        converter.native
    }

    pub fn new_part(&self, section: &'static str, vertex: &JavaObject) -> NativePart {
        NativePart::new(section, self.definition.native_name(&vertex.id), &vertex.id_span)
    }

    pub fn add(&mut self, mut part: NativePart) {
        part.gaps = std::mem::take(&mut self.gaps);
        self.native.parts.push(part);
    }

    /// Moves the gaps to the head of the file, for a bolt that gets no part.
    pub fn omit(&mut self) {
        self.native.omissions.append(&mut self.gaps);
    }

    pub fn is_read(&self, vertex: &JavaObject) -> bool {
        self.definition.streams.iter().any(|stream| stream.from == vertex.id)
    }

    /// Adds a sink to /dev/null if nothing reads the vertex. Storm allows unread rows, and a native topology does
    /// not.
    pub fn discard_if_unread(&mut self, vertex: &JavaObject) {
        if !self.is_read(vertex) {
            let problem =
                Problem::warning(format!("nothing reads `{}`, so its rows are discarded", vertex.id));
            self.diagnostics
                .add(&vertex.id_span, problem.cure("To see them, add a stream to a `LogInfoBolt`."));
            let mut sink = NativePart::new("sinks", self.extra_name(vertex, "discarded"), &vertex.id_span);
            sink.set("from", quoted(&vertex.id_span, self.definition.native_name(&vertex.id)));
            sink.set("file", plain(&vertex.id_span, "/dev/null"));
            self.add(sink);
        }
    }

    /// Returns an unused name for a part that the Flux file does not have.
    pub fn extra_name(&self, vertex: &JavaObject, ending: &str) -> String {
        let mut name = format!("{}-{ending}", vertex.id).replace('.', "_");
        while self.definition.vertices.iter().any(|other| other.id == name)
            || self.definition.renamed.values().any(|other| *other == name)
            || self.native.parts.iter().any(|part| part.name == name)
        {
            name.push('_');
        }
        name
    }

    /// Reports that something cannot be converted, and records it as a gap of the current part.
    pub fn refuse<T>(&mut self, span: &Span, problem: Problem) -> Option<T> {
        self.gaps.push((problem.message.clone(), span.clone()));
        self.diagnostics.add(span, problem);
        None
    }

    pub fn warn(&mut self, span: &Span, message: String) {
        self.diagnostics.add(span, Problem::warning(message));
    }

    pub fn refuse_class<T>(&mut self, object: &JavaObject, cure: &str) -> Option<T> {
        if object.class.is_empty() {
            self.gaps.push((format!("`{}` has no class", object.id), object.id_span.clone()));
            return None;
        }
        let message =
            format!("`{}` is the Java class `{}`, which has no counterpart", object.id, object.class);
        self.refuse(&object.class_span, Problem::error(message).cure(cure))
    }

    pub fn refuse_call(&mut self, object: &JavaObject, call: &Call) {
        let message = format!("`{}` of `{}` has no counterpart in this form", call.name, object.id);
        let cure = "Remove it, or run `contextor import` and finish that part by hand.";
        self.refuse::<()>(&call.span, Problem::error(message).cure(cure));
    }

    /// Refuses every argument and call, for a class that is known to take none.
    pub fn refuse_settings(&mut self, object: &JavaObject) {
        self.refuse_arguments(object);
        object.calls.iter().for_each(|call| self.refuse_call(object, call));
    }

    pub fn refuse_arguments(&mut self, object: &JavaObject) {
        if let Some(first) = object.arguments.first() {
            let problem = Problem::error(format!("the arguments of `{}` have no counterpart", object.id));
            let cure =
                "A plugin takes its parameters by name, under `properties`. Storm's test classes take none.";
            self.refuse::<()>(&first.span, problem.cure(cure));
        }
    }

    /// Refuses all but a few known factories. A factory is Java code, and so could make anything.
    pub fn refuse_factory(&mut self, object: &JavaObject) {
        let Some((factory, entry)) = object.factory.as_deref().zip(object.node.entry("factory")) else {
            return;
        };
        let is_known = match (object.short_class(), factory, object.arguments.len()) {
            ("Count" | "Duration", "of", _) | ("KafkaSpoutConfig", "builder", _) => true,
            ("Duration", _, 1) => unit(factory).is_some(),
            _ => false,
        };
        if !is_known {
            let problem =
                Problem::error(format!("the factory `{factory}` of `{}` has no counterpart", object.id));
            let cure =
                "No Java is run. Remove `factory`, and give what it sets as arguments or `properties`.";
            self.refuse::<()>(&entry.value.span, problem.cure(cure));
        }
    }

    /// Returns the component that `{ ref: ID }` refers to.
    pub fn component(&mut self, reference: &Node) -> Option<&'a JavaObject> {
        let Some(id) = reference.entry("ref").and_then(|entry| entry.value.text()) else {
            return self.refuse(&reference.span, Problem::error("expected a component here, as `ref: ID`"));
        };
        let (Some(component), Some(size)) = (self.definition.component(id), &mut self.size) else {
            // An unknown id and a passed limit have both been reported already.
            self.gaps.push((format!("the component `{id}`"), reference.span.clone()));
            return None;
        };
        if let Err(problem) = size.grow(component.size, 0) {
            self.size = None;
            return self.refuse(&reference.span, problem);
        }
        self.refuse_factory(component);
        Some(component)
    }

    /// Returns names that are given one by one, as a list, or as a `Fields` component.
    pub fn names(&mut self, arguments: &'a [Node]) -> Option<Vec<&'a Node>> {
        let mut names = Vec::new();
        for argument in arguments {
            match argument.entry("ref") {
                None => names.extend(listed(argument)),
                Some(_) => match self.component(argument)? {
                    fields if fields.short_class() == "Fields" => {
                        names.extend(fields.arguments.iter().flat_map(listed))
                    }
                    other => return self.refuse_class(other, "Give the values themselves, as a list."),
                },
            }
        }
        match names.iter().find(|name| !matches!(name.content, Content::Scalar(_))) {
            Some(other) => self.refuse(&other.span, Problem::error("expected a name here")),
            None => Some(names),
        }
    }
}

/// Returns the streams that a spout's rows can reach, by the id of the bolt that reads them.
fn incoming(definition: &FluxDefinition) -> HashMap<&str, Vec<&FluxStream>> {
    let sinks: HashSet<&str> =
        definition.vertices.iter().filter(|it| is_sink(it)).map(|it| it.id.as_str()).collect();
    let spouts = definition.vertices.iter().filter(|vertex| vertex.section == "spouts");
    let mut waiting: Vec<&str> = spouts.map(|spout| spout.id.as_str()).collect();
    let mut emitting: HashSet<&str> = waiting.iter().copied().collect();
    while let Some(id) = waiting.pop() {
        let readers =
            definition.streams.iter().filter(|stream| stream.from == id).map(|stream| stream.to.as_str());
        waiting.extend(readers.filter(|reader| !sinks.contains(reader) && emitting.insert(reader)));
    }
    let mut incoming: HashMap<&str, Vec<&FluxStream>> = HashMap::new();
    for stream in definition.streams.iter().filter(|stream| emitting.contains(stream.from.as_str())) {
        incoming.entry(&stream.to).or_default().push(stream);
    }
    incoming
}
