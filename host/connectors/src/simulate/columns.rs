//! The fields that a simulation gives: the sensors', and those drawn from lists.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use contextor_model::wording::quoted_list;
use contextor_model::{Field, Kind, Problem, arrow_schema, index_of};
use fastrand::Rng;

use super::sensors::Readings;
use super::settings::Simulation;

const READINGS: [(&str, Kind); 3] = [("id", Kind::Text), ("value", Kind::Float), ("timestamp", Kind::Time)];
const MAX_DRAWN_FIELDS: usize = 32;
const MAX_CHOICE_BYTES: usize = 1024;

pub struct Columns {
    pub fields: Vec<Field>,
    /// For each field, its index among the readings' columns followed by the drawn columns.
    kept: Vec<usize>,
    /// For each drawn field, its seed and its texts.
    choices: Vec<(u64, Vec<String>)>,
}

impl Columns {
    pub fn new(simulation: &Simulation) -> Result<Self, Problem> {
        let mut all: Vec<Field> = READINGS.map(|(name, kind)| Field::new(name, kind)).into();
        let (mut choices, mut seeds) = (Vec::new(), Rng::with_seed(!simulation.seed));
        for (name, texts) in &simulation.choices {
            let texts: Vec<String> = serde_json::from_value(texts.clone()).unwrap_or_default();
            let fault = match index_of(&all, name) {
                Some(_) => format!("there is a field `{name}` already"),
                None if texts.is_empty() => format!("`{name}` needs at least one text to draw"),
                None if choices.len() == MAX_DRAWN_FIELDS => {
                    format!("at most {MAX_DRAWN_FIELDS} fields can be drawn")
                }
                None if texts.iter().any(|text| text.len() > MAX_CHOICE_BYTES) => {
                    format!("a text of `{name}` is longer than the limit of {MAX_CHOICE_BYTES} bytes")
                }
                None => {
                    all.push(Field::new(name, Kind::Text));
                    choices.push((seeds.u64(..), texts));
                    continue;
                }
            };
            let cure = "Give each new field a few short texts, as in `choices: { status: [ok, fault] }`.";
            return Err(Problem::error(fault).cure(cure).at(["choices", name]));
        }
        let names = || all.iter().map(|field| field.name.as_str());
        let mut kept = Vec::new();
        for name in simulation.keep.clone().unwrap_or_else(|| names().map(String::from).collect()) {
            let problem = match index_of(&all, &name) {
                Some(index) if kept.contains(&index) => {
                    Problem::error(format!("`keep` names `{name}` twice")).cure("Name it once.")
                }
                Some(index) => {
                    kept.push(index);
                    continue;
                }
                None => Problem::error(format!("there is no field `{name}` to keep")).suggest(
                    &name,
                    names(),
                    format!("There are {}.", quoted_list(names())),
                ),
            };
            return Err(problem.at(["keep", &kept.len().to_string()]));
        }
        Ok(Columns { fields: kept.iter().map(|index| all[*index].clone()).collect(), kept, choices })
    }

    /// A draw depends only on its row's number, so it is the same after a restart.
    pub fn batch(&self, readings: Readings, rows: Range<u64>) -> RecordBatch {
        let readings = readings.into_columns();
        let column = |index: &usize| match index.checked_sub(READINGS.len()) {
            None => readings[*index].clone(),
            Some(drawn) => {
                let (seed, texts) = &self.choices[drawn];
                let draw = |row: u64| {
                    &texts[Rng::with_seed(Rng::with_seed(seed ^ row).u64(..)).u64(..texts.len() as u64)
                        as usize]
                };
                Arc::new(StringArray::from_iter_values(rows.clone().map(draw))) as ArrayRef
            }
        };
        RecordBatch::try_new(arrow_schema(&self.fields), self.kept.iter().map(column).collect())
            .expect("the columns are those that the source declares")
    }
}
