//! Turns the rows that a test gives into a script for each source.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use arrow_array::{RecordBatch, TimestampNanosecondArray};
use contextor_engine::Script;
use contextor_formats::format::MessageDecoder;
use contextor_model::connector::{Chunk, Decoded, Message};
use contextor_model::plan::{Plan, SourcePlan};
use contextor_model::time::{SECOND, timestamp};
use contextor_model::wording::quoted_list;
use contextor_model::{Kind, Problem, position_of};
use contextor_topology::{Span, TestCase, TestValue};
use serde_json::{Map, Value};

use super::sources::{Sources, alias_of};
use super::{Faults, Moment, unknown_field};

/// The start of the year 2000, for a test in which no time is given.
const USUAL_START: i64 = 946_684_800 * SECOND;

const AT: &str = "$at";
const PAYLOAD: &str = "$payload";
const TOPIC: &str = "$topic";
const OF_LOGS: [&str; 4] = ["$key", "$partition", "$offset", "$timestamp"];

/// One row or message.
struct Delivery {
    at: Option<(Moment, Span)>,
    decoded: Vec<Decoded>,
    /// The fields whose times are known only with the start.
    relative: Vec<(usize, Moment)>,
}

/// With the start. Every source that has a stand-in gets one.
pub fn scripts(
    case: &TestCase,
    plan: &Plan,
    sources: &Sources,
    faults: &mut Faults,
) -> (i64, Vec<(String, Script)>) {
    let names = || plan.sources().map(|(_, source)| &*source.name);
    for rows in case.given.iter().filter(|rows| names().all(|name| name != rows.name)) {
        let problem = Problem::error(format!("the topology has no source `{}`", rows.name));
        faults.push((
            rows.span.clone(),
            problem.suggest(&rows.name, names(), format!("It has {}.", quoted_list(names()))),
        ));
    }
    let mut played = Vec::new();
    for (_, source) in plan.sources() {
        let Some(decoder) = sources.decoder_of(&source.name) else { continue };
        let rows = case.given.iter().filter(|rows| rows.name == source.name).flat_map(|rows| &rows.rows);
        played.push((
            source,
            rows.map(|row| Delivery::read(row, source, &decoder, faults)).collect::<Vec<_>>(),
        ));
    }
    let earliest =
        played.iter().flat_map(|(source, all)| all.iter().filter_map(|it| it.first_moment(source))).min();
    let start = case.start.as_ref().and_then(|start| Moment::read(start, faults));
    let start = start.map_or(earliest.unwrap_or(USUAL_START), |start| start.on(USUAL_START));

    let mut timed: Vec<_> = played
        .into_iter()
        .map(|(source, all)| (source.name.clone(), script(source, all, start, faults)))
        .collect();
    let last = timed.iter().map(|(_, (_, last))| *last).max().unwrap_or(start);
    let until =
        case.until.as_ref().and_then(|written| Some((Moment::read(written, faults)?.on(start), written)));
    if let Some((until, written)) = until {
        let problem = if plan.sources().all(|(_, source)| !source.source.info().is_live) {
            Some(
                Problem::error("`until` is for a live source: a file's clock follows its rows")
                    .cure("Give it a later row."),
            )
        } else {
            (until < last).then(|| {
                Problem::error(format!(
                    "`until` is before the last row, which arrives at {}",
                    timestamp(last)
                ))
            })
        };
        faults.extend(problem.map(|problem| (written.span.clone(), problem)));
    }
    timed.iter_mut().for_each(|(_, (script, _))| script.wait_until(until.map_or(last, |(until, _)| until)));
    (start, timed.into_iter().map(|(name, (script, _))| (name, script)).collect())
}

/// With its last arrival.
fn script(
    source: &SourcePlan,
    mut deliveries: Vec<Delivery>,
    start: i64,
    faults: &mut Faults,
) -> (Script, i64) {
    deliveries.iter_mut().for_each(|delivery| delivery.fill_in_times(start));
    if source.sorts && !source.source.info().is_live {
        deliveries.sort_by_key(|delivery| delivery.event_times(source).min().unwrap_or(i64::MAX));
    }
    let (mut script, mut arrival) = (Script::default(), start);
    for delivery in deliveries {
        match &delivery.at {
            Some((at, span)) if at.on(start) < arrival => {
                let problem = Problem::error(format!(
                    "this row would arrive before {}, which has passed",
                    timestamp(arrival)
                ));
                faults.push((
                    span.clone(),
                    problem.cure("List a source's rows in the order of their arrival."),
                ));
            }
            Some((at, _)) => arrival = at.on(start),
            None => arrival = delivery.event_times(source).fold(arrival, i64::max),
        }
        delivery.decoded.into_iter().for_each(|rows| script.deliver(arrival, Chunk::new(0, move || rows)));
    }
    (script, arrival)
}

