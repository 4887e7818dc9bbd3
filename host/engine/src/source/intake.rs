//! The part of a source that outlasts a swap: its connector at work, its listener and its spool.

use std::sync::Arc;

use contextor_model::connector::{Bookmark, Feed, FeedParts, Recovery};
use contextor_model::plan::SourcePlan;
use tokio::sync::{mpsc, oneshot, watch};

use super::clock::ListeningClock;
use super::listener::{Heard, Listener, Onward};
use crate::checkpoint::Settling;
use crate::error::Error;
use crate::meter::Meter;
use crate::run::Run;
use crate::spool::{self, Collector, Spool};

/// Many small deliveries may wait, to be spooled together.
const WAITING_MESSAGES: usize = 64;

pub struct Intake {
    /// The one that it was started with.
    pub plan: Arc<SourcePlan>,
    pub settling: Settling,
    stop: watch::Sender<bool>,
    /// Closes when the connector has returned.
    gone: oneshot::Receiver<()>,
}

pub struct Beginning {
    pub meter: Arc<Meter>,
    pub clock: ListeningClock,
    pub identity: Option<String>,
    pub bookmark: Option<Bookmark>,
    pub spool: Option<Arc<Spool>>,
}

impl Intake {
    pub fn start(
        run: &mut Run,
        plan: &Arc<SourcePlan>,
        beginning: Beginning,
    ) -> Result<(Self, mpsc::Receiver<Heard>), Error> {
        let Beginning { meter, clock, identity, bookmark, spool } = beginning;
        let link = meter.link().clone();
        let (workers, source_name) = (run.pools.workers.clone(), plan.name.clone());
        let (to_driver, heard) = mpsc::channel(1);
        let onward = match &spool {
            None => Onward::Driver(to_driver),
            Some(spool) => {
                let failed = move |cause| Error::Spool { source_name: source_name.clone(), cause };
                let collector = Collector::new(spool.clone(), meter.clone(), &workers);
                let reader = spool::Reader::new(spool.clone(), &collector).map_err(&failed)?;
                let reading = reader.run(to_driver, run.stopper().watch());
                run.listeners.spawn_on(async move { Ok(reading.await.map_err(failed)?) }, &workers);
                Onward::Spool(collector)
            }
        };
        let gives_messages = plan.source.recovery() == Recovery::Spools;
        let (sender, inputs) = mpsc::channel(if gives_messages { WAITING_MESSAGES } else { 1 });
        let (stop, settled) = (watch::Sender::new(false), watch::Sender::new(None));
        let parts = FeedParts {
            inputs: sender,
            stop: stop.subscribe(),
            link: link.clone(),
            identity,
            bookmark,
            settled: settled.subscribe(),
        };
        let reading = run.pools.io.spawn(plan.source.run(Feed::new(parts)));
        let listener = Listener {
            plan: plan.clone(),
            clock,
            link,
            onward,
            stop: stop.subscribe(),
            live_rows: run.live_rows.clone(),
        };
        let listening = listener.run(inputs, reading, settled.subscribe());
        let ((here, gone), mut run_stop, own_stop) =
            (oneshot::channel(), run.stopper().watch(), stop.clone());
        let until_gone = async move {
            let (mut listening, _here) = (std::pin::pin!(listening), here);
            tokio::select! {
                outcome = &mut listening => return outcome,
                _ = run_stop.wait_for(|stop| *stop) => own_stop.send_replace(true),
            };
            listening.await
        };
        run.listeners.spawn_on(until_gone, &workers);
        let settling = Settling { source: plan.name.clone(), settled, spool };
        Ok((Intake { plan: plan.clone(), settling, stop, gone }, heard))
    }

    pub fn stop(&self) {
        self.stop.send_replace(true);
    }

    /// After its end has been heard. Its port and its name at the broker are then free.
    pub async fn retire(self) {
        drop(self.settling);
        self.gone.await.ok();
    }
}
