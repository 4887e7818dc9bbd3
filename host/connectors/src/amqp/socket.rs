//! The socket that lapin is given. It reads whole frames, so that [`super::utf8`] can mend them first.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_rs::Tokio;
use async_rs::traits::Reactor;
use bytes::{Buf, BufMut, BytesMut};
use futures_io::{AsyncRead, AsyncWrite};
use futures_util::{Stream, TryFutureExt};
use lapin::AsyncTcpStream;

use super::utf8::{HEADER_FRAME, METHOD_FRAME, mend_method, mend_properties};
use contextor_formats::limits::MIB;

const BODY_FRAME: u8 = 3;
const HEARTBEAT_FRAME: u8 = 8;
/// A frame's type, channel and length.
const HEAD_BYTES: usize = 7;
const LARGEST_FRAME: usize = 16 * MIB;

type Transport = AsyncTcpStream<<Tokio as Reactor>::TcpStream>;

pub struct Socket {
    transport: Transport,
    /// The beginning of a frame.
    partial: BytesMut,
    mended: BytesMut,
    /// The peer does not speak AMQP. All its bytes go on as they are, for lapin to report.
    is_foreign: bool,
}

impl Socket {
    pub fn new(transport: Transport) -> Self {
        Socket { transport, partial: BytesMut::new(), mended: BytesMut::new(), is_foreign: false }
    }

    fn mend_whole_frames(&mut self) {
        while let Some(&[kind, _, _, length @ ..]) = self.partial.first_chunk::<HEAD_BYTES>() {
            let length = u32::from_be_bytes(length) as usize;
            self.is_foreign |= !matches!(kind, METHOD_FRAME | HEADER_FRAME | BODY_FRAME | HEARTBEAT_FRAME)
                || length > LARGEST_FRAME;
            // One more byte ends the frame.
            if self.is_foreign || self.partial.len() <= HEAD_BYTES + length {
                break;
            }
            let (head, rest) = self.partial.split_at_mut(HEAD_BYTES);
            let (payload, end) = rest.split_at_mut(length);
            if kind == HEADER_FRAME {
                mend_properties(payload);
            }
            let replaced = if kind == METHOD_FRAME { mend_method(payload) } else { None };
            let payload = replaced.as_deref().unwrap_or(payload);
            self.mended.put_slice(&head[..3]);
            self.mended.put_u32(payload.len() as u32);
            self.mended.put_slice(payload);
            self.mended.put_u8(end[0]);
            self.partial.advance(HEAD_BYTES + length + 1);
        }
        if self.is_foreign {
            self.mended.unsplit(self.partial.split());
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        while self.mended.is_empty() {
            let count = ready!(Pin::new(&mut self.transport).poll_read(context, buffer))?;
            if count == 0 {
                break;
            }
            self.partial.put_slice(&buffer[..count]);
            self.mend_whole_frames();
        }
        let count = buffer.len().min(self.mended.len());
        self.mended.copy_to_slice(&mut buffer[..count]);
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for Socket {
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

/// Tokio's reactor, with [`Socket`] for its streams: lapin takes the type of its socket from its reactor.
#[derive(Clone, Debug)]
pub struct SocketReactor(pub Tokio);

impl Reactor for SocketReactor {
    type TcpStream = Socket;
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
    ) -> impl Future<Output = io::Result<Socket>> + Send + 'static {
        self.0.tcp_connect_addr(address).map_ok(|stream| Socket::new(AsyncTcpStream::Plain(stream)))
    }
}
