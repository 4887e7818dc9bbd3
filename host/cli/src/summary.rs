//! The closing summary: what each part took and gave, and what became of everything else.

use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Ending, Meter, SetAside, SetAsideCount};
use contextor_model::connector::Connection;
use contextor_model::plan::{Part, Plan};
use contextor_model::plugin::ROW_FAMILY;
use contextor_model::time::{DAY, HOUR, MILLISECOND, MINUTE, SECOND, format_duration};
use contextor_model::wording::{counted, grouped};

use crate::terminal::table;

/// Returns the summary. `ending` is None after a failure.
pub fn write(plan: &Plan, meters: &[Arc<Meter>], ending: Option<&Ending>, elapsed: Duration) -> String {
    let outcome = match ending {
        Some(Ending::InputEnded) => "finished in",
        Some(Ending::Stopped | Ending::PipesClosed) => "was stopped after",
        None => "failed after",
    };
    format!("{}`{}` {outcome} {:.2} s.", counts(plan, meters), plan.name, elapsed.as_secs_f64())
}

pub fn counts(plan: &Plan, meters: &[Arc<Meter>]) -> String {
    let mut rows = vec![["", "in", "out"].map(String::from).to_vec()];
    let mut notes = String::new();
    for (part, meter) in plan.parts.iter().zip(meters) {
        let mut others = Vec::new();
        if let Part::Node(node) = part {
            let named = node.shape.outputs.iter().enumerate().skip(1);
            others.extend(
                named.map(|(number, output)| {
                    format!("{} to .{}", grouped(meter.rows_out(number)), output.name)
                }),
            );
        }
        if let counts @ [_, _, ..] = &meter.task_rows()[..] {
            let counts: Vec<String> = counts.iter().map(|count| grouped(*count)).collect();
            notes += &format!("{}: rows for each task: {}\n", part.name(), counts.join("; "));
        }
        if let held @ 1.. = meter.rows_held() {
            others.push(format!("{} held for the next run", grouped(held)));
        }
        if let Connection::Down(reason) = meter.link().state() {
            notes += &format!("{}: not connected: {reason}\n", part.name());
        }
        for remark in meter.link().deliveries().remarks() {
            notes += &format!("{}: {remark}\n", part.name());
        }
        if let Some(connection) = meter.history() {
            let reason =
                if let Connection::Down(reason) = connection { format!(": {reason}") } else { String::new() };
            notes += &format!("{}: its history has not been read to the end{reason}\n", part.name());
        }
        for (aside, tally) in meter.set_aside_counts() {
            others.push(format!("{} {}", grouped(tally.count), adjective(aside)));
            notes += &note(plan, part, aside, &tally);
        }
        rows.push(vec![
            part.name().into(),
            grouped(meter.rows_in()),
            grouped(meter.rows_out(0)),
            others.join(", "),
        ]);
    }
    table(&rows, &[1, 2]) + &notes
}

pub fn adjective(aside: SetAside) -> &'static str {
    match aside {
        SetAside::Rejected => "rejected",
        SetAside::Sorted => "sorted",
        SetAside::Unsorted => "too late to sort",
        SetAside::Future => "from the future",
        SetAside::Ahead => "dated too far ahead",
        SetAside::Repeated => "also in the history",
        SetAside::Presumed => "left to the history",
        SetAside::Untimed => "timed by arrival",
        SetAside::Lacking => "without a field",
        SetAside::Withheld => "withheld",
        SetAside::Failed => "failed",
        SetAside::Dropped(_) => "dropped",
        SetAside::Late => "late",
        SetAside::PartlyLate => "partly late",
        SetAside::Unwindowed => "in no window",
        SetAside::Restarted => "begun again",
        SetAside::Expired => "expired",
        SetAside::Evicted => "evicted",
    }
}

