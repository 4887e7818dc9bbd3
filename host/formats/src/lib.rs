//! Wire formats and field typing.

pub mod field;
pub mod format;
pub mod limits;
pub mod settings;
