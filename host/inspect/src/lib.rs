//! Shows what is in a file, a table or a topic, and writes a topology that reads it.
//!
//! The input is read several times, each time with more of the source's settings filled in. What is shown comes from
//! the last reading, which has exactly the settings of the topology.

mod key;
mod profile;
mod reader;
mod sample;
mod sentinels;
mod settle;
mod target;
mod time_field;
mod topics;
mod write;
mod yaml;

use std::sync::Arc;
use std::time::Duration;

use contextor_api::Inspection;
use contextor_model::Problem;
use contextor_model::connector::Connector;
use serde_json::Value;

use self::reader::Reader;
pub use self::sample::{Limits, Sample, failure_of, take_sample};
pub use self::target::Target;

/// Blocks on `runtime`, and so must be called on a thread that may block. `settings` are the target's, with any paths
/// and secrets resolved.
pub fn inspect(
    target: &Target,
    connector: Arc<dyn Connector>,
    settings: Value,
    runtime: &tokio::runtime::Handle,
) -> Result<Inspection, Vec<Problem>> {
    let Value::Object(settings) = settings else { return Err(Vec::new()) };
    let (wait, mut target) = (Duration::from_secs_f64(target.seconds), target.clone());
    let mut reader = Reader { connector, settings, wait, runtime: runtime.clone() };
    let sources = if target.has_topics() {
        topics::inspect(&reader, &target)?
    } else {
        if target.lacks_table() {
            let table = reader.only_table()?;
            [&mut reader.settings, &mut target.settings]
                .into_iter()
                .for_each(|it| it["sql"]["table"] = table.clone().into());
        }
        vec![(target.settings[target.connector].clone(), settle::inspect(&reader, &target, "readings")?)]
    };
    let topology = write::topology(&target, &sources);
    Ok(Inspection { sources: sources.into_iter().map(|(_, source)| source).collect(), topology })
}
