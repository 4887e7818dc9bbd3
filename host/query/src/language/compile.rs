//! Compiles a query to a topology, given what is known of its endpoints.

use std::collections::BTreeMap;

use contextor_model::time::{DAY, MINUTE, SECOND, format_duration, timestamp};
use contextor_model::{Field, Kind, Problem};
use serde_json::{Map, Value, json};

use super::{Comparison, Endpoint, Extent, Name, Query, QueryError, QueryResult, print};

/// How far a store may lag behind the stream that feeds it.
const STORE_LAG: i64 = MINUTE;

/// Without `BY`, devices share one key at the cutover, so the overlap must cover the difference of their clocks.
const CUTOVER_OVERLAP: i64 = 10 * MINUTE;

const TIME_WEIGHTED: [&str; 4] = ["time_mean", "integral", "time_in", "changes"];

pub struct CompileContext {
    pub past: Option<Endpoint>,
    pub live: Option<Endpoint>,
    pub now: i64,
    pub once: bool,
    /// The user's choice of the time field.
    pub time: Option<String>,
    pub lateness: Option<i64>,
}

pub struct CompiledQuery {
    pub yaml: String,
    pub variables: BTreeMap<String, String>,
    /// For a live query that answers once: the time from which it may be stopped, and the silence to wait for.
    pub stop: Option<(i64, i64)>,
    /// Remarks on behaviour that the user may not expect.
    pub notes: Vec<String>,
}

/// The moments that a topology is built around.
#[derive(Clone, Copy)]
struct Moments {
    /// The end of the first answer's window. For a file, the end of the last window.
    anchor: i64,
    /// The end of the first window that is computed.
    first: i64,
    /// The start of the first window.
    since: i64,
    lateness: i64,
    is_live: bool,
    is_replay: bool,
}

fn moment(time: i64) -> Value {
    timestamp(time).to_string().into()
}

fn length(duration: i64) -> Value {
    format_duration(duration).into()
}

fn next_second(time: i64) -> i64 {
    (time.div_euclid(SECOND) + 1).saturating_mul(SECOND)
}

impl Query {
    /// Returns the time of the earliest row that counts, for a query of a stream that is asked at `now`.
    pub fn earliest(&self, now: i64) -> i64 {
        now.saturating_sub(self.compared_back()).saturating_sub(self.reach()).saturating_sub(self.lead_in())
    }

    /// Returns how far to read before the first window, to find the values that hold at its start.
    fn lead_in(&self) -> i64 {
        let is_time_weighted = self.measures.iter().any(|(function, _)| TIME_WEIGHTED.contains(&&**function));
        if is_time_weighted { self.reach().max(DAY) } else { 0 }
    }

    fn reach(&self) -> i64 {
        let (Extent::Last(reach) | Extent::Starting(reach)) = self.extent;
        reach
    }

    /// Returns how long before the first answer the comparison needs results, as a whole number of periods.
    fn compared_back(&self) -> i64 {
        self.comparison.map_or(0, |it| (it.over + self.every - 1) / self.every * self.every)
    }

