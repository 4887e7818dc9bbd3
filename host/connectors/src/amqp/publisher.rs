//! The task that keeps a sink connected, and sends each message until the broker has answered it.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use contextor_model::connector::{Error, Link};
use contextor_model::wording::excerpt;
use lapin::Channel;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::destination::Destination;
use super::round::{self, Fate};
use super::session::{ACCESS_REFUSED, Failure, PRECONDITION_FAILED, Session, connect, reply_code};
use crate::net::{Answer, Answers, Backoff, Publication};

const MOST_UNCONFIRMED: usize = 2048;

/// No broker's limit is likely to be lower.
const SMALL_MESSAGE_BYTES: usize = 1024;

const CLOSING_TIME: Duration = Duration::from_secs(1);

/// Dropping it ends the task.
pub struct Publisher {
    jobs: mpsc::Sender<Job>,
    task: JoinSet<()>,
}

struct Job {
    waiting: VecDeque<Publication>,
    answers: Answers,
    /// It then ends, and gives back what is waiting.
    is_denied: bool,
    done: oneshot::Sender<(Answers, VecDeque<Publication>)>,
}

impl Publisher {
    pub fn start(destination: Destination, link: Link) -> Self {
        let ((jobs, queue), mut task) = (mpsc::channel(1), JoinSet::new());
        let pace = Pace { window: MOST_UNCONFIRMED, largest_taken: SMALL_MESSAGE_BYTES };
        task.spawn(async move { Task { jobs: queue, job: None, pace }.run(&destination, &link).await });
        Publisher { jobs, task }
    }

    pub async fn publish(
        &self,
        waiting: VecDeque<Publication>,
    ) -> Result<(Answers, VecDeque<Publication>), Error> {
        let (done, outcome) = oneshot::channel();
        self.jobs.send(Job { waiting, answers: Vec::new(), is_denied: false, done }).await.ok();
        outcome.await.map_err(|_| Error::Refused("its publisher has ended".into()))
    }

    pub async fn close(self) {
        let Publisher { jobs, mut task } = self;
        drop(jobs);
        tokio::time::timeout(CLOSING_TIME, task.join_next()).await.ok();
    }
}

struct Task {
    jobs: mpsc::Receiver<Job>,
    /// It outlasts connections.
    job: Option<Job>,
    pace: Pace,
}

/// How many messages go together. One that the broker will not have closes the channel, and the others that
/// are unconfirmed must then be sent again; so a suspect goes alone.
struct Pace {
    /// One after any trouble, and doubled by each round without.
    window: usize,
    largest_taken: usize,
}

impl Pace {
    fn next_round(&self, waiting: &VecDeque<Publication>) -> usize {
        let is_safe = |message: &&Publication| message.payload.len() <= self.largest_taken;
        waiting.iter().take(self.window).take_while(is_safe).count().max(1)
    }
}

impl Task {
    async fn run(mut self, destination: &Destination, link: &Link) {
        let (broker, mut backoff, mut was_up) = (&destination.broker, Backoff::default(), false);
        link.connecting();
        while let Some(connected) =
            self.unless_closed(connect(broker, link, |it| destination.prepare(it))).await
        {
            match connected {
                Ok(((session, mut channel), mut events)) => {
                    was_up = true;
                    destination.show_up(&session, link);
                    let outcome = tokio::select! {
                        biased;
                        outcome = self.serve(destination, &session, &mut channel, link, &mut backoff) => outcome,
                        failure = events.lost(&session, link) => Err(failure),
                    };
                    if let Err(failure) = &outcome {
                        link.down(&session.peer, &failure.reason);
                    }
                    session.close(&channel).await;
                    if outcome.is_ok() {
                        return;
                    }
                }
                Err(failure) if failure.is_lasting && !was_up => {
                    return link.refuse(&failure.into_error(broker));
                }
                Err(failure) => link.down(broker, failure.reason),
            }
            self.unless_closed(backoff.wait()).await;
        }
    }

