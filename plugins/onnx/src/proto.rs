//! The parts of ONNX's protobuf messages that the plugin reads.

use contextor_sdk::{Result, bail};
use prost::Message;
use prost::bytes::Bytes;

use crate::footprint;

const MAX_FILE_MIB: usize = 32;
const MAX_DECODED_MIB: u64 = 160;

#[derive(Message)]
struct Model {
    #[prost(message, optional, tag = "7")]
    graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    opsets: Vec<Opset>,
}

#[derive(Message)]
struct Opset {
    #[prost(string, tag = "1")]
    domain: String,
    #[prost(int64, tag = "2")]
    version: i64,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    pub initializers: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<ValueInfo>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub operator: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, tag = "2")]
    pub float: f32,
    #[prost(int64, tag = "3")]
    pub int: i64,
    #[prost(bytes = "bytes", tag = "4")]
    pub text: Bytes,
    #[prost(message, optional, boxed, tag = "5")]
    pub tensor: Option<Box<Tensor>>,
    #[prost(float, repeated, tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    pub ints: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = "9")]
    pub texts: Vec<Bytes>,
}

#[derive(Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub floats: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub small_ints: Vec<i32>,
    #[prost(bytes = "bytes", repeated, tag = "6")]
    pub texts: Vec<Bytes>,
    #[prost(int64, repeated, tag = "7")]
    pub ints: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "bytes", tag = "9")]
    pub raw: Bytes,
    #[prost(double, repeated, tag = "10")]
    pub doubles: Vec<f64>,
    #[prost(bool, tag = "14")]
    pub is_external: bool,
}

#[derive(Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub value_type: Option<ValueType>,
}

#[derive(Message)]
pub struct ValueType {
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<TensorType>,
}

#[derive(Message)]
pub struct TensorType {
    #[prost(int32, tag = "1")]
    pub data_type: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
}

#[derive(Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub dims: Vec<Dimension>,
}

#[derive(Message)]
pub struct Dimension {
    /// Not positive if the dimension is symbolic.
    #[prost(int64, tag = "1")]
    pub size: i64,
}

/// The graph, and the version of its standard operators.
pub fn decode(file: Vec<u8>) -> Result<(Graph, i64)> {
    let mistaken_for = match file[..] {
        [] => bail!("the file is empty; export the model again"),
        [0x80, 2..=5, ..] | [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Some("a pickle or joblib file"),
        [b'P', b'K', 3, 4, ..] => Some("a zip archive, as PyTorch and Keras save"),
        [0x89, b'H', b'D', b'F', ..] => Some("an HDF5 file"),
        [0x1f, 0x8b, ..] => Some("compressed with gzip"),
        _ => None,
    };
    if let Some(format) = mistaken_for {
        bail!("the file is {format}, not an ONNX model; export the model to ONNX, for example with skl2onnx");
    }
    if file.len() > MAX_FILE_MIB << 20 {
        bail!("the file is larger than {MAX_FILE_MIB} MiB; train a smaller model");
    }
    let footprint = footprint::estimate(&file);
    if footprint.is_some_and(|bytes| bytes > MAX_DECODED_MIB << 20) {
        bail!("the model would take more than {MAX_DECODED_MIB} MiB to read; train a smaller model");
    }
    match footprint.and_then(|_| Model::decode(Bytes::from(file)).ok()) {
        // The versions follow the graph, so a file without them was cut short.
        Some(Model { graph: Some(graph), opsets }) if !opsets.is_empty() => {
            let standard = opsets.iter().find(|opset| matches!(&*opset.domain, "" | "ai.onnx"));
            Ok((graph, standard.map_or(i64::MAX, |opset| opset.version)))
        }
        _ => bail!("the file is not an ONNX model, or is truncated or corrupt; export the model again"),
    }
}
