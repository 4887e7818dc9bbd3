//! Writes the commented topology.

use contextor_api::{FieldProfile, InspectedSource};
use contextor_model::Kind;
use contextor_model::wording::counted;
use serde_json::Value;

use crate::target::Target;
use crate::yaml::{comment, flow, scalar};

/// Each source comes with its connector's settings.
pub fn topology(target: &Target, sources: &[(Value, InspectedSource)]) -> String {
    let mut lines = vec![
        "# Written by `contextor inspect`. Check what it found, then add nodes.".into(),
        "sources:".into(),
    ];
    for (connector, source) in sources {
        lines.extend(
            source
                .description
                .iter()
                .skip(usize::from(source.topics.is_empty()))
                .chain(&source.notes)
                .map(|line| format!("  {}", comment(line))),
        );
        lines.push(format!("  {}:", source.name));
        lines.push(format!("    {}: {}", target.connector, flow(connector, target.has_variables)));
        let is_kept = |key: &&String| {
            ![target.connector, "types"].contains(&key.as_str()) && !source.settings.contains_key(*key)
        };
        for key in target.settings.keys().filter(is_kept) {
            lines.push(format!(
                "    {}: {}",
                scalar(key, false),
                flow(&target.settings[key], target.has_variables)
            ));
        }
        for (key, value) in &source.settings {
            match (key.as_str(), value) {
                ("fields", Value::Object(fields)) => {
                    lines.push("    fields:".into());
                    lines.extend(
                        fields
                            .iter()
                            .zip(&source.fields)
                            .map(|((name, settings), profile)| field(name, settings, profile)),
                    );
                }
                ("key", _) => {
                    lines.push(format!("    key: {}  # seems to tell the devices apart", flow(value, false)))
                }
                ("time", _)
                    if let Some(interval) = source.time.as_ref().and_then(|time| time.interval.as_ref()) =>
                {
                    lines.push(format!("    time: {}  # usually every {interval}", flow(value, false)));
                }
                _ => lines.push(format!("    {key}: {}", flow(value, false))),
            }
        }
        if source.time.is_some() && !target.settings.contains_key("zone") {
            lines.push(
                "    # zone: Europe/Berlin  # for times that name no zone, which are otherwise UTC".into(),
            );
        }
    }
    lines.extend(sources.first().into_iter().flat_map(|(_, source)| next_step(source)));
    lines.extend(["".into(), "sinks:".into()]);
    // Sources with different fields can share standard output only as JSON.
    let format = if sources.len() > 1 { ", format: json" } else { "" };
    for (_, InspectedSource { name, .. }) in sources {
        lines.push(format!(
            "  {}: {{ from: {name}, file: \"-\"{format} }}",
            name.replace("readings", "output")
        ));
    }
    lines.join("\n") + "\n"
}

fn field(name: &str, settings: &Value, profile: &FieldProfile) -> String {
    let is_only_type = settings.as_object().is_some_and(|settings| settings.len() == 1);
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let range = profile
        .min
        .as_ref()
        .zip(profile.max.as_ref())
        .map(|(min, max)| format!("{} to {}", text(min), text(max)));
    let values = profile.distinct.map(|distinct| counted(distinct, "value"));
    let sentinels = profile.sentinels.iter().map(|it| format!("{} seems to mean no reading", it.value));
    let remarks: Vec<String> = range.into_iter().chain(values).chain(sentinels).collect();
    let remark =
        if remarks.is_empty() { String::new() } else { format!("  {}", comment(&remarks.join("; "))) };
    format!(
        "      {}: {}{remark}",
        scalar(name, false),
        flow(if is_only_type { &settings["type"] } else { settings }, false)
    )
}

/// Returns a node that the user can uncomment.
fn next_step(source: &InspectedSource) -> Vec<String> {
    let Some(field) = source.fields.iter().find(|field| field.kind == Kind::Float) else { return Vec::new() };
    let node = format!(
        "  trouble: {{ from: {}, use: anomaly, with: {{ field: {} }} }}",
        source.name,
        scalar(&field.name, false)
    );
    let lines = [
        "To look for trouble, uncomment these two lines, and write the sink `from: trouble`.",
        "nodes:",
        &node,
    ];
    [String::new()].into_iter().chain(lines.map(comment)).collect()
}
