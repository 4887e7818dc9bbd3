//! Plans sources and sinks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::connector::{
    Recovery, STANDARD, Sink, SinkContext, Source, SourceContext, SourceDefaults,
};
use contextor_model::plan::{Part, SinkPlan, SourcePlan, Stream, StreamId, reject_fields};
use contextor_model::plugin::{ROW_FAMILY, TableSchema};
use contextor_model::time::{HOUR, parse_duration};
use contextor_model::timing::{TimeOrder, Timing};
use contextor_model::{Field, Kind, Problem, index_of};

use super::graph::DeclaredPart;
use super::history::LiveSource;
use super::inputs::{spelled_as_in, unknown_field};
use super::outputs::reason_field;
use super::{EndpointReader, EndpointSettings, Outputs, Planner};
use crate::document::Span;
use crate::spec::{Delivery, Order, SinkSpec, SourceSpec, Untimed};

/// The files that the topology reads and writes, so that no sink overwrites an input or another sink's output.
#[derive(Default)]
pub struct FileUsage {
    sources: Vec<(String, Arc<dyn Source>)>,
    /// Other files that must not be written, each with its description for messages.
    protected: Vec<(PathBuf, String)>,
    written: Vec<(String, Arc<dyn Sink>, PathBuf, Span)>,
}

impl FileUsage {
    pub fn protect(&mut self, file: PathBuf, what: String) {
        self.protected.push((file, what));
    }
}

/// Returns the time zone of a source's time field: the field's own `zone`, or else the source's.
pub fn zone_of(settings: &serde_json::Value, time: Option<&str>) -> Option<String> {
    let of_field =
        time.and_then(|time| ["fields", "types"].iter().find_map(|key| settings[key][time]["zone"].as_str()));
    of_field.or(settings["zone"].as_str()).map(String::from)
}

pub fn rows_named(
    name: String,
    fields: Vec<Field>,
    time: Option<String>,
    key: Vec<Field>,
    timing: Timing,
) -> Stream {
    let tables = vec![TableSchema { name: name.clone(), fields, time }];
    Stream { name, family: ROW_FAMILY.into(), tables, key, timing }
}

