//! The wasmtime engine that all plugins share, with its limits and its cache.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use contextor_model::plugin::Fault;
use wasmtime::component::Component;
use wasmtime::{Config, Engine, ProfilingStrategy};

use crate::cache::ComponentCache;

/// How often a running plugin is checked for a timeout.
const TICK: Duration = Duration::from_millis(100);
/// A component above this size, such as one that holds an interpreter, takes seconds to compile.
const SLOW_TO_COMPILE_BYTES: usize = 4_000_000;

/// What each instance of a plugin may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory_megabytes: usize,
    pub seconds_per_call: u64,
}

impl Limits {
    pub(crate) fn memory_bytes(self) -> usize {
        self.memory_megabytes.saturating_mul(1 << 20)
    }

    pub(crate) fn ticks_per_call(self) -> u64 {
        // One more tick, as the call may begin just before a tick.
        self.seconds_per_call.min(u32::MAX.into()) * (1000 / TICK.as_millis() as u64) + 1
    }
}

/// The compiler and the settings that all plugins share.
pub struct Runtime {
    pub(crate) engine: Engine,
    pub(crate) limits: Limits,
    cache: Option<ComponentCache>,
    pub(crate) on_long_call: fn(),
}

impl Runtime {
    /// Compiled plugins are kept in the folder `cache`, unless other users can write to it. Once a call has run for
    /// 0.1 to 0.2 seconds, `on_long_call` is called on the call's own thread, once.
    pub fn new(limits: Limits, cache: Option<PathBuf>, on_long_call: fn()) -> Result<Arc<Self>, Fault> {
        let mut config = Config::new();
        config.epoch_interruption(true).concurrency_support(false).relaxed_simd_deterministic(true);
        config.wasm_backtrace_max_frames(None);
        if std::env::var_os("CONTEXTOR_PERF_MAP").is_some() {
            config.profiler(ProfilingStrategy::PerfMap);
        }
        let engine = Engine::new(&config).map_err(|error| Fault::Failed(format!("{error:#}")))?;
        let ticking = engine.weak();
        let ticker = thread::Builder::new().name("plugin-clock".into()).spawn(move || {
            while ticking.upgrade().inspect(Engine::increment_epoch).is_some() {
                thread::sleep(TICK);
            }
        });
        ticker.map_err(|error| Fault::Failed(format!("cannot start a thread: {error}")))?;
        Ok(Arc::new(Runtime { engine, limits, cache: cache.map(ComponentCache::at), on_long_call }))
    }

    pub(crate) fn compile(&self, wasm: &[u8]) -> Result<Component, Fault> {
        let refusal = match wasm {
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Some("it is a core module; build it for wasm32-wasip2"),
            [0, b'a', b's', b'm', ..] => None,
            _ => Some("it is not WebAssembly"),
        };
        if let Some(refusal) = refusal {
            return Err(Fault::Failed(refusal.into()));
        }
        let entry = self.cache.as_ref().and_then(|cache| cache.entry(&self.engine, wasm));
        if let Some(component) = entry.as_ref().and_then(|entry| entry.load(&self.engine)) {
            return Ok(component);
        }
        if wasm.len() > SLOW_TO_COMPILE_BYTES {
            let once = if entry.is_some() { "; later runs will not wait" } else { "" };
            tracing::info!("Compiling a plugin of {} MB for this machine{once}", wasm.len() / 1_000_000);
        }
        let component = Component::from_binary(&self.engine, wasm)
            .map_err(|error| Fault::Failed(format!("it is not a valid component: {}", error.root_cause())))?;
        if let Some(Err(error)) = entry.map(|entry| entry.store(&component)) {
            tracing::debug!("a compiled plugin was not cached: {error}");
        }
        Ok(component)
    }
}
