//! The sink's thread: it keeps a producer and the link in order, and tries again for as long as it takes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use contextor_model::connector::{Connection, Error, Link, Refusal};
use rdkafka::producer::Producer as _;
use tokio::runtime::Handle;

use super::Job;
use super::delivery::{Progress, Setback};
use super::ledger::Ledger;
use super::producer::Producer;
use super::records::Rows;
use super::topics::Topics;
use crate::kafka::contact::{Contact, Trouble};
use crate::net::Backoff;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// After which brokers that answer, but confirm nothing, count as down.
const LONGEST_DELAY: Duration = Duration::from_secs(10);
const LEAST_BATCH_BYTES: usize = 512;

pub struct Worker {
    pub job: Arc<Job>,
    pub contact: Contact,
    pub topics: Topics,
    pub ledger: Option<Ledger>,
    /// The present producer has shut out those before it, and the marker has been read since.
    pub is_established: bool,
    transactional_id: Option<String>,
    producer: Option<Producer>,
    batch_bytes: usize,
    has_delivered: bool,
    is_abandoned: Arc<AtomicBool>,
}

impl Worker {
    pub fn new(job: Arc<Job>, link: Link, ledger: Option<Ledger>, is_abandoned: Arc<AtomicBool>) -> Self {
        Worker {
            contact: Contact::new(link, &job.cluster.brokers),
            topics: Topics::new(&job.cluster.config, Handle::current()),
            transactional_id: ledger.as_ref().map(|ledger| ledger.name.clone()),
            ledger,
            is_established: false,
            producer: None,
            batch_bytes: job
                .cluster
                .config
                .get("batch.size")
                .and_then(|it| it.parse().ok())
                .unwrap_or(1_000_000),
            has_delivered: false,
            is_abandoned,
            job,
        }
    }

    pub fn write(&mut self, rows: &Rows) -> Result<Vec<Refusal>, Error> {
        let mut progress = Progress::new(rows);
        self.persist(rows, |worker, producer| worker.send(producer, rows, &mut progress))?;
        Ok(progress.refusals())
    }

    /// Makes one try at a connection, if there is none while no rows come.
    pub fn idle(&mut self) -> Result<(), Error> {
        if self.contact.link.state() == Connection::Up && !self.contact.has_complaint() {
            return Ok(());
        }
        let outcome = self.prepare(&Rows::of(&[])).and_then(|producer| {
            let outcome = self.probe(&producer);
            self.producer = Some(producer);
            outcome
        });
        outcome.map(|()| self.up()).or_else(|trouble| self.contact.suffer(trouble))
    }

    /// Tries with a producer that suits the rows' topics, and after each setback with a new one.
    pub fn persist(
        &mut self,
        rows: &Rows,
        attempt: impl FnMut(&mut Self, &mut Producer) -> Result<(), Setback>,
    ) -> Result<(), Error> {
        self.keep_trying(rows, attempt)?;
        self.has_delivered |= rows.count() > 0;
        if self.contact.link.state() != Connection::Up {
            self.up();
        }
        Ok(())
    }

    pub fn look_up_topics(&mut self, rows: &Rows) -> Result<(), Error> {
        self.keep_trying(rows, |_, _| Ok(()))
    }

    fn keep_trying(
        &mut self,
        rows: &Rows,
        mut attempt: impl FnMut(&mut Self, &mut Producer) -> Result<(), Setback>,
    ) -> Result<(), Error> {
        let mut backoff = Backoff::default();
        self.topics.forget_stale();
        loop {
            let outcome = self.prepare(rows).map_err(Setback::Trouble).and_then(|mut producer| {
                attempt(self, &mut producer)?;
                self.producer = Some(producer);
                Ok(())
            });
            match outcome {
                Ok(()) => return Ok(()),
                Err(Setback::Verdict) => continue,
                Err(Setback::Fenced) => {}
                Err(Setback::Trouble(Trouble::Denied(reason))) if !self.has_delivered => {
                    return Err(self.contact.refused(reason));
                }
                Err(Setback::Trouble(trouble)) => self.contact.suffer(trouble)?,
            }
            self.go_on()?;
            std::thread::sleep(backoff.next_pause().min(LOOK_EVERY * 2));
        }
    }

    fn go_on(&self) -> Result<(), Error> {
        if self.is_abandoned.load(SeqCst) { Err(Error::PipeClosed) } else { Ok(()) }
    }

    fn up(&mut self) {
        self.contact.up("is connected to");
    }

    fn prepare(&mut self, rows: &Rows) -> Result<Producer, Trouble> {
        let (job, producer) = (self.job.clone(), self.take_producer()?);
        let is_new = |topic: &str| !self.topics.knows(topic);
        let new: BTreeSet<String> = match &job.recipe.only_topic {
            Some(topic) => is_new(topic).then(|| topic.clone()).into_iter().collect(),
            None => {
                let named = rows.iter().filter_map(|row| job.recipe.topic(row).ok());
                named.filter(|topic| is_new(topic)).map(String::from).collect()
            }
        };
        if new.is_empty() {
            return Ok(producer);
        }
        let must_exist = job.recipe.only_topic.is_some();
        let outcome =
            self.topics.learn(new, must_exist, &producer, &job.cluster.config, self.contact.patience);
        self.producer = Some(producer);
        outcome?;
        self.take_producer()
    }

    fn take_producer(&mut self) -> Result<Producer, Trouble> {
        let limit = self.topics.least_limit().max(1);
        if limit < self.batch_bytes {
            (self.batch_bytes, self.producer) = (limit, None);
        }
        if let Some(producer) = self.producer.take() {
            return Ok(producer);
        }
        let mut config = self.job.cluster.config.clone();
        config.set("batch.size", self.batch_bytes.to_string());
        match &self.transactional_id {
            Some(name) => config.set("transactional.id", name),
            None => config.set("message.timeout.ms", "0"),
        };
        self.is_established = false;
        Ok(Producer::new(&config, self.contact.complaints.clone())?)
    }

    /// For a topic whose limit we may not read.
    pub fn halve_batches(&mut self) {
        self.batch_bytes = (self.batch_bytes / 2).max(LEAST_BATCH_BYTES).min(self.batch_bytes);
    }

    fn probe(&self, producer: &Producer) -> Result<(), Trouble> {
        let topic = self.job.recipe.only_topic.as_deref();
        producer.client.client().fetch_metadata(topic, self.contact.patience)?;
        Ok(())
    }

    /// False as soon as a record has failed.
    pub fn await_confirmations(&mut self, producer: &Producer) -> Result<bool, Trouble> {
        let (mut reported, mut since) = (producer.reported(), Instant::now());
        while !producer.await_reports(LOOK_EVERY) {
            if producer.has_failures() || producer.fatal_error().is_some() {
                return Ok(false);
            }
            if producer.reported() == reported {
                self.look_into_delay(producer, since)?;
            } else {
                (reported, since) = (producer.reported(), Instant::now());
                self.up();
            }
        }
        Ok(!producer.has_failures())
    }

    /// Tells the user what is holding things up, if anything is amiss.
    pub fn look_into_delay(&mut self, producer: &Producer, since: Instant) -> Result<(), Trouble> {
        self.go_on().map_err(Trouble::Final)?;
        let trouble = match self.probe(producer) {
            Err(trouble) => trouble,
            Ok(()) if since.elapsed() > LONGEST_DELAY => {
                Trouble::Passing("it confirms nothing; a partition may lack its leader or replicas".into())
            }
            Ok(()) => return Ok(()),
        };
        self.contact.suffer(trouble).map_err(Trouble::Final)
    }
}
