mod elimination;
mod evidence;
mod network;
mod read;
#[cfg(test)]
mod tests;
mod tree;

use std::cell::RefCell;
use std::collections::BTreeMap;

use contextor_sdk::*;

use crate::evidence::Evidence;
use crate::network::{Network, Variable};
use crate::read::Source;
use crate::tree::Tree;

/// Works out how likely the causes of a row's readings are, by exact inference in a Bayesian network.
///
/// Evidence is a field that holds the name of a state, in any case; a bool, for states `true` and `false` or `yes`
/// and `no`; or a number with `bounds`. A null leaves its variable unobserved. A row with an unknown state, or
/// with evidence that the network holds impossible, goes to `.errors`.
///
/// A network is refused at `check` if it has a cycle, a table of the wrong size or a row of probabilities whose sum
/// is more than 0.01 from 1, or if inference would need tables of over two million numbers.
///
/// # Adds
///
/// For each variable in `query`:
///
/// - `<variable>` (text): its likeliest state.
/// - `p_<variable>_<state>` (float): the probability of each state.
///
/// # Example
///
/// ```yaml
/// use: bayes
/// with:
///   network:
///     fire: { states: [burning, none], table: [0.01, 0.99] }
///     heat: { states: [normal, high], parents: [fire], table: [[0.1, 0.9], [0.95, 0.05]] }
///     air: { states: [dry, damp], parents: [fire], table: [[0.8, 0.2], [0.3, 0.7]] }
///   evidence:
///     heat: { field: temperature, bounds: [40] }
///     air: { field: humidity, bounds: [30] }
///   query: [fire]
/// ```
#[params]
struct Bayes {
    /// A BIF or XMLBIF file, or the variables themselves as `name: { states, parents, table }`.
    network: Source,
    /// What a row tells, as `variable: field` or `variable: { field, bounds }`.
    #[param(default)]
    evidence: Entries<Evidence>,
    /// The variables to infer.
    #[param(min_items = 1)]
    query: Vec<String>,
    /// A name to use in place of the variable's in the added fields, if `query` has only one.
    #[param(rename = "as")]
    name: Option<String>,

    #[param(skip)]
    variables: Vec<Variable>,
    /// The variable of each entry of `evidence`.
    #[param(skip)]
    observed: Vec<usize>,
    #[param(skip)]
    answers: Vec<Answer>,
    #[param(skip)]
    solver: RefCell<Solver>,
}

struct Answer {
    variable: usize,
    likeliest: Added<String>,
    probabilities: Vec<Added<f64>>,
}

#[derive(Default)]
struct Solver {
    tree: Tree,
    /// The current row's state for every variable.
    evidence: Vec<Option<u32>>,
    /// By the states of the observed variables. Emptied when it is full.
    cache: BTreeMap<Vec<Option<u32>>, Option<Vec<f64>>>,
    cache_capacity: usize,
}

/// The cache holds about this many numbers.
const CACHED_NUMBERS: usize = 200_000;

impl Solver {
    fn solve(&mut self, observed: &[usize], states: Vec<Option<u32>>) -> Option<&[f64]> {
        if self.cache.len() > self.cache_capacity {
            self.cache.clear();
        }
        let solved = self.cache.entry(states).or_insert_with_key(|states| {
            observed.iter().zip(states).for_each(|(variable, state)| self.evidence[*variable] = *state);
            self.tree.posteriors(&self.evidence)
        });
        solved.as_deref()
    }
}

impl Bayes {
    fn add_answer(&self, network: &Network, position: usize, setup: &mut Setup) -> Result<Answer> {
        let queried = &self.query[position];
        let variable = network.find(queried)?;
        if self.query[..position].contains(queried) {
            bail!("`{queried}` is there twice");
        }
        let name = self.name.as_ref().unwrap_or(queried);
        let likeliest = setup.add(name);
        let states = network.variables[variable].states.iter();
        let probabilities = states.map(|state| setup.add(&format!("p_{name}_{state}"))).collect();
        Ok(Answer { variable, likeliest, probabilities })
    }

    fn impossible(&self, row: Row) -> Error {
        let seen = self.evidence.0.iter().zip(&self.observed).filter_map(|((name, evidence), variable)| {
            let variable = &self.variables[*variable];
            Some(format!("{name} = {}", variable.states[evidence.state(row, variable).ok()?? as usize]))
        });
        Error::new(format!(
            "the network holds this evidence impossible: {}",
            seen.collect::<Vec<_>>().join(", ")
        ))
    }
}

impl RowPlugin for Bayes {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.name.is_some() && self.query.len() > 1 {
            bail!("as" => "`as` renames one variable, but `query` has several; rename their fields with `select`");
        }
        let network = self.network.read().map_err(|error| error.about("network"))?;
        for (name, evidence) in &self.evidence.0 {
            let variable = network.find(name).map_err(|error| error.about(format!("evidence.{name}")))?;
            evidence.check(&network.variables[variable])?;
            self.observed.push(variable);
        }
        for position in 0..self.query.len() {
            let answer = self.add_answer(&network, position, setup);
            self.answers.push(answer.map_err(|error| error.about(format!("query.{position}")))?);
        }
        let queried: Vec<_> = self.answers.iter().map(|answer| answer.variable).collect();
        let numbers =
            self.observed.len() + queried.iter().map(|variable| network.states(*variable)).sum::<usize>();
        self.solver = RefCell::new(Solver {
            tree: Tree::new(&network, &self.observed, &queried).map_err(|error| error.about("network"))?,
            evidence: vec![None; network.variables.len()],
            cache: BTreeMap::new(),
            cache_capacity: CACHED_NUMBERS / numbers.max(1),
        });
        self.variables = network.variables;
        Ok(())
    }

    fn row(&self, _: &mut (), row: Row, out: &mut Out) -> Result<()> {
        let mut states = Vec::with_capacity(self.observed.len());
        for ((_, evidence), variable) in self.evidence.0.iter().zip(&self.observed) {
            states.push(evidence.state(row, &self.variables[*variable])?);
        }
        let mut solver = self.solver.borrow_mut();
        let mut posteriors = solver.solve(&self.observed, states).ok_or_else(|| self.impossible(row))?.iter();
        for answer in &self.answers {
            let mut likeliest = (0, 0.0);
            for (state, (added, probability)) in answer.probabilities.iter().zip(&mut posteriors).enumerate()
            {
                out.set(added, *probability);
                if *probability > likeliest.1 {
                    likeliest = (state, *probability);
                }
            }
            out.set(&answer.likeliest, self.variables[answer.variable].states[likeliest.0].as_str());
        }
        Ok(())
    }
}

export!(Bayes);
