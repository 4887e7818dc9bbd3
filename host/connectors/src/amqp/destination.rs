//! Where a sink's messages go.

use std::fmt;

use contextor_model::connector::Link;
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel};

use super::session::{AmqpError, AmqpSession, find_exchange};
use super::settings::AmqpBroker;

#[derive(Clone)]
pub struct AmqpDestination {
    pub broker: AmqpBroker,
    pub queue: Option<ShortString>,
    /// The default exchange, whose name is empty, if there is a `queue`.
    pub exchange: ShortString,
    pub properties: BasicProperties,
    /// A message that no queue is bound for is always its row's fault.
    pub refuses_unrouted: bool,
}

impl AmqpDestination {
    pub async fn prepare(&self, session: AmqpSession) -> Result<(AmqpSession, Channel), AmqpError> {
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

    pub fn report_up(&self, session: &AmqpSession, link: &Link) {
        link.up(format_args!("is publishing to {self} at {}", session.peer));
    }
}

impl fmt::Display for AmqpDestination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.queue {
            Some(queue) => write!(f, "queue `{queue}`"),
            None => write!(f, "exchange `{}`", self.exchange),
        }
    }
}
