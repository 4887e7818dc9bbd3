//! The bytes that `wasi:random` returns. Plugins make keys and tokens from the secure bytes, so those must be
//! unpredictable. The insecure bytes are the same sequence in every instance.

use contextor_model::plugin::{Fault, RandomSeed};
use sha2::{Digest, Sha256};

/// SHA-256 in counter mode.
#[derive(Default)]
pub struct Generator {
    seed: RandomSeed,
    counter: u64,
}

impl Generator {
    fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(length + 32);
        while bytes.len() < length {
            self.counter += 1;
            bytes.extend(
                Sha256::new_with_prefix(self.seed).chain_update(self.counter.to_le_bytes()).finalize(),
            );
        }
        bytes.truncate(length);
        bytes
    }
}

/// Each call to a plugin has its own seed, so that the call can be repeated with the same bytes.
#[derive(Default)]
pub struct RandomSource {
    /// None until the current call has drawn secure bytes.
    secure: Option<Generator>,
    insecure: Generator,
    /// The seed for the next call, in place of a seed from the operating system.
    pub next_seed: Option<RandomSeed>,
}

impl RandomSource {
    pub fn begin_call(&mut self) {
        self.secure = self.next_seed.take().map(|seed| Generator { seed, counter: 0 });
    }

    pub fn seed(&self) -> Option<RandomSeed> {
        self.secure.as_ref().map(|generator| generator.seed)
    }

    pub fn secure(&mut self, length: usize) -> Result<Vec<u8>, Fault> {
        let generator = match &mut self.secure {
            Some(generator) => generator,
            None => {
                let mut generator = Generator::default();
                getrandom::fill(&mut generator.seed)
                    .map_err(|error| Fault::Failed(format!("the system has no random bytes: {error}")))?;
                self.secure.insert(generator)
            }
        };
        Ok(generator.bytes(length))
    }

    pub fn insecure(&mut self, length: usize) -> Vec<u8> {
        self.insecure.bytes(length)
    }
}
