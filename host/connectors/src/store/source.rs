//! A store as a source: the settings that all database sources have, and their planning.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use contextor_formats::field::time::TimeReader;
use contextor_formats::field::{FieldSettings, Label, Rule, Rules, Selector};
use contextor_model::connector::{
    BoxFuture, Buckets, Error, Feed, Offset, Planned, Recovery, Source, SourceContext, SourceInfo, Store,
    StoreQuery,
};
use contextor_model::time::{MILLISECOND, SECOND, format_duration, parse_duration, timestamp};
use contextor_model::wording::excerpt;
use contextor_model::{Field, Kind, Problem, find_field};
use schemars::JsonSchema;
use serde::Deserialize;

use super::binding::ColumnBinding;
use super::plan::ReadPlan;
use super::reader::StoreReader;
use super::saved_offset::SavedOffset;
use super::{SourceTable, StoreError};

const DEFAULT_OVERLAP: i64 = 10 * SECOND;

#[derive(Deserialize, JsonSchema)]
pub struct ReadSettings {
    /// Keep looking for new rows, this often.
    #[schemars(extend("format" = "duration"))]
    poll: Option<String>,
    /// With `poll`: how far behind the newest row each poll looks. Older rows take longer to be found. 10s unless given.
    #[schemars(extend("format" = "duration"))]
    overlap: Option<String>,
    /// Leave out the rows whose time is before this moment.
    since: Option<String>,
}

struct StoreSource {
    info: SourceInfo,
    plan: Arc<ReadPlan>,
    file: Option<PathBuf>,
    warnings: Vec<Problem>,
}

/// `key` is the connector's YAML key, under which `settings` and `cursor` are written.
pub fn plan_source(
    (key, table): (&str, Result<Box<dyn SourceTable>, Problem>),
    (settings, cursor): (ReadSettings, Option<String>),
    fields: &FieldSettings,
    context: SourceContext<'_>,
) -> Planned<dyn Source> {
    let mut problems = Vec::new();
    let rules = Rules::new(fields, &mut problems);
    let is_column = |from: &Selector| {
        matches!(from, Selector::Name(_) | Selector::Number(_) | Selector::Label(Label::Time))
    };
    problems.extend(rules.refuse(|from| !is_column(from), "a database has only columns"));
    let planned = table.map_err(|problem| problem.at([key])).and_then(|table| {
        let (rules, file, warnings) = rules_for(&*table, rules, context, key)?;
        let time = time_among(&rules, context).filter(|time| rules[*time].kind == Kind::Time);
        let is_timed = context.time.is_some() || table.own_time().is_some();
        let plan = ReadPlan { table: table.into(), rules, time, cursor, poll: None, overlap: 0, since: None };
        let plan = settings.apply(plan, is_timed).map_err(|problem| problem.at([key]))?;
        Ok(StoreSource { info: source_info(&plan), plan: Arc::new(plan), file, warnings })
    });
    match planned {
        Ok(source) if problems.is_empty() => Ok(Arc::new(source)),
        other => Err(other.err().into_iter().chain(problems).collect()),
    }
}

fn time_among(rules: &[Rule], context: SourceContext<'_>) -> Option<usize> {
    find_field(&rules.iter().map(Rule::field).collect::<Vec<_>>(), context.time?)
}

/// The fields' rules, the store's file, and warnings.
type PlannedRules = (Vec<Rule>, Option<PathBuf>, Vec<Problem>);

fn rules_for(
    table: &dyn SourceTable,
    rules: Rules,
    context: SourceContext<'_>,
    key: &str,
) -> Result<PlannedRules, Problem> {
    let (file, columns) = table.inspect().map(|(file, columns)| (file.to_owned(), columns)).unzip();
    let info = table.info();
    let columns = columns.map(|columns| columns.map_err(|error| error.into_error(&info.peer).to_string()));
    let (rules, warning) = match (rules.declared.clone(), columns) {
        (Some(declared), None) => (declared, None),
        // One of the topology's own sinks may be about to create the table.
        (Some(declared), Some(Err(reason))) => (declared, Some(Problem::warning(reason).at([key]))),
        (Some(declared), Some(Ok(columns))) => {
            let time = time_among(&declared, context);
            ColumnBinding::new(&declared, time, &columns, &info.name)?;
            (declared, None)
        }
        (None, Some(columns)) => {
            let columns = columns.map_err(|reason| Problem::error(reason).at([key]))?;
            let time = context.time.and_then(|time| find_field(&columns, time));
            let rule = |(at, Field { name, kind }): (usize, &Field)| Rule {
                inferred: false,
                ..rules.inferred(name, if time == Some(at) { Kind::Time } else { *kind })
            };
            (columns.iter().enumerate().map(rule).collect(), None)
        }
        (None, None) => {
            return Err(Problem::error(
                "the fields of a database's rows cannot be known without a connection",
            )
            .cure("Name them, as in `fields: { id: text, value: float, timestamp: time }`."));
        }
    };
    Ok((rules, file, Vec::from_iter(warning)))
}

