//! Chooses the order in which variables are summed out, which decides how large the tables get.

use std::collections::{BTreeMap, BTreeSet};

use contextor_sdk::{Result, bail};

use crate::network::{MOST_ENTRIES, Network, combinations};

/// A variable, and those that share a table with it when its turn comes.
pub struct Step {
    pub variable: usize,
    pub neighbours: Vec<usize>,
}

struct Graph<'a> {
    network: &'a Network,
    neighbours: Vec<BTreeSet<usize>>,
}

impl Graph<'_> {
    fn connect(&mut self, group: &[usize]) {
        for one in group {
            self.neighbours[*one].extend(group.iter().filter(|other| *other != one));
        }
    }

    /// How many links its turn would add, and the size of its table.
    fn cost(&self, variable: usize) -> (usize, usize) {
        let around = &self.neighbours[variable];
        let size = combinations(around.iter().chain([&variable]).map(|member| self.network.states(*member)));
        if size > MOST_ENTRIES {
            return (usize::MAX, size);
        }
        let missing =
            |one: &usize| around.range(..one).filter(|other| !self.neighbours[*one].contains(other)).count();
        (around.iter().map(missing).sum(), size)
    }
}

/// Greedily, by the fewest links added. Refuses a network that needs too much memory before it takes any.
pub fn plan(network: &Network, variables: &BTreeSet<usize>) -> Result<Vec<Step>> {
    let mut graph = Graph { network, neighbours: vec![BTreeSet::new(); network.variables.len()] };
    for variable in variables {
        graph.connect(&[&network.variables[*variable].parents[..], &[*variable]].concat());
    }
    let mut costs: BTreeMap<_, _> =
        variables.iter().map(|variable| (*variable, graph.cost(*variable))).collect();
    let (mut steps, mut entries) = (Vec::<Step>::new(), 0usize);
    while let Some((&variable, &(_, size))) = costs.iter().min_by_key(|(_, cost)| **cost) {
        costs.remove(&variable);
        entries = entries.saturating_add(size);
        refuse_beyond_limit(entries, network, variable)?;
        let neighbours = Vec::from_iter(std::mem::take(&mut graph.neighbours[variable]));
        graph.connect(&neighbours);
        for neighbour in &neighbours {
            graph.neighbours[*neighbour].remove(&variable);
        }
        costs.extend(neighbours.iter().map(|neighbour| (*neighbour, graph.cost(*neighbour))));
        steps.push(Step { variable, neighbours });
    }
    Ok(steps)
}

pub fn refuse_beyond_limit(entries: usize, network: &Network, variable: usize) -> Result<()> {
    if entries > MOST_ENTRIES {
        bail!(
            "exact inference would need tables of over two million numbers; use fewer links or states around `{}`",
            network.variables[variable].name
        );
    }
    Ok(())
}
