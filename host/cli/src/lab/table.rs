//! A sweep's settings, for standard output.

use contextor_lab::sweep::{Outcome, Trial};
use contextor_model::wording::excerpt;
use serde_json::{Value, json};

use crate::terminal::{Format, csv_line, table};

const WITH_LABELS: [&str; 6] =
    ["score", "caught", "missed", "false_alarms", "delay_seconds", "settling_seconds"];
const ALWAYS: [&str; 4] = ["signals", "changes", "set_aside", "error"];

pub fn write(outcome: &Outcome, format: Format) -> String {
    let labelled = WITH_LABELS.into_iter().filter(|_| outcome.incidents.is_some());
    let measures: Vec<&str> =
        outcome.has_nab().then_some("nab").into_iter().chain(labelled).chain(ALWAYS).collect();
    let values = |trial: &Trial| {
        let all = json!(trial);
        measures.iter().map(|name| all[name].clone()).collect::<Vec<Value>>()
    };
    match format {
        Format::Table => as_table(outcome),
        Format::Json => {
            let object = |trial: &Trial| {
                let mut object = json!({ "rank": trial.rank, "vars": trial.vars });
                measures.iter().zip(values(trial)).for_each(|(name, value)| object[name] = value);
                format!("{object}\n")
            };
            outcome.trials.iter().map(object).collect()
        }
        Format::Csv => {
            let is_taken = |name: &str| name == "rank" || measures.contains(&name);
            let variables = outcome
                .variables
                .iter()
                .map(|name| if is_taken(name) { format!("vars.{name}") } else { name.clone() });
            let heading =
                ["rank".into()].into_iter().chain(variables).chain(measures.iter().map(|it| it.to_string()));
            let row = |trial: &Trial| {
                let setting = outcome.variables.iter().map(|name| json!(trial.vars[name]));
                csv_line(&[vec![json!(trial.rank)], setting.collect(), values(trial)].concat())
            };
            csv_line(&heading.map(Value::from).collect::<Vec<_>>())
                + &outcome.trials.iter().map(row).collect::<String>()
        }
    }
}

/// An error runs across the columns that its row has no figures for.
fn as_table(outcome: &Outcome) -> String {
    let rows: Vec<Vec<String>> =
        outcome.table().iter().map(|row| row.iter().map(|it| excerpt(it, 200)).collect()).collect();
    let text = table(&rows, &Vec::from_iter(0..rows[0].len()));
    let errors = [None].into_iter().chain(outcome.trials.iter().map(|trial| trial.error.as_deref()));
    let line = |(line, error): (&str, Option<&str>)| match error {
        Some(error) => format!("{line}  error: {}\n", excerpt(error, 400)),
        None => format!("{line}\n"),
    };
    text.lines().zip(errors).map(line).collect()
}