impl Planner<'_> {
    pub(super) fn source(&mut self, part: &DeclaredPart) -> Option<Outputs> {
        let EndpointSettings { connector, own, connector_settings } =
            self.endpoint_reader(part).settings::<SourceSpec>(|c| c.info().source_schema())?;
        let connector_settings = connector_settings?;
        let transport = connector_settings[connector.info().key].clone();
        let context = SourceContext { name: Some(part.name()), time: own.time.as_deref() };
        let source = connector
            .plan_source(connector_settings.clone(), context)
            .map_err(|problems| self.report_all(part, problems))
            .ok()?;
        self.report_all(part, source.warnings());
        let SourceDefaults { key, time, max_ahead, zone } = source.info().defaults.clone();
        let own_time = own.time.map(|time| spelled_as_in(&source.info().fields, time));
        let own_zone = zone_of(&connector_settings, own_time.as_deref());
        let own = SourceSpec {
            key: own.key.or(key),
            time: own_time.or(time),
            max_ahead: own.max_ahead.or(max_ahead),
            ..own
        };

        let standard_input = Path::new(STANDARD);
        if let Some((other, _)) = self
            .files
            .sources
            .iter()
            .find(|(_, other)| other.reads(standard_input) && source.reads(standard_input))
        {
            let problem = Problem::error(format!("source `{other}` reads standard input already"));
            self.report(part, problem.cure("Several nodes may read one source.").at([connector.info().key]));
        }
        self.files.sources.push((part.name().into(), source.clone()));

        let (name, fields) = (part.name(), &source.info().fields);
        let table = TableSchema { name: name.into(), fields: fields.clone(), time: own.time.clone() };
        let key = self.key_fields(part, &own.key.unwrap_or_default(), &table).unwrap_or_default();
        let time = own.time.as_deref().and_then(|time| self.time_field(part, time, &table));
        let live = source.info().is_live;
        if own.max_ahead.is_some() && own.time.is_none() {
            let warning = Problem::warning("`max_ahead` has no effect: it is for a source with a `time`");
            self.report(part, warning.cure("Leave it out.").at(["max_ahead"]));
        }
        let max_ahead = own.max_ahead.and_then(|ahead| parse_duration(&ahead).ok()).or(live.then_some(HOUR));

        let is_time_valid = time.is_some() == own.time.is_some();
        let history = is_time_valid
            .then(|| self.history(part, LiveSource { source: &*source, key: &key, time }))
            .flatten();
        self.files.sources.extend(history.iter().map(|history| (part.name().into(), history.source.clone())));

        let (ends, has_event_time) = (!live && !source.info().is_endless, own.time.is_some());
        let can_sort = has_event_time && (ends || history.is_some());
        if own.order.is_some() && !can_sort && is_time_valid {
            let warning = Problem::warning(
                "`order` has no effect: it is for a source that has a `time` and comes to an end",
            );
            self.report(
                part,
                warning
                    .cure("Leave it out. On a live stream, a node's `lateness` puts rows in order.")
                    .at(["order"]),
            );
        }
        let sorts = can_sort && own.order != Some(Order::File);
        let order = if ends && (sorts || !has_event_time) { TimeOrder::Sorted } else { TimeOrder::AsArrived };
        let timing = Timing {
            live,
            ends,
            by_arrival: !has_event_time,
            has_event_time,
            is_retimed: false,
            is_piped: ends && source.info().recovery == Recovery::Never,
            delay: 0,
            order,
        };
        let key_fields = key.iter().map(|position| fields[*position].clone()).collect();
        let output = self.add_stream(rows_named(name.into(), table.fields, own.time, key_fields, timing));
        let rejects =
            self.add_stream(rows_named(format!("{name}.rejects"), reject_fields(), None, Vec::new(), timing));
        self.plan.parts.push(Part::Source(Arc::new(SourcePlan {
            name: name.into(),
            connector: connector.info().key,
            transport,
            settings: connector_settings,
            source,
            key,
            time,
            zone: own_zone.or(zone),
            max_ahead,
            fills_in_time: own.without_time == Some(Untimed::Arrival),
            sorts,
            drives_reports: false,
            history,
            pushdown: None,
            is_exchange: false,
            output,
            rejects,
        })));
        Some(vec![(String::new(), vec![output]), ("rejects".into(), vec![rejects])])
    }

    fn time_field(&mut self, part: &DeclaredPart, name: &str, table: &TableSchema) -> Option<usize> {
        let problem =
            match index_of(&table.fields, name).map(|position| (position, table.fields[position].kind)) {
                Some((position, Kind::Time)) => return Some(position),
                Some((_, kind)) => {
                    let declaration = if kind == Kind::Text { "time" } else { "{ type: time, unit: ms }" };
                    Problem::error(format!("field `{name}` is {kind}, so it cannot be the event time"))
                        .cure(format!("Under `fields`, declare it as `{name}: {declaration}`."))
                }
                None => unknown_field(&format!("`{}` takes its time from", part.name()), name, &[table]),
            };
        self.refuse(part, problem.at(["time"]))
    }

    pub(super) fn sink(&mut self, part: &DeclaredPart) -> Option<Outputs> {
        let inputs = self.inputs_of(part);
        let EndpointSettings { connector, own, connector_settings } =
            self.endpoint_reader(part).settings::<SinkSpec>(|c| c.info().sink_schema())?;
        let mut formatting = self.formatting(part, own.formatter.as_ref())?;
        let (inputs, edges) = inputs.and_then(|_| self.edges_of(part, &own.from)).unzip();
        let edges = edges.into_iter().flatten().map(|written| written.edge).collect();
        let inputs = inputs.and_then(|inputs| self.converted(part, &inputs, ROW_FAMILY, &mut formatting));
        let inputs = inputs.filter(|inputs| self.check_same_fields(part, inputs).is_some());

        // Even without its fields, a sink can say which file it would write.
        let unknown = [Field::new("unknown", Kind::Text)];
        let fields =
            inputs.as_ref().map_or(&unknown[..], |inputs| self.plan.streams[inputs[0]].fields()).to_vec();
        let connector_settings = connector_settings?;
        let transport = connector_settings[connector.info().key].clone();
        let first = inputs.as_ref().map(|inputs| &self.plan.streams[inputs[0]]);
        let key: Vec<Field> =
            first.iter().flat_map(|it| &it.key).filter(|it| fields.contains(it)).cloned().collect();
        let context = SinkContext {
            fields: &fields,
            key: &key,
            time: first.and_then(|it| it.tables[0].time.as_deref()),
        };
        let sink = match connector.plan_sink(connector_settings.clone(), context) {
            Ok(sink) => sink,
            Err(problems) => {
                if inputs.is_some() {
                    self.report_all(part, problems);
                }
                return None;
            }
        };
        if let Some(file) = sink.info().file.clone().filter(|file| file != Path::new(STANDARD)) {
            let span = part.entry.locate(&[connector.info().key]);
            self.files.written.push((part.name().into(), sink.clone(), file, span));
        }
        let inputs = inputs?;
        self.warn_if_unused(part, &formatting);
        let error_fields = fields.iter().cloned().chain([reason_field(&fields)]).collect();
        let timing = self.timing_of(&inputs);
        let errors = self.add_stream(rows_named(
            format!("{}.errors", part.name()),
            error_fields,
            None,
            Vec::new(),
            timing,
        ));
        let replies = self.replies(part, &inputs, &sink.info().reply_fields);
        let exactly_once = self.delivers_exactly_once(part, own.delivery, &*sink);
        let (name, connector) = (part.name().into(), connector.info().key);
        let plan = SinkPlan {
            name,
            connector,
            transport,
            settings: connector_settings,
            sink,
            inputs,
            edges,
            errors,
            replies,
            exactly_once,
            exchange: None,
        };
        self.plan.parts.push(Part::Sink(Box::new(plan)));
        let replies = replies.map(|replies| ("replies".into(), vec![replies]));
        Some([("errors".into(), vec![errors])].into_iter().chain(replies).collect())
    }

    fn replies(&mut self, part: &DeclaredPart, inputs: &[StreamId], added: &[Field]) -> Option<StreamId> {
        let (first, timing) = (&self.plan.streams[inputs[0]], self.timing_of(inputs));
        let has_one_key = inputs.iter().all(|input| self.plan.streams[*input].key == first.key);
        let key = if has_one_key { first.key.clone() } else { Vec::new() };
        let (name, fields) = (format!("{}.replies", part.name()), [first.fields(), added].concat());
        let stream = rows_named(name, fields, first.tables[0].time.clone(), key, timing);
        (!added.is_empty()).then(|| self.add_stream(stream))
    }

    fn delivers_exactly_once(&mut self, part: &DeclaredPart, own: Option<Delivery>, sink: &dyn Sink) -> bool {
        let is_wanted = own.unwrap_or(self.delivery) == Delivery::ExactlyOnce;
        if is_wanted && !sink.info().can_commit {
            let message = format!("{} cannot deliver exactly once, so a crash may repeat rows", part.title());
            let problem = if own.is_some() {
                Problem::error(message).at(["delivery"])
            } else {
                Problem::warning(message)
            };
            self.report(
                part,
                problem.cure("Give it `delivery: at-least-once`, or write to a file, to `sql` or to Kafka."),
            );
        }
        is_wanted && sink.info().can_commit
    }

    fn endpoint_reader<'a>(&'a mut self, part: &'a DeclaredPart) -> EndpointReader<'a> {
        let (connectors, resolver) = (self.context.connectors, self.resolver);
        EndpointReader {
            entry: part.entry,
            noun: part.section.noun(),
            connectors,
            resolver,
            diagnostics: self.diagnostics,
        }
    }

    pub(super) fn check_files(&mut self) {
        let FileUsage { sources, protected, written } = std::mem::take(&mut self.files);
        for (at, (name, sink, file, span)) in written.iter().enumerate() {
            let input = || {
                [file.clone()].into_iter().chain(sink.existing_files()).find_map(|file| {
                    let (source, _) = sources.iter().find(|(_, source)| source.reads(&file))?;
                    Some((file, format!("the input of source `{source}`")))
                })
            };
            let other = || protected.iter().find(|(other, _)| sink.may_write(other)).cloned();
            // A device such as /dev/null takes any number of writers.
            let output = || {
                let (other, ..) = written[..at].iter().find(|(_, other, its_file, _)| {
                    (file.is_file() || !file.exists()) && (other.may_write(file) || sink.may_write(its_file))
                })?;
                Some((file.clone(), format!("the output of sink `{other}`")))
            };
            if let Some((file, what)) = input().or_else(other).or_else(output) {
                let problem =
                    Problem::error(format!("sink `{name}` would overwrite {}, {what}", file.display()));
                self.diagnostics.add(span, problem.cure("Write to another file."));
            }
        }
    }
}