impl Delivery {
    fn read(row: &[TestValue], source: &SourcePlan, decoder: &MessageDecoder, faults: &mut Faults) -> Self {
        let (at, values): (Vec<&TestValue>, Vec<_>) = row.iter().partition(|value| value.name == AT);
        if let Some(at) = at.first().filter(|_| !source.source.info().is_live) {
            let problem = Problem::error(format!(
                "`{AT}` is for a live source, and `{}` is read flat out",
                source.name
            ));
            faults.push((at.name_span.clone(), problem.cure("Give its rows a time of their own.")));
        }
        let at = at.first().and_then(|at| Some((Moment::read(at, faults)?, at.span.clone())));
        let mut relative = Vec::new();
        let chunks = match values.iter().any(|value| value.name == PAYLOAD) {
            true => source.source.decode(&[message(&values, source, faults)]),
            false => decoder.chunks(&[as_json(&values, source, &mut relative, faults)]),
        };
        Delivery { at, decoded: chunks.into_iter().map(|chunk| (chunk.decode)()).collect(), relative }
    }

    fn event_times(&self, source: &SourcePlan) -> impl Iterator<Item = i64> {
        let columns =
            source.time.into_iter().flat_map(|time| self.decoded.iter().map(move |it| it.rows.column(time)));
        columns.flat_map(|times| times.as_primitive::<TimestampNanosecondType>()).flatten()
    }

    fn first_moment(&self, source: &SourcePlan) -> Option<i64> {
        self.at.as_ref().and_then(|(at, _)| at.absolute()).or_else(|| self.event_times(source).min())
    }

    fn fill_in_times(&mut self, start: i64) {
        for Decoded { rows, .. } in &mut self.decoded {
            let mut columns = rows.columns().to_vec();
            for (position, moment) in &self.relative {
                columns[*position] =
                    Arc::new(TimestampNanosecondArray::from_value(moment.on(start), rows.num_rows()));
            }
            RecordBatch::try_new(rows.schema(), columns).map(|filled| *rows = filled).ok();
        }
    }
}

fn as_json(
    values: &[&TestValue],
    source: &SourcePlan,
    relative: &mut Vec<(usize, Moment)>,
    faults: &mut Faults,
) -> Message {
    let (fields, mut object) = (source.source.info().fields.as_slice(), Map::new());
    for value in values {
        let Some(position) = position_of(fields, &value.name) else {
            faults.push(unknown_field(
                value,
                &source.name,
                fields.iter().map(|it| &*it.name).chain([AT, PAYLOAD]),
            ));
            continue;
        };
        match value.text.as_deref().filter(|_| fields[position].kind == Kind::Time).and_then(Moment::relative)
        {
            Some(moment) => relative.push((position, moment)),
            None => _ = object.insert(alias_of(position), value.text.as_deref().into()),
        }
    }
    Message { payload: Value::Object(object).to_string().into(), ..Message::default() }
}

fn message(values: &[&TestValue], source: &SourcePlan, faults: &mut Faults) -> Message {
    let mut message = Message::default();
    for value in values {
        let (name, text) = (&*value.name, value.text.clone().unwrap_or_default());
        let header = name.strip_prefix("$header[").and_then(|rest| rest.strip_suffix(']'));
        match (name, header.or(OF_LOGS.contains(&name).then_some(name))) {
            (PAYLOAD, _) if !source.source.info().reads_messages => {
                let problem = Problem::error(format!("`{}` does not read messages", source.name));
                faults.push((value.name_span.clone(), problem.cure("Give it a value for each field.")));
            }
            (PAYLOAD, _) => message.payload = text.into(),
            (TOPIC, _) => message.topic = text,
            (_, Some(header)) => message.headers.push((header.into(), text.into())),
            (_, None) => {
                let known = || [AT, TOPIC, "$header[NAME]"].into_iter().chain(OF_LOGS);
                let problem = Problem::error(format!("`{name}` cannot stand beside `{PAYLOAD}`"));
                let listed = format!("A message may also have {}.", quoted_list(known()));
                faults.push((value.name_span.clone(), problem.suggest(name, known(), listed)));
            }
        }
    }
    message
}
