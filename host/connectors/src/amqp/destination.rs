//! Where a sink's messages go.

use std::fmt;

use contextor_model::connector::Link;
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel};

use super::broker::Broker;
use super::session::{Failure, Session, find_exchange};

#[derive(Clone)]
pub struct Destination {
    pub broker: Broker,
    pub queue: Option<ShortString>,
    /// Nameless, if there is a queue.
    pub exchange: ShortString,
    pub properties: BasicProperties,
    /// A message that no queue is bound for is always its row's fault.
    pub refuses_unrouted: bool,
}

impl Destination {
    pub async fn prepare(&self, session: Session) -> Result<(Session, Channel), Failure> {
        let channel = match &self.queue {
            Some(queue) => session.channel_with_queue(queue).await?,
            None => {
                let channel = session.connection.create_channel().await?;
                find_exchange(&channel, &self.exchange).await.map(|()| channel)?
            }
        };
        channel.confirm_select(Default::default()).await?;
        Ok((session, channel))
    }

    pub fn show_up(&self, session: &Session, link: &Link) {
        link.up(format_args!("is publishing to {self} at {}", session.peer));
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.queue {
            Some(queue) => write!(f, "queue `{queue}`"),
            None => write!(f, "exchange `{}`", self.exchange),
        }
    }
}
