//! Known incidents: their starts and ends, from a table or from JSON.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use contextor_formats::field::time::read_time_in;
use contextor_model::connector::{Feed, Input, Link, Source, SourceContext};
use contextor_model::plan::{Plan, Stream};
use contextor_model::time::timestamp;
use contextor_model::wording::{counted, excerpt, grouped, quoted_list};
use contextor_model::{Field, Kind, Problem};
use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, watch};

use super::Labels;
use super::chart::{DataProfile, is_timed};
use crate::cell::Cell;
use crate::observer::KEY_SEPARATOR;

const MAX_INCIDENTS: usize = 10_000;
const MAX_MEGABYTES: u64 = 4;

/// A span of time, which includes both its ends.
pub struct Incident {
    pub start: i64,
    pub end: i64,
    /// None if it concerns every key.
    pub key: Option<String>,
}

pub struct Incidents {
    /// Sorted by start.
    all: Vec<Incident>,
    /// For each incident, the latest end among it and those before it.
    latest_ends: Vec<i64>,
}

impl Incidents {
    pub fn within(
        mut all: Vec<Incident>,
        profile: &DataProfile,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Problem> {
        let (data, mut absent) =
            (profile.axis, Vec::from_iter(profile.absent_keys.iter().map(String::as_str)));
        if !absent.is_empty() {
            absent.sort_unstable();
            let keys = excerpt(&quoted_list(absent), 400);
            all.retain(|incident| incident.key.as_ref().is_none_or(|key| !profile.absent_keys.contains(key)));
            if all.is_empty() {
                return Err(Problem::error(format!(
                    "the labels are for keys that the data does not have: {keys}"
                )));
            }
            warnings.push(format!("left out: the labels for keys that the data does not have: {keys}"));
        }
        let span = |first, last| format!("from {} to {}", timestamp(first), timestamp(last));
        let labelled = span(
            all.iter().map(|it| it.start).min().unwrap_or(0),
            all.iter().map(|it| it.end).max().unwrap_or(0),
        );
        let (count, read) = (all.len(), span(data.first, data.last));
        all.retain(|incident| incident.end >= data.first && incident.start <= data.last);
        if all.is_empty() {
            let problem = Problem::error(format!(
                "the labels lie outside the data: they run {labelled}, and it runs {read}"
            ));
            return Err(problem.cure("Are they for this data? A time without a zone is read in the source's `zone`, or else in UTC."));
        }
        if all.len() < count {
            let outside = counted((count - all.len()) as u64, "label");
            warnings.push(format!("left out: {outside} outside the data, which runs {read}"));
        }
        all.sort_by_key(|incident| incident.start);
        let latest = |latest: &mut i64, incident: &Incident| {
            *latest = incident.end.max(*latest);
            Some(*latest)
        };
        Ok(Incidents { latest_ends: all.iter().scan(i64::MIN, latest).collect(), all })
    }

    pub fn all(&self) -> &[Incident] {
        &self.all
    }

    /// Returns the last of this key's incidents that had begun at this time.
    pub fn last_before(&self, key: &str, time: i64) -> Option<&Incident> {
        let begun = &self.all[..self.all.partition_point(|incident| incident.start <= time)];
        begun.iter().rfind(|incident| incident.key.as_deref().is_none_or(|own| own == key))
    }

    /// Returns the indices of the incidents that cover this key at this time.
    pub fn around(&self, key: &str, time: i64) -> impl Iterator<Item = usize> {
        let begun = self.all.partition_point(|incident| incident.start <= time);
        let candidates = (0..begun).rev().take_while(move |at| self.latest_ends[*at] >= time);
        candidates.filter(move |at| {
            self.all[*at].end >= time && self.all[*at].key.as_deref().is_none_or(|own| own == key)
        })
    }
}

pub async fn read(labels: &Labels, plan: &Plan, signals: &Stream) -> Result<Vec<Incident>, Problem> {
    if !is_timed(plan) {
        let problem = Problem::error("labels are times, and the source's rows have none");
        return Err(problem.cure("Name its time field with `time`."));
    }
    let in_labels =
        |problem: Problem| Problem { message: format!("the labels: {}", problem.message), ..problem };
    let incidents = incidents_in(labels, plan, signals).await.map_err(in_labels)?;
    let problem = match incidents.iter().find(|incident| incident.end < incident.start) {
        Some(it) => format!("one ends at {}, before its start at {}", timestamp(it.end), timestamp(it.start)),
        None if incidents.is_empty() => "there are none".into(),
        None if incidents.len() > MAX_INCIDENTS => {
            format!("they pass the limit of {}", grouped(MAX_INCIDENTS as u64))
        }
        None => return Ok(incidents),
    };
    Err(in_labels(Problem::error(problem)))
}

async fn incidents_in(labels: &Labels, plan: &Plan, signals: &Stream) -> Result<Vec<Incident>, Problem> {
    let (mut bytes, zone) = (Vec::new(), zone_of(plan));
    let read = std::fs::File::open(&labels.file)
        .and_then(|file| file.take((MAX_MEGABYTES << 20) + 1).read_to_end(&mut bytes));
    read.map_err(|error| Problem::error(format!("cannot read {}: {error}", labels.file.display())))?;
    if bytes.len() as u64 > MAX_MEGABYTES << 20 {
        return Err(Problem::error(format!("the file passes the limit of {MAX_MEGABYTES} MB")));
    }
    match serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)) {
        Ok(Value::Object(lists)) if lists.values().all(Value::is_array) => {
            pairs(list_for(&lists, labels, plan)?, zone)
        }
        Ok(Value::Array(list)) if list.iter().all(Value::is_array) => pairs(&list, zone),
        Err(error) if labels.file.extension().is_some_and(|it| it == "json") => {
            Err(Problem::error(format!("they are not JSON: {error}")))
        }
        _ if !labels.file.is_file() => Err(Problem::error("a table must be in a file, and not in a pipe")),
        _ if labels.entry.is_some() => {
            Err(Problem::error("they are one table, with no lists to choose from"))
        }
        _ => table(&labels.file, &signals.key, zone).await,
    }
}

