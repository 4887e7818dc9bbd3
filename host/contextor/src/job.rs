//! A running topology.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Ending, Meter, Run, StopHandle, SwapError};
use contextor_model::plan::Plan;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;

use crate::error::Error;
use crate::memory::MemoryConnector;
use crate::topology::Topology;
use crate::workers::Workers;

type Meters = BTreeMap<String, Arc<Meter>>;
type SwapRequest = (Arc<Plan>, oneshot::Sender<Result<Duration, SwapError>>);

/// A topology that runs in the background. Dropping the job stops it, as [`Self::stop`] does.
pub struct Job {
    stop_handle: StopHandle,
    swaps: mpsc::Sender<SwapRequest>,
    meters: watch::Receiver<Meters>,
    supervisor: JoinHandle<Result<Ending, contextor_engine::Error>>,
}

/// How a job ended.
#[derive(Debug)]
pub struct Summary {
    pub ending: Ending,
    /// The final counts of each source, node and sink, by its name.
    pub meters: BTreeMap<String, Arc<Meter>>,
}

impl Job {
    pub(crate) fn spawn(mut run: Run, workers: Workers, memory: Arc<MemoryConnector>) -> Self {
        let (swaps, mut requests) = mpsc::channel::<SwapRequest>(1);
        let (stop_handle, (new_meters, meters)) = (run.stop_handle(), watch::channel(meters_of(&run)));
        let supervisor = tokio::spawn(async move {
            loop {
                let (plan, reply) = tokio::select! {
                    _ = run.wait() => break,
                    Some(request) = requests.recv() => request,
                };
                let (old, outcome) = (run.plan(), run.swap(plan).await);
                memory.close_sinks(&old, Some(&run.plan()));
                new_meters.send_replace(meters_of(&run));
                reply.send(outcome).ok();
            }
            let (plan, ending) = (run.plan(), run.finish().await);
            memory.close_sinks(&plan, None);
            drop(workers);
            ending
        });
        Job { stop_handle, swaps, meters, supervisor }
    }

    /// The live counts of each source, node and sink, by its name.
    pub fn meters(&self) -> BTreeMap<String, Arc<Meter>> {
        self.meters.borrow().clone()
    }

    /// Replaces the topology while it runs, and returns how long processing paused. No row is lost or repeated, and
    /// nodes keep their state. If a node's state does not fit, the swap is refused and the old topology runs on.
    pub async fn swap(&self, topology: &Topology) -> Result<Duration, Error> {
        let (reply, outcome) = oneshot::channel();
        self.swaps.send((topology.plan.clone(), reply)).await.map_err(|_| Error::Ended)?;
        match outcome.await {
            Ok(Ok(pause)) => Ok(pause),
            Ok(Err(SwapError::Refused(error))) => Err(Error::SwapRefused(error)),
            Ok(Err(SwapError::Over)) | Err(_) => Err(Error::Ended),
        }
    }

    /// Ends the sources early. What they have read still flows to the sinks.
    pub fn stop(&self) {
        self.stop_handle.stop();
    }

    /// Waits until the input has ended or the job was stopped, and all output is written.
    pub async fn finish(mut self) -> Result<Summary, Error> {
        let ending = (&mut self.supervisor).await.map_err(contextor_engine::Error::from)??;
        Ok(Summary { ending, meters: self.meters() })
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop();
    }
}

fn meters_of(run: &Run) -> Meters {
    run.plan().parts.iter().map(|part| part.name().into()).zip(run.meters()).collect()
}
