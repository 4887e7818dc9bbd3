//! One open connection: it moves bytes both ways, and keeps itself alive.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};

use super::frames::Frames;
use super::incoming::Terms;
use super::outgoing::Outgoing;
use super::{Cause, Loss, Packet, Version};

const READ_BYTES: usize = 64 << 10;
/// There are two ticks to a keep-alive, and each sends a ping.
const MOST_SILENT_TICKS: u8 = 3;
/// A write this large shows that the broker is reading, even if it has nothing to answer yet.
const TELLING_WRITE_BYTES: usize = 4096;
const TIME_TO_CLOSE: Duration = Duration::from_millis(500);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Connection {
    pub out: Outgoing,
    pub terms: Terms,
    stream: Box<dyn Stream>,
    frames: Frames,
    /// None until the broker has accepted us.
    ticks: Option<Interval>,
    silent_ticks: u8,
    /// What the broker said before it hung up is still worth reading.
    write_failure: Option<Loss>,
}

impl Connection {
    pub(super) fn new(stream: Box<dyn Stream>, version: Version) -> Self {
        Connection {
            out: Outgoing { version, unsent: BytesMut::new(), pings: 0 },
            terms: Terms::default(),
            stream,
            frames: Frames::default(),
            ticks: None,
            silent_ticks: 0,
            write_failure: None,
        }
    }

    pub(super) async fn await_acceptance(&mut self, keep_alive: u16) -> Result<(), Loss> {
        self.terms = loop {
            self.exchange(true).await?;
            match self.packet()? {
                Some(Packet::Accepted(terms)) => break terms,
                Some(_) => return Err(Loss::malformed()),
                None => {}
            }
        };
        let period = Duration::from_secs(self.terms.keep_alive.unwrap_or(keep_alive).into()) / 2;
        let ticks = self.ticks.insert(interval_at(Instant::now() + period, period));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(())
    }

    /// The next packet among the bytes that were read. Take them all before the next exchange.
    pub fn packet(&mut self) -> Result<Option<Packet>, Loss> {
        self.frames.take()?.map(|frame| Packet::read(frame, self.out.version)).transpose()
    }

    /// Returns when something was read, or the last waiting byte was written. It is safe to cancel.
    ///
    /// While it is not `reading` it still pings, and holds no silence against the broker.
    pub async fn exchange(&mut self, reading: bool) -> Result<(), Loss> {
        poll_fn(|context| {
            self.tick(context);
            let has_written = self.write(context);
            if !reading {
                self.silent_ticks = 0;
                if let Some(loss) = self.write_failure.take() {
                    return Poll::Ready(Err(loss));
                }
            } else if let Poll::Ready(outcome) = self.read(context) {
                self.silent_ticks = 0;
                return Poll::Ready(outcome);
            } else if self.silent_ticks > MOST_SILENT_TICKS {
                return Poll::Ready(Err(Cause::Passing.because("the broker has stopped answering")));
            }
            if has_written { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
        .await
    }

    /// Reads on until the broker hangs up: closing with unread input resets the connection, and the broker
    /// would then miss our last packets. Says whether it did hang up, and so has read them.
    pub async fn close(mut self) -> bool {
        self.out.disconnect();
        let closing = async {
            while !self.out.unsent.is_empty() && self.exchange(true).await.is_ok() {
                self.frames.unread.clear();
            }
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        matches!(timeout(TIME_TO_CLOSE, closing).await, Ok(Ok(_))) && self.out.unsent.is_empty()
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        while self.ticks.as_mut().is_some_and(|ticks| ticks.poll_tick(context).is_ready()) {
            self.silent_ticks = self.silent_ticks.saturating_add(1);
            if self.out.unsent.len() < TELLING_WRITE_BYTES {
                self.out.ping();
            }
        }
    }

    /// Whether it wrote the last waiting byte.
    fn write(&mut self, context: &mut Context<'_>) -> bool {
        while !self.out.unsent.is_empty() && self.write_failure.is_none() {
            match Pin::new(&mut self.stream).poll_write(context, &self.out.unsent) {
                Poll::Pending => break,
                Poll::Ready(Ok(0)) => self.write_failure = Some(hung_up()),
                Poll::Ready(Err(error)) => self.write_failure = Some(broken(&error)),
                Poll::Ready(Ok(count)) => {
                    self.out.unsent.advance(count);
                    if count >= TELLING_WRITE_BYTES {
                        self.silent_ticks = 0;
                    }
                    if self.out.unsent.is_empty() {
                        return true;
                    }
                }
            }
        }
        false
    }

    /// TLS gives one record at a time, so it reads on for whatever else has arrived.
    fn read(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Loss>> {
        let mut total = match ready!(self.read_once(context)) {
            Ok(0) => return Poll::Ready(Err(hung_up())),
            Ok(count) => count,
            Err(error) => return Poll::Ready(Err(broken(&error))),
        };
        while total < READ_BYTES
            && let Poll::Ready(Ok(count @ 1..)) = self.read_once(context)
        {
            total += count;
        }
        Poll::Ready(Ok(()))
    }

    fn read_once(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let unread = &mut self.frames.unread;
        if unread.capacity() - unread.len() < READ_BYTES / 16 {
            unread.reserve(READ_BYTES);
        }
        pin!(self.stream.read_buf(&mut unread.limit(READ_BYTES))).poll(context)
    }
}

fn hung_up() -> Loss {
    Cause::Unexplained.because("the broker closed the connection")
}

fn broken(error: &io::Error) -> Loss {
    match error.kind() {
        io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe | io::ErrorKind::UnexpectedEof => {
            hung_up()
        }
        io::ErrorKind::Other => Loss::of_error(error, Cause::Unexplained),
        _ => Loss::of_error(error, Cause::Passing),
    }
}
