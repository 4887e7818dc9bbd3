//! `contextor test` and `contextor sweep`, which plan one topology many times.

mod planner;
pub mod sweep;
mod table;
pub mod test;
