//! One compiled component, which describes itself, checks a node's setup, and makes instances.

use std::sync::Arc;

use contextor_model::plugin::{Description, Fault, Instance, Objection, Plugin, Role, Scope, Setup, Shape};
use contextor_model::wording::excerpt;
use xxhash_rust::xxh3::xxh3_64;

use crate::contract::algorithm;
use crate::instance::{GuestInstance, SandboxedInstance};
use crate::linked::LinkedComponent;
use crate::runtime::Runtime;
use crate::{call, shape};

pub type LoadResult = Result<Arc<dyn Plugin>, Fault>;

struct SandboxedPlugin {
    linked: LinkedComponent,
    description: Description,
}

/// Compiles and links a component, and asks it to describe itself.
pub fn load(runtime: &Arc<Runtime>, wasm: &[u8]) -> LoadResult {
    let linked = LinkedComponent::new(runtime, &runtime.compile(wasm)?)
        .map_err(|error| Fault::Failed(format!("it is not a Contextor plugin: {error:#}")))?;
    let described = GuestInstance::new(&linked, "describe".into(), Vec::new(), None)?
        .call(|exports, store| exports.algorithm.call_describe(store))
        .map_err(|fault| Fault::Failed(format!("`describe` failed: {fault}")))?;
    Ok(Arc::new(SandboxedPlugin { description: checked_description(described, xxh3_64(wasm))?, linked }))
}

impl SandboxedPlugin {
    fn instantiate(&self, setup: &Setup) -> Result<GuestInstance, Fault> {
        GuestInstance::new(
            &self.linked,
            setup.node.clone(),
            setup.files.clone(),
            setup.memory_budget.as_ref().map(|it| it.share()),
        )
    }
}

impl Plugin for SandboxedPlugin {
    fn description(&self) -> &Description {
        &self.description
    }

    fn transform_fields(&self, setup: &Setup) -> Result<Result<Shape, Vec<Objection>>, Fault> {
        let mut guest = self.instantiate(setup)?;
        let bytes_at_start = guest.memory_bytes();
        let answer = guest.call(|exports, store| {
            call::with_setup(setup, |setup| exports.algorithm.call_transform_fields(store, setup))
        })?;
        let shape = match answer {
            Ok(plan) => shape::checked(plan, &self.description, setup, guest.memory_bytes() - bytes_at_start)
                .map_err(Fault::Malformed)?,
            Err(problems) => return shape::objections(problems).map(Err).map_err(Fault::Malformed),
        };
        let needs = [
            ("state", shape.scope != Scope::Stateless, self.linked.state.is_some()),
            ("timers", shape.timers, self.linked.timers.is_some()),
            ("partials", shape.mergeable, self.linked.partials.is_some()),
        ];
        match needs.iter().find(|(_, needed, exported)| *needed && !exported) {
            Some((name, ..)) => {
                Err(Fault::Malformed(format!("its plan needs `{name}`, which it does not export")))
            }
            None => Ok(Ok(shape)),
        }
    }

    fn prepare(&self, setup: &Setup, shape: &Shape) -> Result<Box<dyn Instance>, Fault> {
        let mut guest = self.instantiate(setup)?;
        guest
            .call(|exports, store| {
                call::with_setup(setup, |setup| exports.algorithm.call_prepare(store, setup))
            })?
            .map_err(|message| Fault::Failed(excerpt(&message, shape::MAX_MESSAGE_LENGTH)))?;
        Ok(Box::new(SandboxedInstance::new(guest, shape.outputs.clone())))
    }
}

fn checked_description(described: algorithm::Description, digest: u64) -> Result<Description, Fault> {
    for (what, name) in [
        ("name", &described.name),
        ("input family", &described.input_family),
        ("output family", &described.output_family),
    ] {
        if !shape::is_identifier(name) {
            let name = excerpt(name, 70);
            return Err(Fault::Malformed(format!(
                "its {what} `{name}` is not 1 to 64 letters, digits, `-` and `_`"
            )));
        }
    }
    let parameters = serde_json::from_str::<serde_json::Map<_, _>>(&described.parameters)
        .map_err(|error| Fault::Malformed(format!("its parameter schema is not a JSON object: {error}")))?;
    Ok(Description {
        name: described.name,
        version: excerpt(&described.version, 64),
        digest,
        summary: excerpt(&described.summary, 400),
        details: described
            .details
            .replace(|character: char| character.is_control() && character != '\n', " "),
        parameters: parameters.into(),
        input_family: described.input_family,
        output_family: described.output_family,
        role: match described.role {
            algorithm::Role::Algorithm => Role::Algorithm,
            algorithm::Role::Formatter => Role::Formatter,
            algorithm::Role::DefaultFormatter => Role::DefaultFormatter,
        },
    })
}
