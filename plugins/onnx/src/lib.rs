mod builder;
mod footprint;
mod graph;
mod inputs;
mod model;
mod node;
mod operators;
mod outputs;
mod program;
mod proto;
mod tensor;
#[cfg(test)]
mod tests;
mod weights;

use std::cell::RefCell;

use contextor_sdk::*;

use crate::builder::Texts;
use crate::inputs::{Layout, Settings};
use crate::model::Model;
use crate::outputs::Column;
use crate::program::Program;

/// Runs a trained model from an ONNX file on each row, or on each key's last rows.
///
/// It runs exports from scikit-learn, XGBoost and LightGBM, and small dense or convolutional networks. A model
/// whose input is `[N, steps, fields]` or `[N, fields, steps]` is given each key's last rows, and its outputs are
/// null until there are enough. A null reading is NaN to the model. If the model has no imputer or other way to
/// handle that, the row's outputs are null.
///
/// # Adds
///
/// - `prediction` (float, int, bool or text): the model's first output. If that has several values, they are
///   `prediction_0`, `prediction_1` and so on.
/// - For a classifier: `prediction_<label>` (float), each class's probability or score.
/// - For each further output: `prediction_<output>`, such as an isolation forest's `prediction_scores`.
/// - For an autoencoder: `prediction_<field>` (float), the newest row's reconstruction, and `prediction_error`
///   (float), the mean squared error over the whole input.
///
/// # Example
///
/// ```yaml
/// use: onnx
/// with: { model: model.onnx, fields: [temperature, humidity], as: risk }
/// ```
#[params(per_device, watches_files)]
struct Onnx {
    /// The ONNX file.
    model: File,
    /// The model's features, in the order of its training data.
    #[param(min_items = 1)]
    fields: Vec<Field<Any>>,
    /// The name that the added fields start with, or a list with a name for each.
    #[param(rename = "as", default = ["prediction"], min_items = 1)]
    names: Vec<String>,
    /// How many of each key's last rows the model takes, if its input's shape does not say.
    #[param(min = 1)]
    window: Option<usize>,
    /// The order of a window's values, if the input's shape does not say.
    layout: Option<Layout>,
    /// Whether the model reconstructs its input. By default it does if an output has the input's shape.
    autoencoder: Option<bool>,

    #[param(skip)]
    program: RefCell<Option<Program>>,
    #[param(skip)]
    texts: Texts,
    #[param(skip)]
    steps: usize,
    #[param(skip)]
    added: Vec<(Added<Any>, Kind)>,
    /// The outputs for each row of the batch, or for the latest window.
    #[param(skip)]
    results: RefCell<Vec<f64>>,
}

/// Does a part of the setup, whose problems point at `parameter` unless they name another.
fn within<T>(setup: &mut Setup, parameter: &str, mut work: impl FnMut(&mut Setup) -> Result<T>) -> Option<T> {
    struct Work<F>(F);

    impl<F: FnMut(&mut Setup)> Parameter for Work<F> {
        fn bind(&mut self, setup: &mut Setup) {
            (self.0)(setup);
        }
    }

    let mut result = None;
    let work = |setup: &mut Setup| result = work(setup).map_err(|error| setup.report(error)).ok();
    setup.bind(parameter, &mut Work(work));
    result
}

impl Onnx {
    fn load(&mut self) -> Result<Vec<Column>> {
        let fields = self.fields.iter().map(|field| (field.name(), field.kind())).collect();
        let settings = Settings { fields, window: self.window, layout: self.layout };
        let model = Model::plan(self.model.read()?, &settings, self.autoencoder)?;
        (self.program, self.texts, self.steps) = (Some(model.program).into(), model.texts, model.steps);
        Ok(model.columns)
    }

    fn add_fields(&mut self, columns: &[Column], setup: &mut Setup) -> Result<()> {
        for (name, Column { kind, .. }) in self.names_of(columns)?.iter().zip(columns) {
            self.added.push((setup.add_as(Table::default(), name, *kind), *kind));
        }
        Ok(())
    }

    fn names_of(&self, columns: &[Column]) -> Result<Vec<String>> {
        let suffixed =
            Vec::from_iter(columns.iter().map(|column| format!("{}{}", self.names[0], column.suffix)));
        match self.names.len() {
            1 => Ok(suffixed),
            count if count == columns.len() => Ok(self.names.clone()),
            count => bail!(
                "`as` has {count} names, but the model gives {}: `{}`; give one name, or one for each",
                columns.len(),
                suffixed.join("`, `")
            ),
        }
    }

    fn readings(&self, row: Row) -> impl Iterator<Item = f64> {
        self.fields.iter().map(move |field| match row.get(field) {
            Some(Value::Float(number)) => number,
            Some(Value::Int(number)) => number as f64,
            Some(Value::Bool(truth)) => u8::from(truth).into(),
            Some(Value::Text(text)) => self.texts.find(&text),
            _ => f64::NAN,
        })
    }

    fn run(&self, input: &[f64]) {
        if let Some(program) = &mut *self.program.borrow_mut() {
            program.run(input, &mut self.results.borrow_mut());
        }
    }

    fn write(&self, result: usize, out: &mut Out) {
        let results = self.results.borrow();
        let values = &results[result * self.added.len()..][..self.added.len()];
        if values.iter().any(|value| value.is_nan()) {
            return;
        }
        for ((field, kind), value) in self.added.iter().zip(values) {
            let value = match kind {
                Kind::Float => Some(Value::Float(*value)),
                Kind::Int => value.is_finite().then_some(Value::Int(*value as i64)),
                Kind::Bool => Some(Value::Bool(*value != 0.0)),
                _ => self
                    .texts
                    .all
                    .get(*value as usize)
                    .filter(|_| *value >= 0.0)
                    .map(|it| Value::Text(it.into())),
            };
            out.set(field, value);
        }
    }
}

impl RowPlugin for Onnx {
    /// The readings of the key's last rows, oldest first. It holds nothing of the model, so another can take over.
    type State = Vec<f64>;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if let Some(columns) = within(setup, "model", |_| self.load()) {
            within(setup, "as", |setup| self.add_fields(&columns, setup));
        }
        if self.steps == 1 {
            setup.no_state();
        }
        setup.state_depends_on(self.fields.len());
        Ok(())
    }

    fn look_ahead(&mut self, mut rows: Rows) {
        const CHUNK_ROWS: usize = 1024;
        self.results.get_mut().clear();
        let mut input = Vec::new();
        while self.steps == 1 && !rows.is_empty() {
            input.clear();
            rows.by_ref().take(CHUNK_ROWS).for_each(|row| input.extend(self.readings(row)));
            self.run(&input);
        }
    }

    fn row(&self, window: &mut Vec<f64>, row: Row, out: &mut Out) -> Result<()> {
        if self.steps == 1 {
            self.write(row.index(), out);
            return Ok(());
        }
        let size = self.steps * self.fields.len();
        window.drain(..window.len().saturating_sub(size - self.fields.len()));
        window.extend(self.readings(row));
        if window.len() == size {
            self.results.borrow_mut().clear();
            self.run(window);
            self.write(0, out);
        }
        Ok(())
    }
}

export!(Onnx);
