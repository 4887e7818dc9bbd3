//! Whether a run keeps state and where, and what happens when that state no longer fits the topology.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_engine::{
    DeadLetters, Error, RestoredState, Run, RunContext, RunOptions, StateOptions, ThreadPools,
};
use contextor_model::connector::Recovery;
use contextor_model::plan::{Part, Plan};
use contextor_model::wording::quoted_list;

use super::arguments::{RunArguments, StateArguments};
use crate::diagnostics::run_failed;
use crate::failure::Failure;
use crate::load::Loader;
use crate::state_folder::StateFolder;
use crate::terminal::{say, say_error};

const OTHERWISE: &str = "Name a folder with `--state DIR`, or go without state with `--no-state`.";

pub struct StateLocation<'a> {
    arguments: &'a StateArguments,
    /// None in a run without state.
    directory: Option<PathBuf>,
    /// The topology's default folder, whether or not the state goes there.
    own: Option<StateFolder>,
}

impl<'a> StateLocation<'a> {
    pub fn decide(arguments: &'a RunArguments, loader: &Loader, plan: &Plan) -> Result<Self, Failure> {
        let state = &arguments.state;
        let own = state.directory.is_none().then(|| StateFolder::of(&arguments.topology, loader));
        let mut directory = state.directory.clone();
        if let Some(own) = &own
            && !state.no_state
            && arguments.cluster.brokers.is_none()
            && plan.is_continuous()
        {
            let create = |own: &StateFolder| {
                own.create()
                    .map(|()| own.path.clone())
                    .map_err(|error| format!("{}: {error}", own.path.display()))
            };
            directory = Some(own.as_ref().map_err(String::clone).and_then(create).map_err(|reason| {
                say_error(format_args!("cannot keep this run's state: {reason}"), Some(OTHERWISE));
                Failure::RunFailed
            })?);
        }
        let keeping = StateLocation { arguments: state, directory, own: own.and_then(Result::ok) };
        if keeping.directory.is_none() && !state.resets.is_empty() {
            say_error("this run keeps no state, so there is nothing to reset", Some("Leave out `--reset`."));
            return Err(Failure::WrongUse);
        }
        Ok(keeping)
    }

    /// Whether the run keeps state although the command did not ask for it.
    pub fn is_by_default(&self) -> bool {
        self.directory.is_some() && self.arguments.directory.is_none()
    }

    pub fn dead_letters(&self) -> Option<DeadLetters> {
        let folder = self.directory.as_deref().or(self.own.as_ref().map(|own| &*own.path))?;
        let command =
            command_line(["contextor".into(), "dead-letters".into(), folder.to_string_lossy().into()]);
        Some(DeadLetters::in_folder(folder.join(DeadLetters::FOLDER)).shown_by(command))
    }

    /// `is_recorded`: for the warning that a replay will not have the state.
    pub async fn start(
        &self,
        context: Arc<dyn RunContext>,
        (plan, options, pools): (&Arc<Plan>, RunOptions, &ThreadPools),
        is_recorded: bool,
    ) -> Result<Run, Failure> {
        let Some(directory) = &self.directory else {
            if let Some(loss) = what_a_crash_would_lose(plan).filter(|_| context.playback().is_none()) {
                tracing::warn!("This run keeps no state, so a crash would lose {loss}");
            }
            return Run::start_in(context, plan.clone(), options, pools, None).await.map_err(run_failed);
        };
        let start = async |resets: &[String]| {
            let state = self.open(plan, directory, resets)?;
            if is_recorded && state.has_checkpoint() {
                tracing::warn!(
                    "This run goes on from saved state. A replay will begin with none, so its results may differ"
                );
            }
            Run::start_in(context.clone(), plan.clone(), options, pools, Some(state)).await
        };
        let run = match start(&self.arguments.resets).await {
            Ok(run) => run,
            Err(error) => start(&self.agree_on_resets(error, directory, (plan, options, pools)).await?)
                .await
                .map_err(run_failed)?,
        };
        if let Some(Err(error)) = self.own.as_ref().map(StateFolder::claim) {
            tracing::warn!("Cannot note in {} whose state it is: {error}", directory.display());
        }
        Ok(run)
    }

    fn open(&self, plan: &Plan, directory: &Path, resets: &[String]) -> Result<RestoredState, Error> {
        let spool_bytes = (self.arguments.spool_size as u64) << 20;
        RestoredState::open(
            plan,
            &StateOptions {
                directory: directory.into(),
                resets: resets.into(),
                spool_bytes,
                is_update: false,
            },
        )
    }

    /// Finds all the state that is in the way. Returns the parts to reset if the user, on a terminal, agrees.
    async fn agree_on_resets(
        &self,
        first: Error,
        directory: &Path,
        (plan, options, pools): (&Arc<Plan>, RunOptions, &ThreadPools),
    ) -> Result<Vec<String>, Failure> {
        let (given, mut resets) = (self.arguments.resets.len(), self.arguments.resets.clone());
        let (mut obstacles, mut next) = (Vec::new(), Err(first));
        while let Err(error) = next {
            let before = resets.len();
            for part in error.parts_to_reset() {
                if !resets.contains(&part) {
                    resets.push(part);
                }
            }
            if resets.len() == before {
                return Err(run_failed(error));
            }
            obstacles.push(error);
            next = async {
                Run::try_state(plan.clone(), options, pools, self.open(plan, directory, &resets)?).await
            }
            .await;
        }
        obstacles.iter().for_each(|error| say_error(error, None));
        let parts = quoted_list(resets[given..].iter().map(String::as_str));
        if io::stdin().is_terminal()
            && io::stderr().is_terminal()
            && confirm(format!("Start {parts} afresh, and keep the rest of the state? [y/N] ")).await
        {
            return Ok(resets);
        }
        let flags = resets[given..].iter().flat_map(|part| ["--reset".into(), part.clone()]);
        let command = command_line(std::env::args_os().map(|it| it.to_string_lossy().into()).chain(flags));
        say(format_args!(
            "  help: Undo the change, or start {parts} afresh and keep the rest of the state:\n    {command}"
        ));
        Err(if obstacles[0].is_wrong_use() { Failure::WrongUse } else { Failure::RunFailed })
    }
}

/// Asks a yes-or-no question. Ctrl-C means no.
async fn confirm(question: String) -> bool {
    eprint!("{question}");
    let reading = tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok());
    tokio::select! {
        answer = reading => matches!(answer.ok().flatten().unwrap_or_default().trim(), "y" | "Y" | "yes"),
        _ = tokio::signal::ctrl_c() => false,
    }
}

/// Quotes the words for a shell.
fn command_line(words: impl IntoIterator<Item = String>) -> String {
    let words: Vec<String> = words.into_iter().collect();
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "))
}

/// Returns None without a live source, as such a run can be repeated.
fn what_a_crash_would_lose(plan: &Plan) -> Option<String> {
    let (mut losses, mut remembering, mut listens) = (Vec::new(), Vec::new(), false);
    for part in &plan.parts {
        match part {
            Part::Source(source) if source.source.info().is_live => {
                listens = true;
                let name = &source.name;
                losses.extend(match source.source.info().recovery {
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
