//! What the decoders of all formats share.
//!
//! A stream format's [`layout::Layout`] splits a [`raw::RawBatch`] into a [`grid::Grid`] of cells, and the
//! [`decoder::Decoder`] reads each field's cells into an Arrow column. Formats that bring their own types skip the
//! cells: see [`typed`] and [`whole_file`].

pub mod buffer;
mod columns;
pub mod decoder;
pub mod grid;
pub mod layout;
pub mod lines;
pub mod raw;
pub mod table;
pub mod typed;
pub mod whole_file;
