//! A loopback port for a server that a test starts later.

use tokio::net::TcpSocket;

/// Returns a port and the socket that holds it. Linux gives nobody a port that is bound, yet lets a server that names
/// it listen there.
pub fn reserve_port() -> (u16, TcpSocket) {
    let holder = TcpSocket::new_v4().unwrap();
    holder.set_reuseaddr(true).unwrap();
    holder.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (holder.local_addr().unwrap().port(), holder)
}
