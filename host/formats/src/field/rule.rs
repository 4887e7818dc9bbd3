//! A field's settings, checked and ready for use.

use contextor_model::wording::plain_name;
use contextor_model::{Field, Kind, Problem};
use indexmap::IndexMap;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::number::Decimal;
use super::settings::{FieldSetting, FieldSettings, FieldTypes, FromSetting, LongField, Unit};
use super::time::{self, TimeReader};
use super::{Raw, column};
use crate::settings::{OneOrMany, Spelling};

/// Where a field's text comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// A column's name or a JSON path.
    Name(String),
    Number(usize),
    /// The element's position under `each`.
    Index,
    File,
    /// One level of the topic, or all of it.
    Topic(Option<usize>),
    Label(Label),
}

/// What a transport may say about a message, beside its topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Label {
    Header(String),
    Key,
    Timestamp,
    Partition,
    Offset,
    /// Whichever member of a JSON message, or column of a database, is its only time.
    Time,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub kind: Kind,
    /// Empty if the field is found by its own name or, where columns have no names, by its order among the fields.
    pub from: Vec<Selector>,
    pub time: TimeReader,
    pub decimal: Decimal,
    pub default: Option<String>,
    pub missing: Vec<String>,
    /// Nobody declared the type, so a value that the type would change is rejected.
    pub inferred: bool,
    /// The setting under which the field is declared: `fields` or `types`.
    pub setting: &'static str,
}

/// What a source's settings say about its fields.
#[derive(Clone, Debug)]
pub struct Rules {
    pub declared: Option<Vec<Rule>>,
    /// The fields under `types`, which replace inferred fields or add to them.
    pub retyped: Vec<Rule>,
    missing: Vec<String>,
    zone: Option<TimeZone>,
}

impl Rules {
    /// Checks the settings. Returns rules even if there are problems, so that the problems of the input can be found
    /// too.
    pub fn new(settings: &FieldSettings, problems: &mut Vec<Problem>) -> Self {
        let zone =
            settings.zone.as_deref().and_then(|name| time::zone(name).map_err(|p| problems.push(p)).ok());
        let mut rules = Rules {
            declared: None,
            retyped: Vec::new(),
            missing: spellings(&settings.missing).unwrap_or_default(),
            zone,
        };
        let Some(fields) = &settings.fields else { return rules };
        if fields.is_empty() {
            problems.push(
                Problem::error("`fields` is empty").cure("Name a field, or remove `fields`.").at(["fields"]),
            );
        }
        rules.declared = Some(rules.declare_all("fields", fields, problems));
        rules
    }

    /// Like [`Self::new`], and refuses the fields that only a message could give.
    pub fn of_file(
        settings: &FieldSettings,
        types: Option<&FieldTypes>,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let mut rules = Rules::new(settings, problems);
        match types {
            Some(_) if rules.declared.is_some() => problems.push(
                Problem::error("`types` is for inferred fields, and `fields` leaves none to infer")
                    .cure("Keep one of the two.")
                    .at(["types"]),
            ),
            Some(FieldTypes(types)) => rules.retyped = rules.declare_all("types", types, problems),
            None => {}
        }
        // Even without a header, these go by name and not by their order.
        rules.retyped.iter_mut().for_each(|rule| rule.from = rule.selectors());
        let is_label = |from: &Selector| matches!(from, Selector::Label(label) if *label != Label::Key);
        problems.extend(rules.refuse(|from| matches!(from, Selector::Topic(_)), "a file has no topic"));
        problems.extend(rules.refuse(is_label, "only a message has that"));
        rules
    }

    /// Returns the index of the field under `types` that takes this column's place. `is_column` tells whether the
    /// input has a column of some name.
    pub fn retyping(&self, column: &str, is_column: impl Fn(&str) -> bool) -> Option<usize> {
        let is_alike = |rule: &Rule| !is_column(&rule.name) && plain_name(&rule.name) == plain_name(column);
        self.retyped
            .iter()
            .position(|rule| rule.name == column)
            .or_else(|| self.retyped.iter().position(is_alike))
    }

    fn declare_all(
        &self,
        setting: &'static str,
        fields: &IndexMap<String, FieldSetting>,
        problems: &mut Vec<Problem>,
    ) -> Vec<Rule> {
        let declare = |(name, field): (&String, &FieldSetting)| {
            let (rule, found) = self.declare(name, &field.long());
            problems.extend(found.into_iter().map(|problem| problem.at([setting, name])));
            Rule { setting, ..rule }
        };
        fields.iter().map(declare).collect()
    }

    /// Returns the rule for a field that the input itself names.
    pub fn inferred(&self, name: &str, kind: Kind) -> Rule {
        Rule {
            name: name.into(),
            kind,
            from: vec![Selector::Name(name.into())],
            time: TimeReader { zone: self.zone.clone(), ..TimeReader::default() },
            decimal: Decimal::Unknown,
            default: None,
            missing: self.missing.clone(),
            inferred: true,
            setting: "fields",
        }
    }

    /// Returns a problem for each field that asks for something that the transport lacks.
    pub fn refuse(&self, is_lacking: impl Fn(&Selector) -> bool, message: &str) -> Vec<Problem> {
        let asking = self
            .declared
            .iter()
            .flatten()
            .chain(&self.retyped)
            .filter(|rule| rule.from.iter().any(&is_lacking));
        asking.map(|rule| rule.blame(Problem::error(message).cure("Take the field from the data."))).collect()
    }

