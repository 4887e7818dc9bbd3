//! The values that flow through a plan: batches, their keys, and their order.

mod arrival;
pub mod batch;
pub mod cells;
pub mod example;
pub mod key;
mod order;
mod source_event;

pub use self::arrival::Arrival;
pub use self::batch::{Batch, BatchQueue, Column, Hidden, record_batch};
pub use self::cells::{Decoder, Encoder, split_off};
pub use self::key::{KEY_GROUPS, Key, Keys, SlotKeys, task_of};
pub use self::order::{
    Cause, Position, Rank, TIE_OF_CLOCK, Tie, first_rank, last_rank, merge_ranked, merge_streams,
    position_at, repositioned, rows_up_to, rows_up_to_rank, tie_at_end, tie_of_release,
};
pub use self::source_event::{EventReceiver, EventSender, Payload, SourceEvent};
