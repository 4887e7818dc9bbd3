//! Warns of a detector that would mix the readings of several devices, or that lacks the time it goes by.

use contextor_model::plugin::{Scope, Setup, Shape};
use contextor_model::timing::Timing;
use contextor_model::{Field, Kind, Problem};
use serde_json::Value;

use super::Planner;
use super::graph::DeclaredPart;
use super::node::{ConfiguredPlugin, NodeSettings};
use super::semantics::applies;

/// The plugin takes each key's rows to be the readings of one device.
const PER_DEVICE: &str = "x-per-device";

const DEVICES: &[&str] = &[
    "asset",
    "boiler",
    "client",
    "dev",
    "device",
    "engine",
    "equipment",
    "gateway",
    "host",
    "instrument",
    "logger",
    "machine",
    "meter",
    "mote",
    "motor",
    "node",
    "probe",
    "pump",
    "room",
    "sensor",
    "site",
    "station",
    "tag",
    "tank",
    "thing",
    "turbine",
    "vehicle",
];
/// These name a device by themselves, and after any other word that is not in `ROWS`.
const IDS: &[&str] = &["id", "uuid", "guid", "eui", "mac", "imei", "serial", "sn"];
/// These name a device only after a word of `DEVICES`.
const LABELS: &[&str] = &["", "name", "number", "no", "nr", "code", "key"];
/// An id of one of these differs from row to row.
const ROWS: &[&str] = &[
    "batch",
    "correlation",
    "event",
    "frame",
    "measurement",
    "message",
    "msg",
    "observation",
    "packet",
    "reading",
    "record",
    "request",
    "row",
    "sample",
    "seq",
    "sequence",
    "trace",
    "transaction",
];

/// Goes by the name's words, however they are joined: `device_id`, `deviceId`, `Sensor Name`, `devEUI`.
fn looks_like_device_id(field: &Field) -> bool {
    let mut spaced = String::new();
    for (before, letter) in [' '].into_iter().chain(field.name.chars()).zip(field.name.chars()) {
        spaced.extend((before.is_lowercase() && letter.is_uppercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
    }
    let words: Vec<&str> =
        spaced.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let is_device_with_label = |name: &str| {
        let mut labels = DEVICES.iter().filter_map(|device| name.strip_prefix(device));
        labels.any(|label| LABELS.contains(&label) || IDS.contains(&label))
    };
    let is_named_so = match words[..] {
        [.., before, last] if IDS.contains(&last) => !ROWS.contains(&before),
        [only] if IDS.contains(&only) => true,
        _ => is_device_with_label(&words.concat()) || words == ["serial", "number"],
    };
    is_named_so && matches!(field.kind, Kind::Text | Kind::Int)
}

/// Whether a parameter is a duration, as it is given or by default.
fn has_duration(configured: &ConfiguredPlugin) -> bool {
    let properties = configured.plugin.description().parameters["properties"].as_object();
    properties.into_iter().flatten().any(|(name, schema)| {
        let mut forms = schema["anyOf"].as_array().into_iter().flatten().chain([schema]);
        configured.parameters.get(name).or(schema.get("default")).is_some_and(Value::is_string)
            && forms.any(|form| form["format"] == "duration")
    })
}

impl Planner<'_> {
    /// A plugin with timers has a warning of its own.
    pub(super) fn check_time(
        &mut self,
        part: &DeclaredPart,
        configured: &ConfiguredPlugin,
        shape: &Shape,
        timing: Timing,
    ) {
        let lacks_time = timing.by_arrival && !timing.live && !shape.timers && has_duration(configured);
        if let Some(plugin) = applies(PER_DEVICE, configured).filter(|_| lacks_time) {
            let message = format!(
                "{plugin} goes by time, but the rows of `{}` have no event time, and all arrive at once",
                part.name()
            );
            self.report(
                part,
                Problem::warning(message).cure("Name the source's time field with `time`.").at(["from"]),
            );
        }
    }

    pub(super) fn check_key(
        &mut self,
        part: &DeclaredPart,
        configured: &ConfiguredPlugin,
        setup: &Setup,
        shape: &Shape,
        settings: &NodeSettings,
    ) {
        let is_meant = settings.rekeys || self.shares_watermark(&settings.inputs, &settings.key);
        if !setup.key.is_empty() || is_meant || shape.scope != Scope::Keyed {
            return;
        }
        let is_read = |at: &usize| shape.reads.first().is_some_and(|read| read.contains(at));
        let fields = setup.inputs.iter().take(1).flat_map(|input| input.fields.iter().enumerate());
        let id =
            fields.filter(|(at, _)| !is_read(at)).map(|(_, field)| field).find(|it| looks_like_device_id(it));
        if let (Some(Field { name, .. }), Some(plugin)) = (id, applies(PER_DEVICE, configured)) {
            let message = format!(
                "`{}` has no key, so {plugin} takes all rows for one device's, though `{name}` looks like a device's id",
                setup.node
            );
            let cure = format!(
                "Give the source `key: {name}`. If the rows are one series, give this node `key: []`."
            );
            self.report(part, Problem::warning(message).cure(cure).at(["use"]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_the_usual_spellings_of_a_devices_id() {
        let is_id = |name: &str, kind| looks_like_device_id(&Field { name: name.into(), kind });
        for name in
            ["id", "ID", "device_id", "deviceId", "deviceid", "Sensor Name", "devEUI", "pump", "cow.id"]
        {
            assert!(is_id(name, Kind::Text), "{name}");
        }
        for name in
            ["humid", "valid", "status", "message_id", "rowId", "sensor_type", "name", "device_state", ""]
        {
            assert!(!is_id(name, Kind::Text), "{name}");
        }
        assert!(is_id("mote", Kind::Int) && !is_id("sensor", Kind::Float));
    }
}
