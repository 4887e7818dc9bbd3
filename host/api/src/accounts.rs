//! Users, sessions, tokens, secrets and allowed endpoints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Sees what is shared with them.
    Viewer,
    /// Has topologies, sources, destinations, files, plugins and secrets.
    Editor,
    /// Sees and changes everything.
    Admin,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    pub name: String,
    pub password: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    pub name: String,
    pub password: String,
    /// For the token.
    pub label: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetUp {
    /// What follows the `#` in the link that the server printed.
    pub code: String,
    pub name: String,
    pub password: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub user: User,
    /// With a cookie, every request but GET must repeat this in the header `X-CSRF-Token`.
    pub csrf_token: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordChange {
    pub old_password: String,
    pub new_password: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct User {
    pub name: String,
    pub role: Role,
    pub created: String,
    pub changed: String,
    pub limits: Amounts,
    pub usage: Amounts,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Amounts {
    pub topologies: u32,
    pub memory_mb: u32,
    pub disk_mb: u32,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub name: String,
    pub password: String,
    pub role: Role,
}

/// What is left out stays as it is.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UserChange {
    pub role: Option<Role>,
    /// It ends the user's sessions, and revokes their tokens.
    pub password: Option<String>,
    pub topologies: Option<u32>,
    pub memory_mb: Option<u32>,
    pub disk_mb: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub label: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: i64,
    pub user: String,
    pub label: String,
    pub created: String,
    /// Only in the answer that makes it.
    pub token: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Secret {
    pub name: String,
    pub changed: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretValue {
    pub value: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignUp {
    /// What whoever signs up becomes. Null: only an admin adds users.
    pub role: Option<Role>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    /// `HOST:PORT`, where either may be `*` and a host may begin with `*.`; or `listen:ADDRESS:PORT`.
    pub pattern: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AllowedEndpoint {
    pub pattern: String,
    /// It was given to `serve --allow`, and so cannot be removed here.
    pub is_fixed: bool,
}
