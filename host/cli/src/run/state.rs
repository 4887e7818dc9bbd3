//! `--state`, and what it means to go without.

use contextor_engine::{Error, State, StateOptions};
use contextor_model::connector::Recovery;
use contextor_model::plan::{Part, Plan};

use contextor_model::wording::quoted_list;

use crate::arguments::StateArguments;

pub fn open(plan: &Plan, arguments: &StateArguments) -> Result<Option<State>, Error> {
    let Some(directory) = arguments.directory.clone() else {
        what_a_crash_would_lose(plan)
            .inspect(|loss| tracing::warn!("Without `--state`, a crash would lose {loss}"));
        return Ok(None);
    };
    let options = StateOptions {
        directory,
        resets: arguments.resets.clone(),
        spool_bytes: (arguments.spool_size as u64) << 20,
        is_update: false,
    };
    State::open(plan, &options).map(Some)
}

/// None without a live source, as such a run can be repeated.
fn what_a_crash_would_lose(plan: &Plan) -> Option<String> {
    let (mut losses, mut remembering, mut listens) = (Vec::new(), Vec::new(), false);
    for part in &plan.parts {
        match part {
            Part::Source(source) if source.source.is_live() => {
                listens = true;
                let name = &source.name;
                losses.extend(match source.source.recovery() {
                    Recovery::Spools => {
                        Some(format!("the messages of `{name}` that are under way or sent meanwhile"))
                    }
                    Recovery::Rewinds if source.source.store().is_none() => {
                        Some(format!("how far `{name}` has been read, unless a group keeps that"))
                    }
                    Recovery::Rewinds | Recovery::Rereads => Some(format!("how far `{name}` has been read")),
                    Recovery::Never => None,
                });
            }
            Part::Node(node) if node.keeps_state() => remembering.push(&*node.name),
            _ => {}
        }
    }
    losses.extend((!remembering.is_empty()).then(|| format!("the state of {}", quoted_list(remembering))));
    (listens && !losses.is_empty()).then(|| losses.join(", and "))
}
