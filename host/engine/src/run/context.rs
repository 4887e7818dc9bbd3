//! What the program that starts a run may attach to it.

use std::sync::Arc;

use contextor_model::plan::SourcePlan;

use crate::runtime::Taps;
use crate::source::Subscription;
use crate::storage::{DeadLetters, Playback, Recorder};

/// What a run may use besides its plan: what a server keeps for a topology between runs, or a recording.
pub trait RunContext: Send + Sync {
    /// Returns a subscription if a shared source runs this source's connector.
    fn subscription(&self, _source: &SourcePlan) -> Option<Subscription> {
        None
    }

    fn taps(&self) -> Option<&Taps> {
        None
    }

    /// Returns where a live run keeps the rows that its parts set aside.
    fn dead_letters(&self) -> Option<&Arc<DeadLetters>> {
        None
    }

    fn recorder(&self) -> Option<&Recorder> {
        None
    }

    fn playback(&self) -> Option<&Playback> {
        None
    }
}

pub struct DefaultContext;

impl RunContext for DefaultContext {}

impl RunContext for Playback {
    fn playback(&self) -> Option<&Playback> {
        Some(self)
    }
}

impl RunContext for Recorder {
    fn recorder(&self) -> Option<&Recorder> {
        Some(self)
    }
}
