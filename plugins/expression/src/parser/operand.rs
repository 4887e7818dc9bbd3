//! What stands between operators: literals, fields, calls and `case`.

use contextor_sdk::{Error, Result};

use super::{Binding, Parser, apply_at};
use crate::column::{Column, Type};
use crate::functions::{check_name, parse_int};
use crate::lexer::{Class, Token};
use crate::program::Term;
use crate::typing;

const RESERVED: [&str; 12] =
    ["and", "or", "is", "in", "between", "like", "ilike", "when", "then", "else", "end", "as"];

const TYPE_NAMES: [(&str, Type); 17] = [
    ("int", Type::Int),
    ("integer", Type::Int),
    ("bigint", Type::Int),
    ("float", Type::Float),
    ("real", Type::Float),
    ("double", Type::Float),
    ("numeric", Type::Float),
    ("text", Type::Text),
    ("varchar", Type::Text),
    ("bool", Type::Bool),
    ("boolean", Type::Bool),
    ("time", Type::Time),
    ("timestamp", Type::Time),
    ("timestamptz", Type::Time),
    ("date", Type::Time),
    ("interval", Type::Interval),
    ("bytes", Type::Bytes),
];

fn type_named(token: &Token) -> Option<Type> {
    TYPE_NAMES.iter().find(|(name, _)| token.is(name)).map(|(_, type_)| *type_)
}

/// A date is the time at which its day begins.
fn convert(term: Term, type_: Type, type_name: &Token) -> Result<Term> {
    let term = typing::cast(term, type_)?;
    if type_name.is("date") { typing::apply("date_trunc", vec![Term::text("day"), term]) } else { Ok(term) }
}

fn number(token: &Token) -> Result<Term> {
    if let Some(number) = parse_int(token.text) {
        return Ok(Term::constant(Type::Int, Column::of_ints([Some(number)].into_iter())));
    }
    match token.text.parse::<f64>() {
        Ok(number) if number.is_finite() => {
            Ok(Term::constant(Type::Float, Column::of_floats([Some(number)].into_iter())))
        }
        Ok(_) => Err(token.error("this number is too large")),
        Err(_) => Err(token.error("this is not a number; a length of time is written like `interval '5m'`")),
    }
}

impl Parser<'_> {
    pub(super) fn operand(&mut self) -> Result<Term> {
        let token = self.advance();
        let word = token.text.to_ascii_lowercase();
        match (&token.class, word.as_str()) {
            (Class::Number, _) => number(&token),
            (Class::Text(content), _) => Ok(Term::text(content)),
            (Class::Name(name), _) => self.quoted_field(name, &token),
            (_, "(") => {
                let inner = self.expression()?;
                self.expect(")").map(|()| inner)
            }
            (_, "-" | "+") => apply_at(&token, &word, vec![self.tighter_than(Binding::Sign)?]),
            (_, "not") => apply_at(&token, &word, vec![self.tighter_than(Binding::Not)?]),
            (_, "null") => Ok(Term::null()),
            (_, "true" | "false") => Ok(Term::truth(word == "true")),
            (_, "case") => self.case(&token),
            (Class::Word, word) if !RESERVED.contains(&word) => self.named(&token),
            _ => Err(token.error("expected a value")),
        }
    }

    fn named(&mut self, token: &Token) -> Result<Term> {
        if self.take("(") {
            return self.call(token);
        }
        if let (Some(type_), Class::Text(content)) = (type_named(token), &self.peek().class) {
            let literal = Term::text(content);
            let quoted = self.advance();
            return convert(literal, type_, token).map_err(|error| quoted.error(error));
        }
        let fields = self.setup.input().fields.iter().map(|field| &field.name);
        let known: Vec<_> = fields.chain(self.earlier.iter().map(|(name, _)| name)).collect();
        let exact = known.iter().find(|name| **name == token.text);
        let name = exact.or_else(|| known.iter().find(|name| token.is(name)));
        self.field(&name.map_or(token.text.into(), |name| name.to_string()))
    }

    fn quoted_field(&mut self, name: &str, token: &Token) -> Result<Term> {
        self.field(name).map_err(|_| {
            let fields = self.setup.input().fields.iter().map(|field| field.name.as_str());
            token.error(Error::unknown(name, "a field (text goes in single quotes)", fields))
        })
    }

    fn field(&mut self, name: &str) -> Result<Term> {
        Term::field(name, self.setup).or_else(|unknown| {
            let position = self.earlier.iter().position(|(earlier, _)| earlier == name).ok_or(unknown)?;
            Ok(Term::earlier(position, self.earlier[position].1.kind))
        })
    }

    pub(super) fn cast(&mut self, term: Term) -> Result<Term> {
        let token = self.advance();
        let unknown = || match token.class {
            Class::Word => {
                token.error(Error::unknown(token.text, "a type", TYPE_NAMES.map(|(name, _)| name)))
            }
            _ => token.error("expected a type"),
        };
        let type_ = type_named(&token).ok_or_else(unknown)?;
        if token.is("double") {
            self.take("precision");
        }
        convert(term, type_, &token).map_err(|error| token.error(error))
    }

    /// From after the opening bracket.
    fn call(&mut self, token: &Token) -> Result<Term> {
        let name = token.text.to_ascii_lowercase();
        check_name(&name)?;
        let (name, arguments) = match name.as_str() {
            "cast" => {
                let term = self.expression()?;
                self.expect("as")?;
                let term = self.cast(term)?;
                return self.expect(")").map(|()| term);
            }
            "extract" => {
                let part = self.advance();
                self.expect("from")?;
                (
                    "date_part",
                    [Term::text(part.text.trim_matches('\''))].into_iter().chain(self.list()?).collect(),
                )
            }
            "position" => {
                let sought = self.tighter_than(Binding::Membership)?;
                self.expect("in")?;
                ("strpos", self.list()?.into_iter().chain([sought]).collect())
            }
            "substring" => ("substr", self.substring_arguments()?),
            name if self.take(")") => (name, Vec::new()),
            name => (name, self.list()?),
        };
        apply_at(token, name, arguments)
    }

    fn substring_arguments(&mut self) -> Result<Vec<Term>> {
        let mut arguments = vec![self.expression()?];
        for keyword in ["from", "for"] {
            if self.take(keyword) || self.take(",") {
                arguments.push(self.expression()?);
            } else if arguments.len() == 1 {
                self.expect("from")?;
            }
        }
        self.expect(")").map(|()| arguments)
    }

    fn case(&mut self, token: &Token) -> Result<Term> {
        let subject = if self.peek().is("when") { None } else { Some(self.expression()?) };
        let (mut tests, mut results) = (Vec::new(), Vec::new());
        self.expect("when")?;
        loop {
            tests.push(self.expression()?);
            self.expect("then")?;
            results.push(self.expression()?);
            if !self.take("when") {
                break;
            }
        }
        results.push(if self.take("else") { self.expression()? } else { Term::null() });
        self.expect("end")?;
        typing::case(subject, tests, results).map_err(|error| token.error(error))
    }
}
