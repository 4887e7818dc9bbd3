//! A broker of MQTT 5 whose every packet the test decides, for what Mosquitto does only by chance or never.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

const CONNECT: u8 = 0x10;
const PUBACK: u8 = 0x40;
const SUBSCRIBE: u8 = 0x82;
const PINGREQ: u8 = 0xc0;

pub struct Scripted(TcpListener);

pub struct Peer(TcpStream);

impl Scripted {
    pub fn new() -> Self {
        Scripted(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    /// Accepts a connection and its subscription. `properties` are those of the CONNACK.
    pub fn accept(&self, has_session: bool, properties: &[u8]) -> Peer {
        let mut peer = Peer(self.0.accept().unwrap().0);
        peer.0.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        peer.expect(CONNECT);
        peer.send(0x20, &[&[has_session.into(), 0, properties.len() as u8], properties].concat());
        let request = peer.expect(SUBSCRIBE);
        peer.send(0x90, &[request[0], request[1], 0, 1]);
        peer
    }
}

impl Peer {
    /// Each is a packet id and an `n`, for the topic `a`. Returns once all are acknowledged.
    pub fn deliver(&mut self, is_dup: bool, messages: &[(u8, u8)]) {
        for (id, n) in messages {
            let body = [&[0, 1, b'a', 0, *id, 0], format!("{{\"n\":{n}}}").as_bytes()].concat();
            self.send(0x32 | u8::from(is_dup) << 3, &body);
        }
        messages.iter().for_each(|(id, _)| assert_eq!(self.expect(PUBACK), [0, *id]));
    }

    pub fn answer_ping(&mut self) {
        self.expect(PINGREQ);
        self.send(0xd0, &[]);
    }

    fn send(&mut self, first_byte: u8, body: &[u8]) {
        self.0.write_all(&[&[first_byte, body.len() as u8], body].concat()).unwrap();
    }

    /// The body of the next packet of this kind. Every packet here is shorter than 128 bytes.
    fn expect(&mut self, kind: u8) -> Vec<u8> {
        loop {
            let mut head = [0; 2];
            self.0.read_exact(&mut head).unwrap();
            let mut body = vec![0; head[1].into()];
            self.0.read_exact(&mut body).unwrap();
            if head[0] == kind {
                return body;
            }
        }
    }
}
