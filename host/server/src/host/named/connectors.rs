//! The connectors `source: NAME` and `destination: NAME`, by which a topology uses a named item.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_connectors::PlanCache;
use contextor_formats::settings::parse as parse_settings;
use contextor_model::connector::{
    BoxFuture, Buckets, Chunk, Error, Feed, Message, Offset, Sink, SinkInfo, SinkInput, Source,
    SourceContext, SourceInfo, Store, StoreQuery, Writer, WriterContext, settings_schema,
};

use contextor_model::{Field, Problem};
use schemars::JsonSchema;
use serde::Deserialize;

use super::suspension::Suspension;
use crate::connectors::{DESTINATION, FnConnector, SOURCE};
use crate::host::{Host, NamedItem, Owner, PlannedDefinition};
use crate::store::ItemKind;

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

fn find(
    host: &Host,
    owner: &Owner,
    kind: ItemKind,
    reference: &str,
) -> Result<(Arc<NamedItem>, Arc<PlannedDefinition>), Vec<Problem>> {
    let named = host.find_named(owner, kind, reference).map_err(|error| {
        let cure = format!("`contextor {kind} list` shows them. One that was shared is `OWNER/NAME`.");
        vec![Problem::error(error.body.error).cure(cure).at([kind])]
    })?;
    let defined =
        named.defined().map_err(|error| attribute_to(&named, vec![Problem::error(error.body.error)]))?;
    Ok((named, defined))
}

/// Moves problems in a definition to the topology's reference to it, since the definition is not in the topology's
/// text.
fn attribute_to(named: &NamedItem, problems: Vec<Problem>) -> Vec<Problem> {
    let secrets = named.log.secrets();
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

pub fn source(host: &Arc<Host>, owner: &Arc<Owner>) -> FnConnector {
    let (host, owner, cache) = (host.clone(), owner.clone(), PlanCache::default());
    let mut connector =
        FnConnector::source(SOURCE, settings_schema::<SourceSettings>, move |settings, context| {
            let reference = parse_settings::<SourceSettings>(settings)?.source;
            let (named, defined) = find(&host, &owner, ItemKind::Source, &reference)?;
            let (definition, defaults) = (&defined.definition, defined.definition.defaults.clone());
            cache.get_or_plan((defined.generation, context.time.map(String::from)), || {
                let context = SourceContext::unnamed(context.time.or(defaults.time.as_deref()));
                let planned = definition.connector.plan_source(definition.settings.clone(), context);
                let source = planned.map_err(|it| attribute_to(&named, it))?;
                let info = SourceInfo { defaults, is_simulated: false, ..source.info().clone() };
                Ok(Arc::new(NamedSource { info, named, source }) as Arc<dyn Source>)
            })
        });
    connector.info.has_history = true;
    connector
}

pub fn destination(host: &Arc<Host>, owner: &Arc<Owner>) -> FnConnector {
    let (host, owner, cache) = (host.clone(), owner.clone(), PlanCache::default());
    FnConnector::sink(DESTINATION, settings_schema::<DestinationSettings>, move |settings, input| {
        let reference = parse_settings::<DestinationSettings>(settings)?.destination;
        let (named, defined) = find(&host, &owner, ItemKind::Destination, &reference)?;
        let definition = &defined.definition;
        if let Some(declared) = &definition.fields {
            check_fields(declared, input.fields).map_err(|it| attribute_to(&named, vec![it]))?;
        }
        cache.get_or_plan((defined.generation, SinkInput::from(input)), || {
            let planned = definition.connector.plan_sink(definition.settings.clone(), input);
            Ok(Arc::new(NamedSink { sink: planned.map_err(|it| attribute_to(&named, it))?, named })
                as Arc<dyn Sink>)
        })
    })
}

fn check_fields(declared: &[Field], given: &[Field]) -> Result<(), Problem> {
    if declared.len() == given.len() && declared.iter().all(|field| given.contains(field)) {
        return Ok(());
    }
    let list = |fields: &[Field]| fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", ");
    let message = format!("it takes {{ {} }}, and these rows have {{ {} }}", list(declared), list(given));
    Err(Problem::error(message).cure("Put a `select` node before the sink."))
}

struct NamedSource {
    info: SourceInfo,
    named: Arc<NamedItem>,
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
        attribute_to(&self.named, Vec::from_iter((!*self.named.is_started.borrow()).then_some(warning)))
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

    /// Not called for a source with a spool, which its
    /// [`SourceSupervisor`](crate::host::shared_source::SourceSupervisor) runs.
    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Suspension::new(&self.named, feed.link()).run_source(|feed| self.source.run(feed), feed)
    }
}

/// Used only if the wrapped source is a store.
impl Store for NamedSource {
    fn columns(&self) -> BoxFuture<'_, Result<Option<Vec<Field>>, Error>> {
        Box::pin(async { Ok(Some(self.info.fields.clone())) })
    }

    fn verify(&self) -> BoxFuture<'_, Result<(), Error>> {
        self.source.store().map_or_else(|| Box::pin(async { Ok(()) }) as _, |store| store.verify())
    }

    fn is_in_time_order(&self) -> bool {
        self.source.store().is_some_and(Store::is_in_time_order)
    }

    fn why_no_pushdown(&self, buckets: &Buckets) -> Option<String> {
        self.source.store()?.why_no_pushdown(buckets)
    }

    fn read(&self, query: StoreQuery, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        let read = |feed| match self.source.store() {
            Some(store) => store.read(query, feed),
            None => self.source.run(feed),
        };
        Suspension::new(&self.named, feed.link()).run_source(read, feed)
    }
}

struct NamedSink {
    named: Arc<NamedItem>,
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

    fn probe(&self, context: &WriterContext) -> BoxFuture<'_, Result<(), Error>> {
        self.sink.probe(context)
    }

    fn open(&self, context: WriterContext) -> BoxFuture<'_, Result<Box<dyn Writer>, Error>> {
        let suspension = Suspension::new(&self.named, &context.link);
        Box::pin(async move { Ok(suspension.wrap_writer(self.sink.open(context).await?)) })
    }
}
