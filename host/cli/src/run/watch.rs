//! `run --watch`: plans again when the topology, a plugin or a model changes, and swaps the result in.

use std::io;

use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Error, PlanDiff, Run, SwapError};
use contextor_model::connector;

use tokio::sync::mpsc;

use crate::load::{Loaded, Loader};

use crate::terminal::say_error;

/// A change is taken up once the files have looked the same twice in a row.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

const RUNS_ON: &str = "The change was refused, and the old version runs on";

pub struct Watch {
    pub changes: mpsc::Receiver<Loaded>,

    has_refused: bool,
}

impl Watch {
    /// Compiling and checking happen on a thread of their own.
    pub fn start(mut loader: Loader, first: &Loaded) -> io::Result<Self> {
        let ((sender, changes), mut planned) = (mpsc::channel(1), first.files.clone());
        let mut seen = planned.clone();
        let poll = move || {
            while !sender.is_closed() {
                std::thread::sleep(POLL_INTERVAL);
                let before = std::mem::replace(&mut seen, planned.again());
                if seen != planned && seen == before {
                    let loaded = loader.plan();
                    planned = loaded.files.clone();
                    sender.blocking_send(loaded).ok();
                }
            }
        };
        std::thread::Builder::new().name("watch".into()).stack_size(8 << 20).spawn(poll)?;
        Ok(Watch { changes, has_refused: false })
    }

    pub async fn apply(&mut self, loaded: Loaded, run: &mut Run) {
        let (running, Some(plan)) = (run.plan(), loaded.plan) else { return self.refuse() };
        // Otherwise a plugin that is half copied would give way to the one that it shadows.
        if let Some((file, _)) =
            loaded.broken_plugins.iter().find(|(_, digest)| running.loses_plugin(&plan, *digest))
        {
            say_error(
                format_args!("{} held a plugin that is running, and cannot be loaded now", file.display()),
                Some("Copy it again, or remove it to use the next plugin of that name."),
            );
            return self.refuse();
        }
        let changes = PlanDiff::between(&running, &plan);
        if changes.is_empty() {
            if std::mem::take(&mut self.has_refused) {
                tracing::info!("The files are again those of the running version");
            }
        } else {
            match run.swap(Arc::new(plan)).await {
                Ok(pause) => tracing::info!("Swapped, in {:.1} ms: {changes}", pause.as_secs_f64() * 1e3),
                Err(SwapError::Over) => return,
                Err(SwapError::Refused(error)) => {
                    say_error(&error, cure(&error).as_deref());
                    return self.refuse();
                }
            }
        }
        self.has_refused = false;
    }

    fn refuse(&mut self) {
        self.has_refused = true;
        tracing::warn!("{RUNS_ON}");
    }
}

/// Cures without flags, since a run that has begun cannot be given one.
fn cure(error: &Error) -> Option<String> {
    match error {
        Error::Incompatible(_) => Some(
            "Undo the change. Or, to start afresh, give the node a new name as well, or the sink another file."
                .into(),
        ),
        Error::Source { cause: connector::Error::Changed(_), .. } => {
            Some("Undo the change, or give the source a new name to read it again from its start.".into())
        }
        Error::Sink { cause: connector::Error::Changed(_), .. } => {
            Some("Or give the sink another file. Then save the topology again.".into())
        }
        other => other.cure(),
    }
}
