//! Fills in a source's settings step by step: its format, its fields, its time, its sentinels and its key.

use std::collections::HashSet;

use contextor_api::InspectedSource;
use contextor_model::wording::quoted_list;
use contextor_model::{Kind, Problem, find_field};
use serde_json::{Value, json};

use crate::reader::{Outcome, Reading, Rereadable};
use crate::target::{Settings, Target};
use crate::yaml::flow;
use crate::{key, profile, sentinels, time_field};

const SENML_LABELS: [&str; 15] =
    ["bn", "bt", "bu", "bv", "bs", "bver", "n", "u", "v", "vs", "vb", "vd", "s", "t", "ut"];

pub fn inspect(input: &dyn Rereadable, target: &Target, name: &str) -> Outcome<InspectedSource> {
    let mut notes = Vec::new();
    let (mut settings, inferred) = infer(input, target, &mut notes)?;
    let in_words = |it: &Problem| format!("{}. {}", it.message, it.cure.as_deref().unwrap_or_default());
    notes.extend(inferred.warnings.iter().map(in_words).chain(nested_rows(&inferred)));
    spell_out(&inferred, target, &mut settings);
    let time = time_field::settle(input, &inferred, target.time.as_deref(), &mut settings, &mut notes)?;
    let description = inferred.description;
    drop(inferred.sample);

    let mut reading = input.read(&settings)?;
    let sentinels: Vec<_> =
        (0..reading.fields.len()).map(|field| sentinels::of_numbers(&reading, field)).collect();
    for (field, found) in reading.fields.iter().zip(&sentinels).filter(|(_, found)| !found.is_empty()) {
        // A field's own list takes the place of the source's.
        let shared =
            settings["fields"][&field.name].get("missing").or(target.settings.get("missing")).cloned();
        let shared = shared.into_iter().flat_map(|it| it.as_array().cloned().unwrap_or_else(|| vec![it]));
        settings["fields"][&field.name]["missing"] =
            shared.chain(found.iter().map(|it| sentinels::spelled(it.value))).collect();
    }
    if sentinels.iter().any(|found| !found.is_empty()) {
        reading = input.read(&settings)?;
    }

    let time = time.and_then(|time| find_field(&reading.fields, &time));
    let times: Option<Vec<Option<i64>>> = time.map(|time| reading.times(time).collect());
    let key = match &target.key {
        Some(names) => names.iter().map(|name| reading.field(name)).collect::<Outcome<_>>()?,
        None => key::likeliest(&reading, times.as_deref()),
    };
    let field_name = |field: usize| reading.fields[field].name.clone();
    let time_profile = time
        .zip(times.as_deref())
        .and_then(|(time, times)| profile::of_time(field_name(time), times, &key::groups(&reading, &key)));
    let key: Vec<String> = key.into_iter().map(field_name).collect();
    settings.extend((!key.is_empty()).then(|| ("key".into(), json!(key))));
    settings.extend(time.map(|time| ("time".into(), json!(field_name(time)))));
    let stretches = profile::Stretches::of(times.as_deref(), reading.sample.rows);
    let fields = sentinels
        .into_iter()
        .enumerate()
        .map(|(field, found)| profile::of_field(&reading, field, &stretches, found));
    Ok(InspectedSource {
        name: name.into(),
        description,
        topics: Vec::new(),
        settings,
        rows: reading.sample.rows as u64,
        is_complete: reading.sample.is_complete,
        rejected: reading.sample.rejected as u64,
        fields: fields.collect(),
        rejects: reading.sample.rejects,
        key,
        time: time_profile,
        notes,
    })
}

