//! Argon2id, with its recommended costs: 19 MiB and two passes.

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use tokio::sync::Semaphore;

use super::random_hex;
use crate::refusal::{Outcome, Refusal, blocking};

const SHORTEST: usize = 8;
const LONGEST: usize = 1024;

/// One at a time, so that logins cannot take the machine from the topologies.
pub struct Hasher(Semaphore);

impl Default for Hasher {
    fn default() -> Self {
        Hasher(Semaphore::new(1))
    }
}

fn hash(password: &str) -> Outcome<String> {
    let hashed =
        Argon2::default().hash_password_with_salt(password.as_bytes(), random_hex::<16>()?.as_bytes());
    Ok(hashed.map_err(Refusal::broken)?.to_string())
}

impl Hasher {
    pub async fn hash(&self, password: String) -> Outcome<String> {
        if !(SHORTEST..=LONGEST).contains(&password.chars().count()) {
            return Err(Refusal::invalid(format_args!(
                "a password has from {SHORTEST} to {LONGEST} characters"
            )));
        }
        let _turn = self.0.acquire().await;
        blocking(move || hash(&password)).await
    }

    /// It takes as long without a hash, so the time does not tell who has an account.
    pub async fn verify(&self, password: String, stored: Option<String>) -> Outcome<bool> {
        let _turn = self.0.acquire().await;
        blocking(move || match stored {
            Some(stored) => {
                Ok(Argon2::default().verify_password(password.as_bytes(), stored.as_str()).is_ok())
            }
            None => hash(&password).map(|_| false),
        })
        .await
    }
}
