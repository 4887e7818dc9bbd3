//! Plans a live source's `history`: a second source, whose fields must match the live source's.

use contextor_model::connector::{Source, SourceContext};
use contextor_model::plan::{History, Lookback};
use contextor_model::time::{MINUTE, parse_duration};
use contextor_model::wording::quoted_list;
use contextor_model::{Field, Problem, index_of};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::graph::DeclaredPart;
use super::window::moment_in;
use super::{EndpointReader, EndpointSettings, Planner};
use crate::spec::HistorySpec;

const HISTORY: &str = "history";

/// The source that the history must match.
pub struct LiveSource<'a> {
    pub source: &'a dyn Source,
    pub key: &'a [usize],
    pub time: Option<usize>,
}

impl Planner<'_> {
    /// None if the source has no history, or if the history has an error.
    pub(super) fn history(&mut self, part: &DeclaredPart, live: LiveSource) -> Option<History> {
        let (entry, connectors, resolver) =
            (part.entry.value.entry(HISTORY)?, self.context.connectors, self.resolver);
        let noun = format!("the history of source `{}`", part.name());
        let mut reader =
            EndpointReader { entry, noun: &noun, connectors, resolver, diagnostics: self.diagnostics };
        let settings = reader.settings::<HistorySpec>(|connector| connector.info().source_schema())?;
        let mut warnings = Vec::new();
        let planned = plan(settings, &live, &mut warnings);
        let problems = planned.as_ref().err().cloned().unwrap_or(warnings);
        problems.into_iter().for_each(|problem| self.report(part, problem.at([HISTORY])));
        planned.ok()
    }
}

fn plan(
    settings: EndpointSettings<HistorySpec>,
    live: &LiveSource,
    warnings: &mut Vec<Problem>,
) -> Result<History, Vec<Problem>> {
    let EndpointSettings { connector, own, connector_settings } = settings;
    let (mut settings, fields) = (connector_settings.ok_or_else(Vec::new)?, &live.source.info().fields);
    let only = |problem| vec![problem];
    if !live.source.info().is_live {
        let problem = Problem::error("`history` is for a live source, and this one ends");
        return Err(only(problem.cure("Make it a source of its own, and have a node read both.")));
    }
    let time = live.time.ok_or_else(|| {
        only(
            Problem::error("with a history, rows need a time of their own")
                .cure("Name the source's time field with `time`."),
        )
    })?;
    let takes_fields =
        connector.info().source_schema().is_some_and(|schema| schema["properties"].get("fields").is_some());
    if takes_fields {
        // A history's fields are the source's, so `types` can only mean what `fields` does.
        if settings.get("fields").is_none()
            && let Some(types) = settings.as_object_mut().and_then(|it| it.shift_remove("types"))
        {
            settings["fields"] = types;
        }
        settings["fields"] = declared(fields, &settings["fields"]).map_err(only)?;
    }
    let transport = settings[connector.info().key].clone();
    let context = SourceContext::unnamed(takes_fields.then_some(&*fields[time].name));
    let source = connector.plan_source(settings, context)?;
    if source.info().is_live && source.store().is_none() {
        let problem = Problem::error("a history must come to an end, and this one goes on");
        return Err(only(
            problem.cure("Name a file or a store, without `follow`.").at([connector.info().key]),
        ));
    }
    warnings.extend(source.warnings());
    let columns = columns(&*source, live, time, warnings).map_err(only)?;
    let overlap = own.overlap.as_deref().and_then(|overlap| parse_duration(overlap).ok()).unwrap_or(MINUTE);
    let (lookback, warm_up) = (lookback(&own).map_err(only)?, own.warm_up);
    Ok(History { connector: connector.info().key, transport, source, columns, lookback, warm_up, overlap })
}

/// Returns the history's `fields`: the live source's names and types, unless the history declares a field itself.
fn declared(fields: &[Field], own: &Value) -> Result<Value, Problem> {
    let names = || fields.iter().map(|field| field.name.as_str());
    if let Some(unknown) =
        own.as_object().into_iter().flat_map(|own| own.keys()).find(|it| !names().any(|name| name == *it))
    {
        return Err(Problem::error(format!("the source has no field `{unknown}` for its history to give"))
            .suggest(
                unknown,
                names(),
                format!("It has {}. To rename a column, use `from`.", quoted_list(names())),
            )
            .at(["fields", unknown]));
    }
    let setting = |field: &Field| own.get(&field.name).cloned().unwrap_or(json!(field.kind));
    Ok(fields.iter().map(|field| (field.name.clone(), setting(field))).collect())
}

fn columns(
    past: &dyn Source,
    live: &LiveSource,
    time: usize,
    warnings: &mut Vec<Problem>,
) -> Result<Vec<Option<usize>>, Problem> {
    let own_time = &past.info().defaults.time;
    let column = |(position, field): (usize, &Field)| {
        let name = own_time.as_deref().filter(|_| position == time).unwrap_or(&field.name);
        match index_of(&past.info().fields, name) {
            Some(own) if past.info().fields[own].kind == field.kind => Ok(Some(own)),
            Some(own) => {
                let (theirs, ours) = (past.info().fields[own].kind, field.kind);
                Err(Problem::error(format!("`{name}` is {theirs} in the history, and {ours} in the source"))
                    .cure("Give it one type in both."))
            }
            None if position == time || live.key.contains(&position) => Err(Problem::error(format!(
                "the history has no field `{name}`, which its rows cannot do without"
            ))),
            None => {
                warnings.push(Problem::warning(format!(
                    "the history has no field `{name}`, so that is null in its rows"
                )));
                Ok(None)
            }
        }
    };
    live.source.info().fields.iter().enumerate().map(column).collect()
}

fn lookback(spec: &HistorySpec) -> Result<Lookback, Problem> {
    match (&spec.last, &spec.since) {
        (None, None) => Ok(Lookback::All),
        (Some(last), None) => {
            parse_duration(last).map(Lookback::Last).map_err(|why| Problem::error(why).at(["last"]))
        }
        (None, Some(since)) => moment_in(&TimeZone::UTC, "since", since).map(Lookback::Since),
        (Some(_), Some(_)) => {
            Err(Problem::error("a history has `last` or `since`, not both").cure("Keep one.").at(["since"]))
        }
    }
}
