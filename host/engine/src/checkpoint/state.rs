//! Opens a state directory, or a changelog, for one plan.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use contextor_model::connector::Recovery;
use contextor_model::plan::{Part, Plan};
use contextor_model::time::{SECOND, timestamp, wall_clock};
use contextor_model::wording::counted;

use super::changelog::{Changelog, Entries, Journal};
use super::directory::Directory;
use super::snapshot::{Checkpoint, Heading};
use super::store::{Medium, Store};
use super::{Signature, compatibility, renames, signature};
use crate::error::Error;
use crate::event_time::sort;

pub struct StateOptions {
    pub directory: PathBuf,
    /// The parts whose state is to be discarded.
    pub resets: Vec<String>,
    /// For each spool.
    pub spool_bytes: u64,
    /// It is changed on request, like a running plan: removed parts need no reset, and every reset applies.
    pub is_update: bool,
}

/// A locked state directory, and the checkpoint to go on from, fitted to the plan.
pub struct State {
    pub(crate) store: Store,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) adoption: Adoption,
}

/// What is left to do once it is sure that the run can start.
#[derive(Default)]
pub struct Adoption {
    /// The checkpoint differs from what is on disk.
    is_changed: bool,
    pub resets: Vec<String>,
    /// What to tell the user.
    news: Vec<String>,
}

impl State {
    pub fn has_checkpoint(&self) -> bool {
        self.store.last_number() > 0
    }

    /// Discards nothing yet. It may block.
    pub fn open(plan: &Plan, options: &StateOptions) -> Result<Self, Error> {
        let failed = |fault| Error::State { directory: options.directory.clone(), fault };
        let mut directory = Directory::open(&options.directory).map_err(failed)?;
        let found = directory.load().map_err(failed)?;
        let place = options.directory.display();
        let news = match found.as_ref().map(|found| &found.heading) {
            None => format!("Starting afresh, and keeping state in {place}"),
            Some(Heading { number, taken_at, .. }) => {
                let taken_at = timestamp(taken_at / SECOND * SECOND);
                format!("Resuming from checkpoint {number} in {place}, taken at {taken_at}")
            }
        };
        let mut state = State::of(Medium::Directory(directory), options.directory.clone(), found);
        (state.store.spool_bytes, state.adoption.news) = (options.spool_bytes, vec![news]);
        let signatures = signature::signatures(plan);
        state.follow_renamed_nodes(&signatures, &options.resets);
        if options.is_update {
            compatibility::follow_renamed_sinks(&mut state.checkpoint, &signatures);
            compatibility::drop_what_was_removed(&mut state.checkpoint, &signatures);
            state.checkpoint.heading.resets.clear();
        }
        state.fit_to(plan, &options.resets)?;
        Ok(state)
    }

    /// For a plan with no spool. `entries` are what the changelog holds, and `place` is what to call that.
    pub fn of_changelog(
        plan: &Plan,
        place: &str,
        changelog: Box<dyn Changelog>,
        entries: Entries,
    ) -> Result<Self, Error> {
        let opened = Journal::open(changelog, entries);
        let (journal, found) = opened.map_err(|fault| Error::State { directory: place.into(), fault })?;
        let mut state = State::of(Medium::Journal(journal), place.into(), found);
        let signatures = signature::signatures(plan);
        state.follow_renamed_nodes(&signatures, &[]);
        compatibility::drop_what_was_removed(&mut state.checkpoint, &signatures);
        state.fit_to(plan, &[])?;
        state.adoption.news.clear();
        Ok(state)
    }

    fn of(medium: Medium, place: PathBuf, found: Option<Checkpoint>) -> Self {
        let checkpoint = found.unwrap_or_else(|| {
            let heading = Heading { id: RandomState::new().hash_one(wall_clock()), ..Heading::default() };
            Checkpoint { heading, pieces: Vec::new() }
        });
        let store = Store { medium, place, heading: Heading::default(), spool_bytes: 0 };
        State { store, checkpoint, adoption: Adoption::default() }
    }

    fn follow_renamed_nodes(&mut self, signatures: &BTreeMap<String, Signature>, resets: &[String]) {
        for (before, now) in renames::follow_renamed_nodes(&mut self.checkpoint, signatures, resets) {
            self.adoption.news.push(format!("`{now}` was called `{before}`, and keeps its state"));
            self.adoption.is_changed = true;
        }
    }