/// The time zone of the first source that has one. Labels are written by the same clock as the data.
fn zone_of(plan: &Plan) -> Option<&str> {
    plan.sources().find_map(|(_, source)| source.zone.as_deref())
}

/// Picks the list that the user names, or else the list that is named after the data's file.
fn list_for<'a>(lists: &'a Map<String, Value>, labels: &Labels, plan: &Plan) -> Result<&'a [Value], Problem> {
    let files = plan.sources().filter_map(|(_, source)| source.transport.as_str());
    let wanted: Vec<&str> = labels.entry.as_deref().map_or_else(|| files.collect(), |entry| vec![entry]);
    let is_alike =
        |name: &&String| wanted.iter().any(|it| Path::new(it).file_name() == Path::new(name).file_name());
    let mut fitting: Vec<&String> = lists.keys().filter(|name| wanted.contains(&name.as_str())).collect();
    if fitting.is_empty() {
        fitting
            .extend(lists.keys().filter(|name| is_alike(name) || lists.len() == 1 && labels.entry.is_none()));
    }
    let [name] = fitting[..] else {
        let message = match &labels.entry {
            Some(entry) => format!("they have no one list for `{entry}`"),
            None => "they are for several data sets, and no one is called like this one".into(),
        };
        let names = quoted_list(lists.keys().map(String::as_str));
        return Err(
            Problem::error(message).cure(format!("Choose among {names}, as with `--labels-for NAME`."))
        );
    };
    Ok(lists[name].as_array().map_or(&[], Vec::as_slice))
}

