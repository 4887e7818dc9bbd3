//! One face for the three kinds of plugin, so that there is one driver.

use std::ops::Range;

use crate::contract::NO_TIME;
use crate::plugin::{Parameters, State};
use crate::{
    Batch, Error, MergeablePlugin, Old, Out, Random, Result, Role, Row, RowPlugin, Rows, Setup, Time, Window,
    WindowPlugin,
};

/// `Marker` only keeps the three implementations apart; the compiler infers it.
pub trait Logic<Marker>: Parameters {
    type State: State;
    type Partial: State;

    const INPUT_FAMILY: &str;
    const OUTPUT_FAMILY: &str;
    const ROLE: Role;
    const MERGEABLE: bool = false;

    fn set_up(&mut self, setup: &mut Setup) -> Result<()>;
    fn get_ready(&mut self) -> Result<()>;
    fn take_over(&self, old: Old) -> Result<Self::State>;

    fn take_over_partial(&self, _: Old) -> Result<Self::Partial> {
        Err(Error::new("this plugin is not mergeable"))
    }

    fn on_look_ahead(&mut self, _: Rows) {}

    fn on_batch(&self, _: Batch<Self::State>) {}

    fn on_row(&self, _: &mut Self::State, _: Row, _: &mut Out) -> Result<()> {
        Err(Error::new("this plugin takes windows, not rows"))
    }

    fn on_timer(&self, _: &mut Self::State, _: &mut Out) {}

    fn on_window(&self, _: &mut Self::State, _: Window, _: &mut Out) -> Result<()> {
        Err(Error::new("this plugin takes rows, not windows"))
    }

    fn on_add(&self, _: &mut Self::Partial, _: Row, _: &mut Random) -> Result<()> {
        Err(Error::new("this plugin is not mergeable"))
    }

    fn on_merge(&self, _: &mut Self::Partial, _: &Self::Partial) {}

    fn on_finish(&self, _: &mut Self::State, _: Self::Partial, _: Range<Time>, _: &mut Out) -> Result<()> {
        Err(Error::new("this plugin is not mergeable"))
    }

    fn on_append(&self, _: &mut Self::Partial, _: Row) {}

    fn on_retract(&self, _: &mut Self::Partial, _oldest: usize, _newest: usize) {}

    fn on_report(
        &self,
        _: &mut Self::State,
        _: &mut Self::Partial,
        _: Range<Time>,
        _: &mut Out,
    ) -> Result<()> {
        Err(Error::new("this plugin is not mergeable"))
    }
}

pub struct ByRow;
pub struct ByWindow;
pub struct ByPartial;

impl<P: RowPlugin> Logic<ByRow> for P {
    type State = P::State;
    type Partial = ();

    const INPUT_FAMILY: &str = "row";
    const OUTPUT_FAMILY: &str = <P as RowPlugin>::OUTPUT_FAMILY;
    const ROLE: Role = <P as RowPlugin>::ROLE;

    fn set_up(&mut self, setup: &mut Setup) -> Result<()> {
        self.setup(setup)
    }

    fn get_ready(&mut self) -> Result<()> {
        self.prepare()
    }

    fn take_over(&self, old: Old) -> Result<P::State> {
        self.migrate(old)
    }

    fn on_look_ahead(&mut self, rows: Rows) {
        self.look_ahead(rows);
    }

    fn on_batch(&self, batch: Batch<P::State>) {
        self.batch(batch);
    }

    #[inline(always)]
    fn on_row(&self, state: &mut P::State, row: Row, out: &mut Out) -> Result<()> {
        self.row(state, row, out)
    }

    fn on_timer(&self, state: &mut P::State, out: &mut Out) {
        self.timer(state, out);
    }
}

impl<P: WindowPlugin> Logic<ByWindow> for P {
    type State = P::State;
    type Partial = ();

    const INPUT_FAMILY: &str = <P as WindowPlugin>::INPUT_FAMILY;
    const OUTPUT_FAMILY: &str = <P as WindowPlugin>::OUTPUT_FAMILY;
    const ROLE: Role = <P as WindowPlugin>::ROLE;

    fn set_up(&mut self, setup: &mut Setup) -> Result<()> {
        self.setup(setup)
    }

    fn get_ready(&mut self) -> Result<()> {
        self.prepare()
    }

    fn take_over(&self, old: Old) -> Result<P::State> {
        self.migrate(old)
    }

    fn on_window(&self, state: &mut P::State, window: Window, out: &mut Out) -> Result<()> {
        self.window(state, window, out)
    }
}

impl<P: MergeablePlugin> Logic<ByPartial> for P {
    type State = P::State;
    type Partial = P::Partial;

    const INPUT_FAMILY: &str = "window";
    const OUTPUT_FAMILY: &str = "row";
    const ROLE: Role = Role::Algorithm;
    const MERGEABLE: bool = true;

    fn set_up(&mut self, setup: &mut Setup) -> Result<()> {
        self.setup(setup)
    }

    fn get_ready(&mut self) -> Result<()> {
        self.prepare()
    }

    fn take_over(&self, old: Old) -> Result<P::State> {
        self.migrate(old)
    }

    fn take_over_partial(&self, old: Old) -> Result<P::Partial> {
        self.migrate_partial(old)
    }

    fn on_window(&self, state: &mut P::State, window: Window, out: &mut Out) -> Result<()> {
        let mut whole = P::Partial::default();
        let mut unseeded = Random::default();
        let random = out.fittings.generators.get_mut(out.slot).unwrap_or(&mut unseeded);
        window.rows().try_for_each(|row| self.add(&mut whole, row, random))?;
        self.on_finish(state, whole, window.bounds(), out)
    }

    #[inline(always)]
    fn on_add(&self, partial: &mut P::Partial, row: Row, random: &mut Random) -> Result<()> {
        self.add(partial, row, random)
    }

    fn on_merge(&self, partial: &mut P::Partial, later: &P::Partial) {
        self.merge(partial, later);
    }

    fn on_finish(
        &self,
        state: &mut P::State,
        whole: P::Partial,
        bounds: Range<Time>,
        out: &mut Out,
    ) -> Result<()> {
        if bounds.end.0 == NO_TIME {
            self.carry_over(state, whole);
            return Ok(());
        }
        self.finish(state, whole, bounds, out)
    }

    fn on_append(&self, window: &mut P::Partial, row: Row) {
        self.append(window, row);
    }

    fn on_retract(&self, window: &mut P::Partial, oldest: usize, newest: usize) {
        self.retract(window, oldest, newest);
    }

    fn on_report(
        &self,
        state: &mut P::State,
        window: &mut P::Partial,
        bounds: Range<Time>,
        out: &mut Out,
    ) -> Result<()> {
        self.report(state, window, bounds, out)
    }
}
