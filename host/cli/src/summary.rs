//! The closing summary: what each part took and gave, and what became of everything else.

use std::sync::Arc;
use std::time::Duration;

use contextor_engine::{Aside, Ending, Meter, Tally};
use contextor_model::connector::Connection;
use contextor_model::plan::{Part, Plan};
use contextor_model::plugin::ROW_FAMILY;
use contextor_model::time::{DAY, HOUR, MILLISECOND, MINUTE, SECOND, format_duration};
use contextor_model::wording::{counted, grouped};

use crate::terminal::table;

/// `ending` is None after a failure.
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
        for (aside, tally) in meter.tallies() {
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

pub fn adjective(aside: Aside) -> &'static str {
    match aside {
        Aside::Rejected => "rejected",
        Aside::Sorted => "sorted",
        Aside::Unsorted => "too late to sort",
        Aside::Future => "from the future",
        Aside::Ahead => "dated too far ahead",
        Aside::Repeated => "also in the history",
        Aside::Presumed => "left to the history",
        Aside::Untimed => "timed by arrival",
        Aside::Lacking => "without a field",
        Aside::Withheld => "withheld",
        Aside::Failed => "failed",
        Aside::Dropped(_) => "dropped",
        Aside::Late => "late",
        Aside::PartlyLate => "partly late",
        Aside::Unwindowed => "in no window",
        Aside::Restarted => "begun again",
        Aside::Expired => "expired",
        Aside::Evicted => "evicted",
    }
}

fn note(plan: &Plan, part: &Part, aside: Aside, tally: &Tally) -> String {
    let (rows, keys) = (counted(tally.count, "row"), counted(tally.count, "key"));
    let node = if let Part::Node(node) = part { Some(node) } else { None };
    let takes_windows = node.is_some_and(|node| node.plugin.description().input_family != ROW_FAMILY);
    let (what, output) = match aside {
        Aside::Rejected => (format!("{rows} rejected"), Some("rejects")),
        Aside::Sorted => (format!("{rows} sorted by time, since some were out of order"), None),
        Aside::Unsorted => (format!("{rows} came too late to be sorted, after later ones had gone on"), None),
        Aside::Future => (format!("{rows} dated in the future"), None),
        Aside::Ahead => {
            (format!("{rows} dated far ahead of the key's next row, and held until the key got there"), None)
        }
        Aside::Repeated => (format!("{rows} came live that the history had given already"), None),
        Aside::Presumed => {
            (format!("{rows} came live from before `overlap`, and were taken to be in the history"), None)
        }
        Aside::Untimed => (format!("{rows} came without a time, and so may repeat the history"), None),
        Aside::Lacking => (format!("{rows} came live without a field that none had had so far"), None),
        Aside::Withheld => (format!("{rows} came of history, and were withheld by `warm_up`"), None),
        Aside::Failed if takes_windows && node.is_some_and(|node| node.retime.is_some()) => {
            (format!("{} of its rows or windows failed", grouped(tally.count)), Some("errors"))
        }
        Aside::Failed if takes_windows => {
            (format!("{} failed", counted(tally.count, "window")), Some("errors"))
        }
        Aside::Failed => (format!("{rows} failed"), Some("errors")),
        Aside::Dropped(input) => {
            let from = part.inputs().get(input).map_or("an input", |input| &plan.streams[*input].name);
            (format!("{rows} dropped by the buffer from `{from}`"), None)
        }
        Aside::Late => (format!("{rows} late"), Some("late")),
        Aside::PartlyLate => (format!("{rows} late for some windows, and counted in those still open"), None),
        Aside::Unwindowed => (format!("{rows} outside every window"), None),
        Aside::Restarted => (format!("{keys} begun again, because a timer failed"), None),
        Aside::Expired => (format!("{keys} expired by `state_ttl`"), None),
        Aside::Evicted => (format!("{keys} evicted by `max_keys`"), None),
    };
    let mut note =
        format!("{}: {what}. The first:\n    {}\n", part.name(), tally.example.replace('\n', "\n    "));
    if let Some(needed) = tally.lateness_needed {
        let needed = format_duration(rounded_up(needed));
        note += &format!("  `lateness: {needed}` would have kept them.\n");
    }
    note += match aside {
        Aside::Sorted => "  `order: file` on the source keeps its own order.\n",
        Aside::Unsorted => {
            "  They went on as on a live stream. `lateness: all` makes a window or a node wait for them.\n"
        }
        Aside::Future => {
            "  They went on, and fired no timers. `max_ahead: 1h` on the source rejects such rows.\n"
        }
        _ => "",
    };
    let idle = node.and_then(|node| node.window.as_ref().filter(|window| window.carry.is_none())?.idle);
    if let (Aside::Late | Aside::PartlyLate, Some(idle)) = (aside, idle) {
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

/// To a figure that somebody would type, at most a few per cent above.
fn rounded_up(duration: i64) -> i64 {
    let unit = [DAY, HOUR, MINUTE, SECOND].into_iter().find(|unit| duration >= 30 * unit);
    let unit = unit.unwrap_or(if duration >= SECOND { SECOND } else { MILLISECOND });
    (duration.saturating_add(unit - 1) / unit) * unit
}
