//! The expression language of `filter`, `compute` and `alarm`, described in docs/reference/expressions.md.
//!
//! The parser checks types as it goes, and leaves a flat list of steps that each work on whole columns.
//! Evaluation cannot fail: whatever has no value is null.

mod column;
mod functions;
mod lexer;
mod parser;
mod program;
#[cfg(test)]
mod tests;
mod typing;
mod values;

use std::borrow::Cow;

use contextor_sdk::{Kind, Parameter, Result, Row, Rows, Setup, Value, bail};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use crate::column::{Column, Type};
use crate::program::Term;
use crate::values::Values;

/// An expression of any type, with its values for the latest batch.
pub struct Expression {
    term: Term,
    kind: Kind,
    values: Column,
}

/// Expressions that were given names, for later ones to use.
pub type Named = [(String, Expression)];

impl Expression {
    pub fn compile(source: &str, earlier: &Named, setup: &mut Setup) -> Result<Self> {
        let term = parser::parse(source, earlier, setup)?;
        let kind = match term.type_.kind() {
            Some(kind) => kind,
            None if term.type_ == Type::Null => bail!("a bare null has no type; write `null::float`, say"),
            None => {
                bail!("a field cannot hold an interval; `extract(epoch from {source})` gives its seconds")
            }
        };
        Ok(Expression { term, kind, values: Column::Null })
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Call it from `look_ahead`, with the same earlier expressions as at `compile`, already evaluated.
    pub fn evaluate(&mut self, rows: Rows, earlier: &Named) {
        self.values = self.term.evaluate(rows, earlier);
    }

    #[inline]
    pub fn value(&self, row: Row) -> Option<Value<'_>> {
        self.values.value(row.index(), self.kind)
    }
}

/// A parameter that is true, false or null for each row.
pub struct Condition {
    source: String,
    term: Term,
    truths: Values<bool>,
}

impl Condition {
    /// Call it from `look_ahead`.
    pub fn evaluate(&mut self, rows: Rows) {
        self.truths = match self.term.evaluate(rows, &[]) {
            Column::Bool(truths) => truths,
            _ => Values::NULL,
        };
    }

    #[inline(always)]
    pub fn truth(&self, row: Row) -> Option<bool> {
        self.truths.get(row.index())
    }

    fn compile(&self, setup: &mut Setup) -> Result<Term> {
        let term = parser::parse(&self.source, &[], setup)?;
        match term.type_ {
            Type::Bool | Type::Null => Ok(term),
            other => {
                bail!("`{}` is {other}, but a condition is needed; compare it with something", self.source)
            }
        }
    }
}

impl Parameter for Condition {
    fn bind(&mut self, setup: &mut Setup) {
        match self.compile(setup) {
            Ok(term) => self.term = term,
            Err(error) => setup.report(error),
        }
    }
}

impl<'de> Deserialize<'de> for Condition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Condition { source: String::deserialize(deserializer)?, term: Term::null(), truths: Values::NULL })
    }
}

impl JsonSchema for Condition {
    fn schema_name() -> Cow<'static, str> {
        "Condition".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "expression" })
    }
}