    /// Takes a job that comes meanwhile.
    async fn unless_closed<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                job = self.jobs.recv(), if self.job.is_none() => self.job = Some(job?),
                outcome = &mut work => return Some(outcome),
            }
        }
    }

    /// Until the writer is closed, or the session is of no more use.
    async fn serve(
        &mut self,
        destination: &Destination,
        session: &Session,
        channel: &mut Channel,
        link: &Link,
        backoff: &mut Backoff,
    ) -> Result<(), Failure> {
        loop {
            if let Some(job) = self.job.take_if(|job| job.waiting.is_empty() || job.is_denied) {
                job.done.send((job.answers, job.waiting)).ok();
            }
            let Some(job) = &mut self.job else {
                backoff.reset();
                self.job = self.jobs.recv().await;
                if self.job.is_none() {
                    return Ok(());
                }
                continue;
            };
            let count = self.pace.next_round(&job.waiting);
            let messages = &job.waiting.make_contiguous()[..count];
            let fates =
                round::publish(channel, &destination.exchange, &destination.properties, messages).await;
            let trouble = job.settle(fates, destination, &mut self.pace);
            self.pace.window = if trouble.is_some() { 1 } else { MOST_UNCONFIRMED.min(self.pace.window * 2) };
            match trouble {
                None => {
                    backoff.reset();
                    if !job.is_denied && !session.connection.status().blocked() {
                        destination.show_up(session, link);
                    }
                }
                Some(Trouble::Declined) => {
                    link.down(&session.peer, "it declines messages, as when a queue is full");
                    backoff.wait().await;
                }
                Some(Trouble::Offended(outage)) => {
                    if let Some(reason) = outage {
                        link.down(&session.peer, reason);
                        backoff.wait().await;
                    }
                    *channel = session.connection.create_channel().await?;
                    channel.confirm_select(Default::default()).await?;
                }
                Some(Trouble::Failed(failure)) => return Err(failure),
            }
        }
    }
}

enum Trouble {
    Declined,
    /// The broker closed the channel over one of the messages. With a reason if it would take no other either.
    Offended(Option<String>),
    Failed(Failure),
}

impl Job {
    /// `fates` are those of the first messages. The ones to send again stay in front.
    fn settle(&mut self, fates: Vec<Fate>, destination: &Destination, pace: &mut Pace) -> Option<Trouble> {
        let (count, mut again, mut trouble) = (fates.len(), Vec::new(), None);
        for (message, fate) in self.waiting.drain(..count).zip(fates) {
            let answer = match fate {
                Fate::Taken => {
                    pace.largest_taken = pace.largest_taken.max(message.payload.len());
                    Some(Answer::Accepted)
                }
                Fate::Returned if destination.queue.is_none() => {
                    let reason =
                        format!("{destination} has no queue for `{}`", excerpt(&message.address, 255));
                    Some(if destination.refuses_unrouted {
                        Answer::Refused(reason)
                    } else {
                        Answer::Denied(reason)
                    })
                }
                Fate::Returned => {
                    // Connecting again creates it again.
                    trouble = Some(Trouble::Failed(Failure::passing(format!("{destination} is gone"))));
                    None
                }
                Fate::Declined => {
                    trouble.get_or_insert(Trouble::Declined);
                    None
                }
                Fate::Unknown(Some(error))
                    if matches!(reply_code(&error), Some(ACCESS_REFUSED | PRECONDITION_FAILED)) =>
                {
                    let (outage, answer) = offence(error);
                    trouble = Some(Trouble::Offended(outage));
                    answer.filter(|_| count == 1)
                }
                Fate::Unknown(error) => {
                    if let (Some(error), None | Some(Trouble::Declined)) = (error, &trouble) {
                        trouble = Some(Trouble::Failed(error.into()));
                    }
                    None
                }
            };
            self.is_denied |= matches!(answer, Some(Answer::Denied(_)));
            match answer {
                Some(answer) => self.answers.push((message, answer)),
                None => again.push(message),
            }
        }
        again.into_iter().rev().for_each(|message| self.waiting.push_front(message));
        trouble
    }
}

/// An outage if the user may not use the exchange; else the answer to a message that is too large or has a forbidden key.
fn offence(error: lapin::Error) -> (Option<String>, Option<Answer>) {
    let (code, reason) = (reply_code(&error), Failure::from(error).reason);
    match code {
        Some(ACCESS_REFUSED) if reason.contains("access to topic") => (None, Some(Answer::Denied(reason))),
        Some(ACCESS_REFUSED) => (Some(reason), None),
        _ => (None, Some(Answer::Refused(format!("the broker will not have it: {reason}")))),
    }
}
