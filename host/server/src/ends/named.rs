//! `source: NAME` and `destination: NAME`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_connectors::Known;
use contextor_formats::settings::parse as parse_settings;
use contextor_model::connector::{
    BoxFuture, Buckets, Chunk, Error, Feed, Message, Offset, Sink, SinkInfo, SinkInput, Source,
    SourceContext, SourceInfo, Store, StoreQuery, Writer, WriterContext, settings_schema,
};
use contextor_model::plan::Plan;
use contextor_model::{Field, Problem};
use schemars::JsonSchema;
use serde::Deserialize;

use super::gate::Gate;
use super::{OneWay, Way};
use crate::host::{Defined, Host, Named, Owner};
use crate::store::Kind;

pub const SOURCE: &str = "source";
pub const DESTINATION: &str = "destination";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SourceSettings {
    /// One of the server's sources: `NAME`, or `OWNER/NAME` for one that was shared.
    source: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DestinationSettings {
    /// One of the server's destinations: `NAME`, or `OWNER/NAME` for one that was shared.
    destination: String,
}

/// The parts that use one, each with what it says. A history goes by `SOURCE.history`.
pub fn references(plan: &Plan) -> impl Iterator<Item = (String, Kind, &str)> {
    let sources = plan
        .sources()
        .filter(|(_, it)| it.connector == SOURCE)
        .map(|(_, it)| (it.name.clone(), Kind::Source, &it.transport));
    let histories = plan.sources().filter_map(|(_, it)| {
        let history = it.history.as_ref().filter(|history| history.connector == SOURCE)?;
        Some((format!("{}.history", it.name), Kind::Source, &history.transport))
    });
    let sinks = plan
        .sinks()
        .filter(|(_, it)| it.connector == DESTINATION)
        .map(|(_, it)| (it.name.clone(), Kind::Destination, &it.transport));
    sources
        .chain(histories)
        .chain(sinks)
        .filter_map(|(part, kind, reference)| Some((part, kind, reference.as_str()?)))
}

fn find(
    host: &Host,
    owner: &Owner,
    kind: Kind,
    reference: &str,
) -> Result<(Arc<Named>, Arc<Defined>), Vec<Problem>> {
    let named = host.find_named(owner, kind, reference).map_err(|refusal| {
        let cure = format!("`contextor {kind} list` shows them. One that was shared is `OWNER/NAME`.");
        vec![Problem::error(refusal.body.error).cure(cure).at([kind])]
    })?;
    let defined =
        named.defined().map_err(|refusal| about(&named, vec![Problem::error(refusal.body.error)]))?;
    Ok((named, defined))
}

/// Their paths lead into the definition, which is not in the topology's text.
fn about(named: &Named, problems: Vec<Problem>) -> Vec<Problem> {
    let secrets = named.journal.secrets();
    let reworded = |problem: Problem| {
        let message = secrets.hide(&format!("{} `{}`: {}", named.kind, named.name, problem.message));
        Problem {
            message,
            path: vec![named.kind.to_string()],
            cure: problem.cure.map(|cure| secrets.hide(&cure)),
            ..problem
        }
    };
    problems.into_iter().map(reworded).collect()
}

pub(super) fn source(host: &Arc<Host>, owner: &Arc<Owner>) -> OneWay {
    let (host, owner, known) = (host.clone(), owner.clone(), Known::default());
    let plan = move |settings, time: Option<String>| {
        let (named, defined) =
            find(&host, &owner, Kind::Source, &parse_settings::<SourceSettings>(settings)?.source)?;
        let (definition, usual) = (&defined.definition, defined.definition.usual.clone());
        known.get_or_plan((defined.generation, time.clone()), || {
            let context = SourceContext::unnamed(time.as_deref().or(usual.time.as_deref()));
            let source = definition
                .connector
                .plan_source(definition.settings.clone(), context)
                .map_err(|it| about(&named, it))?;
            let info = SourceInfo { defaults: usual, is_simulated: false, ..source.info().clone() };
            Ok(Arc::new(NamedSource { info, named, source }) as Arc<dyn Source>)
        })
    };
    OneWay { key: SOURCE, schema: settings_schema::<SourceSettings>, way: Way::In(Box::new(plan)) }
}

pub(super) fn destination(host: &Arc<Host>, owner: &Arc<Owner>) -> OneWay {
    let (host, owner, known) = (host.clone(), owner.clone(), Known::default());
    let plan = move |settings, input: SinkInput| {
        let reference = parse_settings::<DestinationSettings>(settings)?.destination;
        let (named, defined) = find(&host, &owner, Kind::Destination, &reference)?;
        let definition = &defined.definition;
        definition
            .fields
            .iter()
            .try_for_each(|declared| check_fields(declared, &input.fields))
            .map_err(|it| about(&named, vec![it]))?;
        known.get_or_plan((defined.generation, input.clone()), || {
            let planned = definition.connector.plan_sink(definition.settings.clone(), input.context());
            Ok(Arc::new(NamedSink { sink: planned.map_err(|it| about(&named, it))?, named }) as Arc<dyn Sink>)
        })
    };
    OneWay { key: DESTINATION, schema: settings_schema::<DestinationSettings>, way: Way::Out(Box::new(plan)) }
}

fn check_fields(declared: &[Field], given: &[Field]) -> Result<(), Problem> {
    if declared.len() == given.len() && declared.iter().all(|field| given.contains(field)) {
        return Ok(());
    }
    let list = |fields: &[Field]| fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", ");
    Err(Problem::error(format!(
        "it takes {{ {} }}, and these rows have {{ {} }}",
        list(declared),
        list(given)
    ))
    .cure("Put a `select` node before the sink."))
}

