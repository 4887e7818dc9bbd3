//! A checked Bayesian network.

use std::collections::{BTreeMap, BTreeSet};

use contextor_sdk::{Error, Result, bail};

/// The most numbers that one table, or all those that inference needs, may hold.
pub const MOST_ENTRIES: usize = 2_000_000;

/// Published tables are rounded, as in three times 0.33.
const SUM_TOLERANCE: f64 = 0.0101;

/// A variable as its author wrote it.
#[derive(Default)]
pub struct Draft {
    pub name: String,
    pub states: Vec<String>,
    pub parents: Vec<String>,
    /// A row for each combination of the parents' states, the last parent's changing fastest.
    pub table: Vec<f64>,
}

pub struct Variable {
    pub name: String,
    pub states: Vec<String>,
    pub parents: Vec<usize>,
    pub table: Vec<f64>,
}

pub struct Network {
    pub variables: Vec<Variable>,
}

/// The number of combinations of so many states each, or more than any limit.
pub fn combinations(states: impl Iterator<Item = usize>) -> usize {
    states.fold(1, usize::saturating_mul)
}

fn repeated(names: &[String]) -> Option<&String> {
    let mut seen = BTreeSet::new();
    names.iter().find(|name| !seen.insert(*name))
}

impl Network {
    pub fn new(drafts: Vec<Draft>) -> Result<Network> {
        let names: Vec<String> = drafts.iter().map(|draft| draft.name.clone()).collect();
        if names.is_empty() {
            bail!("there are no variables");
        }
        if let Some(name) = repeated(&names) {
            bail!("there are two variables named `{name}`");
        }
        let positions = names.iter().map(String::as_str).zip(0..).collect();
        let variables = drafts.into_iter().map(|draft| resolve(draft, &positions)).collect::<Result<_>>()?;
        let mut network = Network { variables };
        network.refuse_cycles()?;
        (0..names.len()).try_for_each(|variable| network.normalise_table(variable))?;
        Ok(network)
    }

    pub fn find(&self, name: &str) -> Result<usize> {
        let names = || self.variables.iter().map(|variable| variable.name.as_str());
        names().position(|other| other == name).ok_or_else(|| Error::unknown(name, "in the network", names()))
    }

    pub fn states(&self, variable: usize) -> usize {
        self.variables[variable].states.len()
    }

    /// These variables and their ancestors. The others cannot bear on them.
    pub fn with_ancestors(&self, mut pending: Vec<usize>) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        while let Some(variable) = pending.pop() {
            if found.insert(variable) {
                pending.extend(&self.variables[variable].parents);
            }
        }
        found
    }

    /// Strikes out childless variables until none is left. What remains lies on a cycle, or above one.
    fn refuse_cycles(&self) -> Result<()> {
        let all = 0..self.variables.len();
        let parents = |variable: usize| &self.variables[variable].parents;
        let mut children = vec![0; all.len()];
        all.clone().flat_map(parents).for_each(|parent| children[*parent] += 1);
        let mut childless: Vec<_> = all.clone().filter(|variable| children[*variable] == 0).collect();
        while let Some(variable) = childless.pop() {
            for parent in parents(variable) {
                children[*parent] -= 1;
                childless.extend((children[*parent] == 0).then_some(parent));
            }
        }
        let remaining = || all.clone().filter(|variable| children[*variable] > 0);
        let mut path = Vec::new();
        let mut next = remaining().next();
        while let Some(variable) = next {
            if let Some(start) = path.iter().position(|earlier| *earlier == variable) {
                let cycle =
                    path[start..].iter().chain([&variable]).map(|on| self.variables[*on].name.as_str());
                bail!("there is a cycle: `{}`", cycle.collect::<Vec<_>>().join("` → `"));
            }
            path.push(variable);
            next = remaining().find(|child| parents(*child).contains(&variable));
        }
        Ok(())
    }

    fn normalise_table(&mut self, variable: usize) -> Result<()> {
        let Variable { name, parents, table, .. } = &self.variables[variable];
        let (rows, states) =
            (combinations(parents.iter().map(|parent| self.states(*parent))), self.states(variable));
        if rows.saturating_mul(states) > MOST_ENTRIES {
            bail!("the table of `{name}` would hold over two million numbers");
        }
        if table.len() != rows * states {
            bail!(
                "the table of `{name}` has {} numbers, but needs {}: {states} states for each of {rows} combinations of its parents' states",
                table.len(),
                rows * states
            );
        }
        for (row, chances) in table.chunks(states).enumerate() {
            let sum: f64 = chances.iter().sum();
            if let Some(chance) = chances.iter().find(|chance| !(0.0..=1.0).contains(*chance)) {
                bail!(
                    "the table of `{name}` has {chance}{}, which is no probability",
                    self.given(variable, row)
                );
            }
            if (sum - 1.0).abs() > SUM_TOLERANCE {
                bail!(
                    "the probabilities of `{name}`{} sum to {}, not 1",
                    self.given(variable, row),
                    sum as f32
                );
            }
        }
        for chances in self.variables[variable].table.chunks_mut(states) {
            let sum: f64 = chances.iter().sum();
            chances.iter_mut().for_each(|chance| *chance /= sum);
        }
        Ok(())
    }

    /// The parents' states in a row of the variable's table, in words.
    fn given(&self, variable: usize, mut row: usize) -> String {
        let mut conditions = Vec::new();
        for parent in self.variables[variable].parents.iter().rev().map(|parent| &self.variables[*parent]) {
            conditions.insert(0, format!("{} = {}", parent.name, parent.states[row % parent.states.len()]));
            row /= parent.states.len();
        }
        if conditions.is_empty() { String::new() } else { format!(" given {}", conditions.join(", ")) }
    }
}

fn resolve(
    Draft { name, states, parents, table }: Draft,
    positions: &BTreeMap<&str, usize>,
) -> Result<Variable> {
    if states.is_empty() {
        bail!("`{name}` has no states");
    }
    if let Some(twice) = repeated(&states).or(repeated(&parents)) {
        bail!("`{name}` lists `{twice}` twice");
    }
    let position = |parent: &String| {
        let unknown = || Error::unknown(parent, "a variable", positions.keys().copied());
        let found = positions.get(parent.as_str()).copied();
        found.ok_or_else(|| Error::new(format!("among the parents of `{name}`, {}", unknown())))
    };
    Ok(Variable { parents: parents.iter().map(position).collect::<Result<_>>()?, name, states, table })
}
