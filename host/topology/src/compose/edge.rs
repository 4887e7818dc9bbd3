//! Helpers for an edge, which is an item of `from`: a stream's name, or a map with `node` and the edge's settings.

use contextor_model::Problem;

use super::Composer;
use crate::planner::INPUT_BUFFER_ROWS;
use crate::yaml::{Content, Entry, Node, Scalar, parse_inline};

fn name_of(edge: &Node) -> &Node {
    edge.entry("node").map_or(edge, |long| &long.value)
}

/// Returns the part and the output that an edge reads. The main output's name is empty. None if the edge is
/// malformed.
pub fn target(edge: &Node) -> Option<(&str, &str)> {
    let text = &name_of(edge).scalar()?.text;
    Some(text.split_once('.').unwrap_or((text, "")))
}

/// Whether `from` names a flow's inputs, as in `{ left: a, right: b }`, and is not one edge in the long form.
pub fn is_by_name(from: &Node) -> bool {
    matches!(from.content, Content::Map(_)) && from.entry("node").is_none()
}

/// Returns all the edges in a part's `from`.
pub fn edges_of(part: &Node) -> Vec<&Node> {
    match part.entry("from").map(|from| &from.value) {
        Some(from) if is_by_name(from) => from.entries().iter().flat_map(|it| it.value.items()).collect(),
        from => from.into_iter().flat_map(Node::items).collect(),
    }
}

/// Returns the replacement for an edge whose problem has been reported.
pub fn broken(edge: &Node) -> Vec<Node> {
    vec![Node::broken(&edge.span)]
}

fn change_name(edge: &mut Node, change: impl FnOnce(&mut Scalar)) {
    if let Content::Scalar(name) = &mut edge.content {
        change(name);
    } else if let Some(long) = edge.entry_mut("node") {
        change_name(&mut long.value, change);
    }
}

pub fn prefixed(edge: &Node, prefix: &str) -> Node {
    let mut edge = edge.clone();
    change_name(&mut edge, |name| {
        let whole = format!("{prefix}{}", name.text);
        name.alias = Some(std::mem::replace(&mut name.text, whole));
    });
    edge
}

impl Composer<'_> {
    /// `edge` reads a flow's input or output, and `producers` are the edges behind that. Returns the producers, each
    /// with the settings of `edge` added.
    pub(super) fn join_edges(&mut self, edge: &Node, producers: &[Node]) -> Vec<Node> {
        let alias = name_of(edge).scalar().map(|name| name.alias.as_ref().unwrap_or(&name.text));
        let join = |producer: &Node| {
            self.interpolator.count(producer.size(), &edge.span)?;
            self.interpolator.count(edge.size(), &edge.span)?;
            let mut joined = producer.clone();
            if producers.len() == 1 {
                change_name(&mut joined, |name| name.alias = alias.cloned());
            }
            for setting in edge.entries().iter().filter(|it| it.key != "node" && target(producer).is_some()) {
                self.add_setting(&mut joined, setting);
            }
            Some(joined)
        };
        producers.iter().map(join).collect::<Option<_>>().unwrap_or_else(|| broken(edge))
    }

    /// Gives the edge the buffer that it would get if the `.input` of the node that reads it were read.
    pub(super) fn add_input_buffer(&mut self, edge: &mut Node) {
        if edge.entry("buffer").is_none()
            && let Some(value) = parse_inline(&format!("{{ size: {INPUT_BUFFER_ROWS} }}"), &edge.span)
        {
            self.add_setting(edge, &Entry { key: "buffer".into(), key_span: value.span.clone(), value });
        }
    }

    fn add_setting(&mut self, edge: &mut Node, setting: &Entry) {
        if let Some(other) = edge.entry(&setting.key) {
            let location = self.interpolator.diagnostics.location_of(&setting.key_span);
            let problem = Problem::error(format!("this edge gets another `{}` at {location}", setting.key));
            let cure = "An edge into or out of a flow has one of each setting. Leave one out.";
            self.report(&other.key_span, problem.cure(cure));
        } else if let Content::Map(entries) = &mut edge.content {
            entries.push(setting.clone());
        } else {
            let name = Entry { key: "node".into(), key_span: edge.span.clone(), value: edge.clone() };
            edge.content = Content::Map(vec![name, setting.clone()]);
        }
    }
}