fn pairs(list: &[Value], zone: Option<&str>) -> Result<Vec<Incident>, Problem> {
    let time = |value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        read_time_in(zone, &text)
            .map_err(|_| Problem::error(format!("`{}` is not a time", excerpt(&text, 80))))
    };
    let incident = |pair: &Value| match pair.as_array().map(Vec::as_slice) {
        Some([start, end]) => Ok(Incident { start: time(start)?, end: time(end)?, key: None }),
        _ => Err(Problem::error(format!(
            "`{}` is not a list of a start and an end",
            excerpt(&pair.to_string(), 80)
        ))),
    };
    list.iter().map(incident).collect()
}

fn plan_file(settings: Value) -> Result<Arc<dyn Source>, Problem> {
    let planned = contextor_connectors::files().plan_source(settings, SourceContext::unnamed(None));
    let first = |problems: Vec<Problem>| problems.into_iter().next().map(|it| it.message).unwrap_or_default();
    planned.map_err(|problems| Problem::error(first(problems)).cure("Write times as `2024-03-01 08:00`."))
}

/// Reads incidents from any table that a `file` source reads. Columns that are named after the key's fields tie an incident to one key.
async fn table(file: &Path, key: &[Field], zone: Option<&str>) -> Result<Vec<Incident>, Problem> {
    let surveyed = plan_file(json!({ "file": file }))?;
    let columns = surveyed.info().fields.as_slice();
    let named = |name: &str| columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
    let times: Vec<&Field> =
        columns.iter().filter(|column| column.kind == Kind::Time || columns.len() == 2).collect();
    let ((Some(start), Some(end), _) | (_, _, &[start, end])) = (named("start"), named("end"), &times[..])
    else {
        let problem = Problem::error(format!(
            "they have the columns {}",
            quoted_list(columns.iter().map(|it| &*it.name))
        ));
        return Err(problem.cure("Give them a `start` and an `end`."));
    };
    let key = key.iter().map(|field| Some((named(&field.name)?, field.kind))).collect::<Option<Vec<_>>>();
    let wanted = [(start, Kind::Time), (end, Kind::Time)].into_iter().chain(key.unwrap_or_default());
    let fields: Map<_, _> = wanted.map(|(column, kind)| (column.name.clone(), json!(kind))).collect();
    let source = plan_file(json!({ "file": file, "fields": fields, "zone": zone }))?;

    let ((sender, mut inputs), stop) = (mpsc::channel(1), watch::Sender::new(false));
    let reading = source.run(Feed::from_start(sender, stop.subscribe(), Link::new("labels")));
    let kinds: Vec<Kind> = source.info().fields.iter().map(|field| field.kind).collect();
    let gathering = async move {
        let mut incidents = Vec::new();
        while let Some(Input::Chunk(chunk)) = inputs.recv().await.filter(|_| incidents.len() <= MAX_INCIDENTS)
        {
            let decoded = (chunk.decode)();
            if let Some(reject) = decoded.rejects.first() {
                return Err(Problem::error(format!(
                    "line {}: {}",
                    reject.origin.line.unwrap_or(0),
                    reject.reason
                )));
            }
            for row in 0..decoded.rows.num_rows() {
                incidents.push(incident(&kinds, decoded.rows.columns(), row)?);
            }
        }
        Ok(incidents)
    };
    let (read, incidents) = tokio::join!(reading, gathering);
    read.map_err(|error| Problem::error(error.to_string())).and(incidents)
}

fn incident(kinds: &[Kind], columns: &[arrow_array::ArrayRef], row: usize) -> Result<Incident, Problem> {
    let [Cell::Time(start), Cell::Time(end)] = [0, 1].map(|at| Cell::of(&columns[at], Kind::Time, row))
    else {
        return Err(Problem::error("one lacks its start or its end"));
    };
    let key: Vec<Cell> =
        columns.iter().zip(kinds).skip(2).map(|(column, kind)| Cell::of(column, *kind, row)).collect();
    let spelled = key.iter().map(Cell::to_string).collect::<Vec<_>>().join(KEY_SEPARATOR);
    Ok(Incident { start, end, key: key.iter().any(|value| *value != Cell::Null).then_some(spelled) })
}
