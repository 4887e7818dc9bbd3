//! A client's connection, which ends when the client is too slow.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, Sleep, sleep};

/// For the handshake, and again for the first request to begin.
pub const GREETING_TIME: Duration = Duration::from_secs(10);
/// From a request's first byte to its answer, and from there to the next request.
const TURN_TIME: Duration = Duration::from_secs(60);
const LINGER_TIME: Duration = Duration::from_secs(1);

/// Under [`Pace::Flows`], so many bytes earn a request another turn.
const BYTES_PER_TURN: usize = 64 << 10;

/// How long a request and its answer may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// One turn each.
    Turns,
    /// Any time while they make headway, as an upload or a stream of events does.
    Flows,
}

pub trait Stream: AsyncRead + AsyncWrite + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + 'static> Stream for S {}

pub struct Connection {
    stream: Pin<Box<dyn Stream>>,
    phase: Phase,
    pace: Pace,
    /// Since the deadline last moved.
    bytes_read: usize,
    /// A trickle of bytes from the client does not move it.
    deadline: Pin<Box<Sleep>>,
    _place: OwnedSemaphorePermit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Idle,
    Asking,
    Closing,
}

impl Connection {
    pub fn new(stream: impl Stream, place: OwnedSemaphorePermit, pace: Pace) -> Self {
        let deadline = Box::pin(sleep(GREETING_TIME));
        Connection {
            stream: Box::pin(stream),
            phase: Phase::Idle,
            pace,
            bytes_read: 0,
            deadline,
            _place: place,
        }
    }

    fn enter(&mut self, phase: Phase, time: Duration) {
        let makes_headway =
            self.pace == Pace::Flows && (phase == Phase::Idle || self.bytes_read >= BYTES_PER_TURN);
        if std::mem::replace(&mut self.phase, phase) != phase || makes_headway {
            self.bytes_read = 0;
            self.deadline.as_mut().reset(Instant::now() + time);
        }
    }

    fn in_time(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        match self.deadline.as_mut().poll(context) {
            Poll::Ready(()) => Err(io::ErrorKind::TimedOut.into()),
            Poll::Pending => Ok(()),
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.in_time(context)?;
        let before = buffer.filled().len();
        ready!(self.stream.as_mut().poll_read(context, buffer))?;
        self.bytes_read += buffer.filled().len() - before;
        self.enter(Phase::Asking, TURN_TIME);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.in_time(context)?;
        let written = ready!(self.stream.as_mut().poll_write(context, bytes))?;
        self.enter(Phase::Idle, TURN_TIME);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.in_time(context)?;
        self.stream.as_mut().poll_flush(context)
    }

    /// Closing on unread input resets the connection, and a client that was denied while still sending would
    /// not get to read why. So its input is thrown away for a moment.
    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.phase != Phase::Closing {
            self.in_time(context)?;
            ready!(self.stream.as_mut().poll_shutdown(context))?;
            self.enter(Phase::Closing, LINGER_TIME);
        }
        let mut waste = [0; 16 << 10];
        loop {
            self.in_time(context)?;
            let mut waste = ReadBuf::new(&mut waste);
            ready!(self.stream.as_mut().poll_read(context, &mut waste))?;
            if waste.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}
