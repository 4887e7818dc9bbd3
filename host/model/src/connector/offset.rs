//! Where a source or a sink resumes.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Error;

/// A point in a source's input or a sink's output, in the connector's own terms.
///
/// Checkpoints store an offset in Postcard's encoding, so the type behind the offset is part of the state's format. Few
/// offsets are ever kept, so encoding waits until one is stored.
#[derive(Clone)]
pub struct Offset(Arc<dyn Fn() -> Vec<u8> + Send + Sync>);

impl Offset {
    pub fn of(value: impl Serialize + Send + Sync + 'static) -> Self {
        Offset(Arc::new(move || postcard::to_stdvec(&value).unwrap_or_default()))
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Error> {
        postcard::from_bytes(&self.0())
            .map_err(|_| Error::Changed("its saved place is that of another kind of input or output".into()))
    }
}

impl Serialize for Offset {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0())
    }
}

impl<'de> Deserialize<'de> for Offset {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = bytes::Bytes::deserialize(deserializer)?;
        Ok(Offset(Arc::new(move || bytes.to_vec())))
    }
}
