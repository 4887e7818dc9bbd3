//! Operators, by precedence climbing.

mod operand;

use contextor_sdk::{Result, Setup};

use crate::Named;
use crate::lexer::{Class, Token, tokens};
use crate::program::Term;
use crate::typing::apply;

const DEEPEST: usize = 64;

/// PostgreSQL's order, loosest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Loosest,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Membership,
    Other,
    Sum,
    Product,
    Power,
    Zone,
    Sign,
    Cast,
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
    depth: usize,
    earlier: &'a Named,
    setup: &'a mut Setup,
}

pub fn parse(source: &str, earlier: &Named, setup: &mut Setup) -> Result<Term> {
    let mut parser = Parser { tokens: tokens(source)?, position: 0, depth: 0, earlier, setup };
    let term = parser.expression()?;
    match parser.peek() {
        token if token.class == Class::End => Ok(term),
        token if token.is(")") => Err(token.error("this bracket closes nothing")),
        token => Err(token.error("expected an operator, or the end")),
    }
}

/// [`apply`], with any problem placed at the token.
fn apply_at(token: &Token, name: &str, arguments: Vec<Term>) -> Result<Term> {
    apply(name, arguments).map_err(|error| token.error(error))
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.position]
    }

    fn advance(&mut self) -> Token<'a> {
        let token = self.peek().clone();
        self.position += usize::from(token.class != Class::End);
        token
    }

    fn take(&mut self, spelling: &str) -> bool {
        let found = self.peek().is(spelling);
        self.position += usize::from(found);
        found
    }

    fn expect(&mut self, spelling: &str) -> Result<()> {
        if self.take(spelling) { Ok(()) } else { Err(self.peek().error(format!("expected `{spelling}`"))) }
    }

    fn expression(&mut self) -> Result<Term> {
        self.tighter_than(Binding::Loosest)
    }

    fn tighter_than(&mut self, floor: Binding) -> Result<Term> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(self.peek().error(format!("it is nested more than {DEEPEST} deep")));
        }
        let mut left = self.operand()?;
        let mut previous = None;
        while let Some(binding) = self.next_binding().filter(|binding| *binding > floor) {
            if binding == Binding::Comparison && previous == Some(binding) {
                return Err(self
                    .peek()
                    .error("comparisons do not chain; join them with `and`, or use `between`"));
            }
            left = self.operator(left, binding)?;
            previous = Some(binding);
        }
        self.depth -= 1;
        Ok(left)
    }

    fn next_binding(&self) -> Option<Binding> {
        Some(match self.peek().text.to_ascii_lowercase().as_str() {
            "or" => Binding::Or,
            "and" => Binding::And,
            "is" => Binding::Is,
            "=" | "<>" | "!=" | "<" | "<=" | ">" | ">=" => Binding::Comparison,
            "not" | "in" | "between" | "like" | "ilike" => Binding::Membership,
            "||" | "&" | "|" | "<<" | ">>" => Binding::Other,
            "+" | "-" => Binding::Sum,
            "*" | "/" | "%" => Binding::Product,
            "^" => Binding::Power,
            "at" => Binding::Zone,
            "::" => Binding::Cast,
            _ => return None,
        })
    }

    fn operator(&mut self, left: Term, binding: Binding) -> Result<Term> {
        let token = self.advance();
        match binding {
            Binding::Is => {
                let negated = self.take("not");
                let test = self.is_test(left)?;
                if negated { apply("not", vec![test]) } else { Ok(test) }
            }
            Binding::Membership if token.is("not") => {
                let token = self.advance();
                apply("not", vec![self.membership(left, &token)?])
            }
            Binding::Membership => self.membership(left, &token),
            Binding::Zone => {
                self.expect("time")?;
                self.expect("zone")?;
                apply_at(&token, "timezone", vec![self.tighter_than(binding)?, left])
            }
            Binding::Cast => self.cast(left),
            _ => {
                let name = if token.is("!=") { "<>".into() } else { token.text.to_ascii_lowercase() };
                apply_at(&token, &name, vec![left, self.tighter_than(binding)?])
            }
        }
    }

    fn is_test(&mut self, left: Term) -> Result<Term> {
        let token = self.peek().clone();
        let is_literal = ["null", "true", "false"].iter().any(|word| token.is(word));
        if is_literal {
            return apply_at(&token, "is", vec![left, self.operand()?]);
        }
        if !self.take("distinct") {
            return Err(
                token.error("expected `null`, `true`, `false` or `distinct from`; compare values with `=`")
            );
        }
        self.expect("from")?;
        apply("not", vec![apply_at(&token, "is", vec![left, self.tighter_than(Binding::Is)?])?])
    }

    fn membership(&mut self, left: Term, token: &Token) -> Result<Term> {
        let name = token.text.to_ascii_lowercase();
        let mut arguments = vec![left];
        match name.as_str() {
            "in" => {
                self.expect("(")?;
                arguments.extend(self.list()?);
            }
            "between" => {
                arguments.push(self.tighter_than(Binding::Membership)?);
                self.expect("and")?;
                arguments.push(self.tighter_than(Binding::Membership)?);
            }
            "like" | "ilike" => arguments.push(self.tighter_than(Binding::Membership)?),
            _ => return Err(token.error("expected `in`, `between` or `like`")),
        }
        apply_at(token, &name, arguments)
    }

    /// One or more expressions with commas between, and the closing bracket.
    fn list(&mut self) -> Result<Vec<Term>> {
        let mut terms = vec![self.expression()?];
        while self.take(",") {
            terms.push(self.expression()?);
        }
        self.expect(")")?;
        Ok(terms)
    }
}
