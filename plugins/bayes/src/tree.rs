//! Exact inference on a junction tree with one clique for each variable. Every index is worked out beforehand, so
//! a row costs one pass up the tree and one down to the queried variables.

use std::ops::Range;

use contextor_sdk::Result;

use crate::elimination::{self, Step, refuse_beyond_limit};
use crate::network::{Network, combinations};

/// A table over a variable and its neighbours. The variable's state changes fastest, so each run of `states`
/// entries sums to one entry of the message to the parent.
struct Clique {
    variable: usize,
    states: usize,
    entries: Range<usize>,
    message: Range<usize>,
    /// A later clique, and for each of its entries, the entry of the message that agrees with it.
    parent: Option<(usize, Vec<u32>)>,
    leads_to_query: bool,
}

#[derive(Default)]
pub struct Tree {
    cliques: Vec<Clique>,
    /// Each queried variable's clique.
    queried: Vec<usize>,
    /// The cliques' tables before any evidence.
    priors: Vec<f64>,
    tables: Vec<f64>,
    messages: Vec<f64>,
    sums: Vec<f64>,
}

/// For each entry of a table over `whole`, the entry that agrees with it in a table over `part`.
fn projection(network: &Network, whole: &[usize], part: &[usize]) -> Vec<u32> {
    let mut entries = vec![0];
    for variable in whole {
        let faster = part.iter().position(|member| member == variable).map(|place| &part[place + 1..]);
        let stride =
            faster.map_or(0, |faster| combinations(faster.iter().map(|member| network.states(*member))));
        let states = 0..network.states(*variable);
        entries = entries
            .iter()
            .flat_map(|entry| states.clone().map(move |state| entry + (state * stride) as u32))
            .collect();
    }
    entries
}

fn scale(numbers: &mut [f64], divisor: f64) {
    numbers.iter_mut().for_each(|number| *number /= divisor);
}

impl Tree {
    pub fn new(network: &Network, observed: &[usize], queried: &[usize]) -> Result<Tree> {
        let relevant = network.with_ancestors([observed, queried].concat());
        let steps = elimination::plan(network, &relevant)?;
        let mut turn = vec![0; network.variables.len()];
        steps.iter().enumerate().for_each(|(index, step)| turn[step.variable] = index);
        let first_of = |group: &[usize]| group.iter().map(|member| turn[*member]).min();
        let scope = |clique: usize| [&steps[clique].neighbours[..], &[steps[clique].variable]].concat();

        let mut tree =
            Tree { queried: queried.iter().map(|variable| turn[*variable]).collect(), ..Tree::default() };
        let mut indices = 0;
        for step in &steps {
            let parent = first_of(&step.neighbours)
                .map(|parent| (parent, projection(network, &scope(parent), &step.neighbours)));
            indices += parent.as_ref().map_or(0, |(_, agreeing)| agreeing.len());
            refuse_beyond_limit(indices / 2, network, step.variable)?;
            tree.add_clique(network, step, parent);
        }
        for variable in relevant {
            let (table, parents) = (&network.variables[variable].table, &network.variables[variable].parents);
            let family = [&parents[..], &[variable]].concat();
            let home = first_of(&family).unwrap_or_default();
            let priors = &mut tree.priors[tree.cliques[home].entries.clone()];
            for (prior, entry) in priors.iter_mut().zip(projection(network, &scope(home), &family)) {
                *prior *= table[entry as usize];
            }
        }
        tree.mark_paths_to_queries();
        Ok(tree)
    }

    fn add_clique(&mut self, network: &Network, step: &Step, parent: Option<(usize, Vec<u32>)>) {
        let states = network.states(step.variable);
        let runs = combinations(step.neighbours.iter().map(|neighbour| network.states(*neighbour)));
        let entries = self.priors.len()..self.priors.len() + runs * states;
        let message = self.messages.len()..self.messages.len() + runs;
        self.priors.resize(entries.end, 1.0);
        self.messages.resize(message.end, 0.0);
        self.cliques.push(Clique {
            variable: step.variable,
            states,
            entries,
            message,
            parent,
            leads_to_query: false,
        });
    }

    fn mark_paths_to_queries(&mut self) {
        for queried in &self.queried {
            let mut next = Some(*queried);
            while let Some(clique) = next.map(|clique| &mut self.cliques[clique]) {
                clique.leads_to_query = true;
                next = clique.parent.as_ref().map(|(parent, _)| *parent);
            }
        }
    }

    /// The queried variables' distributions, end to end, given each variable's state if it is known. None if
    /// that evidence is impossible.
    pub fn posteriors(&mut self, evidence: &[Option<u32>]) -> Option<Vec<f64>> {
        self.tables.clone_from(&self.priors);
        self.collect(evidence)?;
        self.distribute();
        let mut posteriors = Vec::new();
        for clique in self.queried.iter().map(|clique| &self.cliques[*clique]) {
            let (table, first) = (&self.tables[clique.entries.clone()], posteriors.len());
            posteriors.extend(
                (0..clique.states).map(|state| table[state..].iter().step_by(clique.states).sum::<f64>()),
            );
            let total = posteriors[first..].iter().sum();
            scale(&mut posteriors[first..], total);
        }
        Some(posteriors)
    }

    fn collect(&mut self, evidence: &[Option<u32>]) -> Option<()> {
        for clique in &self.cliques {
            let message = &mut self.messages[clique.message.clone()];
            let runs = self.tables[clique.entries.clone()].chunks_exact_mut(clique.states);
            for (run, sum) in runs.zip(message.iter_mut()) {
                *sum = match evidence[clique.variable] {
                    None => run.iter().sum(),
                    Some(seen) => {
                        run.iter_mut()
                            .zip(0..)
                            .filter(|(_, state)| *state != seen)
                            .for_each(|(entry, _)| *entry = 0.0);
                        run[seen as usize]
                    }
                };
            }
            message.iter().find(|sum| **sum > 0.0)?;
            if let Some((parent, agreeing)) = &clique.parent {
                let table = &mut self.tables[self.cliques[*parent].entries.clone()];
                multiply(table, message, agreeing);
            }
        }
        Some(())
    }

    fn distribute(&mut self) {
        for clique in self.cliques.iter().rev().filter(|clique| clique.leads_to_query) {
            let Some((parent, agreeing)) = &clique.parent else { continue };
            self.sums.clear();
            self.sums.resize(clique.message.len(), 0.0);
            for (entry, place) in self.tables[self.cliques[*parent].entries.clone()].iter().zip(agreeing) {
                self.sums[*place as usize] += entry;
            }
            let runs = self.tables[clique.entries.clone()].chunks_exact_mut(clique.states);
            for ((run, sent), returned) in runs.zip(&self.messages[clique.message.clone()]).zip(&self.sums) {
                if *sent > 0.0 {
                    run.iter_mut().for_each(|entry| *entry = *entry / sent * returned);
                }
            }
        }
    }
}

/// Only ratios matter, so the table is rescaled before much unlikely evidence can round it to zero.
fn multiply(table: &mut [f64], message: &[f64], agreeing: &[u32]) {
    let mut total = 0.0;
    for (entry, place) in table.iter_mut().zip(agreeing) {
        *entry *= message[*place as usize];
        total += *entry;
    }
    if total > 0.0 && !(1e-30..1e30).contains(&total) {
        scale(table, total);
    }
}
