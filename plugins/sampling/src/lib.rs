//! What the samplers and `bloom` share.

mod best;
mod held;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

use contextor_sdk::Value;
use xxhash_rust::xxh64::xxh64;

pub use best::Best;
pub use held::{Held, Holder};

/// XXH64 of the value as it is written, so that the int 7 and the text `7` agree. Saved filters and users'
/// samples depend on it: it must never change.
pub fn stable_hash(value: &Value, seed: u64) -> u64 {
    match value {
        Value::Text(text) => xxh64(text.as_bytes(), seed),
        other => xxh64(other.to_string().as_bytes(), seed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_xxh64_of_the_written_value() {
        assert_eq!(stable_hash(&Value::Text("".into()), 0), 0xef46_db37_51d8_e999);
        assert_eq!(stable_hash(&Value::Int(7), 1), stable_hash(&Value::Text("7".into()), 1));
    }
}
