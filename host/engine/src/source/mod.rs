//! Runs one source. Its connector delivers to a listener, the listener to a driver, through a spool if the
//! source needs one, and the driver to the streams.

mod clock;
mod driver;
mod intake;
mod listener;
mod pacing;
mod stamper;

use std::sync::Arc;

use contextor_model::plan::{Part, Plan, SourcePlan};
use tokio::sync::watch;

pub use self::clock::Arrival;
use self::clock::{Clock, ListeningClock};
use self::driver::Driver;
pub use self::driver::HaltedSource;
use self::intake::Beginning;
pub use self::intake::Intake;
pub use self::listener::{Content, Heard};
pub use self::pacing::Pacing;
use self::stamper::Stamper;
use crate::checkpoint::{Keeper, SavedSource};
use crate::edge::Outlets;
use crate::error::Error;
use crate::order::Stamp;
use crate::run::Run;
use crate::spool::Spool;

/// What the sources of one plan share.
pub struct Sources<'a> {
    plan: &'a Plan,
    started: Arrival,
    /// None if no barriers flow.
    reached: Option<watch::Sender<Vec<Stamp>>>,
}

/// What one source has of its own.
pub struct Fittings {
    /// Among the plan's parts.
    pub place: usize,
    pub outlets: Outlets,
    pub keeper: Keeper,
    pub identity: Option<String>,
    pub saved: Option<SavedSource>,
    pub spool: Option<Arc<Spool>>,
    /// If its intake is running already.
    pub halted: Option<HaltedSource>,
}

impl<'a> Sources<'a> {
    pub fn new(plan: &'a Plan, has_barriers: bool) -> Self {
        let reached = has_barriers.then(|| pacing::at_start(plan));
        Sources { plan, started: Arrival::of_run(), reached }
    }

    pub fn pacing_for_sink(&self, place: usize) -> Option<Pacing> {
        self.reached.clone().map(|reached| Pacing::new(reached, place, Vec::new()))
    }

    pub fn spawn(&self, run: &mut Run, source: &Arc<SourcePlan>, own: Fittings) -> Result<(), Error> {
        let Fittings { place, outlets, keeper, identity, saved, spool, halted } = own;
        let (meter, is_live) = (run.meters[place].clone(), source.source.is_live());
        let is_also_live = |other: &usize| {
            is_live && matches!(&self.plan.parts[*other], Part::Source(other) if other.source.is_live())
        };
        let (also_live, paced_by): (Vec<usize>, _) =
            pacing::merged_with(self.plan, place).into_iter().partition(is_also_live);
        let saved_clock = saved.as_ref().map(|saved| saved.clock);
        let spooled = spool.as_ref().and_then(|spool| spool.last_arrival);

        let heard = match halted {
            Some(halted) => halted.heard,
            None => {
                let last_arrival =
                    saved_clock.into_iter().chain(spooled).reduce(Arrival::later).filter(|_| is_live);
                let beginning = Beginning {
                    meter: meter.clone(),
                    clock: ListeningClock::new(self.started, last_arrival, !also_live.is_empty()),
                    identity,
                    bookmark: saved
                        .as_ref()
                        .filter(|_| spool.is_none())
                        .and_then(|saved| saved.bookmark.clone()),
                    spool,
                };
                let (intake, heard) = Intake::start(run, source, beginning)?;
                run.intakes.insert(source.name.clone(), intake);
                Some(heard)
            }
        };
        // Rows that were spooled before the first checkpoint keep their arrival too.
        let first_clock = saved_clock.or(spooled.map(|_| Arrival::EARLIEST));
        let clock = Clock::new(is_live, source.time.is_some(), self.started, first_clock);
        let saved = saved.unwrap_or(SavedSource { bookmark: None, clock: clock.saved(), count: 0, sent: 0 });
        let driver = Driver {
            stamper: Stamper::new(source.clone(), meter, clock, place, saved.count),
            outlets,
            keeper,
            pacing: match &self.reached {
                Some(reached) => Pacing::new(reached.clone(), place, paced_by),
                None => Pacing::new(watch::Sender::new(Vec::new()), place, Vec::new()),
            },
            stopper: run.stopper(),
            options: run.options,
            decoders: run.pools.workers.metrics().num_workers() + 1,
            place: saved,
        };
        run.tasks.spawn_on(driver.run(heard), &run.pools.workers);
        Ok(())
    }
}