    fn fit_to(&mut self, plan: &Plan, resets: &[String]) -> Result<(), Error> {
        self.forget_resets_but(resets)?;
        let (signatures, old) = (signature::signatures(plan), self.checkpoint.heading.clone());
        let is_known = |name: &String| signatures.contains_key(name) || old.signatures.contains_key(name);
        if let Some(unknown) = resets.iter().find(|name| !is_known(name) && !old.resets.contains(name)) {
            return Err(Error::UnknownReset(unknown.clone()));
        }
        compatibility::follow_renamed_sinks(&mut self.checkpoint, &signatures);
        let mut misfits = compatibility::misfits(&self.checkpoint, plan, &signatures);
        for (name, before) in old.signatures.iter().filter(|(name, _)| self.store.spool_folder(name).exists())
        {
            let change =
                signatures.get(name).map_or(Some("it is gone".into()), |it| it.difference_from(before));
            change.map(|change| misfits.entry(name.clone()).or_insert(change));
        }
        for name in resets {
            if misfits.remove(name).is_none() && old.resets.contains(name) && !self.is_outdated(plan, name) {
                tracing::info!(
                    "`--reset {name}` was applied at an earlier start, and is ignored until a start without it"
                );
            } else if compatibility::only_rows_misfit(&self.checkpoint, &signatures, name) {
                self.adoption.news.push(format!("`{name}` drops the rows that it held"));
            } else {
                self.adoption.news.push(format!("`{name}` is reset"));
                self.adoption.resets.push(name.clone());
            }
        }
        if !misfits.is_empty() {
            return Err(Error::Unfit(misfits));
        }
        compatibility::drop_what_does_not_fit(&mut self.checkpoint, &signatures);
        self.checkpoint.pieces.retain(|(name, _)| !self.adoption.resets.contains(name));
        self.adoption.is_changed |=
            !self.adoption.resets.is_empty() || old.resets != resets || old.signatures != signatures;
        self.store.heading = Heading { resets: resets.into(), signatures, ..old };
        self.find_places(plan)
    }

    /// At once, so that a start without the flag counts even if it is refused.
    fn forget_resets_but(&mut self, resets: &[String]) -> Result<(), Error> {
        let heading = &mut self.checkpoint.heading;
        if heading.resets.extract_if(.., |name| !resets.contains(name)).count() > 0 {
            heading.number = self.store.next_number();
            self.store.keep(&self.checkpoint).map_err(|error| self.store.failure(error))?;
        }
        Ok(())
    }

    /// Its state may not serve as it is, though the topology is the same.
    fn is_outdated(&self, plan: &Plan, name: &str) -> bool {
        let offset = self.checkpoint.source(name).and_then(|saved| saved.offset.as_ref());
        match plan.part(name) {
            Some(Part::Node(node)) => {
                self.checkpoint.keys(name).any(|it| it.signature != node.shape.state_signature)
            }
            Some(Part::Source(it)) if it.source.info().recovery != Recovery::Spools => {
                offset.is_some_and(|offset| sort::describe_offset(it, offset).is_err())
            }
            _ => false,
        }
    }

    fn find_places(&mut self, plan: &Plan) -> Result<(), Error> {
        for (_, source) in plan.sources() {
            let (name, recovery) = (&source.name, source.source.info().recovery);
            let saved = self.checkpoint.source(name);
            match (recovery, saved.and_then(|saved| saved.offset.as_ref())) {
                (Recovery::Never, _) => self.adoption.news.push(format!(
                    "`{name}` cannot be read again, so a crash would lose its rows since the last checkpoint"
                )),
                (Recovery::Rereads | Recovery::Rewinds, Some(offset)) => {
                    let place = sort::describe_offset(source, offset);
                    let place = place.map_err(|cause| Error::Source { name: name.clone(), cause })?;
                    self.adoption.news.push(format!("`{name}` goes on from {place}"));
                }
                (Recovery::Rereads, None) => self.adoption.news.extend(
                    saved
                        .filter(|saved| saved.sent > 0)
                        .map(|saved| format!("`{name}` goes on from after {}", counted(saved.sent, "row"))),
                ),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Adoption {
    /// Makes resets and changes final.
    pub fn apply(self, store: &mut Store, checkpoint: &mut Checkpoint) -> Result<(), Error> {
        // First, for if this is cut short the old checkpoint refuses to go on without the reset.
        self.resets.iter().try_for_each(|name| store.discard_spool(name))?;
        if self.is_changed {
            checkpoint.heading =
                Heading { number: store.next_number(), taken_at: wall_clock(), ..store.heading.clone() };
            store.keep(checkpoint).map_err(|error| store.failure(error))?;
        }
        store.refill_reserve();
        self.news.iter().for_each(|line| tracing::info!("{line}"));
        Ok(())
    }
}