    pub fn compile(&self, context: &CompileContext) -> QueryResult<CompiledQuery> {
        let endpoints = || context.past.iter().chain(&context.live);
        endpoints().try_for_each(|endpoint| endpoint.check_has(self.names()))?;
        if let (Some(past), None, Some(time)) = (&context.past, &context.live, &context.time) {
            past.check_has([Name { text: time.clone(), kind: None, span: past.origin.span.clone() }].iter())?;
        }
        let (moments, mut notes) = self.moments(context);
        let columns = endpoints().find_map(|endpoint| endpoint.columns.as_deref()).unwrap_or_default();
        let fields = self.fields(columns);
        let mut nodes = Map::new();
        let mut add = |name: &str, mut node: Value| {
            let from = nodes.keys().next_back().map_or("readings", String::as_str).to_owned();
            node.as_object_mut().map(|node| node.shift_insert(0, "from".into(), json!(from)));
            nodes.insert(name.into(), node);
        };
        self.condition
            .iter()
            .for_each(|it| add("wanted", json!({ "use": "filter", "with": { "where": it.text } })));
        let once = context.once || !moments.is_live && !moments.is_replay;
        let (summary, results, choice) = self.summary(self.window(moments, once), &fields);
        add("summary", summary);
        choice.into_iter().for_each(|node| add("chosen", node));
        if let Some(comparison) = self.comparison {
            for (number, node) in self.baselines(comparison, &results)?.into_iter().enumerate() {
                add(
                    &format!(
                        "compared{}",
                        if number == 0 { String::new() } else { (number + 1).to_string() }
                    ),
                    node,
                );
            }
            if once || !moments.is_replay {
                let recent = format!("window_end >= timestamp '{}'", timestamp(moments.anchor));
                add("present", json!({ "use": "filter", "with": { "where": recent } }));
            }
        }
        if let Some(live) = context.live.as_ref().filter(|_| context.past.is_none()) {
            let is_forgetful = !live.is_named() && live.origin.system == "mqtt";
            let kept_since = live.kept_since.or(is_forgetful.then_some(context.now));
            if let Some(kept_since) =
                kept_since.filter(|it| *it > moments.since).map(|it| timestamp(next_second(it)))
            {
                notes.push(format!("The stream has no rows from before {kept_since}, so an answer whose window starts earlier is partial."));
                if live.is_named() {
                    let is_partial = format!("window_start < timestamp '{kept_since}'");
                    add("marked", json!({ "use": "compute", "with": { "set": { "partial": is_partial } } }));
                }
            }
        }
        let last = nodes.keys().next_back().cloned();
        let topology = json!({
            "name": "query",
            "sources": { "readings": self.source(context, moments, &fields)? },
            "nodes": nodes,
            "sinks": { "answers": { "from": last, "file": "-", "format": "csv" } },
        });
        let variables: BTreeMap<String, String> =
            endpoints().flat_map(|endpoint| endpoint.variables.clone()).collect();
        let stop = (once && moments.is_live)
            .then_some((moments.anchor.saturating_add(moments.lateness), moments.lateness));
        let mut remarks = vec![
            self.text
                .split(|it: char| it.is_whitespace() || it.is_control())
                .filter(|it| !it.is_empty())
                .collect::<Vec<_>>()
                .join(" "),
        ];
        remarks.extend(variables.keys().map(|name| format!("To run it, add `--set {name}=...`.")));
        remarks.extend(stop.map(|_| "It gives its one answer when it is stopped.".into()));
        let yaml = remarks.iter().map(|remark| format!("# {remark}\n")).collect::<String>()
            + &print::yaml(&topology);
        Ok(CompiledQuery { yaml, variables, stop, notes })
    }

    fn moments(
        &self,
        CompileContext { past, live, now, once, lateness, .. }: &CompileContext,
    ) -> (Moments, Vec<String>) {
        let reach = self.reach();
        let (alone, mut notes) = (past.as_ref().filter(|_| live.is_none()), Vec::new());
        let is_replay = alone.is_some_and(|endpoint| !endpoint.is_store);
        let is_unpolled =
            alone.is_some_and(|endpoint| endpoint.is_named() && endpoint.is_store && !endpoint.is_live);
        notes.extend(
            (is_unpolled && !once).then(|| "Its source has no `poll`, so there is only one answer.".into()),
        );
        let (mut anchor, times) = (next_second(*now), alone.and_then(|endpoint| endpoint.times));
        if let Some((_, newest)) = times.filter(|(_, newest)| *newest < anchor - reach) {
            anchor = next_second(newest);
            notes.push(format!(
                "The file has no row that recent, so its end, {}, stands for now.",
                timestamp(anchor)
            ));
        }
        let mut first = anchor.saturating_sub(self.compared_back());
        let since = first.saturating_sub(reach);
        if is_replay && !once {
            let oldest = times.map_or(anchor, |(oldest, _)| oldest);
            let from = if matches!(self.extent, Extent::Starting(_)) { oldest.max(since) } else { oldest };
            first = anchor - (anchor - 1).saturating_sub(from).max(0) / self.every * self.every;
        }
        let is_live = live.is_some()
            || alone.is_some_and(|endpoint| endpoint.is_live)
            || !(*once || is_replay || is_unpolled);
        let lateness = lateness.unwrap_or(if live.is_some() { SECOND } else { 2 * SECOND });
        (Moments { anchor, first, since, lateness, is_live, is_replay }, notes)
    }