/// Returns the settings under which the input's fields can be inferred, and that reading.
fn infer(input: &dyn Rereadable, target: &Target, notes: &mut Vec<String>) -> Outcome<(Settings, Reading)> {
    let (mut settings, is_open) =
        (Settings::new(), |key: &str| target.connector == "file" && !target.settings.contains_key(key));
    let mut reading = input.read(&settings).or_else(|problems| {
        settings.extend(is_open("encoding").then(|| ("encoding".into(), json!("windows-1252"))));
        notes.push("The file is not UTF-8. Its `encoding` is assumed to be windows-1252: check that.".into());
        is_open("encoding").then(|| input.read(&settings).ok()).flatten().ok_or(problems)
    })?;
    let has = |name: &str| reading.fields.iter().any(|field| field.name == name);
    let is_senml = (has("bn") || has("n") && has("u"))
        && reading.fields.iter().all(|it| SENML_LABELS.contains(&&*it.name));
    if is_senml && reading.detected["format"] == "json" && is_open("format") {
        settings.insert("format".into(), json!("senml"));
        reading = input.read(&settings)?;
    }
    let words = sentinels::words(&reading);
    if !words.is_empty() && !target.settings.contains_key("missing") {
        let list = quoted_list(words.iter().map(String::as_str));
        notes.push(format!("Among numbers, {list} seems to stand for no reading, and is read as null."));
        let trial = settings.clone().into_iter().chain([("missing".into(), json!(words))]).collect();
        let without = std::mem::replace(&mut reading, input.read(&trial)?);
        // In a field of text, the same word is a value.
        for (at, field) in reading.fields.clone().iter().enumerate() {
            let is_only_words = reading.values(at).all(|value| value.is_none())
                && without.field(&field.name).is_ok_and(|at| without.values(at).any(|value| value.is_some()));
            let settings = &mut reading.detected["fields"][&field.name];
            if is_only_words {
                settings["type"] = json!(Kind::Float);
            }
            if settings["type"] != "text" {
                settings["missing"] = json!(words);
            }
        }
    }
    Ok((settings, reading))
}

/// Adds the detected `format` and `fields`. What the user has set stays.
fn spell_out(inferred: &Reading, target: &Target, settings: &mut Settings) {
    let format = match (target.settings.get("format"), &inferred.detected["format"]) {
        (Some(Value::Object(given)), Value::Object(detected)) if given.keys().eq(detected.keys()) => {
            let merged = |(name, detected): (&String, &Value)| {
                let both = [detected, &given[name]].into_iter().filter_map(Value::as_object).flatten();
                (name.clone(), both.map(|(key, value)| (key.clone(), value.clone())).collect::<Value>())
            };
            Some(detected.iter().map(merged).collect())
        }
        (Some(Value::Object(_)), _) | (_, Value::Null) => None,
        (_, detected) => Some(detected.clone()),
    };
    settings.extend(format.map(|format| ("format".into(), format)));
    let mut fields = inferred.detected["fields"].clone();
    for (name, given) in target.settings.get("types").and_then(Value::as_object).into_iter().flatten() {
        if let (Some(field), Value::Object(given)) = (fields[name].as_object_mut(), given) {
            field.extend(given.clone());
        }
    }
    // Only a time has a zone, though any column's heading may name one.
    for field in
        fields.as_object_mut().into_iter().flat_map(|all| all.values_mut()).filter(|it| it["type"] != "time")
    {
        field.as_object_mut().and_then(|field| field.shift_remove("zone"));
    }
    settings.insert("fields".into(), fields);
}

/// Points to `each` if the rows seem to be inside the documents.
fn nested_rows(reading: &Reading) -> Option<String> {
    let names = || reading.fields.iter().map(|field| field.name.as_str());
    let holds_arrays = |of_objects: bool| -> Vec<&str> {
        let is_so =
            |text: &str| text.starts_with('[') && text[1..].trim_start().starts_with('{') == of_objects;
        names()
            .enumerate()
            .filter(|(at, _)| reading.texts(*at).flatten().take(100).any(is_so))
            .map(|it| it.1)
            .collect()
    };
    // Such as `a.temp` and `b.temp`, at the top or inside one object.
    let is_keyed = |outer: &&str| {
        let inner = names().filter_map(|name| name.strip_prefix(*outer)?.split_once('.'));
        let members: Vec<&str> = inner.map(|(_, member)| member).collect();
        members.len() * 2 > names().count()
            && members.iter().collect::<HashSet<_>>().len() * 3 <= members.len() * 2
    };
    let last_object =
        names().filter_map(|name| name.split_inclusive('.').next()).rfind(|it| it.ends_with('.'));
    let keyed = [""].into_iter().chain(last_object).find(is_keyed);
    let each = match (&holds_arrays(true)[..], &holds_arrays(false)[..]) {
        _ if !["json", "cbor", "msgpack"].iter().any(|it| reading.detected["format"] == *it) => return None,
        (several @ [_, _, ..], _) if several.len() == names().count() => json!("$"),
        ([first, ..], _) => json!(first),
        (_, parallel @ [_, _, ..]) => json!(parallel),
        _ => json!(keyed?.strip_suffix('.').unwrap_or("$")),
    };
    let format = flow(&json!({ reading.detected["format"].as_str()?: { "each": each } }), false);
    Some(format!("Each document seems to hold several rows. To read those, set `format` to `{format}`."))
}
