//! A client's connection, which times out when the client is too slow.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, Sleep, sleep};

/// The timeout for the TLS handshake, and again for the first request to begin.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout from a request's first byte to its response, and from there to the next request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const LINGER_TIME: Duration = Duration::from_secs(1);

/// Under [`TimeoutPolicy::Sliding`], reading this many bytes restarts the timeout.
const PROGRESS_BYTES: usize = 64 << 10;

/// How long a request and its response may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeoutPolicy {
    /// Each has one timeout, however much it transfers.
    Fixed,
    /// The timeout restarts while they make progress, as an upload or a stream of events does.
    Sliding,
}

pub trait ByteStream: AsyncRead + AsyncWrite + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + 'static> ByteStream for S {}

pub struct ClientConnection {
    stream: Pin<Box<dyn ByteStream>>,
    phase: Phase,
    policy: TimeoutPolicy,
    /// The bytes read since the deadline last moved.
    bytes_read: usize,
    /// A trickle of bytes from the client does not move the deadline.
    deadline: Pin<Box<Sleep>>,
    _permit: OwnedSemaphorePermit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Idle,
    Receiving,
    Closing,
}

impl ClientConnection {
    pub fn new(stream: impl ByteStream, permit: OwnedSemaphorePermit, policy: TimeoutPolicy) -> Self {
        let deadline = Box::pin(sleep(HANDSHAKE_TIMEOUT));
        ClientConnection {
            stream: Box::pin(stream),
            phase: Phase::Idle,
            policy,
            bytes_read: 0,
            deadline,
            _permit: permit,
        }
    }

    fn enter(&mut self, phase: Phase, time: Duration) {
        let makes_progress = self.policy == TimeoutPolicy::Sliding
            && (phase == Phase::Idle || self.bytes_read >= PROGRESS_BYTES);
        if std::mem::replace(&mut self.phase, phase) != phase || makes_progress {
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

impl AsyncRead for ClientConnection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.in_time(context)?;
        let before = buffer.filled().len();
        ready!(self.stream.as_mut().poll_read(context, buffer))?;
        self.bytes_read += buffer.filled().len() - before;
        self.enter(Phase::Receiving, REQUEST_TIMEOUT);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ClientConnection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.in_time(context)?;
        let written = ready!(self.stream.as_mut().poll_write(context, bytes))?;
        self.enter(Phase::Idle, REQUEST_TIMEOUT);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.in_time(context)?;
        self.stream.as_mut().poll_flush(context)
    }

    /// Discards input for a moment before closing. Closing with unread input resets the connection, and a client
    /// that was rejected while still sending would never read the reason.
    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.phase != Phase::Closing {
            self.in_time(context)?;
            ready!(self.stream.as_mut().poll_shutdown(context))?;
            self.enter(Phase::Closing, LINGER_TIME);
        }
        let mut discarded = [0; 16 << 10];
        loop {
            self.in_time(context)?;
            let mut discarded = ReadBuf::new(&mut discarded);
            ready!(self.stream.as_mut().poll_read(context, &mut discarded))?;
            if discarded.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}
