//! Reads a source for a preview, without taking any message from the source's real consumer.

use std::sync::Arc;

use contextor_model::connector::{BoxFuture, Error, Feed, Input, Message, Recovery, Source, SourceInfo};
use tokio::sync::mpsc;

/// Replaces a source of messages, and acknowledges none of them.
pub struct PreviewSource {
    info: SourceInfo,
    source: Arc<dyn Source>,
    /// Messages from the source's spool. If present, they are delivered and no connection is made.
    recent: Option<Vec<Message>>,
}

impl PreviewSource {
    pub fn new(source: Arc<dyn Source>, recent: Option<Vec<Message>>) -> Self {
        let SourceInfo { fields, description, addresses, .. } = source.info().clone();
        let info =
            SourceInfo { is_live: true, ..SourceInfo::new(fields, description, addresses, Recovery::Never) };
        PreviewSource { info, source, recent }
    }
}

impl Source for PreviewSource {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        let (source, (sender, mut inputs)) = (self.source.clone(), mpsc::channel(1));
        let recent = self.recent.as_ref().map(|messages| source.decode(messages));
        let reading = recent.is_none().then(|| source.run(feed.with_sender(sender)));
        let forwarding = async move {
            let (mut chunks, mut unacknowledged) = (recent.unwrap_or_default(), Vec::new());
            loop {
                for chunk in chunks {
                    feed.send(chunk).await.ok()?;
                }
                let input = tokio::select! { input = inputs.recv() => input?, () = feed.stopped() => return None::<()> };
                let Input::Messages(messages, _, ack) = input else { return None };
                unacknowledged.push(ack);
                chunks = source.decode(&messages);
            }
        };
        Box::pin(async move { tokio::join!(async { Some(reading?.await) }, forwarding).0.unwrap_or(Ok(())) })
    }
}
