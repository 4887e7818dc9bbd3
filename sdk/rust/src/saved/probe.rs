//! Finds out what stands at one place inside a type, by playing a data format to its `Deserialize`.

use std::any::type_name;
use std::cell::Cell;
use std::fmt;

use serde::de::value::{StrDeserializer, U32Deserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};

type Names = &'static [&'static str];

#[derive(Clone, Copy)]
pub enum Form {
    Plain(&'static str),
    /// A newtype, which is saved as what it holds.
    Wrapper,
    Optional,
    List,
    Map,
    Tuple(usize),
    Record(Names),
    Choice(Names),
}

/// With the name of the type, unless it is the body of a variant.
pub type Found = (Form, Option<&'static str>);

/// Each step of `path` picks a part of the form before it. None if the type does not let itself be read so.
pub fn form_at<T: DeserializeOwned>(path: &[usize]) -> Option<Found> {
    let found = Cell::new(None);
    (0..ATTEMPTS).find_map(|attempt| {
        T::deserialize(Probe { path: Some(path), found: &found, attempt, depth: 0 }).ok();
        found.get()
    })
}

/// Each attempt takes other variants for its samples, since some may hold their own type.
const ATTEMPTS: usize = 8;
/// Ends the search for a sample of a type that holds itself.
const DEEPEST_SAMPLE: usize = 64;

#[derive(Clone, Copy)]
struct Probe<'a> {
    /// None for a part that comes before the one sought, and so needs a sample value.
    path: Option<&'a [usize]>,
    found: &'a Cell<Option<Found>>,
    attempt: usize,
    depth: usize,
}

#[derive(Debug)]
struct Stop;

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the probe has stopped")
    }
}

impl std::error::Error for Stop {}

impl de::Error for Stop {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Stop
    }
}

impl<'a> Probe<'a> {
    fn enter(self, form: Form, name: Option<&'static str>) -> Result<Parts<'a>, Stop> {
        let (sought, path) = match self.path {
            Some([]) => {
                self.found.set(Some((form, name)));
                return Err(Stop);
            }
            Some([step, rest @ ..]) => (Some(*step), Some(rest)),
            None if self.depth > DEEPEST_SAMPLE => return Err(Stop),
            None => (None, None),
        };
        Ok(Parts { inner: Probe { path, depth: self.depth + 1, ..self }, form, sought, next: 0 })
    }

    fn enter_type<T>(self, form: Form) -> Result<Parts<'a>, Stop> {
        self.enter(form, Some(type_name::<T>()))
    }
}

struct Parts<'a> {
    inner: Probe<'a>,
    form: Form,
    sought: Option<usize>,
    next: usize,
}

impl<'a> Parts<'a> {
    fn part(&self, index: usize) -> Probe<'a> {
        Probe { path: self.inner.path.filter(|_| self.sought == Some(index)), ..self.inner }
    }

    fn record<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        // By name it goes straight to the field, past any that would refuse a sample. Not every type allows that.
        if self.sought.is_some() && self.inner.attempt < ATTEMPTS - 1 {
            visitor.visit_map(self)
        } else {
            visitor.visit_seq(self)
        }
    }
}

macro_rules! plain {
    ($($method:ident $name:literal $visit:ident($($sample:expr)?),)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            self.enter(Form::Plain($name), None)?;
            visitor.$visit($($sample)?)
        }
    )+};
}

impl<'de> de::Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    plain! {
        deserialize_bool "bool" visit_bool(false),
        deserialize_i8 "i8" visit_i8(1),
        deserialize_i16 "i16" visit_i16(1),
        deserialize_i32 "i32" visit_i32(1),
        deserialize_i64 "i64" visit_i64(1),
        deserialize_i128 "i128" visit_i128(1),
        deserialize_u8 "u8" visit_u8(1),
        deserialize_u16 "u16" visit_u16(1),
        deserialize_u32 "u32" visit_u32(1),
        deserialize_u64 "u64" visit_u64(1),
        deserialize_u128 "u128" visit_u128(1),
        deserialize_f32 "f32" visit_f32(1.0),
        deserialize_f64 "f64" visit_f64(1.0),
        deserialize_char "char" visit_char('1'),
        deserialize_str "text" visit_str("1"),
        deserialize_string "text" visit_str("1"),
        deserialize_bytes "[u8]" visit_bytes(&[]),
        deserialize_byte_buf "[u8]" visit_bytes(&[]),
        deserialize_unit "()" visit_unit(),
        deserialize_any "any" visit_unit(),
        deserialize_identifier "any" visit_unit(),
        deserialize_ignored_any "any" visit_unit(),
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self.enter_type::<V::Value>(Form::Wrapper)?.inner)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let parts = self.enter(Form::Optional, None)?;
        if parts.sought.is_some() { visitor.visit_some(parts.inner) } else { visitor.visit_none() }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_seq(self.enter(Form::List, None)?)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_map(self.enter(Form::Map, None)?)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_seq(self.enter_type::<V::Value>(Form::Tuple(length))?)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.enter_type::<V::Value>(Form::Record(fields))?.record(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_enum(self.enter_type::<V::Value>(Form::Choice(variants))?)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl<'de> de::SeqAccess<'de> for Parts<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        let index = self.next;
        self.next += 1;
        match self.form {
            Form::List if self.sought != Some(index) => Ok(None),
            _ => seed.deserialize(self.part(index)).map(Some),
        }
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Stop> {
        self.next += 1;
        match (self.form, self.sought.filter(|_| self.next == 1)) {
            (_, None) => Ok(None),
            (Form::Record(names), Some(field)) => {
                seed.deserialize(StrDeserializer::new(names[field])).map(Some)
            }
            _ => seed.deserialize(self.part(0)).map(Some),
        }
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self.inner)
    }
}

impl<'de, 'a> de::EnumAccess<'de> for Parts<'a> {
    type Error = Stop;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Probe<'a>), Stop> {
        let count = if let Form::Choice(names) = self.form { names.len().max(1) } else { 1 };
        let variant = U32Deserializer::<Stop>::new(self.sought.unwrap_or(self.inner.attempt % count) as u32);
        Ok((seed.deserialize(variant)?, self.inner))
    }
}

impl<'de> de::VariantAccess<'de> for Probe<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        self.enter(Form::Plain("()"), None).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_seq(self.enter(Form::Tuple(length), None)?)
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: Names, visitor: V) -> Result<V::Value, Stop> {
        self.enter(Form::Record(fields), None)?.record(visitor)
    }
}
