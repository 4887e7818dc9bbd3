//! The plugins that are embedded in the binary. Each is compiled when it is first used.

use std::sync::{Arc, OnceLock};

use contextor_model::plugin::{Description, Fault, Instance, Objection, Plugin, Setup, Shape};
use xxhash_rust::xxh3::xxh3_64;

use crate::plugin::{LoadResult, load};
use crate::runtime::Runtime;

/// A component embedded in the binary. With its name and role given here, a search need not compile it.
#[derive(Clone, Copy)]
pub struct BuiltIn {
    pub name: &'static str,
    pub is_formatter: bool,
    /// Its [`Description`] as JSON, so that a listing need not compile it. May be empty.
    pub description: &'static str,
    pub wasm: &'static [u8],
}

pub struct LazyBuiltIn {
    pub plugin: BuiltIn,
    runtime: Arc<Runtime>,
    loaded: OnceLock<LoadResult>,
}

impl LazyBuiltIn {
    pub fn new(plugin: BuiltIn, runtime: Arc<Runtime>) -> Self {
        LazyBuiltIn { plugin, runtime, loaded: OnceLock::new() }
    }

    /// Returns the plugin without compiling it, if its description is embedded.
    pub fn listed(self: &Arc<Self>) -> LoadResult {
        let Ok(description) = serde_json::from_str(self.plugin.description) else { return self.load() };
        let description = Description { digest: xxh3_64(self.plugin.wasm), ..description };
        Ok(Arc::new(ListedPlugin { built_in: self.clone(), description }))
    }

    pub fn load(&self) -> LoadResult {
        // Compiling inside `get_or_init` could deadlock: a waiting compiler thread may pick up this same load.
        self.loaded.get().cloned().unwrap_or_else(|| {
            let result = load(&self.runtime, self.plugin.wasm);
            self.loaded.get_or_init(|| result).clone()
        })
    }
}

struct ListedPlugin {
    built_in: Arc<LazyBuiltIn>,
    description: Description,
}

impl Plugin for ListedPlugin {
    fn description(&self) -> &Description {
        &self.description
    }

    fn transform_fields(&self, setup: &Setup) -> Result<Result<Shape, Vec<Objection>>, Fault> {
        self.built_in.load()?.transform_fields(setup)
    }

    fn prepare(&self, setup: &Setup, shape: &Shape) -> Result<Box<dyn Instance>, Fault> {
        self.built_in.load()?.prepare(setup, shape)
    }
}
