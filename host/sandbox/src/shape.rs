//! Checks the plan that a plugin's `transform-fields` returns.

use std::collections::HashSet;

use contextor_model::Kind;
use contextor_model::plugin::{
    Description, Objection, Output, OutputField, OutputTable, ROW_FAMILY, Scope, Setup, Shape, WINDOW_FAMILY,
};
use contextor_model::wording::excerpt;

use crate::contract::{algorithm, wire};

pub const MAX_MESSAGE_LENGTH: usize = 2000;
const MAX_PROBLEMS: usize = 100;

pub fn is_identifier(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

pub fn require(holds: bool, violation: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(violation.into()) }
}

fn distinct<'a>(mut names: impl Iterator<Item = &'a String>) -> bool {
    let mut seen = HashSet::new();
    names.all(|name| seen.insert(name))
}

pub fn objections(problems: Vec<algorithm::Problem>) -> Result<Vec<Objection>, String> {
    require(!problems.is_empty(), "it refuses its parameters without a reason")?;
    let objection = |problem: algorithm::Problem| Objection {
        parameter: problem.parameter,
        unknown_field: problem.unknown_field,
        message: problem
            .message
            .lines()
            .map(|line| excerpt(line, MAX_MESSAGE_LENGTH))
            .take(20)
            .collect::<Vec<_>>()
            .join("\n"),
    };
    Ok(problems.into_iter().take(MAX_PROBLEMS).map(objection).collect())
}

pub fn checked(
    plan: algorithm::Plan,
    description: &Description,
    setup: &Setup,
    setup_bytes: usize,
) -> Result<Shape, String> {
    let family = description.input_family.as_str();
    let united = plan.reads.len() == 1;
    let may_unite = [ROW_FAMILY, WINDOW_FAMILY].contains(&family);
    require(
        plan.reads.len() == setup.inputs.len() || united && may_unite,
        "`reads` does not match the inputs",
    )?;
    let reads: Vec<Vec<usize>> =
        plan.reads.iter().map(|reads| reads.iter().map(|at| *at as usize).collect()).collect();
    let exist =
        reads.iter().zip(&setup.inputs).all(|(reads, input)| reads.iter().all(|at| *at < input.fields.len()));
    require(exist, "it reads a field that does not exist")?;

    let scope = match plan.scope {
        algorithm::Scope::Stateless => Scope::Stateless,
        algorithm::Scope::Keyed => Scope::Keyed,
        algorithm::Scope::Global => Scope::Global,
    };
    require(
        !plan.timers || family == ROW_FAMILY && scope == Scope::Keyed,
        "timers are for keyed plugins of rows",
    )?;
    require(
        !plan.mergeable || family == WINDOW_FAMILY && united,
        "partial results are for windows of one table",
    )?;

    let names = || plan.outputs.iter().map(|output| &output.name);
    require(names().next().is_some_and(String::is_empty), "its first output must have no name")?;
    // An underscore is kept for outputs that the host may come to have.
    let is_reserved =
        |name: &str| name.starts_with('_') || ["main", "errors", "late", "input", "rejects"].contains(&name);
    let is_free = |name: &String| is_identifier(name) && !is_reserved(name);
    require(
        distinct(names()) && names().skip(1).all(is_free),
        "an output's name is invalid, reserved or taken",
    )?;

    let may_carry = family == ROW_FAMILY && united && !plan.timers;
    let outputs = plan.outputs.into_iter().map(|output| {
        let family = if output.name.is_empty() { &description.output_family } else { ROW_FAMILY };
        checked_output(output, family, may_carry, setup)
    });
    let outputs = outputs.collect::<Result<_, _>>()?;
    Ok(Shape {
        reads,
        outputs,
        scope,
        timers: plan.timers,
        mergeable: plan.mergeable,
        state_signature: plan.state_signature,
        setup_bytes,
    })
}

fn checked_output(
    output: algorithm::Output,
    family: &str,
    may_carry: bool,
    setup: &Setup,
) -> Result<Output, String> {
    let windowed = family != ROW_FAMILY;
    let may_carry = may_carry && !windowed && !output.stands_alone;
    match family {
        ROW_FAMILY | WINDOW_FAMILY => {
            require(output.tables.len() == 1, "rows and plain windows have one table")?
        }
        _ => require(!output.tables.is_empty(), "an output has no table")?,
    }
    require(distinct(output.tables.iter().map(|table| &table.name)), "two tables have one name")?;
    let field = |field: algorithm::OutputField| {
        let (kind, carried) = (kind_of(field.kind), field.carried.map(|from| from as usize));
        if let Some(from) = carried {
            require(may_carry, "it carries a field where there is no row to carry it from")?;
            let exists = setup.inputs[0].fields.get(from).is_some_and(|field| field.kind == kind);
            require(exists, "it carries a field that does not exist, or has another type")?;
        }
        Ok(OutputField { name: field.name, kind, carried })
    };
    let table = |table: algorithm::OutputTable| {
        require(distinct(table.fields.iter().map(|field| &field.name)), "two fields have one name")?;
        let fields = table.fields.into_iter().map(field).collect::<Result<_, String>>()?;
        Ok(OutputTable { name: table.name, fields })
    };
    let tables = output.tables.into_iter().map(table).collect::<Result<_, String>>()?;
    Ok(Output { name: output.name, stands_alone: !may_carry, windowed, tables })
}

fn kind_of(kind: wire::Kind) -> Kind {
    match kind {
        wire::Kind::Text => Kind::Text,
        wire::Kind::Int => Kind::Int,
        wire::Kind::Float => Kind::Float,
        wire::Kind::Bool => Kind::Bool,
        wire::Kind::Time => Kind::Time,
        wire::Kind::Bytes => Kind::Bytes,
    }
}
