//! The socket that lapin reads from. It buffers whole frames, so that [`super::utf8`] can repair them first.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_rs::Tokio;
use async_rs::traits::Reactor;
use bytes::{Buf, BufMut, BytesMut};
use contextor_formats::limits::MIB;
use futures_io::{AsyncRead, AsyncWrite};
use futures_util::{Stream, TryFutureExt};
use lapin::AsyncTcpStream;

use super::utf8::{HEADER_FRAME, METHOD_FRAME, repair_method, repair_properties};

const BODY_FRAME: u8 = 3;
const HEARTBEAT_FRAME: u8 = 8;
/// A frame's type, channel and length.
const HEAD_BYTES: usize = 7;
const MAX_FRAME_BYTES: usize = 16 * MIB;

type Transport = AsyncTcpStream<<Tokio as Reactor>::TcpStream>;

pub struct RepairingSocket {
    transport: Transport,
    /// The bytes of a frame that is still incomplete.
    partial: BytesMut,
    repaired: BytesMut,
    /// The peer does not speak AMQP. Its bytes are passed on unchanged, for lapin to report.
    is_foreign: bool,
}

impl RepairingSocket {
    pub fn new(transport: Transport) -> Self {
        RepairingSocket { transport, partial: BytesMut::new(), repaired: BytesMut::new(), is_foreign: false }
    }

    fn repair_whole_frames(&mut self) {
        while let Some(&[kind, _, _, length @ ..]) = self.partial.first_chunk::<HEAD_BYTES>() {
            let length = u32::from_be_bytes(length) as usize;
            self.is_foreign |= !matches!(kind, METHOD_FRAME | HEADER_FRAME | BODY_FRAME | HEARTBEAT_FRAME)
                || length > MAX_FRAME_BYTES;
            // One more byte ends the frame.
            if self.is_foreign || self.partial.len() <= HEAD_BYTES + length {
                break;
            }
            let (head, rest) = self.partial.split_at_mut(HEAD_BYTES);
            let (payload, end) = rest.split_at_mut(length);
            if kind == HEADER_FRAME {
                repair_properties(payload);
            }
            let replaced = if kind == METHOD_FRAME { repair_method(payload) } else { None };
            let payload = replaced.as_deref().unwrap_or(payload);
            self.repaired.put_slice(&head[..3]);
            self.repaired.put_u32(payload.len() as u32);
            self.repaired.put_slice(payload);
            self.repaired.put_u8(end[0]);
            self.partial.advance(HEAD_BYTES + length + 1);
        }
        if self.is_foreign {
            self.repaired.unsplit(self.partial.split());
        }
    }
}

impl AsyncRead for RepairingSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        while self.repaired.is_empty() {
            let count = ready!(Pin::new(&mut self.transport).poll_read(context, buffer))?;
            if count == 0 {
                break;
            }
            self.partial.put_slice(&buffer[..count]);
            self.repair_whole_frames();
        }
        let count = buffer.len().min(self.repaired.len());
        self.repaired.copy_to_slice(&mut buffer[..count]);
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for RepairingSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_close(context)
    }
}

/// Tokio's reactor, with [`RepairingSocket`] for its streams: lapin takes the type of its socket from its reactor.
#[derive(Clone, Debug)]
pub struct SocketReactor(pub Tokio);

impl Reactor for SocketReactor {
    type TcpStream = RepairingSocket;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn register<H: Read + Write + AsFd + AsRawFd + Send + 'static>(
        &self,
        socket: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        self.0.register(socket)
    }

    fn sleep(&self, time: Duration) -> Self::Sleep {
        self.0.sleep(time)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn tcp_connect_addr(
        &self,
        address: SocketAddr,
    ) -> impl Future<Output = io::Result<RepairingSocket>> + Send + 'static {
        self.0.tcp_connect_addr(address).map_ok(|stream| RepairingSocket::new(AsyncTcpStream::Plain(stream)))
    }
}
