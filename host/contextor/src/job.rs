//! A running topology.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Ending, Meter, Run, StopHandle, SwapError};
use contextor_topology::Secrets;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;

use crate::error::{Error, RunFailure};
use crate::memory::Claims;
use crate::topology::Topology;
use crate::workers::Workers;

type Meters = BTreeMap<String, Arc<Meter>>;
type SwapRequest = (Topology, oneshot::Sender<Result<Duration, Error>>);

/// A topology that runs in the background.
///
/// Dropping the job stops it, but does not wait for it. Before the program ends, call [`Self::finish`].
pub struct Job {
    stop_handle: StopHandle,
    swaps: mpsc::Sender<SwapRequest>,
    meters: watch::Receiver<Meters>,
    supervisor: JoinHandle<Result<Ending, Error>>,
}

/// How a job ended.
#[derive(Debug)]
pub struct Summary {
    pub ending: Ending,
    /// The final counts of each source, node and sink, by its name.
    pub meters: BTreeMap<String, Arc<Meter>>,
}

/// Owns the run, and all that must live as long as the run does.
pub(crate) struct Supervisor {
    pub run: Run,
    pub workers: Workers,
    pub claims: Claims,
    /// Those of every topology that the job has run.
    pub secrets: Secrets,
    /// Tells the environment that one of its jobs is running.
    pub running: Arc<()>,
}

impl Supervisor {
    pub fn spawn(self) -> Job {
        let ((swaps, requests), (new_meters, meters)) = (mpsc::channel(1), watch::channel(self.meters()));
        let stop_handle = self.run.stop_handle();
        Job { stop_handle, swaps, meters, supervisor: tokio::spawn(self.supervise(requests, new_meters)) }
    }

    async fn supervise(
        mut self,
        mut requests: mpsc::Receiver<SwapRequest>,
        meters: watch::Sender<Meters>,
    ) -> Result<Ending, Error> {
        loop {
            let (topology, reply) = tokio::select! {
                _ = self.run.wait() => break,
                Some(request) = requests.recv() => request,
            };
            let outcome = self.swap(&topology).await;
            meters.send_replace(self.meters());
            reply.send(outcome).ok();
        }
        let ending = self.run.finish().await;
        drop((self.claims, self.workers, self.running));
        ending.map_err(|error| Error::Run(RunFailure::new(error, &self.secrets)))
    }

    async fn swap(&mut self, topology: &Topology) -> Result<Duration, Error> {
        let taken = self.claims.take(&topology.channels)?;
        self.secrets.extend(&topology.secrets);
        let outcome = self.run.swap(topology.plan.clone()).await;
        match outcome {
            Ok(_) => self.claims.replace(&topology.channels),
            Err(_) => Claims::give_back(taken),
        }
        outcome.map_err(|error| match error {
            SwapError::Refused(error) => Error::SwapRefused(RunFailure::new(error, &self.secrets)),
            SwapError::Over => Error::Ended,
        })
    }

    fn meters(&self) -> Meters {
        self.run.plan().parts.iter().map(|part| part.name().into()).zip(self.run.meters()).collect()
    }
}

impl Job {
    /// The live counts of each source, node and sink, by its name.
    pub fn meters(&self) -> BTreeMap<String, Arc<Meter>> {
        self.meters.borrow().clone()
    }

    /// Replaces the topology while it runs, and returns how long processing paused. No row is lost or repeated, and
    /// nodes keep their state. If a node's state does not fit, the swap is refused and the old topology runs on.
    ///
    /// The swap waits until the old topology's rows are written, so keep reading the receivers meanwhile. Dropping
    /// the future does not cancel the swap.
    pub async fn swap(&self, topology: &Topology) -> Result<Duration, Error> {
        let (reply, outcome) = oneshot::channel();
        self.swaps.send((topology.clone(), reply)).await.map_err(|_| Error::Ended)?;
        outcome.await.unwrap_or(Err(Error::Ended))
    }

    /// Ends the sources early. What they have read still flows to the sinks, or into the last checkpoint.
    pub fn stop(&self) {
        self.stop_handle.stop();
    }

    /// Waits until the job has ended. Safe to cancel.
    pub async fn wait(&self) {
        self.swaps.closed().await;
    }

    /// Waits until the job has ended, and says how. Dropping the future stops the job.
    pub async fn finish(mut self) -> Result<Summary, Error> {
        let joined = (&mut self.supervisor).await;
        let ending =
            joined.map_err(|error| Error::Run(RunFailure::new(error.into(), &Secrets::default())))??;
        Ok(Summary { ending, meters: self.meters() })
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop();
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").finish_non_exhaustive()
    }
}
