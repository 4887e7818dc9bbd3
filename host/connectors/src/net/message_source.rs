//! The source of the connectors that receive messages and cannot rewind: `mqtt`, `amqp` and `http`.

use std::sync::Arc;

use contextor_formats::field::FieldSettings;
use contextor_formats::{MessageDecoder, SourceFormat, Transport};
use contextor_model::Problem;
use contextor_model::connector::{
    Address, BoxFuture, Chunk, Error, Feed, Message, Planned, Source, SourceInfo,
};

/// The checked settings of such a source, which know how to receive its messages.
pub trait MessageReceiver: Clone + Send + Sync + 'static {
    /// The character between the levels of a topic.
    const SEPARATOR: char;

    fn describe(&self) -> Vec<String>;

    fn addresses(&self) -> Vec<Address>;

    fn warnings(&self) -> Vec<Problem> {
        Vec::new()
    }

    /// Hands messages to `feed` until the run stops.
    fn receive(self, feed: Feed) -> impl Future<Output = Result<(), Error>> + Send + 'static;
}

/// Reports the problems of the receiver and of the format together.
pub fn plan_message_source<R: MessageReceiver>(
    receiver: Result<R, Vec<Problem>>,
    format: Option<SourceFormat>,
    fields: &FieldSettings,
) -> Planned<dyn Source> {
    let transport = Transport { separator: R::SEPARATOR, is_log: false };
    match (receiver, MessageDecoder::plan(format.as_ref(), fields, transport)) {
        (Ok(receiver), Ok(decoder)) => {
            let info = decoder.source_info(receiver.describe(), receiver.addresses());
            Ok(Arc::new(MessageSource { info, receiver, decoder }))
        }
        (receiver, decoder) => Err(receiver.err().into_iter().chain(decoder.err()).flatten().collect()),
    }
}

struct MessageSource<R> {
    info: SourceInfo,
    receiver: R,
    decoder: MessageDecoder,
}

impl<R: MessageReceiver> Source for MessageSource<R> {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn warnings(&self) -> Vec<Problem> {
        self.receiver.warnings()
    }

    fn decode(&self, messages: &[Message]) -> Vec<Chunk> {
        self.decoder.chunks(messages)
    }

    fn run(&self, feed: Feed) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(self.receiver.clone().receive(feed))
    }
}
