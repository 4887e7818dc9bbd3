//! The language's types, and one batch's values of each.

use std::fmt::{self, Write};

use contextor_sdk::{Kind, Time, Value};

use crate::values::Values;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    /// Of the literal `null`, which fits anywhere.
    Null,
    Bool,
    Int,
    Float,
    Text,
    Time,
    Interval,
    Bytes,
}

impl Type {
    pub fn of(kind: Kind) -> Type {
        match kind {
            Kind::Bool => Type::Bool,
            Kind::Int => Type::Int,
            Kind::Float => Type::Float,
            Kind::Text => Type::Text,
            Kind::Time => Type::Time,
            Kind::Bytes => Type::Bytes,
        }
    }

    pub fn kind(self) -> Option<Kind> {
        let kinds = [Kind::Bool, Kind::Int, Kind::Float, Kind::Text, Kind::Time, Kind::Bytes];
        kinds.into_iter().find(|kind| Type::of(*kind) == self)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            Some(kind) => kind.fmt(f),
            None => f.write_str(if *self == Type::Null { "null" } else { "interval" }),
        }
    }
}

/// A column of one value stands for that value in every row.
#[derive(Clone)]
pub enum Column {
    Null,
    Bool(Values<bool>),
    /// Also times and intervals, in nanoseconds.
    Int(Values<i64>),
    Float(Values<f64>),
    /// All the texts end to end, and where each lies. Also bytes, in hexadecimal.
    Text(String, Values<(usize, usize)>),
}

/// One value, for the operations that treat all types alike.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Cell<'a> {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
}

impl Column {
    pub fn as_bools(&self) -> &Values<bool> {
        if let Column::Bool(values) = self { values } else { const { &Values::NULL } }
    }

    pub fn as_ints(&self) -> &Values<i64> {
        if let Column::Int(values) = self { values } else { const { &Values::NULL } }
    }

    pub fn as_floats(&self) -> &Values<f64> {
        if let Column::Float(values) = self { values } else { const { &Values::NULL } }
    }

    #[inline(always)]
    pub fn bools(&self) -> impl Fn(usize) -> Option<bool> {
        let values = self.as_bools();
        |row| values.get(row)
    }

    #[inline(always)]
    pub fn ints(&self) -> impl Fn(usize) -> Option<i64> {
        let values = self.as_ints();
        |row| values.get(row)
    }

    #[inline(always)]
    pub fn floats(&self) -> impl Fn(usize) -> Option<f64> {
        let values = self.as_floats();
        |row| values.get(row)
    }

    #[inline]
    pub fn texts<'a>(&'a self) -> impl Fn(usize) -> Option<&'a str> {
        let (all, spans) =
            if let Column::Text(all, spans) = self { (&**all, spans) } else { ("", const { &Values::NULL }) };
        move |row| spans.get(row).and_then(|(start, end)| all.get(start..end))
    }

    /// A number that is not finite becomes null.
    pub fn finite(values: Values<f64>) -> Column {
        Column::Float(values.retain(f64::is_finite))
    }

    #[inline]
    pub fn of_bools(values: impl Iterator<Item = Option<bool>>) -> Column {
        Column::Bool(values.collect())
    }

    #[inline]
    pub fn of_ints(values: impl Iterator<Item = Option<i64>>) -> Column {
        Column::Int(values.collect())
    }

    #[inline]
    pub fn of_floats(values: impl Iterator<Item = Option<f64>>) -> Column {
        Column::finite(values.collect())
    }

    pub fn of_texts(values: impl Iterator<Item = Option<impl AsRef<str>>>) -> Column {
        let mut all = String::new();
        let spans = values.map(|text| {
            let start = all.len();
            all.push_str(text?.as_ref());
            Some((start, all.len()))
        });
        let spans = spans.collect();
        Column::Text(all, spans)
    }

    pub fn of_bytes<'a>(values: impl Iterator<Item = Option<&'a [u8]>>) -> Column {
        Column::of_texts(values.map(|bytes| {
            let mut digits = String::new();
            bytes?.iter().try_for_each(|byte| write!(digits, "{byte:02x}")).ok()?;
            Some(digits)
        }))
    }

    /// The cells must all be of one type.
    pub fn of_cells(cells: Vec<Option<Cell>>) -> Column {
        macro_rules! only {
            ($variant:ident) => {
                cells
                    .iter()
                    .map(|cell| if let Some(Cell::$variant(value)) = cell { Some(*value) } else { None })
            };
        }
        match cells.iter().flatten().next() {
            None => Column::Null,
            Some(Cell::Bool(_)) => Column::of_bools(only!(Bool)),
            Some(Cell::Int(_)) => Column::of_ints(only!(Int)),
            Some(Cell::Float(_)) => Column::of_floats(only!(Float)),
            Some(Cell::Text(_)) => Column::of_texts(only!(Text)),
        }
    }

    #[inline]
    pub fn cell(&self, row: usize) -> Option<Cell<'_>> {
        match self {
            Column::Null => None,
            Column::Bool(_) => self.bools()(row).map(Cell::Bool),
            Column::Int(_) => self.ints()(row).map(Cell::Int),
            Column::Float(_) => self.floats()(row).map(Cell::Float),
            Column::Text(..) => self.texts()(row).map(Cell::Text),
        }
    }

    #[inline]
    pub fn value(&self, row: usize, kind: Kind) -> Option<Value<'_>> {
        Some(match self.cell(row)? {
            Cell::Bool(truth) => Value::Bool(truth),
            Cell::Int(time) if kind == Kind::Time => Value::Time(Time(time)),
            Cell::Int(number) => Value::Int(number),
            Cell::Float(number) => Value::Float(number),
            Cell::Text(digits) if kind == Kind::Bytes => {
                Value::Bytes((0..).map_while(|index| byte_at(digits, index)).collect())
            }
            Cell::Text(text) => Value::Text(text.into()),
        })
    }
}

pub fn byte_at(digits: &str, index: usize) -> Option<u8> {
    u8::from_str_radix(digits.get(index.checked_mul(2)?..)?.get(..2)?, 16).ok()
}
