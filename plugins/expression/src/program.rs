//! A typed expression as steps on a stack of columns, so that evaluation never recurses.

use std::borrow::Cow;

use contextor_sdk::{Field, Kind, Result, Rows, Setup, Time};

use crate::Named;
use crate::column::{Column, Type};
use crate::values::Values;

/// The arguments' columns, and how many rows there are.
pub type Arguments<'a> = (&'a [Cow<'a, Column>], usize);

type Load = Box<dyn Fn(Rows) -> Column>;
type Kernel = Box<dyn Fn(Arguments) -> Column>;

enum Step {
    Constant(Column),
    Field(Load),
    Earlier(usize),
    Call(Kernel, usize),
}

pub struct Term {
    pub type_: Type,
    steps: Vec<Step>,
}

impl Term {
    pub fn constant(type_: Type, value: Column) -> Term {
        Term { type_, steps: vec![Step::Constant(value)] }
    }

    pub fn null() -> Term {
        Term::constant(Type::Null, Column::Null)
    }

    pub fn truth(truth: bool) -> Term {
        Term::constant(Type::Bool, Column::Bool(Values::without_nulls(vec![truth])))
    }

    pub fn text(text: &str) -> Term {
        Term::constant(Type::Text, Column::of_texts([Some(text)].into_iter()))
    }

    pub fn field(name: &str, setup: &mut Setup) -> Result<Term> {
        macro_rules! load {
            ($type:ty, $collect:ident $(, $convert:expr)?) => {{
                let field: Field<$type> = setup.read(name)?;
                Box::new(move |rows: Rows| Column::$collect(rows.column(&field)$(.map(|cell| cell.map($convert)))?))
            }};
        }
        let kind = setup.kind_of(name)?;
        let load: Load = match kind {
            Kind::Bool => load!(bool, of_bools),
            Kind::Int => {
                let field = setup.read(name)?;
                Box::new(move |rows| match rows.int_slice(&field) {
                    Some(values) => Column::Int(Values::without_nulls(values.into())),
                    None => Column::of_ints(rows.column(&field)),
                })
            }
            Kind::Float => {
                let field = setup.read(name)?;
                Box::new(move |rows| {
                    Column::finite(Values::without_nulls(rows.float_slice(&field).unwrap_or_default().into()))
                })
            }
            Kind::Time => load!(Time, of_ints, |time| time.0),
            Kind::Text => load!(String, of_texts),
            Kind::Bytes => load!(Vec<u8>, of_bytes),
        };
        Ok(Term { type_: Type::of(kind), steps: vec![Step::Field(load)] })
    }

    pub fn earlier(position: usize, kind: Kind) -> Term {
        Term { type_: Type::of(kind), steps: vec![Step::Earlier(position)] }
    }

    /// A call on constants is worked out at once.
    pub fn call(type_: Type, arguments: Vec<Term>, kernel: impl Fn(Arguments) -> Column + 'static) -> Term {
        let constants = arguments.iter().map(|term| term.as_constant().map(Cow::Borrowed));
        if let Some(constants) = constants.collect::<Option<Vec<_>>>() {
            return Term::constant(type_, kernel((&constants, 1)));
        }
        let call = Step::Call(Box::new(kernel), arguments.len());
        let mut parts = arguments.into_iter().map(|term| term.steps);
        let mut steps = parts.next().unwrap_or_default();
        steps.extend(parts.flatten().chain([call]));
        Term { type_, steps }
    }

    pub fn as_constant(&self) -> Option<&Column> {
        if let [Step::Constant(value)] = &self.steps[..] { Some(value) } else { None }
    }

    /// Its text, if it is a constant in quotes.
    pub fn as_quoted(&self) -> Option<&str> {
        self.as_constant().filter(|_| self.type_ == Type::Text)?.texts()(0)
    }

    pub fn evaluate(&self, rows: Rows, earlier: &Named) -> Column {
        let mut stack = Vec::new();
        for step in &self.steps {
            let column = match step {
                Step::Constant(value) => Cow::Borrowed(value),
                Step::Field(load) => Cow::Owned(load(rows.clone())),
                Step::Earlier(position) => Cow::Borrowed(&earlier[*position].1.values),
                Step::Call(kernel, arguments) => {
                    let first = stack.len() - arguments;
                    let result = kernel((&stack[first..], rows.len()));
                    stack.truncate(first);
                    Cow::Owned(result)
                }
            };
            stack.push(column);
        }
        stack.pop().map_or(Column::Null, Cow::into_owned)
    }
}