fn note(plan: &Plan, part: &Part, aside: SetAside, tally: &SetAsideCount) -> String {
    let (rows, keys) = (counted(tally.count, "row"), counted(tally.count, "key"));
    let node = if let Part::Node(node) = part { Some(node) } else { None };
    let takes_windows = node.is_some_and(|node| node.plugin.description().input_family != ROW_FAMILY);
    let (what, output) = match aside {
        SetAside::Rejected => (format!("{rows} rejected"), Some("rejects")),
        SetAside::Sorted => (format!("{rows} sorted by time, since some were out of order"), None),
        SetAside::Unsorted => {
            (format!("{rows} came too late to be sorted, after later ones had gone on"), None)
        }
        SetAside::Future => (format!("{rows} dated in the future"), None),
        SetAside::Ahead => {
            (format!("{rows} dated far ahead of the key's next row, and held until the key got there"), None)
        }
        SetAside::Repeated => (format!("{rows} came live that the history had given already"), None),
        SetAside::Presumed => {
            (format!("{rows} came live from before `overlap`, and were taken to be in the history"), None)
        }
        SetAside::Untimed => (format!("{rows} came without a time, and so may repeat the history"), None),
        SetAside::Lacking => (format!("{rows} came live without a field that none had had so far"), None),
        SetAside::Withheld => (format!("{rows} came of history, and were withheld by `warm_up`"), None),
        SetAside::Failed if takes_windows && node.is_some_and(|node| node.retime.is_some()) => {
            (format!("{} of its rows or windows failed", grouped(tally.count)), Some("errors"))
        }
        SetAside::Failed if takes_windows => {
            (format!("{} failed", counted(tally.count, "window")), Some("errors"))
        }
        SetAside::Failed => (format!("{rows} failed"), Some("errors")),
        SetAside::Dropped(input) => {
            let from = part.inputs().get(input).map_or("an input", |input| &plan.streams[*input].name);
            (format!("{rows} dropped by the buffer from `{from}`"), None)
        }
        SetAside::Late => (format!("{rows} late"), Some("late")),
        SetAside::PartlyLate => {
            (format!("{rows} late for some windows, and counted in those still open"), None)
        }
        SetAside::Unwindowed => (format!("{rows} outside every window"), None),
        SetAside::Restarted => (format!("{keys} begun again, because a timer failed"), None),
        SetAside::Expired => (format!("{keys} expired by `state_ttl`"), None),
        SetAside::Evicted => (format!("{keys} evicted by `max_keys`"), None),
    };
    let mut note =
        format!("{}: {what}. The first:\n    {}\n", part.name(), tally.example.replace('\n', "\n    "));
    if let Some(needed) = tally.lateness_needed {
        let needed = format_duration(rounded_up(needed));
        note += &format!("  `lateness: {needed}` would have kept them.\n");
    }
    note += match aside {
        SetAside::Sorted => "  `order: file` on the source keeps its own order.\n",
        SetAside::Unsorted => {
            "  They went on as on a live stream. `lateness: all` makes a window or a node wait for them.\n"
        }
        SetAside::Future => {
            "  They went on, and fired no timers. `max_ahead: 1h` on the source rejects such rows.\n"
        }
        _ => "",
    };
    let idle = node.and_then(|node| node.window.as_ref().filter(|window| window.carry.is_none())?.idle);
    if let (SetAside::Late | SetAside::PartlyLate, Some(idle)) = (aside, idle) {
        note += &format!(
            "  A key's windows also close after a silence of {}; `idle` sets that.\n",
            format_duration(idle)
        );
    }
    let is_read =
        |name: &str| plan.parts.iter().flat_map(Part::inputs).any(|input| plan.streams[*input].name == name);
    let is_inserted = node.is_some_and(|node| node.inserted);
    if let Some(stream) =
        output.map(|output| format!("{}.{output}", part.name())).filter(|name| !is_read(name) && !is_inserted)
    {
        note += &format!("  To get them all, add a sink with `from: {stream}`.\n");
    }
    note
}

/// Rounds up to a figure that somebody would type, at most a few per cent above.
fn rounded_up(duration: i64) -> i64 {
    let unit = [DAY, HOUR, MINUTE, SECOND].into_iter().find(|unit| duration >= 30 * unit);
    let unit = unit.unwrap_or(if duration >= SECOND { SECOND } else { MILLISECOND });
    (duration.saturating_add(unit - 1) / unit) * unit
}
