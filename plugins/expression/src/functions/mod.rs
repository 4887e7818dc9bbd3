//! Every operator and function, as a loop over columns.

use contextor_sdk::{Error, Result};

use crate::column::{Column, Type};
use crate::program::Arguments;

#[rustfmt::skip]
macro_rules! reader {
    (Bool, $column:expr) => { $column.bools() };
    (Float, $column:expr) => { $column.floats() };
    (Text, $column:expr) => { $column.texts() };
    (Bytes, $column:expr) => { $column.texts() };
    ($counted:ident, $column:expr) => { $column.ints() };
}

#[rustfmt::skip]
macro_rules! collected {
    (Bool, $values:expr) => { Column::of_bools($values) };
    (Float, $values:expr) => { Column::of_floats($values) };
    (Text, $values:expr) => { Column::of_texts($values) };
    (Bytes, $values:expr) => { Column::of_texts($values) };
    ($counted:ident, $values:expr) => { Column::of_ints($values) };
}

/// A table of functions over one row's values. The result is null if an argument is, or if `?` meets a `None`.
macro_rules! functions {
    ($($($name:literal)|+ ($($argument:ident: $type:ident),*) -> $result:ident = $body:expr;)+) => {
        &[$($crate::functions::Function {
            names: &[$($name),+],
            parameters: &[$($crate::column::Type::$type),*],
            result: $crate::column::Type::$result,
            kernel: |(columns, rows)| {
                use $crate::column::Column;
                let [$($argument),*] = columns else { return Column::Null };
                $(let $argument = reader!($type, $argument);)*
                collected!($result, (0..rows).map(|_row| {
                    $(let $argument = $argument(_row)?;)*
                    Some($body)
                }))
            },
        }),+]
    };
}

#[rustfmt::skip]
macro_rules! values {
    (Bool, $column:expr) => { $column.as_bools() };
    (Float, $column:expr) => { $column.as_floats() };
    ($counted:ident, $column:expr) => { $column.as_ints() };
}

#[rustfmt::skip]
macro_rules! result {
    (Bool, $values:expr) => { Column::Bool($values) };
    (Float, $values:expr) => { Column::finite($values) };
    ($counted:ident, $values:expr) => { Column::Int($values) };
}

/// Like `functions`, for the commonest operators on two values of one fixed-size type. These handle several rows at once.
macro_rules! operators {
    ($($($name:literal)|+ ($a:ident: $type:ident, $b:ident: $same:ident) -> $result:ident = $body:expr;)+) => {
        &[$($crate::functions::Function {
            names: &[$($name),+],
            parameters: &[$crate::column::Type::$type, $crate::column::Type::$same],
            result: $crate::column::Type::$result,
            kernel: |(columns, _)| {
                use $crate::column::Column;
                result!($result, values!($type, columns[0]).zip(values!($same, columns[1]), |$a, $b| Some($body)))
            },
        }),+]
    };
}

pub mod calendar;
mod casts;
mod logic;
mod maths;
mod text;

pub use casts::{conversion, parse_int};
pub use logic::{Uniform, case, uniform};
pub use text::concat;

pub struct Function {
    names: &'static [&'static str],
    pub parameters: &'static [Type],
    pub result: Type,
    pub kernel: fn(Arguments) -> Column,
}

fn all() -> impl Iterator<Item = &'static Function> {
    let tables = [
        maths::ARITHMETIC,
        maths::OPERATORS,
        maths::FUNCTIONS,
        text::FUNCTIONS,
        calendar::FUNCTIONS,
        logic::CONNECTIVES,
    ];
    tables.into_iter().chain(logic::COMPARISONS).flatten()
}

pub fn overloads(name: &str) -> impl Iterator<Item = &'static Function> {
    all().filter(move |function| function.names.contains(&name))
}

/// Refuses a name that cannot be called with brackets.
pub fn check_name(name: &str) -> Result<()> {
    const KEYWORDS: [&str; 5] = ["and", "or", "not", "like", "ilike"];
    const NOT_IN_TABLES: &str =
        "cast coalesce concat date_part date_trunc extract greatest least nullif position substring timezone";
    let names = || {
        let listed = all().flat_map(|function| function.names).copied();
        let words = listed.filter(|name| name.starts_with(char::is_alphabetic) && !KEYWORDS.contains(name));
        words.chain(NOT_IN_TABLES.split(' '))
    };
    let cure = match name {
        _ if names().any(|known| known == name) => return Ok(()),
        "now" => "use the row's own time, so that a replay gives the same result",
        "min" | "max" => "use `least` or `greatest` within a row, and the plugin `aggregate` over many",
        "avg" | "mean" | "sum" | "count" => "use the plugin `aggregate` or `rolling`",
        "year" | "month" | "day" | "hour" | "minute" => "use `extract`, as in `extract(hour from timestamp)`",
        "if" | "iif" => "write `case when … then … else … end`",
        _ => return Err(Error::unknown(name, "a function", names())),
    };
    Err(Error::new(format!("`{name}` is not a function; {cure}")))
}
