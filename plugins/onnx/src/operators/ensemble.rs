//! Decision trees: read from a node's attributes, checked, and walked.

use std::ops::Range;

use contextor_sdk::{Error, Result, bail};

use crate::builder::Builder;
use crate::node::Node;
use crate::tensor::Element;

/// Rows that walk a tree side by side, so that the processor waits for their loads together.
const LANES: usize = 8;

/// A leaf is its own child.
#[derive(Clone, Copy)]
struct Split {
    threshold: f64,
    feature: u32,
    /// For a value up to the threshold, and for one above it.
    children: [u32; 2],
    missing: u32,
    /// The first child is for the threshold alone.
    is_equality: bool,
}

pub struct Ensemble {
    splits: Vec<Split>,
    roots: Vec<u32>,
    /// Where in `weights` each node's are.
    leaves: Vec<Range<u32>>,
    /// An output, and what to add to it.
    pub weights: Vec<(usize, f64)>,
    has_equality: bool,
    /// Exporters mark no branch for missing values if the model has not learnt any.
    handles_missing: bool,
}

/// Each node's tree, its id and its position, sorted.
struct Index(Vec<((i64, i64), u32)>);

impl Index {
    fn find(&self, tree: i64, id: i64) -> Result<u32> {
        let found = self.0.binary_search_by_key(&(tree, id), |(key, _)| *key);
        found.map(|at| self.0[at].1).map_err(|_| Error::new(format!("tree {tree} has no node {id}")))
    }
}

impl Ensemble {
    /// `prefix` starts the names of the leaves' attributes.
    pub fn read(
        node: &Node,
        builder: &mut Builder,
        prefix: &str,
        features: usize,
        outputs: usize,
    ) -> Result<Self> {
        let (trees, ids) = (node.ints("nodes_treeids"), node.ints("nodes_nodeids"));
        let mut index = Index(trees.iter().copied().zip(ids.iter().copied()).zip(0..).collect());
        index.0.sort_unstable();
        let splits = read_splits(node, builder, &index, features)?;
        let roots: Vec<u32> = (0..trees.len())
            .filter(|at| *at == 0 || trees[at - 1] != trees[*at])
            .map(|at| at as u32)
            .collect();
        let depths = depths(&splits)?;

        let [leaf_trees, leaf_ids, targets] =
            ["treeids", "nodeids", "ids"].map(|it| node.ints(&format!("{prefix}_{it}")));
        let values = node.required_list(&format!("{prefix}_weights"), builder)?;
        if [leaf_trees, leaf_ids, targets].iter().any(|list| list.len() != values.size()) {
            bail!("the lists of its leaves differ in length");
        }
        let mut entries = Vec::new();
        for (at, value) in values.values().unwrap_or_default().iter().enumerate() {
            let Some(target) = usize::try_from(targets[at]).ok().filter(|target| *target < outputs) else {
                bail!("a leaf is for output {}, but there are {outputs}", targets[at])
            };
            entries.push((index.find(leaf_trees[at], leaf_ids[at])?, (target, *value)));
        }
        entries.sort_by_key(|(leaf, _)| *leaf);
        let mut leaves = vec![0..0; splits.len()];
        let mut start = 0;
        for group in entries.chunk_by(|a, b| a.0 == b.0) {
            leaves[group[0].0 as usize] = start..start + group.len() as u32;
            start += group.len() as u32;
        }
        let longest = leaves.iter().map(Range::len).max().unwrap_or(0);
        for root in &roots {
            builder.spend(node.features()?.shape[0], depths[*root as usize] + longest)?;
        }
        Ok(Ensemble {
            has_equality: splits.iter().any(|split| split.is_equality),
            handles_missing: node.ints("nodes_missing_value_tracks_true").iter().any(|flag| *flag != 0),
            weights: entries.into_iter().map(|(_, weight)| weight).collect(),
            splits,
            roots,
            leaves,
        })
    }

    pub fn trees(&self) -> usize {
        self.roots.len()
    }

    /// Sums the weights of each row's leaves, in the order of the trees and in the given precision.
    pub fn evaluate(&self, x: &[f64], features: usize, precision: Element, sums: &mut [f64]) {
        let (rows, has_missing) = (x.len() / features, x.iter().any(|value| value.is_nan()));
        let (outputs, is_single) = (sums.len() / rows, precision == Element::Float);
        let side_by_side = if has_missing || self.has_equality { 0 } else { rows - rows % LANES };
        sums.fill(0.0);
        let mut add = |row: usize, leaf: u32| {
            let Range { start, end } = self.leaves[leaf as usize];
            for (output, weight) in &self.weights[start as usize..end as usize] {
                let sum = &mut sums[row * outputs + output];
                *sum = if is_single { f64::from((*sum + weight) as f32) } else { *sum + weight };
            }
        };
        for root in &self.roots {
            for first in (0..side_by_side).step_by(LANES) {
                let leaves = self.walk_lanes(*root, &x[first * features..], features);
                leaves.into_iter().enumerate().for_each(|(lane, leaf)| add(first + lane, leaf));
            }
            (side_by_side..rows).for_each(|row| add(row, self.walk(*root, &x[row * features..])));
        }
        if has_missing && !self.handles_missing {
            let rows = x.chunks_exact(features).zip(sums.chunks_exact_mut(outputs));
            rows.filter(|(x, _)| x.iter().any(|value| value.is_nan()))
                .for_each(|(_, sums)| sums.fill(f64::NAN));
        }
    }