struct NamedSource {
    info: SourceInfo,
    named: Arc<Named>,
    source: Arc<dyn Source>,
}

#[deny(clippy::missing_trait_methods)]
impl Source for NamedSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn warnings(&self) -> Vec<Problem> {
        let warning = Problem::warning("it is stopped")
            .cure(format!("`contextor source start {}` starts it.", self.named.name));
        about(&self.named, Vec::from_iter((!*self.named.is_started.borrow()).then_some(warning)))
    }

    fn reads(&self, file: &Path) -> bool {
        self.source.reads(file)
    }

    fn describe_offset(&self, offset: &Offset) -> Result<String, Error> {
        self.source.describe_offset(offset)
    }

    fn store(&self) -> Option<&dyn Store> {
        self.source.store().map(|_| self as _)
    }

    fn samples(&self) -> Vec<Chunk> {
        self.source.samples()
    }

    fn decode(&self, messages: &[Message]) -> Vec<Chunk> {
        self.source.decode(messages)
    }

    /// Not for one that spools, which its station runs.
    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Gate::new(&self.named, feed.link()).run(|feed| self.source.run(feed), feed)
    }
}

/// It is asked only if its source is a store.
impl Store for NamedSource {
    fn columns(&self) -> BoxFuture<'_, Result<Option<Vec<Field>>, Error>> {
        Box::pin(async { Ok(Some(self.source.info().fields.clone())) })
    }

    fn verify(&self) -> BoxFuture<'_, Result<(), Error>> {
        self.source.store().map_or_else(|| Box::pin(async { Ok(()) }) as _, |store| store.verify())
    }

    fn is_in_time_order(&self) -> bool {
        self.source.store().is_some_and(Store::is_in_time_order)
    }

    fn objection_to(&self, buckets: &Buckets) -> Option<String> {
        self.source.store()?.objection_to(buckets)
    }

    fn read(&self, excerpt: StoreQuery, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        let read = |feed| match self.source.store() {
            Some(store) => store.read(excerpt, feed),
            None => self.source.run(feed),
        };
        Gate::new(&self.named, feed.link()).run(read, feed)
    }
}

struct NamedSink {
    named: Arc<Named>,
    sink: Arc<dyn Sink>,
}

#[deny(clippy::missing_trait_methods)]
impl Sink for NamedSink {
    fn info(&self) -> &SinkInfo {
        self.sink.info()
    }

    fn may_write(&self, file: &Path) -> bool {
        self.sink.may_write(file)
    }

    fn existing_files(&self) -> Vec<PathBuf> {
        self.sink.existing_files()
    }

    fn check_unused(&self) -> Result<(), Error> {
        self.sink.check_unused()
    }

    fn probe(&self, opening: &WriterContext) -> BoxFuture<'_, Result<(), Error>> {
        self.sink.probe(opening)
    }

    fn open(&self, opening: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        let gate = Gate::new(&self.named, &opening.link);
        Box::pin(async move { Ok(gate.before(self.sink.open(opening).await?)) })
    }
}
