//! The values that flow through a plan: batches, their keys, and their order.

pub mod arrival;
pub mod batch;
pub mod cells;
pub mod example;
pub mod key;
pub mod order;
pub mod source_event;