    fn walk(&self, mut at: u32, x: &[f64]) -> u32 {
        loop {
            let split = &self.splits[at as usize];
            let next = match x[split.feature as usize] {
                value if value.is_nan() => split.missing,
                value if split.is_equality => split.children[usize::from(value != split.threshold)],
                value => split.children[usize::from(value > split.threshold)],
            };
            if next == at {
                return at;
            }
            at = next;
        }
    }

    fn walk_lanes(&self, root: u32, x: &[f64], features: usize) -> [u32; LANES] {
        let mut lanes = [root; LANES];
        loop {
            let mut moved = 0;
            for (lane, at) in lanes.iter_mut().enumerate() {
                let split = &self.splits[*at as usize];
                let next = split.children
                    [usize::from(x[lane * features + split.feature as usize] > split.threshold)];
                moved |= next ^ *at;
                *at = next;
            }
            if moved == 0 {
                return lanes;
            }
        }
    }
}

fn read_splits(node: &Node, builder: &mut Builder, index: &Index, features: usize) -> Result<Vec<Split>> {
    let lists = ["treeids", "nodeids", "featureids", "truenodeids", "falsenodeids"]
        .map(|it| node.ints(&format!("nodes_{it}")));
    let [trees, ids, tested, if_true, if_false] = lists;
    let modes = node.attribute("nodes_modes").map_or(&[][..], |modes| &modes.texts);
    let (thresholds, missing_is_true) =
        (node.required_list("nodes_values", builder)?, node.ints("nodes_missing_value_tracks_true"));
    let thresholds = thresholds.values().unwrap_or_default();
    if lists.iter().any(|list| list.len() != modes.len()) || thresholds.len() != modes.len() {
        bail!("the lists of its nodes differ in length");
    }
    let split = |at: usize| {
        let (own, threshold) = (at as u32, thresholds[at]);
        if modes[at] == "LEAF" {
            return Ok(Split { threshold, feature: 0, children: [own; 2], missing: own, is_equality: false });
        }
        let (yes, no) = (index.find(trees[at], if_true[at])?, index.find(trees[at], if_false[at])?);
        if yes == own || no == own {
            bail!("tree {} has a cycle at node {}", trees[at], ids[at]);
        }
        if !(0..features as i64).contains(&tested[at]) {
            bail!("tree {} tests feature {}, but the input has only {features}", trees[at], tested[at]);
        }
        let (threshold, children, is_equality) = match &modes[at][..] {
            b"BRANCH_LEQ" => (threshold, [yes, no], false),
            b"BRANCH_LT" => (threshold.next_down(), [yes, no], false),
            b"BRANCH_GT" => (threshold, [no, yes], false),
            b"BRANCH_GTE" => (threshold.next_down(), [no, yes], false),
            b"BRANCH_EQ" => (threshold, [yes, no], true),
            b"BRANCH_NEQ" => (threshold, [no, yes], true),
            other => bail!("a node's mode is `{}`, which is not supported", String::from_utf8_lossy(other)),
        };
        let is_true = missing_is_true.get(at).is_some_and(|flag| *flag != 0) || modes[at] == "BRANCH_NEQ";
        Ok(Split {
            threshold,
            feature: tested[at] as u32,
            children,
            missing: if is_true { yes } else { no },
            is_equality,
        })
    };
    (0..modes.len()).map(split).collect()
}

/// The longest way from each node to a leaf. Branches may share a child, but not form a cycle.
fn depths(splits: &[Split]) -> Result<Vec<usize>> {
    let children =
        |at: usize| splits[at].children.map(|child| child as usize).into_iter().filter(move |it| *it != at);
    let mut parents = vec![0_u32; splits.len()];
    (0..splits.len()).flat_map(children).for_each(|child| parents[child] += 1);
    let mut order: Vec<usize> = (0..splits.len()).filter(|at| parents[*at] == 0).collect();
    for next in 0..splits.len() {
        let Some(at) = order.get(next) else { bail!("one of its trees has a cycle") };
        for child in children(*at) {
            parents[child] -= 1;
            order.extend((parents[child] == 0).then_some(child));
        }
    }
    let mut depths = vec![0; splits.len()];
    for at in order.into_iter().rev() {
        depths[at] = children(at).map(|child| depths[child] + 1).max().unwrap_or(0);
    }
    Ok(depths)
}