    fn source(
        &self,
        CompileContext { past, live, time: named, .. }: &CompileContext,
        moments: Moments,
        fields: &[Field],
    ) -> QueryResult<Value> {
        let time = ["time", "event_time"]
            .into_iter()
            .find(|name| fields.iter().all(|it| it.name != *name))
            .unwrap_or("_time");
        let timed = |endpoint: &Endpoint| -> QueryResult<Value> {
            let column = endpoint.time_column(named.as_deref())?;
            Ok(json!({ "type": "time", "from": column.as_deref().unwrap_or("$time") }))
        };
        let Some(main) = live.as_ref().or(past.as_ref()) else { return Ok(Value::Null) };
        let (mut source, mut time) = (main.settings.clone(), time.to_owned());
        let (own, since) = (&mut source[main.origin.connector], moments.since.saturating_sub(self.lead_in()));
        match (main.is_named(), main.origin.system) {
            (true, _) => source = main.settings.clone(),
            (_, "kafka") => {
                own["start"] = moment(if past.is_some() { moments.anchor - STORE_LAG } else { since })
            }
            (_, "file") if live.is_some() => source["follow"] = json!(true),
            (_, "file") => {}
            _ if live.is_some() => {}
            _ if moments.is_live => {
                (own["since"], own["poll"]) =
                    (moment(moments.anchor - STORE_LAG), length((moments.lateness / 2).max(SECOND / 10)));
                own["overlap"] = length(moments.lateness.max(STORE_LAG));
            }
            _ => own["since"] = moment(since),
        }
        if main.is_named() {
            // Without a history, the source's rows may go by their arrival.
            let column = main.time_column(named.as_deref());
            time = if past.is_some() { column? } else { column.ok().flatten() }.unwrap_or_default();
        } else {
            let declared = fields.iter().map(|field| (field.name.clone(), json!(field.kind)));
            source["fields"] = declared.chain([(time.clone(), timed(main)?)]).collect();
            if !self.by.is_empty() {
                source["key"] = self.by.iter().map(|name| name.text.clone()).collect();
            }
        }
        if !time.is_empty() {
            source["time"] = json!(time);
        }
        if live.is_some() && !main.is_named() && main.origin.system != "file" && named.is_none() {
            source["without_time"] = json!("arrival");
        }
        if let Some(past) = past.as_ref().filter(|_| moments.is_live) {
            let mut history = past.settings.clone();
            if !past.is_named() {
                history["fields"] = json!({ time: timed(past)? });
            }
            (history["since"], history["overlap"]) = (moment(since), length(CUTOVER_OVERLAP));
            source["history"] = history;
        }
        Ok(source)
    }

    fn window(
        &self,
        Moments { anchor, first, since, lateness, is_replay, .. }: Moments,
        once: bool,
    ) -> Value {
        let mut window = match self.extent {
            Extent::Last(size) => json!({ "size": length(size), "slide": length(self.every) }),
            Extent::Starting(_) => json!({ "since": moment(since), "every": length(self.every) }),
        };
        (window["first"], window["punctual"]) = (moment(first), json!(true));
        if is_replay || once {
            (window["until"], window["lateness"]) = (moment(anchor), json!("all"));
        } else {
            (window["lateness"], window["idle"]) = (length(lateness), length(lateness.max(SECOND)));
        }
        window
    }

    /// Returns the `aggregate` node, the results that were asked for, and a `select` node if `aggregate` gives more.
    fn summary(&self, window: Value, fields: &[Field]) -> (Value, Vec<Field>, Option<Value>) {
        let (mut functions, mut measured, mut results) = (Vec::new(), Vec::new(), Vec::new());
        for (function, field) in &self.measures {
            let field = field.as_ref().and_then(|name| fields.iter().find(|field| field.name == name.text));
            functions.extend((!functions.contains(&function)).then_some(function));
            measured.extend(field.map(|it| &it.name).filter(|name| !measured.contains(name)));
            let kind = match (&**function, field) {
                ("histogram" | "time_in", _) => Kind::Text,
                ("min" | "max" | "first" | "last", Some(field)) => field.kind,
                _ => Kind::Float,
            };
            results.push(Field::new(
                field.map_or(function.clone(), |it| format!("{}_{function}", it.name)),
                kind,
            ));
        }
        let with = match measured[..] {
            [] => json!({ "functions": functions }),
            [only] => json!({ "field": only, "functions": functions }),
            _ => json!({ "fields": measured, "functions": functions }),
        };
        let key: Vec<&str> = self.by.iter().map(|name| &*name.text).collect();
        let kept: Vec<&str> = key
            .iter()
            .copied()
            .chain(["window_start", "window_end"])
            .chain(results.iter().map(|it| &*it.name))
            .collect();
        let choice = (results.len() < functions.len() * measured.len())
            .then(|| json!({ "use": "select", "with": { "keep": kept } }));
        (json!({ "key": key, "window": window, "use": "aggregate", "with": with }), results, choice)
    }

    fn baselines(
        &self,
        Comparison { season, over }: Comparison,
        results: &[Field],
    ) -> QueryResult<Vec<Value>> {
        let min = (self.every + SECOND - 1) / SECOND;
        let step = (min..).map(|seconds| seconds * SECOND).find(|step| season % step == 0).unwrap_or(season);
        let numbers: Vec<&Field> =
            results.iter().filter(|it| matches!(it.kind, Kind::Int | Kind::Float)).collect();
        let baseline = |result: &&Field| {
            let mut with = json!({ "field": result.name, "season": length(season), "step": length(step), "over": length(over) });
            if numbers.len() > 1 {
                with["as"] = json!(format!("{}_expected", result.name));
            }
            json!({ "use": "baseline", "with": with })
        };
        let problem = || {
            Box::new(QueryError {
                problem: Problem::error("only numbers can be compared with other days"),
                span: None,
            })
        };
        Some(numbers.iter().map(baseline).collect::<Vec<_>>())
            .filter(|nodes| !nodes.is_empty())
            .ok_or_else(problem)
    }
}
