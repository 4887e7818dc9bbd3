//! What the decoders of all formats share.
//!
//! A stream format's [`layout::Layout`] splits a [`raw::RawBatch`] into a [`grid::Grid`] of cells, and the
//! [`decoder::Decoder`] reads each field's cells into an Arrow column. Formats that bring their own types skip the
//! cells: see [`typed`] and [`whole_file`]. Binary documents become JSON first: see [`transcode`].

pub mod buffer;
mod columns;
pub mod decoder;
pub mod grid;
pub mod layout;
pub mod lines;
pub mod named;
pub mod new_columns;
pub mod raw;
pub mod table;
pub mod transcode;
pub mod typed;
pub mod whole_file;
