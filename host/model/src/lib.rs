//! The types that the host's crates share. The planner makes a [`plan::Plan`]; the engine runs it through the
//! [`connector`] and [`plugin`] traits, without knowing who implements them.

pub mod connector;
pub mod edge;
pub mod memory_budget;
pub mod plan;
pub mod plugin;
mod problem;
mod schema;
pub mod time;
pub mod timing;
pub mod window;
pub mod wording;

pub use problem::{Problem, Severity};
pub use schema::{Field, Kind, arrow_schema, find_field, index_of, only_time};
