//! How one stream reaches one reader.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::wording::counted;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Edge {
    /// None leaves the choice to the engine: by key for a node that keeps state, and else evenly.
    pub grouping: Option<Grouping>,
    pub buffer: Option<Buffer>,
}

/// Which of a node's tasks gets a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// Each task in turn.
    Shuffle,
    Fields,
    /// The less loaded of the two tasks that the key picks.
    PartialKey,
    /// Every task or, for a node that keeps state, every key.
    All,
    /// The first task.
    Global,
    /// The task whose index, from 0, is in this int field.
    Direct(String),
    /// As `Direct`, modulo the number of tasks.
    Custom(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub rows: usize,
    pub overflow: Overflow,
    /// The most that [`Overflow::Spill`] puts on disk.
    pub spill_bytes: u64,
}

/// What happens to a row that finds the buffer full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Overflow {
    #[default]
    Block,
    DropHead,
    DropTail,
    DropNew,
    DropBuffer,
    Spill,
}

impl Grouping {
    /// Whether the rows of one key may reach several tasks.
    pub fn splits_keys(&self) -> bool {
        !matches!(self, Grouping::Fields | Grouping::Global)
    }

    /// Whether each task can pre-aggregate its share of a window, for a later step to combine.
    pub fn spreads(&self) -> bool {
        matches!(self, Grouping::Shuffle | Grouping::PartialKey)
    }
}

impl Overflow {
    pub fn drops(self) -> bool {
        !matches!(self, Overflow::Block | Overflow::Spill)
    }
}

impl Edge {
    /// Whether the sender never waits for the reader, unless the disk is full.
    pub fn is_loose(&self) -> bool {
        self.buffer.is_some_and(|buffer| buffer.overflow != Overflow::Block)
    }
}

impl fmt::Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Grouping::Shuffle => "shuffle",
            Grouping::Fields => "fields",
            Grouping::PartialKey => "partial-key",
            Grouping::All => "all",
            Grouping::Global => "global",
            Grouping::Direct(_) => "direct",
            Grouping::Custom(_) => "custom",
        })
    }
}

impl fmt::Display for Overflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Overflow::Block => "block",
            Overflow::DropHead => "drop-head",
            Overflow::DropTail => "drop-tail",
            Overflow::DropNew => "drop-new",
            Overflow::DropBuffer => "drop-buffer",
            Overflow::Spill => "spill",
        })
    }
}

/// Empty for an edge with no grouping and no buffer.
impl fmt::Display for Edge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let buffer =
            self.buffer.map(|it| format!("buffer of {}, {}", counted(it.rows as u64, "row"), it.overflow));
        let parts: Vec<String> = self.grouping.iter().map(Grouping::to_string).chain(buffer).collect();
        f.write_str(&parts.join("; "))
    }
}
