//! Opens a state directory for one plan.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use contextor_model::connector::Recovery;
use contextor_model::plan::{Part, Plan, SourcePlan};
use contextor_model::time::{SECOND, timestamp, wall_clock};
use contextor_model::wording::counted;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::directory::Directory;
use super::saved::{Checkpoint, Heading};
use super::{fit, signature};
use crate::error::{Error, StateFault};
use crate::spool::Spool;

pub struct StateOptions {
    pub directory: PathBuf,
    /// The parts whose state is to be discarded.
    pub resets: Vec<String>,
    /// For each spool.
    pub spool_bytes: u64,
}

/// A locked state directory, and the checkpoint to go on from, fitted to the plan.
pub struct State {
    pub(crate) directory: Directory,
    pub(crate) checkpoint: Checkpoint,
    /// It differs from what is on disk.
    is_changed: bool,
    spool_bytes: u64,
    discarded_spools: Vec<PathBuf>,
    /// What to tell the user once the run starts.
    news: Vec<String>,
}

impl State {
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
        let checkpoint = found.unwrap_or_else(|| {
            let heading = Heading { id: RandomState::new().hash_one(wall_clock()), ..Heading::default() };
            Checkpoint { heading, pieces: Vec::new() }
        });
        let mut state = State {
            directory,
            checkpoint,
            is_changed: false,
            spool_bytes: options.spool_bytes,
            discarded_spools: Vec::new(),
            news: vec![news],
        };
        state.fit_to(plan, &options.resets)?;
        Ok(state)
    }

    fn fit_to(&mut self, plan: &Plan, resets: &[String]) -> Result<(), Error> {
        let signatures = signature::signatures(plan);
        let old = self.checkpoint.heading.clone();
        fit::follow_renamed_sinks(&mut self.checkpoint, &signatures);
        let mut misfits = fit::misfits(&self.checkpoint, &signatures);
        for (name, before) in &old.signatures {
            let change =
                signatures.get(name).map_or(Some("it is gone".into()), |it| it.difference_from(before));
            if let Some(change) = change.filter(|_| self.spool_folder(name).exists()) {
                misfits.entry(name.clone()).or_insert(change);
            }
        }
        let is_known = |name: &String| signatures.contains_key(name) || old.signatures.contains_key(name);
        if let Some(unknown) = resets.iter().find(|name| !is_known(name) && !old.resets.contains(name)) {
            return Err(Error::UnknownReset(unknown.clone()));
        }
        let (applied, spent): (BTreeSet<&String>, _) =
            resets.iter().partition(|name| misfits.contains_key(*name) || !old.resets.contains(name));
        misfits.retain(|name, _| !applied.contains(name));
        if !misfits.is_empty() {
            return Err(Error::Unfit(misfits));
        }
        for name in spent {
            self.news.push(format!(
                "`--reset {name}` was applied at an earlier start, and is ignored until a start without it"
            ));
        }
        for name in &applied {
            self.news.push(format!("`{name}` is reset"));
            self.discarded_spools.push(self.spool_folder(name));
        }
        fit::drop_what_does_not_fit(&mut self.checkpoint, &signatures);
        self.checkpoint.pieces.retain(|(name, _)| !applied.contains(name));
        self.is_changed = !applied.is_empty() || old.resets != resets || old.signatures != signatures;
        self.checkpoint.heading = Heading { resets: resets.into(), signatures, ..old };
        self.find_places(plan)
    }

    fn find_places(&mut self, plan: &Plan) -> Result<(), Error> {
        for part in &plan.parts {
            let Part::Source(source) = part else { continue };
            let (name, recovery) = (&source.name, source.source.recovery());
            let saved = self.checkpoint.source(name);
            match (recovery, saved.and_then(|saved| saved.bookmark.as_ref())) {
                (Recovery::Never, _) => self.news.push(format!(
                    "`{name}` cannot be read again, so a crash would lose its rows since the last checkpoint"
                )),
                (Recovery::Rereads | Recovery::Rewinds, Some(bookmark)) => {
                    let place = source.source.place_of(bookmark);
                    let place = place.map_err(|cause| Error::Source { name: name.clone(), cause })?;
                    self.news.push(format!("`{name}` goes on from {place}"));
                }
                (Recovery::Rereads, None) => self.news.extend(
                    saved
                        .filter(|saved| saved.sent > 0)
                        .map(|saved| format!("`{name}` goes on from after {}", counted(saved.sent, "row"))),
                ),
                _ => {}
            }
        }
        Ok(())
    }

    /// The same at every start, and different for every part and every state directory.
    pub(crate) fn identity_of(&self, part: &str) -> String {
        format!("contextor{:014x}", xxh3_64_with_seed(part.as_bytes(), self.checkpoint.heading.id) >> 8)
    }

    fn spool_folder(&self, source: &str) -> PathBuf {
        let legible: String = source.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
        self.directory.path().join("spools").join(format!("{legible}-{:016x}", xxh3_64(source.as_bytes())))
    }

    /// Makes resets and changes final, and opens the spools.
    pub(crate) fn begin(&mut self, plan: &Plan) -> Result<BTreeMap<String, Arc<Spool>>, Error> {
        self.apply().map_err(|error| self.failure(error.into()))?;
        let mut spools = BTreeMap::new();
        for part in &plan.parts {
            if let Part::Source(source) = part
                && source.source.recovery() == Recovery::Spools
            {
                spools.insert(source.name.clone(), self.open_spool(source)?);
            }
        }
        self.news.drain(..).for_each(|line| tracing::info!("{line}"));
        Ok(spools)
    }

    fn apply(&mut self) -> io::Result<()> {
        // First, for if this is cut short the old checkpoint refuses to go on without the reset.
        self.discarded_spools.iter().map(PathBuf::as_path).try_for_each(remove_if_there)?;
        if self.is_changed {
            self.checkpoint.heading.number = self.directory.next_number();
            self.checkpoint.heading.taken_at = wall_clock();
            self.directory.store(&self.checkpoint)?;
        }
        self.directory.refill_reserve();
        Ok(())
    }

    fn open_spool(&mut self, source: &SourcePlan) -> Result<Arc<Spool>, Error> {
        let name = &source.name;
        let bookmark = self.checkpoint.source(name).and_then(|saved| saved.bookmark.as_ref());
        let offset = bookmark.map(|bookmark| bookmark.read()).transpose();
        let offset = offset.map_err(|cause| Error::Source { name: name.clone(), cause })?;
        let (spool, unread) = Spool::open(self.spool_folder(name), offset, self.spool_bytes)
            .map_err(|cause| Error::Spool { source_name: name.clone(), cause })?;
        if offset.is_some() || unread > 0 {
            self.news
                .push(format!("`{name}` goes on from its spool, which has {}", counted(unread, "message")));
        }
        Ok(Arc::new(spool))
    }

    fn failure(&self, fault: StateFault) -> Error {
        Error::State { directory: self.directory.path().into(), fault }
    }
}

fn remove_if_there(folder: &Path) -> io::Result<()> {
    if folder.exists() { std::fs::remove_dir_all(folder) } else { Ok(()) }
}
