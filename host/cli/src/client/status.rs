//! Formats the status of a topology, a source or a destination as text.

use contextor_api::{
    Connection, Incident, NamedStatus, PartPlan, PartStatus, Partition, Summary, TopologyStatus,
};
use contextor_model::Field;
use contextor_model::wording::{counted, grouped};

use super::output::{listing, sanitize, short_time, size, variant_name};

fn title(Summary { owner, name, state, revision, .. }: &Summary) -> String {
    format!("{owner}/{name}, revision {revision}: {}", variant_name(state))
}

pub fn fields(fields: &[Field]) -> String {
    format!("{{ {} }}", fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", "))
}

fn seconds(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.0} ms", seconds * 1e3) } else { format!("{seconds:.1} s") }
}

fn row(part: &PartStatus) -> [String; 12] {
    let unless_none = |count: u64| if count == 0 { "-".into() } else { grouped(count) };
    [
        part.plan.name.clone() + &part.plan.parallelism.map(|tasks| format!(" ×{tasks}")).unwrap_or_default(),
        grouped(part.rows_in),
        grouped(part.rows_out),
        unless_none(part.rejected),
        unless_none(part.failed),
        unless_none(part.late),
        unless_none(part.dropped),
        unless_none(part.queued),
        part.lag_seconds.map(seconds).unwrap_or_default(),
        part.backlog_bytes.map(size).unwrap_or_default(),
        part.plugin_seconds.map(seconds).unwrap_or_default(),
        part.connection.as_ref().map(|it| variant_name(it.state)).unwrap_or_default(),
    ]
}

fn partition_row(it: &Partition) -> [String; 5] {
    let restored = it.restored.map(|share| format!(" {:.0}%", share * 100.0)).unwrap_or_default();
    let (server, lag) = (it.server.clone().unwrap_or("-".into()), it.lag.map(grouped).unwrap_or_default());
    [it.stage.clone(), it.partition.to_string(), server, variant_name(it.state) + &restored, lag]
}

fn incident(what: &str, Incident { at, reason, payload }: &Incident) -> String {
    let lines = reason.lines().chain(payload.as_deref()).map(|line| format!("    {line}\n"));
    format!("\n{what}, at {}:\n{}", short_time(at), lines.collect::<String>())
}

pub fn of_topology(status: &TopologyStatus) -> String {
    let mut text = format!("{} since {}\n", title(&status.summary), short_time(&status.since));
    if !status.parts.is_empty() {
        let headings = [
            "",
            "in",
            "out",
            "rejected",
            "failed",
            "late",
            "dropped",
            "queued",
            "lag",
            "backlog",
            "in plugin",
            "connection",
        ];
        text += &format!("\n{}", listing(headings, &Vec::from_iter(1..=10), status.parts.iter().map(row)));
    }
    if let Some(pool) = status.pool.as_ref().filter(|pool| !pool.partitions.is_empty()) {
        let headings = ["stage", "partition", "server", "state", "lag"];
        text += &format!("\n{}", listing(headings, &[1, 4], pool.partitions.iter().map(partition_row)));
    }
    if !status.notes.is_empty() {
        text += &format!("\n{}\n", status.notes.join("\n"));
    }
    if let Some(failure) = status.last_failure.as_ref().filter(|_| status.summary.failure.is_none()) {
        let failures = counted(status.failures.into(), "failure");
        text += &incident(&format!("It has had {failures}. The last"), failure);
    }
    let errors = status.parts.iter().filter_map(|it| {
        Some(incident(&format!("The last error of `{}`", it.plan.name), it.last_error.as_ref()?))
    });
    sanitize(&(text + &errors.collect::<String>()))
}

pub fn of_plan(parts: &[PartPlan]) -> String {
    let describe = |part: &PartPlan| {
        let from =
            if part.from.is_empty() { String::new() } else { format!(", from {}", part.from.join(", ")) };
        let is_read = |name| parts.iter().any(|reader| reader.from.contains(name));
        let read = part.outputs.iter().filter(|stream| is_read(&stream.name));
        let streams: String =
            read.map(|stream| format!("  -> {}: {}\n", stream.name, fields(&stream.fields))).collect();
        format!("{} {}: {}{from}\n{streams}\n", variant_name(part.kind), part.name, part.uses)
    };
    parts.iter().map(describe).collect()
}

pub fn of_named(status: &NamedStatus) -> String {
    let mut lines =
        vec![title(&status.summary), status.summary.failure.clone().unwrap_or(status.description.clone())];
    lines.extend((!status.fields.is_empty()).then(|| format!("fields: {}", fields(&status.fields))));
    if let Some(spool) = &status.spool {
        lines.extend(spool.connection.iter().map(|Connection { state, reason }| {
            let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            format!("connection: {}{reason}", variant_name(state))
        }));
        let (bytes, limit, messages) =
            (size(spool.bytes), size(spool.max_bytes), counted(spool.messages, "message"));
        lines.push(format!("spool: {bytes} of {limit}; {messages} since the server started"));
        lines.extend(spool.notes.iter().cloned());
        if spool.bytes >= spool.max_bytes {
            lines.push("It is full, and takes nothing until its slowest reader goes on".into());
        }
    }
    lines.extend(status.used_by.iter().map(|it| {
        let backlog =
            it.backlog_bytes.map(|bytes| format!(", with a backlog of {}", size(bytes))).unwrap_or_default();
        format!("used by {}/{}{backlog}", it.owner, it.topology.as_deref().unwrap_or("…"))
    }));
    sanitize(&(lines.join("\n") + "\n"))
}