    fn declare(&self, name: &str, field: &LongField) -> (Rule, Vec<Problem>) {
        let mut problems = Vec::new();
        let mut rule = Rule { from: Vec::new(), inferred: false, ..self.inferred(name, field.kind) };
        for source in field.from.iter().flat_map(OneOrMany::as_slice) {
            match selector(source) {
                Ok(selector) => rule.from.push(selector),
                Err(problem) => problems.push(problem.at(["from"])),
            }
        }
        problems.extend(rule.set_time(field).err());
        if let Some(missing) = spellings(&field.missing) {
            rule.missing = missing;
        }
        if let Some(Spelling(default)) = &field.default {
            match column::flaw_of(&rule, Raw::quoted(default.as_bytes())) {
                None => rule.default = Some(default.clone()),
                Some(flaw) => problems.push(
                    Problem::error(format!("the default `{default}` {flaw}"))
                        .cure(format!("Give a value of type {}.", field.kind))
                        .at(["default"]),
                ),
            }
        }
        (rule, problems)
    }
}

impl Rule {
    pub fn plain(Field { name, kind }: Field) -> Self {
        let rules = Rules { declared: None, retyped: Vec::new(), missing: Vec::new(), zone: None };
        Rule { inferred: false, ..rules.inferred(&name, kind) }
    }

    pub fn field(&self) -> Field {
        Field::new(&self.name, self.kind)
    }

    pub fn selectors(&self) -> Vec<Selector> {
        if self.from.is_empty() { vec![Selector::Name(self.name.clone())] } else { self.from.clone() }
    }

    /// Returns the type, and the settings for times that are needed beyond it, as they would stand under `fields`.
    pub(crate) fn type_settings(&self) -> Map<String, Value> {
        let zone = self.time.zone.as_ref().and_then(time::zone_name);
        let of_time = [
            ("format", json!(self.time.format)),
            ("unit", json!(self.time.unit.and_then(Unit::of_nanoseconds))),
            ("zone", json!(zone)),
        ];
        let given = of_time.into_iter().filter(|(_, value)| self.kind == Kind::Time && !value.is_null());
        [("type", json!(self.kind))]
            .into_iter()
            .chain(given)
            .map(|(key, value)| (key.into(), value))
            .collect()
    }

    /// Points a problem at this field's settings, if the field is declared.
    pub fn blame(&self, problem: Problem) -> Problem {
        match (self.inferred, self.from.is_empty()) {
            (true, _) => problem,
            (false, true) => problem.at([self.setting, &self.name]),
            (false, false) => problem.at([self.setting, &self.name, "from"]),
        }
    }

    fn set_time(&mut self, field: &LongField) -> Result<(), Problem> {
        let given = [
            ("format", field.format.is_some()),
            ("zone", field.zone.is_some()),
            ("unit", field.unit.is_some()),
        ];
        if let Some((setting, _)) = given.iter().find(|(_, given)| *given && field.kind != Kind::Time) {
            return Err(Problem::error(format!(
                "`{setting}` is for times, but `{}` is {}",
                self.name, field.kind
            ))
            .cure(format!("Remove `{setting}`, or use `type: time`."))
            .at([setting]));
        }
        if field.format.is_some() && field.unit.is_some() {
            return Err(Problem::error("a time has a `format` or a `unit`, not both")
                .cure("Keep `unit` for numbers since 1970, or `format` for dates.")
                .at(["unit"]));
        }
        if let Some(name) = &field.zone {
            self.time.zone = Some(time::zone(name)?);
        }
        self.time.unit = field.unit.map(Unit::nanoseconds);
        self.time.format = field.format.as_deref().map(time::checked_format).transpose()?;
        Ok(())
    }
}

fn spellings(values: &Option<OneOrMany<Spelling>>) -> Option<Vec<String>> {
    Some(values.as_ref()?.as_slice().iter().map(|spelling| spelling.0.clone()).collect())
}

fn selector(source: &FromSetting) -> Result<Selector, Problem> {
    let name = match source {
        FromSetting::Number(number) => return Ok(Selector::Number(*number)),
        FromSetting::Name(name) => name.as_str(),
    };
    if let Some(header) = name.strip_prefix("$header[").and_then(|rest| rest.strip_suffix(']')) {
        return Ok(Selector::Label(Label::Header(header.into())));
    }
    Ok(match (name, name.strip_prefix("$topic[")) {
        ("$key", _) => Selector::Label(Label::Key),
        ("$timestamp", _) => Selector::Label(Label::Timestamp),
        ("$partition", _) => Selector::Label(Label::Partition),
        ("$offset", _) => Selector::Label(Label::Offset),
        ("$time", _) => Selector::Label(Label::Time),
        ("$index", _) => Selector::Index,
        ("$file", _) => Selector::File,
        ("$topic", _) => Selector::Topic(None),
        (_, None) => Selector::Name(name.into()),
        (_, Some(rest)) => match rest.strip_suffix(']').and_then(|level| level.parse().ok()) {
            Some(level) => Selector::Topic(Some(level)),
            None => {
                return Err(Problem::error(format!("`{name}` names no level of the topic"))
                    .cure("Count the levels from 0, as in `$topic[1]`."));
            }
        },
    })
}
