//! Checks that a node's groupings, parallelism and inputs give the results that its author expects.
//!
//! Keywords in a plugin's parameter schema tell the host what it cannot see of the algorithm: see [`applies`].

use contextor_model::Problem;
use contextor_model::edge::Grouping;
use contextor_model::plan::{Retention, StreamId};
use contextor_model::plugin::{Scope, Setup, Shape};
use serde_json::Value;

use super::Planner;
use super::edges::{DeclaredEdge, path_of};
use super::graph::DeclaredPart;
use super::node::{ConfiguredPlugin, NodeSettings};

/// The plugin passes on only some of its rows, chosen without regard to their values.
const SAMPLES: &str = "x-samples";
/// The plugin's results mislead if rows are missing.
const NEEDS_EVERY_ROW: &str = "x-needs-every-row";
/// The plugin needs each key's rows in order of time. For windows, partial results must be merged in that order.
pub const NEEDS_ORDER: &str = "x-needs-order";
/// The plugin takes each value to hold until the next, and so carries a key's last value into the following windows.
pub const TIME_WEIGHTED: &str = "x-time-weighted";

/// Finds out whether a keyword holds for a plugin with its parameters. It holds if it is `true` at the top of the
/// schema or on a parameter that is given, or if it lists the value of the parameter that it is on. Returns the
/// plugin or the value, as a message would name it.
pub fn applies(keyword: &str, configured: &ConfiguredPlugin) -> Option<String> {
    let description = configured.plugin.description();
    if description.parameters[keyword] == true {
        return Some(format!("`{}`", description.name));
    }
    description.parameters["properties"].as_object()?.iter().find_map(|(name, property)| {
        if property[keyword] == true {
            return configured.parameters.get(name).map(|_| format!("`{}` with `{name}`", description.name));
        }
        let (listed, given) =
            (property[keyword].as_array()?, configured.parameters.get(name).or(property.get("default"))?);
        let mut values = given.as_array().map_or(std::slice::from_ref(given), Vec::as_slice).iter();
        values.find(|value| listed.contains(value)).map(|value| {
            format!("`{}`", value.as_str().map_or_else(|| Value::to_string(value), String::from))
        })
    })
}

struct NodeFacts<'a> {
    name: &'a str,
    shape: &'a Shape,
    settings: &'a NodeSettings,
    needs_order: Option<String>,
    reorders: bool,
}

impl NodeFacts<'_> {
    fn keeps_state(&self) -> bool {
        self.shape.scope != Scope::Stateless || self.settings.window.is_some() || self.reorders
    }

    fn combines(&self) -> bool {
        self.shape.mergeable && self.settings.window.is_some() && self.shape.scope != Scope::Global
    }

    fn is_indivisible(&self) -> bool {
        self.shape.scope == Scope::Global || self.keeps_state() && self.settings.key.is_empty()
    }

    fn groupings(&self) -> impl Iterator<Item = Option<&Grouping>> {
        self.settings.edges.iter().map(|written| written.edge.grouping.as_ref())
    }

    fn why_no_pushdown(&self, grouping: &Grouping) -> Option<Problem> {
        let (name, NodeSettings { key, parallelism, window, retention, .. }) = (self.name, self.settings);
        let refusal = |message: String, cure: &str| Some(Problem::error(message).cure(cure));
        let is_secondary = self.groupings().any(|other| other != Some(&Grouping::All));
        match grouping {
            Grouping::All if self.shape.scope == Scope::Keyed && !key.is_empty() && is_secondary => {
                let message = format!(
                    "`all` gives each row to every key of `{name}`, which cannot then have windows or forget keys"
                );
                refusal(message, "Put a `latest` in front, to add the shared values to each row.")
                    .filter(|_| window.is_some() || *retention != Retention::default())
            }
            _ if *parallelism == Some(1) => None,
            Grouping::Fields | Grouping::PartialKey if key.is_empty() && !self.keeps_state() => refusal(
                format!("`{grouping}` deals rows by their key, but `{name}` has none"),
                "Give it a `key`, or use `shuffle`.",
            ),
            Grouping::Direct(_) if parallelism.is_none() && !self.keeps_state() => refusal(
                format!("`direct` names tasks by number, but `{name}` does not say how many it has"),
                "Give it a `parallelism`.",
            ),
            Grouping::All if parallelism.is_none() && !self.keeps_state() => refusal(
                format!("`all` copies each row for every task, but `{name}` does not say how many it has"),
                "Give it a `parallelism`.",
            ),
            Grouping::Global
                if self.keeps_state() && self.groupings().any(|other| other != Some(grouping)) =>
            {
                refusal(
                    format!(
                        "`global` on only some inputs would split the state of a key of `{name}` between two tasks"
                    ),
                    "Use `grouping: global` on all its inputs, or on none.",
                )
            }
            _ if !self.keeps_state() || !grouping.splits_keys() => None,
            _ if grouping.spreads() && self.combines() => {
                let message = format!(
                    "{} depends on the order of rows, which `{grouping}` does not keep",
                    self.needs_order.as_ref()?
                );
                refusal(message, "Use `grouping: fields`, which keeps each key in one task.")
            }
            _ if self.is_indivisible() => refusal(
                format!("`{grouping}` would split the state of `{name}`, which all its rows share"),
                "Use `grouping: global`, or give it a `key` and use `fields`.",
            ),
            _ => refusal(
                format!("`{grouping}` would split the state of a key of `{name}` between its tasks"),
                "Use `grouping: fields` or `global`, leave the grouping out, or set `parallelism: 1`.",
            ),
        }
    }
}

