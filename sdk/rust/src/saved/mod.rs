//! State outside the plugin: its bytes, its signature, and its way from one layout to the next.

mod layout;
mod probe;
#[cfg(test)]
mod tests;

use std::any::TypeId;
use std::cell::RefCell;
use std::fmt;

pub use layout::layout_of;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// The first byte of every exported state.
const STATE_FORMAT: u8 = 1;
/// How every signature begins: who wrote it, and in which format.
const SIGNATURE_FORMAT: &str = "rust 1; ";

/// A slot's timer and random generator. They come before its state, and so can be read without its type.
pub type Fittings = (Option<i64>, Option<u64>);

pub fn encode(state: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_onto(state, &mut bytes);
    bytes
}

pub fn encode_onto(state: &impl Serialize, bytes: &mut Vec<u8>) {
    postcard::serialize_with_flavor(&(STATE_FORMAT, state), Appending(bytes))
        .unwrap_or_else(|error| panic!("the state cannot be saved: {error}"))
}

/// Postcard's own ways to write to a list either own it, or copy byte by byte.
struct Appending<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Appending<'_> {
    type Output = ();

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    whole(body(bytes)?)
}

fn body(bytes: &[u8]) -> Result<&[u8]> {
    bytes.strip_prefix(&[STATE_FORMAT]).ok_or_else(|| Error::new("the saved state has an unknown format"))
}

fn whole<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((state, [])) => Ok(state),
        Err(postcard::Error::WontImplement) => Err(Error::new(
            "the state cannot be read back: it holds `Json`, an untagged enum or another type with no fixed layout",
        )),
        _ => Err(Error::new("the saved state has another layout")),
    }
}

/// All that saved state depends on.
#[derive(Clone)]
pub struct Signature {
    /// The fields read, and whatever [`Setup::state_depends_on`](crate::Setup::state_depends_on) was given.
    pub settings: String,
    pub state: String,
    pub partial: String,
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SIGNATURE_FORMAT}{}; state {}", self.settings, self.state)?;
        if self.partial == "()" { Ok(()) } else { write!(f, "; partial {}", self.partial) }
    }
}

impl Signature {
    pub fn parse(text: &str) -> Result<Signature> {
        let foreign = || Error::new("the state was not saved by a plugin written with the Rust SDK");
        let text = text.strip_prefix(SIGNATURE_FORMAT).ok_or_else(foreign)?;
        let (settings, layouts) = text.rsplit_once("; state ").ok_or_else(foreign)?;
        let (state, partial) = layouts.split_once("; partial ").unwrap_or((layouts, "()"));
        Ok(Signature { settings: settings.into(), state: state.into(), partial: partial.into() })
    }

    pub fn fields(&self) -> Vec<String> {
        let mut settings = serde_json::Deserializer::from_str(&self.settings).into_iter();
        settings.next().and_then(Result::ok).unwrap_or_default()
    }
}

/// A state or a partial result that an earlier version of the plugin saved in another layout.
///
/// A layout is the types, names and order of a type's fields and variants, all the way down. The type's own name
/// is no part of it, so keep the old type under any name.
#[derive(Clone, Copy)]
pub struct Old<'a> {
    bytes: &'a [u8],
    layout: &'a OldLayout<'a>,
}

impl Old<'_> {
    /// Whether it was saved as a `T`. For telling several earlier versions apart.
    pub fn is<T: DeserializeOwned + 'static>(&self) -> bool {
        let mut verdicts = self.layout.verdicts.borrow_mut();
        let known = verdicts.iter().find(|(tried, _)| *tried == TypeId::of::<T>()).map(|(_, fits)| *fits);
        known.unwrap_or_else(|| {
            let fits = layout_of::<T>() == self.layout.text;
            verdicts.push((TypeId::of::<T>(), fits));
            fits
        })
    }

    /// The names of the fields that the plugin read then, in the order in which it asked for them. They can differ from
    /// today's only for a plugin with `#[params(migrates_fields)]`, whose `migrate` is then called for that too.
    pub fn fields(&self) -> &[String] {
        &self.layout.fields
    }

    /// Fails unless it was saved as a `T`.
    pub fn read<T: DeserializeOwned + 'static>(&self) -> Result<T> {
        if !self.is::<T>() {
            let (saved, read) = (self.layout.text, layout_of::<T>());
            return Err(Error::new(format!("it was saved as `{saved}`, but the migration reads `{read}`")));
        }
        whole(self.bytes)
    }

    pub(crate) fn refuse<T>(&self, function: &str) -> Result<T> {
        Err(Error::new(format!("it was saved as `{}`, and the plugin has no `{function}`", self.layout.text)))
    }
}

pub struct OldLayout<'a> {
    text: &'a str,
    fields: Vec<String>,
    /// Which types have it. Working that out for every key would be slow.
    verdicts: RefCell<Vec<(TypeId, bool)>>,
}

impl<'a> OldLayout<'a> {
    pub fn new(text: &'a str, fields: Vec<String>) -> Self {
        OldLayout { text, fields, verdicts: RefCell::default() }
    }

    pub fn migrate_slot<S: Serialize>(
        &self,
        saved: &[u8],
        migrate: impl Fn(Old) -> Result<S>,
    ) -> Result<Vec<u8>> {
        let ((fittings, has_state), bytes) = postcard::take_from_bytes::<(Fittings, bool)>(body(saved)?)
            .map_err(|_| Error::new("the saved state is cut short"))?;
        let state = has_state.then(|| migrate(Old { bytes, layout: self })).transpose()?;
        Ok(encode(&(fittings, state)))
    }

    pub fn migrate_partial<P: Serialize>(
        &self,
        saved: &[u8],
        migrate: impl Fn(Old) -> Result<P>,
    ) -> Result<Vec<u8>> {
        const OK: u8 = 0;
        match body(saved)? {
            [OK, bytes @ ..] => Ok(encode(&Ok::<P, String>(migrate(Old { bytes, layout: self })?))),
            // It holds only the reason why a row spoiled it.
            _ => Ok(saved.into()),
        }
    }
}
