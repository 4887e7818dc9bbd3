//! Turns the rows that a test gives into a script for each source.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampNanosecondType;
use arrow_array::{RecordBatch, TimestampNanosecondArray};
use contextor_engine::Script;
use contextor_formats::MessageDecoder;
use contextor_model::connector::{Chunk, Decoded, Message};
use contextor_model::plan::{Plan, SourcePlan};
use contextor_model::time::{SECOND, timestamp};
use contextor_model::wording::quoted_list;
use contextor_model::{Kind, Problem, index_of};
use contextor_topology::{Span, TestCase, TestValue};
use serde_json::{Map, Value};

use super::sources::{Sources, alias_of};
use super::{Moment, Problems, unknown_field};

/// The start of the year 2000, for a test in which no time is given.
const DEFAULT_START: i64 = 946_684_800 * SECOND;

const AT: &str = "$at";
const PAYLOAD: &str = "$payload";
const TOPIC: &str = "$topic";
const OF_LOGS: [&str; 4] = ["$key", "$partition", "$offset", "$timestamp"];

/// One row or message.
struct GivenRow {
    at: Option<(Moment, Span)>,
    decoded: Vec<Decoded>,
    /// The time fields that are given as durations from the test's start.
    relative: Vec<(usize, Moment)>,
}

/// Returns the test's start time, and a script for each mock source.
pub fn scripts(
    case: &TestCase,
    plan: &Plan,
    sources: &Sources,
    problems: &mut Problems,
) -> (i64, Vec<(String, Script)>) {
    let names = || plan.sources().map(|(_, source)| &*source.name);
    for rows in case.given.iter().filter(|rows| names().all(|name| name != rows.name)) {
        let problem = Problem::error(format!("the topology has no source `{}`", rows.name));
        problems.push((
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
            rows.map(|row| GivenRow::read(row, source, &decoder, problems)).collect::<Vec<_>>(),
        ));
    }
    let earliest =
        played.iter().flat_map(|(source, all)| all.iter().filter_map(|it| it.first_moment(source))).min();
    let start = case.start.as_ref().and_then(|start| Moment::read(start, problems));
    let start = start.map_or(earliest.unwrap_or(DEFAULT_START), |start| start.on(DEFAULT_START));

    let mut timed: Vec<_> = played
        .into_iter()
        .map(|(source, all)| (source.name.clone(), script(source, all, start, problems)))
        .collect();
    let last = timed.iter().map(|(_, (_, last))| *last).max().unwrap_or(start);
    let until =
        case.until.as_ref().and_then(|written| Some((Moment::read(written, problems)?.on(start), written)));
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
        problems.extend(problem.map(|problem| (written.span.clone(), problem)));
    }
    timed.iter_mut().for_each(|(_, (script, _))| script.wait_until(until.map_or(last, |(until, _)| until)));
    (start, timed.into_iter().map(|(name, (script, _))| (name, script)).collect())
}

/// Returns the script, and the arrival time of its last row.
fn script(
    source: &SourcePlan,
    mut rows: Vec<GivenRow>,
    start: i64,
    problems: &mut Problems,
) -> (Script, i64) {
    rows.iter_mut().for_each(|given| given.fill_in_times(start));
    if source.sorts && !source.source.info().is_live {
        rows.sort_by_key(|given| given.event_times(source).min().unwrap_or(i64::MAX));
    }
    let (mut script, mut arrival) = (Script::default(), start);
    for given in rows {
        match &given.at {
            Some((at, span)) if at.on(start) < arrival => {
                let problem = Problem::error(format!(
                    "this row would arrive before {}, which has passed",
                    timestamp(arrival)
                ));
                problems.push((
                    span.clone(),
                    problem.cure("List a source's rows in the order of their arrival."),
                ));
            }
            Some((at, _)) => arrival = at.on(start),
            None => arrival = given.event_times(source).fold(arrival, i64::max),
        }
        given.decoded.into_iter().for_each(|rows| script.deliver(arrival, Chunk::new(0, move || rows)));
    }
    (script, arrival)
}

impl GivenRow {
    fn read(
        row: &[TestValue],
        source: &SourcePlan,
        decoder: &MessageDecoder,
        problems: &mut Problems,
    ) -> Self {
        let (at, values): (Vec<&TestValue>, Vec<_>) = row.iter().partition(|value| value.name == AT);
        if let Some(at) = at.first().filter(|_| !source.source.info().is_live) {
            let problem = Problem::error(format!(
                "`{AT}` is for a live source, and `{}` is read flat out",
                source.name
            ));
            problems.push((at.name_span.clone(), problem.cure("Give its rows a time of their own.")));
        }
        let at = at.first().and_then(|at| Some((Moment::read(at, problems)?, at.span.clone())));
        let mut relative = Vec::new();
        let chunks = match values.iter().any(|value| value.name == PAYLOAD) {
            true => source.source.decode(&[message(&values, source, problems)]),
            false => decoder.chunks(&[as_json(&values, source, &mut relative, problems)]),
        };
        GivenRow { at, decoded: chunks.into_iter().map(|chunk| (chunk.decode)()).collect(), relative }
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
    problems: &mut Problems,
) -> Message {
    let (fields, mut object) = (&source.source.info().fields, Map::new());
    for value in values {
        let Some(position) = index_of(fields, &value.name) else {
            problems.push(unknown_field(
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

fn message(values: &[&TestValue], source: &SourcePlan, problems: &mut Problems) -> Message {
    let mut message = Message::default();
    for value in values {
        let (name, text) = (&*value.name, value.text.clone().unwrap_or_default());
        let header = name.strip_prefix("$header[").and_then(|rest| rest.strip_suffix(']'));
        match (name, header.or(OF_LOGS.contains(&name).then_some(name))) {
            (PAYLOAD, _) if !source.source.info().reads_messages => {
                let problem = Problem::error(format!("`{}` does not read messages", source.name));
                problems.push((value.name_span.clone(), problem.cure("Give it a value for each field.")));
            }
            (PAYLOAD, _) => message.payload = text.into(),
            (TOPIC, _) => message.topic = text,
            (_, Some(header)) => message.headers.push((header.into(), text.into())),
            (_, None) => {
                let known = || [AT, TOPIC, "$header[NAME]"].into_iter().chain(OF_LOGS);
                let problem = Problem::error(format!("`{name}` cannot stand beside `{PAYLOAD}`"));
                let listed = format!("A message may also have {}.", quoted_list(known()));
                problems.push((value.name_span.clone(), problem.suggest(name, known(), listed)));
            }
        }
    }
    message
}
