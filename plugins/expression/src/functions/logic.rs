//! Comparisons, SQL's three-valued logic, and choices between values.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use super::Function;
use crate::column::{Cell, Column, Type};
use crate::program::Arguments;

macro_rules! comparisons {
    ($table:ident, $type:ident) => {
        $table! {
            "=" (a: $type, b: $type) -> Bool = a == b;
            "<>" (a: $type, b: $type) -> Bool = a != b;
            "<" (a: $type, b: $type) -> Bool = PartialOrd::lt(&a, &b);
            "<=" (a: $type, b: $type) -> Bool = a <= b;
            ">" (a: $type, b: $type) -> Bool = PartialOrd::gt(&a, &b);
            ">=" (a: $type, b: $type) -> Bool = a >= b;
        }
    };
}

pub const COMPARISONS: [&[Function]; 7] = [
    comparisons!(operators, Int),
    comparisons!(operators, Float),
    comparisons!(functions, Text),
    comparisons!(operators, Time),
    comparisons!(operators, Interval),
    comparisons!(functions, Bool),
    comparisons!(functions, Bytes),
];

pub const CONNECTIVES: &[Function] = &[
    Function { names: &["and"], parameters: &[Type::Bool; 2], result: Type::Bool, kernel: connect::<false> },
    Function { names: &["or"], parameters: &[Type::Bool; 2], result: Type::Bool, kernel: connect::<true> },
    Function {
        names: &["not"],
        parameters: &[Type::Bool],
        result: Type::Bool,
        kernel: |(columns, _)| {
            let truths = columns[0].as_bools();
            Column::Bool(truths.zip(truths, |truth, _| Some(!truth)))
        },
    },
];

/// `and` if false settles the matter, `or` if true does.
#[inline(always)]
fn either_settles<const SETTLING: bool>(a: Option<bool>, b: Option<bool>) -> Option<bool> {
    if a == Some(SETTLING) || b == Some(SETTLING) { Some(SETTLING) } else { a.and(b) }
}

fn connect<const SETTLING: bool>((columns, rows): Arguments) -> Column {
    let (a, b) = (columns[0].as_bools(), columns[1].as_bools());
    if !a.has_nulls() && !b.has_nulls() {
        return Column::Bool(a.zip(b, |a, b| Some(if SETTLING { a | b } else { a & b })));
    }
    Column::of_bools((0..rows).map(|row| either_settles::<SETTLING>(a.get(row), b.get(row))))
}

/// A function whose arguments have one type, whichever it is. It sees their nulls.
pub struct Uniform {
    pub name: &'static str,
    pub arguments: RangeInclusive<usize>,
    /// It gives a bool, and not the arguments' type.
    pub is_test: bool,
    pub kernel: fn(Arguments) -> Column,
}

const MANY: RangeInclusive<usize> = 1..=usize::MAX;

static UNIFORM: [Uniform; 7] = [
    Uniform { name: "is", arguments: 2..=2, is_test: true, kernel: same },
    Uniform { name: "in", arguments: MANY, is_test: true, kernel: among },
    Uniform { name: "between", arguments: 3..=3, is_test: true, kernel: between },
    Uniform { name: "nullif", arguments: 2..=2, is_test: false, kernel: null_if },
    Uniform { name: "coalesce", arguments: MANY, is_test: false, kernel: |all| best(all, |_, _| false) },
    Uniform { name: "greatest", arguments: MANY, is_test: false, kernel: |all| best(all, |a, b| a > b) },
    Uniform { name: "least", arguments: MANY, is_test: false, kernel: |all| best(all, |a, b| a < b) },
];

pub fn uniform(name: &str) -> Option<&'static Uniform> {
    UNIFORM.iter().find(|function| function.name == name)
}

fn same((columns, rows): Arguments) -> Column {
    Column::of_bools((0..rows).map(|row| Some(columns[0].cell(row) == columns[1].cell(row))))
}

fn among((columns, rows): Arguments) -> Column {
    Column::of_bools((0..rows).map(|row| {
        let sought = columns[0].cell(row)?;
        let matches = columns[1..].iter().map(|column| Some(column.cell(row)? == sought));
        matches.fold(Some(false), either_settles::<true>)
    }))
}

fn between((columns, rows): Arguments) -> Column {
    Column::of_bools((0..rows).map(|row| {
        let (value, low, high) = (columns[0].cell(row)?, columns[1].cell(row), columns[2].cell(row));
        either_settles::<false>(low.map(|low| value >= low), high.map(|high| value <= high))
    }))
}

fn null_if((columns, rows): Arguments) -> Column {
    let kept = |row| columns[0].cell(row).filter(|value| Some(*value) != columns[1].cell(row));
    Column::of_cells((0..rows).map(kept).collect())
}

/// In each row, the first value that no other beats.
fn best((columns, rows): Arguments, beats: fn(Cell, Cell) -> bool) -> Column {
    let best_in = |row| {
        let values = columns.iter().filter_map(|column| column.cell(row));
        values.reduce(|best, value| if beats(value, best) { value } else { best })
    };
    Column::of_cells((0..rows).map(best_in).collect())
}

/// Takes the subject, n values to compare it with, and n + 1 results.
pub fn case((columns, rows): Arguments) -> Column {
    let (tests, results) = columns[1..].split_at(columns.len() / 2 - 1);
    let chosen = |row| {
        let subject = columns[0].cell(row);
        let holds = |test: &Cow<Column>| subject.is_some() && test.cell(row) == subject;
        results[tests.iter().position(holds).unwrap_or(tests.len())].cell(row)
    };
    Column::of_cells((0..rows).map(chosen).collect())
}
