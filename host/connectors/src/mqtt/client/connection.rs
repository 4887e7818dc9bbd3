//! One open connection: moves bytes both ways, and sends the keep-alive pings.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BufMut, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, timeout};

use super::Version;
use super::error::{MqttError, MqttErrorKind};
use super::frames::FrameDecoder;
use super::incoming::{ConnAck, Packet};
use super::outgoing::PacketWriter;

const READ_BYTES: usize = 64 << 10;
/// A keep-alive period has two ticks, and each tick sends a ping.
const MAX_SILENT_TICKS: u8 = 3;
/// A write this large shows that the broker is reading, even if it has nothing to answer yet.
const LARGE_WRITE_BYTES: usize = 4096;
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

pub struct MqttConnection {
    pub out: PacketWriter,
    pub conn_ack: ConnAck,
    stream: Box<dyn ByteStream>,
    frames: FrameDecoder,
    /// None until the broker has accepted the connection.
    ticks: Option<Interval>,
    silent_ticks: u8,
    /// Reported only after reading, since the packets that the broker sent before it closed are still useful.
    write_failure: Option<MqttError>,
}

impl MqttConnection {
    pub(super) fn new(stream: Box<dyn ByteStream>, version: Version) -> Self {
        MqttConnection {
            out: PacketWriter { version, unsent: BytesMut::new(), pings: 0 },
            conn_ack: ConnAck::default(),
            stream,
            frames: FrameDecoder::default(),
            ticks: None,
            silent_ticks: 0,
            write_failure: None,
        }
    }

    pub(super) async fn await_conn_ack(&mut self, keep_alive: u16) -> Result<(), MqttError> {
        self.conn_ack = loop {
            self.transfer(true).await?;
            match self.packet()? {
                Some(Packet::ConnAck(conn_ack)) => break conn_ack,
                Some(_) => return Err(MqttError::malformed()),
                None => {}
            }
        };
        let period = Duration::from_secs(self.conn_ack.keep_alive.unwrap_or(keep_alive).into()) / 2;
        let ticks = self.ticks.insert(interval_at(Instant::now() + period, period));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(())
    }

    /// Returns the next packet among the bytes that were read. Take all packets before the next [`Self::transfer`].
    pub fn packet(&mut self) -> Result<Option<Packet>, MqttError> {
        self.frames.take()?.map(|frame| Packet::read(frame, self.out.version)).transpose()
    }

    /// Returns when something was read, or the last waiting byte was written. Safe to cancel.
    ///
    /// With `reading` false it still pings, and the broker's silence does not count towards the timeout.
    pub async fn transfer(&mut self, reading: bool) -> Result<(), MqttError> {
        poll_fn(|context| {
            self.tick(context);
            let has_written = self.write(context);
            if !reading {
                self.silent_ticks = 0;
                if let Some(error) = self.write_failure.take() {
                    return Poll::Ready(Err(error));
                }
            } else if let Poll::Ready(outcome) = self.read(context) {
                self.silent_ticks = 0;
                return Poll::Ready(outcome);
            } else if self.silent_ticks > MAX_SILENT_TICKS {
                return Poll::Ready(
                    Err(MqttErrorKind::Transient.because("the broker has stopped answering")),
                );
            }
            if has_written { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
        .await
    }

    /// Reads until the broker closes its side, because closing with unread input resets the connection, and the broker
    /// would miss the last packets. Returns whether the broker did close, and so has read them.
    pub async fn close(mut self) -> bool {
        self.out.disconnect();
        let closing = async {
            while !self.out.unsent.is_empty() && self.transfer(true).await.is_ok() {
                self.frames.unread.clear();
            }
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        matches!(timeout(CLOSE_TIMEOUT, closing).await, Ok(Ok(_))) && self.out.unsent.is_empty()
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        while self.ticks.as_mut().is_some_and(|ticks| ticks.poll_tick(context).is_ready()) {
            self.silent_ticks = self.silent_ticks.saturating_add(1);
            if self.out.unsent.len() < LARGE_WRITE_BYTES {
                self.out.ping();
            }
        }
    }

    /// Returns whether this call wrote the last waiting byte.
    fn write(&mut self, context: &mut Context<'_>) -> bool {
        while !self.out.unsent.is_empty() && self.write_failure.is_none() {
            match Pin::new(&mut self.stream).poll_write(context, &self.out.unsent) {
                Poll::Pending => break,
                Poll::Ready(Ok(0)) => self.write_failure = Some(closed_by_broker()),
                Poll::Ready(Err(error)) => self.write_failure = Some(broken(&error)),
                Poll::Ready(Ok(count)) => {
                    self.out.unsent.advance(count);
                    if count >= LARGE_WRITE_BYTES {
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

    /// TLS returns one record at a time, so this keeps reading whatever else has arrived.
    fn read(&mut self, context: &mut Context<'_>) -> Poll<Result<(), MqttError>> {
        let mut total = match ready!(self.read_once(context)) {
            Ok(0) => return Poll::Ready(Err(closed_by_broker())),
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

fn closed_by_broker() -> MqttError {
    MqttErrorKind::Unexplained.because("the broker closed the connection")
}

fn broken(error: &io::Error) -> MqttError {
    match error.kind() {
        io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe | io::ErrorKind::UnexpectedEof => {
            closed_by_broker()
        }
        io::ErrorKind::Other => MqttError::of_error(error, MqttErrorKind::Unexplained),
        _ => MqttError::of_error(error, MqttErrorKind::Transient),
    }
}
