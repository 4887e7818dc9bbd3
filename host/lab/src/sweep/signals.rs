//! Which rows are signals.

use contextor_model::plan::{NodePlan, Part, Plan, StreamId};
use contextor_model::wording::quoted_list;
use contextor_model::{Field, Kind, Problem, index_of};

use crate::cell::Cell;
use crate::dry_run::streams_named;
use crate::observer::ObservedRows;

/// Which rows are signals, as the user states it.
pub struct SignalRule {
    /// The name of a stream or a sink.
    pub stream: String,
    /// By default, the first int, bool or text that the node adds.
    pub field: Option<String>,
    /// The values of that field which are no signal.
    pub quiet: Vec<String>,
}

pub struct Signals {
    /// The streams to observe. Rows of the first `signalling` streams may be signals, and all others are quiet.
    pub streams: Vec<StreamId>,
    signalling: usize,
    /// The index of the field that tells a signal, and that field's quiet values.
    field: Option<(usize, Vec<Cell<'static>>)>,
    /// The rule as a sentence for the user.
    pub rule: String,
}

#[derive(Clone, Default, PartialEq)]
pub enum State<'a> {
    #[default]
    Quiet,
    Signal(Cell<'a>),
}

impl Signals {
    pub fn find(plan: &Plan, rule: &SignalRule) -> Result<Self, Problem> {
        let (name, mut streams) = (&rule.stream, streams_named(plan, &rule.stream)?);
        let (stream, signalling) = (&plan.streams[streams[0]], streams.len());
        let (fields, producer) = (stream.fields(), producer_of(plan, streams[0]).filter(|_| signalling == 1));
        let position = match &rule.field {
            Some(field) => Some(index_of(fields, field).ok_or_else(|| {
                let names = || fields.iter().map(|field| &*field.name);
                let problem = Problem::error(format!("`{name}` has no field `{field}`"));
                problem.suggest(field, names(), format!("It has {}.", quoted_list(names())))
            })?),
            None => {
                let signal_field =
                    |id: &StreamId| signal_field_of(producer_of(plan, *id)?, fields, &stream.key);
                signal_field(&streams[0])
                    .filter(|first| streams.iter().all(|id| signal_field(id) == Some(*first)))
            }
        };
        if let Some(position) = position {
            let (field, quiet) = (&fields[position], quiet_values(&rule.quiet, &fields[position])?);
            let spelled: Vec<String> = quiet.iter().map(|value| format!("`{value}`")).collect();
            let rule = format!(
                "A signal is a row of `{name}` whose `{}` is not {}.",
                field.name,
                spelled.join(" or ")
            );
            return Ok(Signals { streams, signalling, field: Some((position, quiet)), rule });
        }
        if !rule.quiet.is_empty() {
            let problem = Problem::error(format!("`{name}` adds no field that could have a quiet value"));
            return Err(problem.cure("Name the field too."));
        }
        let siblings = producer.iter().flat_map(|node| &node.outputs).map(|output| output.stream);
        let is_alike = |other: &StreamId| {
            let it = &plan.streams[*other];
            *other != streams[0] && it.is_rows() && it.fields() == fields && it.key == stream.key
        };
        let siblings: Vec<StreamId> = siblings.filter(is_alike).collect();
        streams.extend(siblings);
        Ok(Signals { streams, signalling, field: None, rule: format!("Every row of `{name}` is a signal.") })
    }

    /// Returns None for a null, which leaves the state as it was.
    pub fn state_of<'a>(&self, rows: &'a ObservedRows, row: usize) -> Option<State<'a>> {
        match &self.field {
            Some((position, quiet)) => match rows.cell(*position, row) {
                Cell::Null => None,
                value if quiet.contains(&value) => Some(State::Quiet),
                value => Some(State::Signal(value)),
            },
            None if (rows.inputs()[row] as usize) < self.signalling => Some(State::Signal(Cell::Null)),
            None => Some(State::Quiet),
        }
    }
}

impl State<'_> {
    pub fn into_owned(self) -> State<'static> {
        match self {
            State::Quiet => State::Quiet,
            State::Signal(value) => State::Signal(value.into_owned()),
        }
    }
}

fn producer_of(plan: &Plan, stream: StreamId) -> Option<&NodePlan> {
    plan.parts.iter().find_map(|part| match part {
        Part::Node(node) if node.outputs.iter().any(|output| output.stream == stream) => Some(&**node),
        _ => None,
    })
}

/// Finds the first int, bool or text field that the node adds. Fields are compared by name, since a plugin that holds
/// rows back computes every field anew.
fn signal_field_of(node: &NodePlan, fields: &[Field], key: &[Field]) -> Option<usize> {
    let is_added = |field: &Field| node.row_fields().chain(key).all(|input| input.name != field.name);
    fields
        .iter()
        .position(|field| matches!(field.kind, Kind::Int | Kind::Bool | Kind::Text) && is_added(field))
}

fn quiet_values(written: &[String], field: &Field) -> Result<Vec<Cell<'static>>, Problem> {
    if written.is_empty() {
        let default = match field.kind {
            Kind::Text | Kind::Bytes => "cleared",
            Kind::Bool => "false",
            Kind::Int | Kind::Float | Kind::Time => "0",
        };
        return Ok(Vec::from_iter(Cell::parse(default, field.kind)));
    }
    let unfit =
        |text| Problem::error(format!("`{}` is {}, so it cannot be `{text}`", field.name, field.kind));
    written.iter().map(|text| Cell::parse(text, field.kind).ok_or_else(|| unfit(text))).collect()
}
