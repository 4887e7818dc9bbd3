//! From the bytes of a file to a program that is ready to run.

use contextor_sdk::Result;

use crate::builder::{Builder, Texts};
use crate::inputs::{self, Settings};
use crate::outputs::{self, Column};
use crate::program::Program;
use crate::{graph, proto};

pub struct Model {
    pub program: Program,
    pub columns: Vec<Column>,
    pub texts: Texts,
    /// The rows in its window.
    pub steps: usize,
}

impl Model {
    pub fn plan(file: Vec<u8>, settings: &Settings, autoencoder: Option<bool>) -> Result<Model> {
        let (graph, opset) = proto::decode(file)?;
        graph::check_support(&graph)?;
        let mut builder = Builder::default();
        let inputs = inputs::bind(&graph, settings, &mut builder)?;
        let outputs = graph::plan(&graph, opset, inputs.tensors.clone(), &mut builder)?;
        let (columns, result) = outputs::choose(&outputs, &inputs, settings, autoencoder, &mut builder)?;
        let (program, texts) = builder.finish(&inputs.window, result);
        Ok(Model { program, columns, texts, steps: inputs.steps })
    }
}
