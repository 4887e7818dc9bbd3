//! Looking at a source without taking anything from whoever really reads it.

use std::sync::Arc;

use contextor_model::Field;
use contextor_model::connector::{Address, BoxFuture, Error, Feed, Input, Message, Recovery, Source};
use tokio::sync::mpsc;

/// Stands for a source of messages. It acknowledges none.
pub struct Peek {
    pub source: Arc<dyn Source>,
    /// To be given instead of connecting.
    pub recent: Option<Vec<Message>>,
}

impl Source for Peek {
    fn fields(&self) -> &[Field] {
        self.source.fields()
    }

    fn is_live(&self) -> bool {
        true
    }

    fn recovery(&self) -> Recovery {
        Recovery::Never
    }

    fn describe(&self) -> Vec<String> {
        self.source.describe()
    }

    fn addresses(&self) -> Vec<Address> {
        self.source.addresses()
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        let (source, (sender, mut inputs)) = (self.source.clone(), mpsc::channel(1));
        let recent = self.recent.as_ref().map(|messages| source.chunks_of(messages));
        let reading = recent.is_none().then(|| source.run(feed.diverted(sender)));
        let forwarding = async move {
            let (mut chunks, mut unanswered) = (recent.unwrap_or_default(), Vec::new());
            loop {
                for chunk in chunks {
                    feed.send(chunk).await.ok()?;
                }
                let input = tokio::select! { input = inputs.recv() => input?, () = feed.stopped() => return None::<()> };
                let Input::Messages(messages, _, tell) = input else { return None };
                unanswered.push(tell);
                chunks = source.chunks_of(&messages);
            }
        };
        Box::pin(async move { tokio::join!(async { Some(reading?.await) }, forwarding).0.unwrap_or(Ok(())) })
    }
}
