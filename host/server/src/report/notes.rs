//! Writes the notes in a status, which explain from the counts why no rows come out.

use contextor_model::plan::{Part, Plan};
use contextor_model::wording::counted;

use contextor_api::{Connection, ConnectionState, Gap, PartKind, PartStatus};

/// A shorter lag is normal.
const NOTABLE_LAG_SECONDS: f64 = 5.0;

pub fn notes_on(plan: &Plan, parts: &[PartStatus], has_counts: bool, is_running: bool) -> Vec<String> {
    let note = |(part, status)| {
        connection(status)
            .or_else(|| history(status).filter(|_| is_running))
            .or_else(|| flow(part, status, is_running).filter(|_| has_counts))
            .or_else(|| lag(status))
    };
    plan.parts.iter().zip(parts).filter_map(note).chain(parts.iter().filter_map(gap)).collect()
}

fn gap(status: &PartStatus) -> Option<String> {
    let (Gap { began, ended, reason }, name) = (status.last_gap.as_ref()?, &status.plan.name);
    let gaps =
        if status.gaps > 1 { format!("{}, the last", counted(status.gaps, "gap")) } else { "a gap".into() };
    Some(format!("`{name}` has {gaps} from {began} to {ended}, because {reason}"))
}

fn connection(status: &PartStatus) -> Option<String> {
    let (Connection { state, reason }, name) = (status.connection.as_ref()?, &status.plan.name);
    let effect = if status.plan.kind == PartKind::Sink { ", and holds up what feeds it" } else { "" };
    match (state, reason) {
        (ConnectionState::Up, _) => None,
        (_, Some(reason)) => Some(format!("`{name}` is not connected{effect}: {reason}")),
        (_, None) => Some(format!("`{name}` is still connecting")),
    }
}

fn history(status: &PartStatus) -> Option<String> {
    Some(match (&status.history.as_ref()?.reason, &status.plan.name) {
        (Some(reason), name) => {
            format!("`{name}` cannot reach its history, and its live rows wait: {reason}")
        }
        (None, name) => format!("`{name}` is reading its history, and its live rows wait"),
    })
}

fn flow(part: &Part, status: &PartStatus, is_running: bool) -> Option<String> {
    let (name, rows) = (part.name(), counted(status.rows_in, "row"));
    Some(match part {
        _ if status.rows_out > 0 => return None,
        Part::Source(_) if status.rows_in == 0 && is_running => {
            format!("Nothing has reached `{name}` since the start")
        }
        Part::Source(_) if status.rows_in == 0 => format!("`{name}` had no rows"),
        _ if status.rows_in == 0 => return None,
        Part::Source(_) => {
            format!("`{name}` has rejected every row; compare its `fields` and `format` with its last error")
        }
        _ if status.failed > 0 => {
            format!("`{name}` has taken {rows}, given none, and failed; see its last error")
        }
        _ if status.late == status.rows_in => {
            format!("Every row was late for `{name}`; see `lateness`")
        }
        Part::Node(node) if node.window.is_some() && is_running => {
            format!("`{name}` has taken {rows}, and no window has given a result yet")
        }
        _ => format!("`{name}` has taken {rows}, and given none"),
    })
}

fn lag(status: &PartStatus) -> Option<String> {
    let seconds = status.lag_seconds.filter(|seconds| *seconds > NOTABLE_LAG_SECONDS)?;
    let name = &status.plan.name;
    Some(format!("`{name}` is {seconds:.0} s behind; the last part with a queue is what holds it up"))
}
