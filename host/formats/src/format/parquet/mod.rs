//! Parquet, which brings its own types and so needs no layout. It is read and written only as a file.

mod batches;
mod budget;
pub mod convert;
mod encodings;
mod pages;
mod read;
mod write;

pub use self::read::ParquetFile;
pub use self::write::ParquetWriter;
