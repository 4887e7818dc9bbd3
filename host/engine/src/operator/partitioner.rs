//! The partitioner, which applies groupings. It chooses a row's task where no keyed state decides that.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use contextor_model::edge::Grouping;
use contextor_model::plan::NodePlan;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::data::{Batch, task_of};

enum Rule {
    RoundRobin,
    ByKey,
    LessLoaded,
    All,
    First,
    /// The int in this column is the index of the task.
    Named {
        column: usize,
        wraps: bool,
    },
}

pub enum Target {
    One(usize),
    All,
    /// The row names no valid task, for this reason.
    Invalid(String),
}

pub struct Partitioner {
    /// The rule of each input.
    rules: Vec<Rule>,
    /// How many rows each task has had.
    loads: Vec<u64>,
    turn: usize,
}

impl Partitioner {
    pub fn new(node: &NodePlan, tasks: usize) -> Self {
        let rule = |input: usize| {
            let table = if node.separates_inputs() { input } else { 0 };
            let named = |name: &str, wraps| {
                let before: usize = node.setup.inputs[..table].iter().map(|it| it.fields.len()).sum();
                let index = contextor_model::index_of(&node.setup.inputs[table].fields, name);
                index.map_or(Rule::First, |index| Rule::Named { column: before + index, wraps })
            };
            match &node.edges[input].grouping {
                None | Some(Grouping::Shuffle) => Rule::RoundRobin,
                Some(Grouping::Fields) => Rule::ByKey,
                Some(Grouping::PartialKey) => Rule::LessLoaded,
                Some(Grouping::All) => Rule::All,
                Some(Grouping::Global) => Rule::First,
                Some(Grouping::Direct(name)) => named(name, false),
                Some(Grouping::Custom(name)) => named(name, true),
            }
        };
        Partitioner { rules: (0..node.inputs.len()).map(rule).collect(), loads: vec![0; tasks], turn: 0 }
    }

    pub fn partition(&mut self, rows: &Batch) -> Vec<Target> {
        let (tasks, keys, inputs) = (self.loads.len(), rows.keys(), rows.inputs());
        let target = |row: usize| {
            let task = match self.rules[inputs.get(row).map_or(0, |input| *input as usize)] {
                Rule::RoundRobin => {
                    let next = (self.turn + 1) % tasks;
                    std::mem::replace(&mut self.turn, next)
                }
                Rule::ByKey => task_of(keys.get(row), tasks),
                Rule::LessLoaded => {
                    let first = task_of(keys.get(row), tasks);
                    let step = 1 + xxh3_64_with_seed(keys.get(row), 1) as usize % (tasks - 1).max(1);
                    std::cmp::min_by_key(first, (first + step) % tasks, |task| self.loads[*task])
                }
                Rule::All => return Target::All,
                Rule::First => 0,
                Rule::Named { column, wraps } => {
                    let numbers = rows.columns[column].as_primitive::<Int64Type>();
                    match numbers.is_valid(row).then(|| numbers.value(row)) {
                        Some(number) if wraps || (0..tasks as i64).contains(&number) => {
                            number.rem_euclid(tasks as i64) as usize
                        }
                        Some(number) => {
                            return Target::Invalid(format!(
                                "it is for task {number}, but the tasks are 0 to {}",
                                tasks - 1
                            ));
                        }
                        None => return Target::Invalid("it names no task".into()),
                    }
                }
            };
            self.loads[task] += 1;
            Target::One(task)
        };
        (0..rows.len()).map(target).collect()
    }
}
