//! The three kinds of plugin. Implement one, and name the type in [`export!`](crate::export).

use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Batch, Error, Old, Out, Parameter, Random, Result, Row, Rows, Setup, Time, Window};

pub type Role = crate::contract::algorithm::Role;

/// A [`params`](crate::params) struct.
pub trait Parameters: Parameter + DeserializeOwned + JsonSchema + 'static {}
impl<T: Parameter + DeserializeOwned + JsonSchema + 'static> Parameters for T {}

/// A [`state`](crate::state) struct, or any standard type.
pub trait State: Default + Serialize + DeserializeOwned + 'static {}
impl<T: Default + Serialize + DeserializeOwned + 'static> State for T {}

/// Handles one row at a time.
pub trait RowPlugin: Parameters {
    /// Kept for each key. `()` makes the plugin stateless.
    type State: State;

    const OUTPUT_FAMILY: &str = "row";
    const ROLE: Role = Role::Algorithm;

    /// Checks the parameters, and declares whatever they do not. It runs at `check` too.
    fn setup(&mut self, _setup: &mut Setup) -> Result<()> {
        Ok(())
    }

    /// Costly preparation that `check` can do without.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Sees each batch before [`Self::row`] does, for work that is faster a column at a time. Nothing that
    /// it computes for one row may depend on another.
    fn look_ahead(&mut self, _rows: Rows) {}

    /// Unless it says otherwise through `out`, the row goes on with whatever was set. An error sends it to
    /// the node's `.errors`; fail before changing the state.
    fn row(&self, state: &mut Self::State, row: Row, out: &mut Out) -> Result<()>;

    /// A faster way through many rows, for a plugin that only adds one field or only chooses rows. It must give the
    /// results that [`Self::row`] would: a trial compares the two. If it leaves `batch` unused, the rows go to `row`.
    ///
    /// A plugin with timers, with separate inputs, or with an output that does not carry the input's row is never
    /// offered a batch.
    fn batch(&self, _batch: Batch<Self::State>) {}

    /// The key's timer has fired. See [`Setup::use_timers`].
    fn timer(&self, _state: &mut Self::State, _out: &mut Out) {}

    /// Takes over a key's state from a version whose `State` had another layout. Its timer and its
    /// random numbers carry over.
    fn migrate(&self, old: Old) -> Result<Self::State> {
        old.refuse("migrate")
    }
}

/// Handles one window at a time, with all its rows at hand.
pub trait WindowPlugin: Parameters {
    /// Kept for each key, from one window to the next.
    type State: State;

    const INPUT_FAMILY: &str = "window";
    const OUTPUT_FAMILY: &str = "row";
    const ROLE: Role = Role::Algorithm;

    /// Checks the parameters, and declares whatever they do not. It runs at `check` too.
    fn setup(&mut self, _setup: &mut Setup) -> Result<()> {
        Ok(())
    }

    /// Costly preparation that `check` can do without.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// The host adds the key, `window_start` and `window_end` to each result.
    fn window(&self, state: &mut Self::State, window: Window, out: &mut Out) -> Result<()>;

    /// Takes over a key's state from a version whose `State` had another layout. Its random numbers
    /// carry over.
    fn migrate(&self, old: Old) -> Result<Self::State> {
        old.refuse("migrate")
    }
}

/// A window plugin whose result can be built from partial results. Its windows keep no rows, and a result
/// costs the same however long the window is.
pub trait MergeablePlugin: Parameters {
    /// Kept for each key, from one window to the next.
    type State: State;

    /// What is known about some rows. The default is what is known about none.
    type Partial: State;

    /// Checks the parameters, and declares whatever they do not. It runs at `check` too.
    fn setup(&mut self, _setup: &mut Setup) -> Result<()> {
        Ok(())
    }

    /// Costly preparation that `check` can do without.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Rows come in order of arrival, which may not be that of their times. An error sets aside every window
    /// that holds the row.
    fn add(&self, partial: &mut Self::Partial, row: Row, random: &mut Random) -> Result<()>;

    /// Must be associative.
    fn merge(&self, partial: &mut Self::Partial, later: &Self::Partial);

    /// The host adds the key, `window_start` and `window_end` to each result.
    fn finish(
        &self,
        state: &mut Self::State,
        whole: Self::Partial,
        bounds: Range<Time>,
        out: &mut Out,
    ) -> Result<()>;

    /// For a plugin with `time_weighted`: rows that are in no window, or too late for theirs, whose values stand in the
    /// windows to come.
    ///
    /// Such a plugin gets each key's rows in order of time, and [`Self::finish`] also for windows without rows. Where
    /// the input ends within a window, `bounds` end there.
    fn carry_over(&self, _state: &mut Self::State, _rows: Self::Partial) {}

    /// For a plugin with `retracts` that has called [`Setup::not_mergeable`]: adds a row at the end of a window's rows.
    ///
    /// Where windows overlap, the host may then keep one `window` for each key, and send only the rows that enter it.
    /// The host may also go back to whole windows at any time, so both ways must give the same results.
    fn append(&self, _window: &mut Self::Partial, _row: Row) {}

    /// Removes the `oldest` first and the `newest` last of the rows that [`Self::append`] has added.
    fn retract(&self, _window: &mut Self::Partial, _oldest: usize, _newest: usize) {}

    /// As [`Self::finish`], for the rows that [`Self::append`] has added. The rows stay for the key's next window.
    fn report(
        &self,
        _state: &mut Self::State,
        _window: &mut Self::Partial,
        _bounds: Range<Time>,
        _out: &mut Out,
    ) -> Result<()> {
        Err(Error::new("a plugin with `retracts` needs `append`, `retract` and `report`"))
    }

    /// Takes over a key's state from a version whose `State` had another layout. Its random numbers
    /// carry over.
    fn migrate(&self, old: Old) -> Result<Self::State> {
        old.refuse("migrate")
    }

    /// Takes over a part of an open window from a version whose `Partial` had another layout.
    fn migrate_partial(&self, old: Old) -> Result<Self::Partial> {
        old.refuse("migrate_partial")
    }
}
