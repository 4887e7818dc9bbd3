//! The plugin contract in the host's terms; `wit/plugin.wit` says what each part means. Whatever these traits
//! return has been checked: lengths agree, indices are in range, and columns have their declared types.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;
use serde::{Deserialize, Serialize};

use crate::memory_budget::{Exhausted, MemoryBudget};
use crate::{Field, Kind};

pub const ROW_FAMILY: &str = "row";
pub const WINDOW_FAMILY: &str = "window";

/// In an answer's `times` and `fired`: the row has no time of its own.
pub const NO_TIME: i64 = i64::MIN;
pub const NO_TIMER: i64 = i64::MAX;

/// The plugins that a topology may use.
pub trait Catalog: Send + Sync {
    fn names(&self) -> Vec<String>;
    /// `wanted` is `NAME` or `NAME@VERSION`.
    fn find(&self, wanted: &str) -> Option<Result<Arc<dyn Plugin>, Fault>>;
    /// For messages: each installed version of that plugin, and where it is.
    fn versions(&self, name: &str) -> Vec<String>;
    fn formatters(&self) -> Vec<Arc<dyn Plugin>>;
    /// The files that could not be loaded, and why.
    fn refused(&self) -> Vec<(PathBuf, Fault)>;
}

pub trait Plugin: Send + Sync {
    fn description(&self) -> &Description;
    fn transform_fields(&self, setup: &Setup) -> Result<Result<Shape, Vec<Objection>>, Fault>;
    fn prepare(&self, setup: &Setup, shape: &Shape) -> Result<Box<dyn Instance>, Fault>;
}

/// The seed of the secure random bytes that a plugin draws in one call.
pub type RandomSeed = [u8; 32];

pub trait Instance: Send {
    /// Turns the plugin's log off while calls are replayed to rebuild its state.
    fn mute(&mut self, is_muted: bool);
    /// None if the last call drew no random bytes.
    fn last_random_seed(&self) -> Option<RandomSeed>;
    /// The next call repeats an earlier one, and gets the same random bytes.
    fn reuse_random_seed(&mut self, seed: RandomSeed);

    fn memory_bytes(&self) -> usize;