impl ReadSettings {
    fn apply(self, plan: ReadPlan, is_timed: bool) -> Result<ReadPlan, Problem> {
        let length = |text: &Option<String>| text.as_deref().and_then(|text| parse_duration(text).ok());
        let goes_by_time = is_timed && plan.cursor.is_none();
        let refuse =
            |setting: &str, message: &str, cure: &str| Err(Problem::error(message).cure(cure).at([setting]));
        if self.poll.is_some() && !is_timed && plan.cursor.is_none() {
            let cure =
                "Give the source a `time`, or for `sql` name a column that only grows as its `cursor`.";
            return refuse("poll", "to poll, it must know which rows are new", cure);
        }
        if length(&self.poll).is_some_and(|poll| poll < MILLISECOND) {
            return refuse("poll", "`poll` must be at least 1ms", "Try `1s`.");
        }
        if self.overlap.is_some() && (self.poll.is_none() || !goes_by_time) {
            return refuse("overlap", "`overlap` is for a source that polls by its `time`", "Leave it out.");
        }
        if self.since.is_some() && !goes_by_time {
            return refuse(
                "since",
                "`since` is for a source with a `time`, and no `cursor`",
                "Leave it out.",
            );
        }
        let moment = |text: &String| {
            TimeReader::default().read(text.as_bytes()).map_err(|_| {
                let problem = Problem::error(format!("`{}` is not a moment", excerpt(text, 80)));
                problem.cure("Write it as `2026-01-31T08:00:00Z`.").at(["since"])
            })
        };
        Ok(ReadPlan {
            poll: length(&self.poll).map(|poll| Duration::from_nanos(poll.cast_unsigned())),
            overlap: self.poll.as_ref().map_or(0, |_| length(&self.overlap).unwrap_or(DEFAULT_OVERLAP)),
            since: self.since.as_ref().map(moment).transpose()?,
            ..plan
        })
    }
}

fn source_info(ReadPlan { table, rules, cursor, poll, since, .. }: &ReadPlan) -> SourceInfo {
    let details = [
        cursor.as_ref().map(|cursor| format!(", by `{cursor}`")),
        since.map(|since| format!(", since {}", timestamp(since))),
        poll.map(|poll| format!(", polled every {}", format_duration(poll.as_nanos() as i64))),
    ];
    let table = table.info();
    let description = table.describe() + &details.into_iter().flatten().collect::<String>();
    let fields = rules.iter().map(Rule::field).collect();
    // Rows with equal cursors may come in another order, so it rewinds and does not reread.
    SourceInfo {
        is_live: poll.is_some(),
        ..SourceInfo::new(fields, vec![description], table.addresses, Recovery::Rewinds)
    }
}

impl Source for StoreSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn warnings(&self) -> Vec<Problem> {
        self.warnings.clone()
    }

    fn reads(&self, file: &Path) -> bool {
        let whole = |file: &Path| file.canonicalize().or_else(|_| std::path::absolute(file)).ok();
        self.file.as_deref().is_some_and(|own| whole(own) == whole(file))
    }

    fn describe_offset(&self, offset: &Offset) -> Result<String, Error> {
        Ok(SavedOffset::of(offset, &self.plan.subject())?.describe())
    }

    fn store(&self) -> Option<&dyn Store> {
        Some(self)
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(StoreReader::run(self.plan.clone(), None, feed))
    }
}

impl Store for StoreSource {
    fn columns(&self) -> BoxFuture<'_, Result<Option<Vec<Field>>, Error>> {
        Box::pin(async {
            match self.plan.table.connect().await {
                Ok(session) => Ok(Some(session.columns().into())),
                Err(StoreError::Outage(_) | StoreError::Interrupted(_)) => Ok(None),
                Err(fatal) => Err(fatal.into_error(&self.plan.table.info().peer)),
            }
        })
    }

    fn verify(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async { self.columns().await?.map_or(Ok(()), |columns| self.plan.bind(&columns).map(drop)) })
    }

    fn is_in_time_order(&self) -> bool {
        self.plan.time.is_some() && self.plan.cursor.is_none()
    }

    fn why_no_pushdown(&self, buckets: &Buckets) -> Option<String> {
        let ReadPlan { rules, time, cursor, .. } = &*self.plan;
        if cursor.is_some() {
            return Some("it is read by a `cursor`".into());
        }
        let is_joined = |field: &&usize| rules[**field].from.len() > 1;
        let is_rewritten =
            |field: &&usize| rules[**field].default.is_some() || !rules[**field].missing.is_empty();
        let used = || buckets.values.iter().chain(time);
        let odd = used().chain(&buckets.key).find(is_joined).or_else(|| used().find(is_rewritten))?;
        Some(format!("`{}` has several columns, a `default` or `missing`", rules[*odd].name))
    }

    fn read(&self, query: StoreQuery, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        let once_by_time = ReadPlan { cursor: None, poll: None, overlap: 0, ..ReadPlan::clone(&self.plan) };
        Box::pin(StoreReader::run(Arc::new(once_by_time), Some(query), feed))
    }
}
