//! One compiled component, from which instances are made.

use std::sync::Arc;

use contextor_model::plugin::{Description, Fault, Instance, Objection, Plugin, Role, Scope, Setup, Shape};
use contextor_model::wording::excerpt;
use wasmtime::component::{HasSelf, InstancePre, Linker};
use xxhash_rust::xxh3::xxh3_64;

use crate::contract::{self, algorithm, migration, partials, state, timers};
use crate::guest::Guest;
use crate::instance::{Cell, Running};
use crate::{Runtime, call, shape, wasi};

pub struct Sandboxed {
    linked: Linked,
    description: Description,
}

/// A component with its imports resolved, and where its exports are.
pub struct Linked {
    pub runtime: Arc<Runtime>,
    pub component: InstancePre<Guest>,
    pub algorithm: algorithm::GuestIndices,
    pub state: Option<state::GuestIndices>,
    pub timers: Option<timers::GuestIndices>,
    pub partials: Option<partials::GuestIndices>,
    pub migration: Option<migration::GuestIndices>,
}

impl Linked {
    fn new(runtime: &Arc<Runtime>, component: &wasmtime::component::Component) -> wasmtime::Result<Self> {
        let mut linker = Linker::new(&runtime.engine);
        contract::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        wasi::link(&mut linker, component)?;
        let component = linker.instantiate_pre(component)?;
        Ok(Linked {
            runtime: runtime.clone(),
            algorithm: algorithm::GuestIndices::new(&component)?,
            state: state::GuestIndices::new(&component).ok(),
            timers: timers::GuestIndices::new(&component).ok(),
            partials: partials::GuestIndices::new(&component).ok(),
            migration: migration::GuestIndices::new(&component).ok(),
            component,
        })
    }
}

impl Sandboxed {
    pub fn load(runtime: &Arc<Runtime>, wasm: &[u8]) -> Result<Self, Fault> {
        let linked = Linked::new(runtime, &runtime.compile(wasm)?)
            .map_err(|error| Fault::Failed(format!("it is not a Contextor plugin: {error:#}")))?;
        let described = Cell::new(&linked, "describe".into(), Vec::new(), None)?
            .call(|exports, store| exports.algorithm.call_describe(store))
            .map_err(|fault| Fault::Failed(format!("`describe` failed: {fault}")))?;
        Ok(Sandboxed { description: checked_description(described, xxh3_64(wasm))?, linked })
    }

    fn instantiate(&self, setup: &Setup) -> Result<Cell, Fault> {
        Cell::new(
            &self.linked,
            setup.node.clone(),
            setup.files.clone(),
            setup.memory_budget.as_ref().map(|it| it.share()),
        )
    }
}

impl Plugin for Sandboxed {
    fn description(&self) -> &Description {
        &self.description
    }

    fn transform_fields(&self, setup: &Setup) -> Result<Result<Shape, Vec<Objection>>, Fault> {
        let answer = self.instantiate(setup)?.call(|exports, store| {
            call::with_setup(setup, |setup| exports.algorithm.call_transform_fields(store, setup))
        })?;
        let shape = match answer {
            Ok(plan) => shape::checked(plan, &self.description, setup).map_err(Fault::Malformed)?,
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
        let mut cell = self.instantiate(setup)?;
        cell.call(|exports, store| {
            call::with_setup(setup, |setup| exports.algorithm.call_prepare(store, setup))
        })?
        .map_err(|message| Fault::Failed(excerpt(&message, shape::LONGEST_MESSAGE)))?;
        Ok(Box::new(Running::new(cell, shape.outputs.clone())))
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