    fn execute(&mut self, call: &Call<'_>) -> Result<Answer, Fault>;

    fn open(&mut self, slots: &[u32], seeds: &[u64]) -> Result<(), Fault>;
    fn export_slots(&mut self, slots: &[u32]) -> Result<States, Fault>;
    fn import_slots(&mut self, slots: &[u32], states: &States) -> Result<(), Fault>;

    fn execute_timed(&mut self, call: &Call<'_>, clocks: &[i64], arrivals: &[i64]) -> Result<Answer, Fault>;
    fn wake(&mut self, slots: &[u32], clocks: &[i64]) -> Result<Answer, Fault>;

    fn fold(&mut self, rows: &Call<'_>, steps: &Steps, windows: &Finished<'_>) -> Result<Answer, Fault>;
    fn export_partials(&mut self, handles: &[u32]) -> Result<States, Fault>;
    fn import_partials(&mut self, handles: &[u32], partials: &States) -> Result<(), Fault>;

    /// Converts states that were saved under `signature` for this instance to import, or says why it cannot.
    fn migrate(
        &mut self,
        signature: &str,
        what: Saved,
        states: &States,
    ) -> Result<Result<States, String>, Fault>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    Slots,
    Partials,
}

/// A plugin broke, or broke the contract. Its instance is of no further use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it needs more than its {megabytes} MB of memory")]
    OutOfMemory { megabytes: usize },
    /// No row is to blame for this.
    #[error(transparent)]
    Exhausted(#[from] Exhausted),
    #[error("one call took more than {seconds} s")]
    TimedOut { seconds: u64 },
    #[error("its answer breaks the contract: {0}")]
    Malformed(String),
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub version: String,
    /// A hash of the component's bytes.
    #[serde(skip)]
    pub digest: u64,
    pub summary: String,
    pub details: String,
    pub parameters: serde_json::Value,
    pub input_family: String,
    pub output_family: String,
    pub role: Role,
}

/// Keywords at the top of a plugin's parameter schema, for [`Description::says`].
pub mod keyword {
    /// The rows that the plugin makes of a window have times of their own.
    pub const KEEPS_TIMES: &str = "x-keeps-times";
    /// The plugin's timers only bring results forward while a key is quiet, so they run only on a live stream.
    pub const LIVE_TIMERS: &str = "x-live-timers";
    /// The plugin migrates state that was saved for other fields.
    pub const MIGRATES_FIELDS: &str = "x-migrates-fields";
    /// Where the plugin is not mergeable, it can keep a window's rows, and be told which rows enter and leave.
    pub const RETRACTS: &str = "x-retracts";
    /// The plugin can tell a whole file from a part of one, so a run may swap when one of its files changes.
    pub const WATCHES_FILES: &str = "x-watches-files";
}

impl Description {
    pub fn says(&self, keyword: &str) -> bool {
        self.parameters[keyword] == true
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Algorithm,
    Formatter,
    DefaultFormatter,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    /// Labels the plugin's log lines.
    pub node: String,
    pub parameters: serde_json::Value,
    pub inputs: Vec<TableSchema>,
    pub key: Vec<Field>,
    pub files: Vec<GrantedFile>,
    /// The budget that all the instances' memory counts against, beside each instance's own limit.
    pub memory_budget: Option<MemoryBudget>,
}

/// A file that the plugin may read.
#[derive(Clone, Debug, PartialEq)]
pub struct GrantedFile {
    /// As a parameter spells it.
    pub spelled: String,
    pub path: PathBuf,
    /// Only for a watched file: its bytes at the first reading. Every instance of one plan gets these, whatever becomes
    /// of the file, and a plan with other bytes has a changed node.
    pub snapshot: Option<Arc<OnceLock<Vec<u8>>>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableSchema {
    pub name: String,
    pub fields: Vec<Field>,
    /// The field that gave the rows their time, if it is still there.
    pub time: Option<String>,
}

/// Why a plugin refuses a setup.
#[derive(Clone, Debug)]
pub struct Objection {
    pub parameter: Option<String>,
    pub unknown_field: Option<String>,
    pub message: String,
}

/// What a plugin reads and emits under one setup.
#[derive(Clone, Debug)]
pub struct Shape {
    pub reads: Vec<Vec<usize>>,
    pub outputs: Vec<Output>,
    pub scope: Scope,
    pub timers: bool,
    pub mergeable: bool,
    pub state_signature: String,
    /// The memory that the plugin took to check this setup, as for a table that it loads.
    pub setup_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Stateless,
    Keyed,
    Global,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub name: String,
    pub stands_alone: bool,
    /// The output has windows, not rows.
    pub windowed: bool,
    pub tables: Vec<OutputTable>,
}

#[derive(Clone, Debug)]
pub struct OutputTable {
    pub name: String,
    pub fields: Vec<OutputField>,
}

#[derive(Clone, Debug)]
pub struct OutputField {
    pub name: String,
    pub kind: Kind,
    pub carried: Option<usize>,
}

pub struct Call<'a> {
    pub slots: &'a [u32],
    pub tables: Vec<CallTable<'a>>,
    pub layout: Layout<'a>,
}

pub struct CallTable<'a> {
    pub times: &'a [i64],
    pub columns: Vec<&'a ArrayRef>,
}

pub enum Layout<'a> {
    Rows,
    Mixed(&'a [u32]),
    /// For each table, every window's first row and the row after its last.
    Windows {
        starts: &'a [i64],
        ends: &'a [i64],
        ranges: Vec<(&'a [u32], &'a [u32])>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Operation {
    Add,
    Merge,
    Finish,
    Drop,
    /// This and the following operations are for a plugin with [`keyword::RETRACTS`].
    Append,
    RetractOldest,
    RetractNewest,
    Report,
}

#[derive(Debug, Default)]
pub struct Steps {
    pub operations: Vec<u8>,
    pub handles: Vec<u32>,
    pub operands: Vec<u32>,
}

impl Steps {
    #[inline]
    pub fn push(&mut self, operation: Operation, handle: u32, operand: u32) {
        self.operations.push(operation as u8);
        self.handles.push(handle);
        self.operands.push(operand);
    }

    /// Each operation, with its handle and its operand.
    pub fn iter(&self) -> impl Iterator<Item = (Operation, u32, u32)> {
        use Operation::{Add, Append, Drop, Finish, Merge, Report, RetractNewest, RetractOldest};
        const ALL: [Operation; 8] = [Add, Merge, Finish, Drop, Append, RetractOldest, RetractNewest, Report];
        (0..self.handles.len())
            .map(|at| (ALL[usize::from(self.operations[at])], self.handles[at], self.operands[at]))
    }
}

pub struct Finished<'a> {
    pub slots: &'a [u32],
    pub starts: &'a [i64],
    pub ends: &'a [i64],
}

#[derive(Debug)]
pub struct Answer {
    /// How many of the call's items, from the first, this answers: at least one row, or all windows.
    pub handled: usize,
    /// The last handled item has more rows to give, and is to be sent again.
    pub is_unfinished: bool,
    pub outputs: Vec<Emitted>,
    pub failures: Vec<Failure>,
    /// For each item, its slot's timer. Empty unless the call was timed.
    pub pending: Vec<i64>,
}

impl Answer {
    /// How many items are not to be sent again.
    pub fn finished(&self) -> usize {
        self.handled - usize::from(self.is_unfinished)
    }
}

#[derive(Debug)]
pub struct Emitted {
    /// For each emitted row, the item that caused it. None if each item gave exactly one row.
    pub causes: Option<Vec<u32>>,
    pub fired: Vec<i64>,
    pub tables: Vec<EmittedTable>,
}

#[derive(Debug)]
pub struct EmittedTable {
    pub times: Vec<i64>,
    pub columns: Vec<ArrayRef>,
    /// Where each window's rows end. Empty for an output of rows.
    pub ends: Vec<u32>,
}

#[derive(Debug)]
pub struct Failure {
    pub item: u32,
    pub message: String,
}

/// Saved states, end to end, since there may be millions of small ones.
#[derive(Clone)]
pub struct States {
    /// Starts at 0, and has one entry more than there are states.
    offsets: Vec<u32>,
    bytes: Vec<u8>,
}

impl States {
    /// None unless the offsets rise from 0 within the bytes.
    pub fn new(offsets: Vec<u32>, bytes: Vec<u8>) -> Option<Self> {
        let fits =
            offsets.first() == Some(&0) && offsets.last().is_some_and(|end| *end as usize <= bytes.len());
        (fits && offsets.is_sorted()).then_some(States { offsets, bytes })
    }

    pub fn parts(&self) -> (&[u32], &[u8]) {
        (&self.offsets, &self.bytes)
    }

    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.offsets.windows(2).map(|span| &self.bytes[span[0] as usize..span[1] as usize])
    }

    /// The bytes of memory that the states take.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.offsets[..])
    }
}

impl<State: AsRef<[u8]>> FromIterator<State> for States {
    fn from_iter<All: IntoIterator<Item = State>>(all: All) -> Self {
        let mut states = States { offsets: vec![0], bytes: Vec::new() };
        for state in all {
            states.bytes.extend_from_slice(state.as_ref());
            states.offsets.push(states.bytes.len().try_into().unwrap_or(u32::MAX));
        }
        states
    }
}
