//! The plugins that are embedded in the binary. Each is compiled when it is first used.

use std::sync::{Arc, OnceLock};

use crate::plugin::{LoadResult, load};
use crate::runtime::Runtime;

/// A component embedded in the binary. With its name and role given here, a search need not compile it.
#[derive(Clone, Copy)]
pub struct BuiltIn {
    pub name: &'static str,
    pub is_formatter: bool,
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

    pub fn load(&self) -> LoadResult {
        // Compiling inside `get_or_init` could deadlock: a waiting compiler thread may pick up this same load.
        self.loaded.get().cloned().unwrap_or_else(|| {
            let result = load(&self.runtime, self.plugin.wasm);
            self.loaded.get_or_init(|| result).clone()
        })
    }
}
