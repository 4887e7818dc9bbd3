//! What the host keeps for one instance: its memory budget, its log, its file grants and its random bytes.

use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use cap_std::fs::Dir;
use contextor_model::memory_budget::Reservation;
use contextor_model::plugin::{Fault, GrantedFile};
use contextor_model::wording::excerpt;
use wasmtime::ResourceLimiter;

use crate::contract::{host, wire};
use crate::random::RandomSource;
use crate::runtime::Limits;

const LOG_LINES_PER_SECOND: u32 = 100;
const MAX_LOG_LINE_LENGTH: usize = 2000;
const MAX_PRINTED_BYTES: usize = 8192;

pub struct HostState {
    node: String,
    files: Vec<GrantedFile>,
    limits: Limits,
    pub bytes_used: usize,
    reservation: Option<Reservation>,
    /// The plugin's standard output and error during this call. After a panic, they hold the panic's message.
    printed: Vec<u8>,
    log_period: (Instant, u32),
    pub random: RandomSource,
    pub is_muted: bool,
    pub is_in_long_call: bool,
}

impl HostState {
    pub fn new(
        node: String,
        files: Vec<GrantedFile>,
        limits: Limits,
        reservation: Option<Reservation>,
    ) -> Self {
        HostState {
            node,
            files,
            limits,
            bytes_used: 0,
            reservation,
            printed: Vec::new(),
            log_period: (Instant::now(), 0),
            random: RandomSource::default(),
            is_muted: false,
            is_in_long_call: false,
        }
    }

    /// Keeps the end, where a panic's message would be.
    pub fn print(&mut self, bytes: impl Iterator<Item = u8>) {
        self.printed.extend(bytes);
        self.printed.drain(..self.printed.len().saturating_sub(MAX_PRINTED_BYTES));
    }

    pub fn log_what_was_printed(&mut self) {
        for line in String::from_utf8_lossy(&std::mem::take(&mut self.printed)).lines() {
            host::Host::log(self, host::Level::Info, line.into());
        }
    }

    /// Turns a trap into a fault, with the plugin's own panic message or exception if it printed one.
    pub fn explain(&mut self, error: &wasmtime::Error) -> Fault {
        let printed = String::from_utf8_lossy(&self.printed);
        if let Some((_, exception)) = printed.rsplit_once("\nuncaught exception: ") {
            return Fault::Failed(excerpt(
                &format!("it raised {}", exception.trim_end()),
                MAX_LOG_LINE_LENGTH,
            ));
        }
        let panic = printed.rfind("panicked at ").map(|start| {
            let lines = printed[start..].lines().filter(|line| !line.starts_with("note: run with"));
            format!("it {}", lines.collect::<Vec<_>>().join(" "))
        });
        match (error.downcast_ref::<Fault>(), panic) {
            (Some(fault), _) => fault.clone(),
            (_, Some(panic)) => Fault::Failed(excerpt(&panic, MAX_LOG_LINE_LENGTH)),
            _ => Fault::Failed(excerpt(format!("{error:#} {printed}").trim(), MAX_LOG_LINE_LENGTH)),
        }
    }

    /// The limit is on the sum of all memories and tables, as a component may have several.
    fn grow(&mut self, more_bytes: usize) -> wasmtime::Result<bool> {
        self.bytes_used = self.bytes_used.saturating_add(more_bytes);
        if self.bytes_used > self.limits.memory_bytes() {
            return Err(Fault::OutOfMemory { megabytes: self.limits.memory_megabytes }.into());
        }
        if let Some(reservation) = &mut self.reservation {
            reservation.grow(more_bytes as u64).map_err(Fault::from)?;
        }
        Ok(true)
    }

    fn read_granted(&self, path: &Path) -> std::io::Result<Vec<u8>> {
        // The user named this file, so links to it are followed. The path that the plugin passed is never opened.
        let path = path.canonicalize()?;
        let folder = Dir::open_ambient_dir(path.parent().unwrap_or(&path), cap_std::ambient_authority())?;
        let name = path.file_name().unwrap_or_default();
        let metadata = folder.metadata(name)?;
        if !metadata.is_file() {
            return Err(std::io::Error::other("it is not an ordinary file"));
        }
        if metadata.len() > self.limits.memory_bytes() as u64 {
            return Err(std::io::Error::other("it is larger than the plugin's memory"));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        folder.open(name)?.take(metadata.len()).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl ResourceLimiter for HostState {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        200
    }

    fn tables(&self) -> usize {
        200
    }

    /// Each memory reserves 4 GiB of address space.
    fn memories(&self) -> usize {
        4
    }
}

impl wire::Host for HostState {}

impl host::Host for HostState {
    fn log(&mut self, level: host::Level, message: String) {
        if self.is_muted {
            return;
        }
        let (since, lines) = &mut self.log_period;
        if since.elapsed() > Duration::from_secs(1) {
            (*since, *lines) = (Instant::now(), 0);
        }
        *lines = lines.saturating_add(1);
        let node = &self.node;
        if *lines > LOG_LINES_PER_SECOND {
            if *lines == LOG_LINES_PER_SECOND + 1 {
                tracing::warn!(
                    "{node}: more than {LOG_LINES_PER_SECOND} log lines a second; the rest are left out"
                );
            }
            return;
        }
        let message = excerpt(&message, MAX_LOG_LINE_LENGTH);
        match level {
            host::Level::Debug => tracing::debug!("{node}: {message}"),
            host::Level::Info => tracing::info!("{node}: {message}"),
            host::Level::Warn => tracing::warn!("{node}: {message}"),
        }
    }

    fn read_file(&mut self, spelled: String) -> Result<Vec<u8>, String> {
        let Some(GrantedFile { path, snapshot, .. }) = self.files.iter().find(|it| it.spelled == spelled)
        else {
            return Err(format!("cannot read {spelled}: no parameter of the node names that file"));
        };
        if let Some(bytes) = snapshot.as_ref().and_then(|snapshot| snapshot.get()) {
            return Ok(bytes.clone());
        }
        let bytes =
            self.read_granted(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok(match snapshot {
            Some(snapshot) => snapshot.get_or_init(|| bytes).clone(),
            None => bytes,
        })
    }
}