impl Planner<'_> {
    /// Refuses groupings that would split a key's state. Gives a mergeable window without a key the shuffle that its
    /// `parallelism` needs.
    pub(super) fn check_groupings(
        &mut self,
        part: &DeclaredPart,
        configured: &ConfiguredPlugin,
        setup: &Setup,
        shape: &Shape,
        settings: &mut NodeSettings,
        reorders: bool,
    ) {
        let needs_order = applies(NEEDS_ORDER, configured).or_else(|| applies(TIME_WEIGHTED, configured));
        let node = NodeFacts { name: &setup.node, shape, settings, needs_order, reorders };
        for DeclaredEdge { edge, index } in &settings.edges {
            if let Some(problem) = edge.grouping.as_ref().and_then(|grouping| node.why_no_pushdown(grouping))
            {
                self.report(part, problem.at(path_of(part, *index, "grouping")));
            }
        }
        let is_by_key = node.groupings().all(|grouping| matches!(grouping, None | Some(Grouping::Fields)));
        let (Some(tasks @ 2..), true) = (settings.parallelism, node.is_indivisible() && is_by_key) else {
            return;
        };
        if node.combines() && node.needs_order.is_none() {
            return settings
                .edges
                .iter_mut()
                .for_each(|written| written.edge.grouping = Some(Grouping::Shuffle));
        }
        let (why, cure) = match shape.scope {
            Scope::Global => ("its plugin keeps one for all keys", "Leave `parallelism` out."),
            _ => (
                "it has no key",
                "Give it a `key`, whose values the tasks then share, or leave `parallelism` out.",
            ),
        };
        let message = format!("{tasks} tasks would split the state of `{}`, as {why}", node.name);
        self.report(part, Problem::error(message).cure(cure).at(["parallelism"]));
    }

    /// Warns if the node needs every row, and some will not reach it. Returns why the node's own outputs lack rows,
    /// if they do.
    pub(super) fn check_missing_rows(
        &mut self,
        part: &DeclaredPart,
        configured: &ConfiguredPlugin,
        setup: &Setup,
        settings: &NodeSettings,
    ) -> Option<String> {
        let from_upstream = |input: &StreamId| self.incomplete.get(input).cloned();
        let drops =
            settings.edges.iter().any(|it| it.edge.buffer.is_some_and(|buffer| buffer.overflow.drops()));
        let cause = settings.inputs.iter().find_map(from_upstream);
        let cause = cause.or_else(|| drops.then(|| format!("the buffer of `{}` may drop some", part.name())));
        if let (Some(cause), Some(needy)) = (&cause, applies(NEEDS_EVERY_ROW, configured)) {
            let message = format!("`{}` may mislead: {needy} needs every row, but {cause}", setup.node);
            self.report(
                part,
                Problem::warning(message)
                    .cure("Read from further upstream, and thin out its results.")
                    .at(["from"]),
            );
            // One warning is enough for a chain.
            return None;
        }
        cause.or_else(|| {
            applies(SAMPLES, configured).map(|_| format!("`{}` passes on only a sample", part.name()))
        })
    }
}
