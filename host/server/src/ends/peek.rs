//! Looking at a source without taking anything from whoever really reads it.

use std::sync::Arc;

use contextor_model::Field;
use contextor_model::connector::{
    Address, BoxFuture, Connector, Error, Feed, Input, Message, Planned, Recovery, Sink, SinkContext, Source,
    SourceContext,
};
use serde_json::Value;
use tokio::sync::mpsc;

/// Under its own name, a client would take over the real session, or move its group's offsets.
pub fn make_anonymous(settings: &mut Value, connector: &str) {
    if let Some(transport) = settings[connector].as_object_mut() {
        transport.retain(|name, _| name != "client_id" && name != "group");
    }
}

pub struct Anonymous(Arc<dyn Connector>);

impl Anonymous {
    pub fn wrap(connector: Arc<dyn Connector>) -> Arc<dyn Connector> {
        Arc::new(Anonymous(connector))
    }
}

impl Connector for Anonymous {
    fn key(&self) -> &'static str {
        self.0.key()
    }

    fn source_schema(&self) -> Option<Value> {
        self.0.source_schema()
    }

    fn sink_schema(&self) -> Option<Value> {
        self.0.sink_schema()
    }

    fn plan_source(&self, mut settings: Value, context: SourceContext<'_>) -> Planned<dyn Source> {
        make_anonymous(&mut settings, self.key());
        self.0.plan_source(settings, context)
    }

    fn plan_sink(&self, settings: Value, context: SinkContext<'_>) -> Planned<dyn Sink> {
        self.0.plan_sink(settings, context)
    }
}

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
                let Input::Messages(messages, tell) = input else { return None };
                unanswered.push(tell);
                chunks = source.chunks_of(&messages);
            }
        };
        Box::pin(async move { tokio::join!(async { Some(reading?.await) }, forwarding).0.unwrap_or(Ok(())) })
    }
}
