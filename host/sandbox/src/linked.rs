//! Links a component to the host's functions, and finds the interfaces that it exports.

use std::sync::Arc;

use wasmtime::component::{Component, HasSelf, InstancePre, Linker};

use crate::contract::{self, algorithm, migration, partials, state, timers};
use crate::host_state::HostState;
use crate::runtime::Runtime;
use crate::wasi;

pub struct LinkedComponent {
    pub runtime: Arc<Runtime>,
    pub component: InstancePre<HostState>,
    pub algorithm: algorithm::GuestIndices,
    pub state: Option<state::GuestIndices>,
    pub timers: Option<timers::GuestIndices>,
    pub partials: Option<partials::GuestIndices>,
    pub migration: Option<migration::GuestIndices>,
}

impl LinkedComponent {
    pub fn new(runtime: &Arc<Runtime>, component: &Component) -> wasmtime::Result<Self> {
        let mut linker = Linker::new(&runtime.engine);
        contract::Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
        wasi::link(&mut linker, component)?;
        let component = linker.instantiate_pre(component)?;
        Ok(LinkedComponent {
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
