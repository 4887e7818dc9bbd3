//! Runs one source. Its connector delivers to a listener, the listener to a driver, through a spool if the
//! source needs one, and the driver to the streams.

mod clock;
mod driver;
mod listener;
mod pacing;
mod stamper;

use std::sync::Arc;

use contextor_model::connector::{Feed, FeedParts, Recovery};
use contextor_model::plan::{Part, Plan, SourcePlan};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

pub use self::clock::Arrival;
use self::clock::{Clock, ListeningClock};
use self::driver::Driver;
pub use self::listener::Heard;
use self::listener::{Listener, Onward};
use self::pacing::Pacing;
use self::stamper::Stamper;
use crate::checkpoint::{Keeper, SavedSource, Settling};
use crate::edge::Outlets;
use crate::error::{Error, Flow};
use crate::meter::Meter;
use crate::order::Stamp;
use crate::run::{Options, Pools, Stopper};
use crate::spool::{self, Collector, Spool};

/// Many small deliveries may wait, to be spooled together.
const WAITING_MESSAGES: usize = 64;

/// What the sources of one run share.
pub struct Sources<'a> {
    plan: &'a Plan,
    options: Options,
    pools: &'a Pools,
    stopper: Stopper,
    started: Arrival,
    live_rows: watch::Sender<()>,
    /// None if no barriers flow.
    reached: Option<watch::Sender<Vec<Stamp>>>,
}

/// What one source has of its own.
pub struct Fittings {
    /// Among the plan's parts.
    pub place: usize,
    pub meter: Arc<Meter>,
    pub outlets: Outlets,
    pub keeper: Keeper,
    pub identity: Option<String>,
    pub saved: Option<SavedSource>,
    pub spool: Option<Arc<Spool>>,
}

impl<'a> Sources<'a> {
    pub fn new(
        plan: &'a Plan,
        options: Options,
        pools: &'a Pools,
        stopper: Stopper,
        has_barriers: bool,
    ) -> Self {
        let reached = has_barriers.then(|| watch::Sender::new(vec![Stamp::START; plan.parts.len()]));
        let (started, live_rows) = (Arrival::of_run(), watch::Sender::new(()));
        Sources { plan, options, pools, stopper, started, live_rows, reached }
    }

    pub fn spawn(
        &self,
        source: &Arc<SourcePlan>,
        own: Fittings,
        tasks: &mut JoinSet<Flow>,
    ) -> Result<Settling, Error> {
        let Fittings { place, meter, outlets, keeper, identity, saved, spool } = own;
        let (name, is_live, workers) = (source.name.clone(), source.source.is_live(), &self.pools.workers);
        let is_also_live = |other: &usize| {
            is_live && matches!(&self.plan.parts[*other], Part::Source(other) if other.source.is_live())
        };
        let (also_live, paced_by): (Vec<usize>, _) =
            pacing::merged_with(self.plan, place).into_iter().partition(is_also_live);

        let (to_driver, heard) = mpsc::channel(1);
        let onward = match &spool {
            None => Onward::Driver(to_driver),
            Some(spool) => {
                let source_name = name.clone();
                let failed = move |cause| Error::Spool { source_name: source_name.clone(), cause };
                let collector = Collector::new(spool.clone(), &name, workers);
                let reader = spool::Reader::new(spool.clone(), &collector).map_err(&failed)?;
                let reading = reader.run(source.source.clone(), to_driver, self.stopper.watch());
                tasks.spawn_on(async move { Ok(reading.await.map_err(failed)?) }, workers);
                Onward::Spool(collector)
            }
        };
        let saved_clock = saved.as_ref().map(|saved| saved.clock);
        let spooled = spool.as_ref().and_then(|spool| spool.last_arrival);
        let last_arrival = saved_clock.into_iter().chain(spooled).reduce(Arrival::later);
        let listener = Listener {
            plan: source.clone(),
            clock: ListeningClock::new(self.started, last_arrival.filter(|_| is_live), !also_live.is_empty()),
            link: meter.link().clone(),
            onward,
            stop: self.stopper.watch(),
            live_rows: self.live_rows.clone(),
        };
        let gives_messages = source.source.recovery() == Recovery::Spools;
        let (sender, inputs) = mpsc::channel(if gives_messages { WAITING_MESSAGES } else { 1 });
        let settled = watch::Sender::new(None);
        let feed = Feed::new(FeedParts {
            inputs: sender,
            stop: self.stopper.watch(),
            link: meter.link().clone(),
            identity,
            bookmark: saved.as_ref().filter(|_| spool.is_none()).and_then(|saved| saved.bookmark.clone()),
            settled: settled.subscribe(),
        });
        let reading = self.pools.io.spawn(source.source.run(feed));
        tasks.spawn_on(listener.run(inputs, reading, settled.subscribe()), workers);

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
            stopper: self.stopper.clone(),
            options: self.options,
            decoders: workers.metrics().num_workers() + 1,
            place: saved,
        };
        tasks.spawn_on(driver.run(heard), workers);
        Ok(Settling { source: name, settled, spool })
    }
}
