//! Password hashing: Argon2id with its recommended costs, 19 MiB and two passes.

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use tokio::sync::Semaphore;

use crate::error::{ApiError, Result, blocking};
use crate::util::random_hex;

const MIN_LENGTH: usize = 8;
const MAX_LENGTH: usize = 1024;

/// Hashes one password at a time, so that logins cannot take the CPU from the topologies.
pub struct PasswordHashing(Semaphore);

impl Default for PasswordHashing {
    fn default() -> Self {
        PasswordHashing(Semaphore::new(1))
    }
}

fn hash(password: &str) -> Result<String> {
    let hashed =
        Argon2::default().hash_password_with_salt(password.as_bytes(), random_hex::<16>()?.as_bytes());
    Ok(hashed.map_err(ApiError::internal)?.to_string())
}

impl PasswordHashing {
    pub async fn hash(&self, password: String) -> Result<String> {
        if !(MIN_LENGTH..=MAX_LENGTH).contains(&password.chars().count()) {
            return Err(ApiError::invalid(format_args!(
                "a password has from {MIN_LENGTH} to {MAX_LENGTH} characters"
            )));
        }
        let _permit = self.0.acquire().await;
        blocking(move || hash(&password)).await
    }

    /// Takes as long when there is no `stored` hash, so the timing does not reveal who has an account.
    pub async fn verify(&self, password: String, stored: Option<String>) -> Result<bool> {
        let _permit = self.0.acquire().await;
        blocking(move || match stored {
            Some(stored) => {
                Ok(Argon2::default().verify_password(password.as_bytes(), stored.as_str()).is_ok())
            }
            None => hash(&password).map(|_| false),
        })
        .await
    }
}
