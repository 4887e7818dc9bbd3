//! Picks the function that fits its arguments' types, and converts them where SQL does so unasked.

use contextor_sdk::{Error, Result, bail};

use crate::column::Type;
use crate::functions::{self, Function, Uniform, calendar};
use crate::program::Term;

/// How far-fetched it is to use the term as this type. None if that takes a cast.
fn distance(term: &Term, wanted: Type) -> Option<usize> {
    match (term.type_, wanted) {
        (given, _) if given == wanted => Some(0),
        (Type::Null, _) | (Type::Int, Type::Float) => Some(1),
        _ if term.as_quoted().is_some() => Some(2),
        _ => None,
    }
}

pub fn cast(mut term: Term, wanted: Type) -> Result<Term> {
    if term.type_ == wanted || term.type_ == Type::Null {
        term.type_ = wanted;
        return Ok(term);
    }
    let Some(conversion) = functions::conversion(term.type_, wanted) else {
        bail!("{} cannot be cast to {wanted}", term.type_)
    };
    let quoted = term.as_quoted().map(String::from);
    let converted = Term::call(wanted, vec![term], conversion.kernel);
    match quoted {
        Some(text) if converted.as_constant().is_some_and(|value| value.cell(0).is_none()) => {
            let expected = match wanted {
                Type::Time => "a time such as '2026-01-31' or '2026-01-31T08:30:00Z'",
                Type::Interval => "an interval such as '90 minutes' or '1d' (months have no fixed length)",
                Type::Bool => "'true' or 'false'",
                Type::Int => "a whole number",
                Type::Bytes => "bytes in hexadecimal",
                _ => "a number",
            };
            bail!("'{text}' is not {expected}")
        }
        _ => Ok(converted),
    }
}

/// Brings the terms to the one type that they all fit.
fn unify(terms: Vec<Term>) -> Result<(Type, Vec<Term>)> {
    let fits_all = |type_: &Type| terms.iter().all(|term| distance(term, *type_).is_some());
    // What is in quotes takes the type of the others, and null is the last resort.
    let mut candidates: Vec<_> = terms.iter().collect();
    candidates.sort_by_key(|term| (term.type_ == Type::Null, term.as_quoted().is_some()));
    let Some(common) = candidates.iter().map(|term| term.type_).find(fits_all) else {
        let mut types: Vec<_> = terms.iter().map(|term| term.type_.to_string()).collect();
        types.sort();
        types.dedup();
        types.retain(|type_| type_ != "null");
        bail!("{} do not go together; convert one with a cast such as `::text`", types.join(" and "))
    };
    Ok((common, terms.into_iter().map(|term| cast(term, common)).collect::<Result<_>>()?))
}

/// Calls a function or an operator.
pub fn apply(name: &str, mut arguments: Vec<Term>) -> Result<Term> {
    if let Some(uniform) = functions::uniform(name) {
        return apply_uniform(uniform, arguments);
    }
    match name {
        "date_part" | "date_trunc" | "timezone" => return calendar::apply(name, arguments),
        "concat" => return Ok(Term::call(Type::Text, all_as_text(arguments)?, functions::concat)),
        "||" if arguments.iter().any(|term| term.type_ == Type::Text) => arguments = all_as_text(arguments)?,
        _ => {}
    }
    let function = nearest_overload(name, &arguments).ok_or_else(|| mismatch(name, &arguments))?;
    let converted = arguments.into_iter().zip(function.parameters).map(|(term, type_)| cast(term, *type_));
    Ok(Term::call(function.result, converted.collect::<Result<_>>()?, function.kernel))
}

fn all_as_text(terms: Vec<Term>) -> Result<Vec<Term>> {
    terms.into_iter().map(|term| cast(term, Type::Text)).collect()
}

fn apply_uniform(function: &Uniform, arguments: Vec<Term>) -> Result<Term> {
    let (name, least) = (function.name, function.arguments.start());
    if !function.arguments.contains(&arguments.len()) {
        let or_more = if function.arguments.end() > least { " or more" } else { "" };
        bail!("`{name}` takes {least}{or_more} arguments");
    }
    let (common, arguments) = unify(arguments)?;
    Ok(Term::call(if function.is_test { Type::Bool } else { common }, arguments, function.kernel))
}

fn nearest_overload(name: &str, arguments: &[Term]) -> Option<&'static Function> {
    let fitting = functions::overloads(name).filter(|function| function.parameters.len() == arguments.len());
    let distances = fitting.filter_map(|function| {
        let each = arguments.iter().zip(function.parameters).map(|(term, type_)| distance(term, *type_));
        // First of all, one that can read what is in quotes: a time less '1h', or less '2026-01-01'.
        let unreadable = arguments.iter().zip(function.parameters).any(|(term, type_)| {
            term.as_quoted().is_some_and(|text| cast(Term::text(text), *type_).is_err())
        });
        Some(((unreadable, each.sum::<Option<usize>>()?), function))
    });
    distances.min_by_key(|(distance, _)| *distance).map(|(_, function)| function)
}

fn mismatch(name: &str, arguments: &[Term]) -> Error {
    let listed =
        |types: &[Type], between| types.iter().map(Type::to_string).collect::<Vec<_>>().join(between);
    let given: Vec<_> = arguments.iter().map(|term| term.type_).collect();
    if functions::check_name(name).is_ok() {
        let taken =
            functions::overloads(name).map(|function| format!("({})", listed(function.parameters, ", ")));
        let taken = taken.collect::<Vec<_>>().join(" or ");
        return Error::new(format!("`{name}` takes {taken}, not ({})", listed(&given, ", ")));
    }
    let cure = match name {
        "and" | "or" | "not" => "it needs conditions, such as `x <> 0`",
        "||" => "it joins texts; for either of two conditions, write `or`",
        "+" if given.contains(&Type::Text) => "join texts with `||`, or read a number with `::float`",
        _ if given.contains(&Type::Time) => {
            "a time goes with a time in quotes, or an interval such as `interval '5m'`"
        }
        _ if given.contains(&Type::Interval) => "write a length of time like `interval '5m'`",
        _ => "convert with a cast such as `::float`, `::int` or `::text`",
    };
    Error::new(format!("`{name}` does not work on {}; {cure}", listed(&given, " and ")))
}

/// There is one more result than there are tests: that of `else`.
pub fn case(subject: Option<Term>, tests: Vec<Term>, results: Vec<Term>) -> Result<Term> {
    let subject = match subject {
        Some(subject) => subject,
        None => match tests.iter().find(|test| distance(test, Type::Bool).is_none()) {
            Some(test) => bail!("`when` needs a condition, not {}", test.type_),
            None => Term::truth(true),
        },
    };
    let (_, mut arguments) = unify([subject].into_iter().chain(tests).collect())?;
    let (common, results) = unify(results)?;
    arguments.extend(results);
    Ok(Term::call(common, arguments, functions::case))
}
