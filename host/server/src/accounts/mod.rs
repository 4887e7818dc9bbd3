//! Authentication: passwords, sessions, API tokens and the first admin's set-up link.

mod passwords;
mod throttle;

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::StatusCode;
use contextor_model::time::{DAY, wall_clock};
use contextor_model::wording::excerpt;
use openssl::sha::sha256;
use parking_lot::Mutex;

pub use self::passwords::PasswordHashing;
use self::throttle::Throttle;
use crate::error::{ApiError, Result};
use crate::names;
use crate::store::{Credential, Store, User};
use crate::util::{hex, random_hex};
use contextor_api::{self as api, Role};

pub const SESSION_DAYS: i64 = 14;
const MAX_TOKENS: usize = 100;

pub struct Accounts {
    store: Arc<Store>,
    pub hasher: PasswordHashing,
    throttle: Throttle,
    /// The hash of the code in the set-up link, until it is used.
    set_up: Mutex<Option<[u8; 32]>>,
}

/// A token has 256 random bits, so a fast hash is enough.
fn hash_of(token: &str) -> [u8; 32] {
    sha256(token.as_bytes())
}

/// Only the server's own pages can learn this token, and the session cannot be derived from it.
pub fn csrf_token_of(session: &str) -> String {
    hex(&hash_of(&format!("csrf {session}")))
}

pub fn is_csrf_token(offered: &str, session: &str) -> bool {
    openssl::memcmp::eq(&hash_of(offered), &hash_of(&csrf_token_of(session)))
}

impl Accounts {
    pub fn new(store: Arc<Store>) -> Self {
        Accounts {
            store,
            hasher: PasswordHashing::default(),
            throttle: Throttle::default(),
            set_up: Mutex::default(),
        }
    }

    /// Returns the code for a set-up link, if there is still no user.
    pub async fn ensure_admin(&self, password: Option<String>) -> Result<Option<String>> {
        if !self.store.users()?.is_empty() {
            return Ok(None);
        }
        if let Some(password) = password {
            self.add_user("admin", Role::Admin, password).await?;
            tracing::info!("Made the user `admin`, with the password from CONTEXTOR_ADMIN_PASSWORD");
            return Ok(None);
        }
        let code = random_hex::<16>()?;
        *self.set_up.lock() = Some(hash_of(&code));
        Ok(Some(code))
    }

    pub async fn set_up(&self, api::SetUp { code, name, password }: api::SetUp) -> Result<User> {
        let taken = self.set_up.lock().take_if(|hash| *hash == hash_of(&code));
        taken.ok_or_else(|| ApiError::forbidden("this set-up link is wrong, or has been used"))?;
        self.add_user(&name, Role::Admin, password).await.inspect_err(|_| *self.set_up.lock() = taken)
    }

    pub async fn add_user(&self, name: &str, role: Role, password: String) -> Result<User> {
        names::check_user(name)?;
        self.store.add_user(name, role, &self.hasher.hash(password).await?)
    }

    pub async fn sign_up(&self, client: IpAddr, role: Role, credentials: api::Credentials) -> Result<User> {
        self.throttle.admit_sign_up(client)?;
        self.add_user(&credentials.name, role, credentials.password).await
    }

    pub async fn verify(&self, client: IpAddr, name: &str, password: String) -> Result<User> {
        let shown = excerpt(name, 64);
        self.throttle.admit_login(client, &shown)?;
        let user = self.store.user(name)?;
        let is_right =
            self.hasher.verify(password, user.as_ref().map(|user| user.password_hash.clone())).await?;
        let Some(user) = user.filter(|_| is_right) else {
            tracing::warn!("A login as `{shown}` from {client} failed");
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, "the name or the password is wrong"));
        };
        self.throttle.record_success(client, &shown);
        Ok(user)
    }

    pub fn start_session(&self, user: &User) -> Result<String> {
        let session = random_hex::<32>()?;
        self.store.add_token(user.id, &hash_of(&session), "", Some(wall_clock() + SESSION_DAYS * DAY))?;
        Ok(session)
    }

    pub fn make_token(&self, user: &User, label: &str) -> Result<api::Token> {
        if self.store.tokens(Some(user.id))?.len() >= MAX_TOKENS {
            let error = format!("a user may have {MAX_TOKENS} tokens");
            return Err(ApiError::conflict(error).help("Revoke one, with `contextor token revoke`."));
        }
        let (token, label) = (format!("cxt_{}", random_hex::<32>()?), excerpt(label, 100));
        let id = self.store.add_token(user.id, &hash_of(&token), &label, None)?;
        let (user, created) = (user.name.clone(), api::format_time(wall_clock()));
        Ok(api::Token { id, user, label, created, token: Some(token) })
    }

    pub fn authenticate(&self, token: &str) -> Result<Option<(User, Credential)>> {
        self.store.authenticate(&hash_of(token))
    }
}
