//! Connects to Cassandra, finds a table's columns, and classifies the driver's errors.

use std::error::Error;
use std::time::Duration;

use contextor_formats::settings::{OneOrMany, name};
use contextor_model::wording::{closest, excerpt, quoted_list};
use contextor_model::{Field, Kind, Problem};
use openssl::ssl::{SslConnector, SslFiletype, SslMethod};
use openssl::x509::store::X509StoreBuilder;
use schemars::JsonSchema;
use scylla::client::execution_profile::{ExecutionProfile, ExecutionProfileBuilder};
use scylla::client::session::{Session, TlsContext};
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::{DbError, ExecutionError, PrepareError, RequestAttemptError};
use scylla::policies::load_balancing::DefaultPolicy;
use scylla::serialize::row::SerializeRow;
use serde::Deserialize;

use super::datacenter::local_datacenter;
use crate::net::{AccessSettings, Endpoint, Scheme, TlsFiles, root_cause, tls_refusal};
use crate::store::{StoreError, StoreResult, TableInfo, quoted};

const SCHEMES: &[Scheme] = &[Scheme { name: "cassandra", secure: false, port: 9042 }];
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
pub struct TableSettings {
    /// Such as `localhost:9042`, or a list. They name the others.
    nodes: OneOrMany<String>,
    /// The keyspace. It must exist.
    keyspace: String,
    /// The table.
    table: String,
    /// The data centre to read and write in. That of the first of `nodes` unless given.
    datacenter: Option<String>,
    #[serde(flatten)]
    access: AccessSettings,
}

pub struct CassandraTable {
    nodes: Vec<Endpoint>,
    datacenter: Option<String>,
    tls: Option<TlsFiles>,
    keyspace: String,
    table: String,
}

#[derive(PartialEq)]
pub struct CassandraColumn {
    pub field: Field,
    /// The type as CQL spells it.
    pub of_type: String,
    /// The column's index in the partition key, or among the clustering columns.
    pub in_partition_key: Option<i32>,
    pub in_clustering: Option<i32>,
}

pub struct TableSchema {
    /// The table's quoted name, with its keyspace.
    pub table: String,
    /// Empty if there is no such table.
    pub columns: Vec<CassandraColumn>,
}

impl CassandraTable {
    pub fn of(settings: TableSettings) -> Result<Self, Problem> {
        let node = |node: &str| {
            Endpoint::new(node.trim(), SCHEMES, &settings.access).map_err(|problem| {
                match problem.path == ["url"] {
                    true => Problem::error("each of `nodes` must be a host, with a port or without")
                        .cure("Write it as `localhost:9042`.")
                        .at(["nodes"]),
                    false => problem,
                }
            })
        };
        // A comma may be part of a password.
        let all = settings
            .nodes
            .as_slice()
            .iter()
            .flat_map(|nodes| nodes.split(|it| it == ',' && !nodes.contains('@')));
        let nodes: Vec<Endpoint> = all.map(node).collect::<Result<_, _>>()?;
        if nodes.is_empty() {
            return Err(Problem::error("`nodes` names no node")
                .cure("Give one, as in `localhost:9042`.")
                .at(["nodes"]));
        }
        let (keyspace, table) = (name("keyspace", settings.keyspace)?, name("table", settings.table)?);
        Ok(CassandraTable {
            nodes,
            datacenter: settings.datacenter,
            tls: settings.access.tls(false)?,
            keyspace,
            table,
        })
    }

    pub fn table_info(&self) -> TableInfo {
        TableInfo {
            name: format!("table `{}` of `{}`", self.table, self.keyspace),
            peer: self.nodes.iter().map(Endpoint::to_string).collect::<Vec<_>>().join(" or "),
            addresses: self.nodes.iter().map(Endpoint::address).collect(),
        }
    }

    pub async fn connect(&self) -> StoreResult<Session> {
        let session = self.session().await?;
        let local = local_datacenter(&session, self.datacenter.as_deref(), &self.nodes).await?;
        let policy = DefaultPolicy::builder().prefer_datacenter(local).permit_dc_failover(false).build();
        let mut handle = session.get_default_execution_profile_handle().clone();
        handle.map_to_another_profile(profile().load_balancing_policy(policy).build());
        Ok(session)
    }

    async fn session(&self) -> StoreResult<Session> {
        let mut builder = SessionBuilder::new()
            .known_nodes(self.nodes.iter().map(|node| node.address().to_string()))
            .fetch_schema_metadata(false)
            .refresh_metadata_on_auto_schema_agreement(false)
            .disallow_shard_aware_port(true)
            .default_execution_profile_handle(profile().build().into_handle());
        if let Endpoint { username: Some(user), password, .. } = &self.nodes[0] {
            builder = builder.user(user, password.clone().unwrap_or_default());
        }
        let tls = self
            .tls
            .as_ref()
            .map(context)
            .transpose()
            .map_err(|error| StoreError::fatal(format!("`tls`: {error}")))?;
        // The driver gives the causes only as text.
        builder.tls_context(tls).build().await.map_err(|error| {
            match (tls_refusal(&error), innermost(&error)) {
                (Some(reason), _) => StoreError::fatal(reason),
                (None, reason) if error.to_string().to_lowercase().contains("authenticat") => {
                    StoreError::fatal(reason)
                }
                (None, reason) => StoreError::Outage(reason),
            }
        })
    }

    /// A name that does not exist as it is spelled is looked up in lower case, as CQL does for a name without quotes.
    pub async fn schema(&self, session: &Session) -> StoreResult<TableSchema> {
        let spelled = |name: &str, known: &[String]| {
            known
                .iter()
                .find(|it| *it == name)
                .or(known.iter().find(|it| **it == name.to_lowercase()))
                .cloned()
        };
        let keyspaces = names(session, "SELECT keyspace_name FROM system_schema.keyspaces", ()).await?;
        let keyspace = spelled(&self.keyspace, &keyspaces)
            .ok_or_else(|| missing("keyspace", &self.keyspace, &keyspaces))?;
        let tables = self.tables(session, &keyspace).await?;
        let table = spelled(&self.table, &tables).unwrap_or_else(|| self.table.clone());

        let all = "SELECT column_name, type, kind, position FROM system_schema.columns WHERE keyspace_name = ? AND table_name = ?";
        let result =
            session.query_unpaged(all, (&keyspace, &table)).await?.into_rows_result().map_err(unexpected)?;
        let column = |(name, of_type, role, position): (String, String, String, i32)| CassandraColumn {
            field: Field::new(name, kind_of(&of_type)),
            in_partition_key: (role == "partition_key").then_some(position),
            in_clustering: (role == "clustering").then_some(position),
            of_type,
        };
        let columns = result.rows().map_err(unexpected)?.map(|row| row.map(column)).collect::<Result<_, _>>();
        Ok(TableSchema {
            table: format!("{}.{}", quoted(&keyspace), quoted(&table)),
            columns: columns.map_err(unexpected)?,
        })
    }

    async fn tables(&self, session: &Session, keyspace: &str) -> StoreResult<Vec<String>> {
        names(session, "SELECT table_name FROM system_schema.tables WHERE keyspace_name = ?", (keyspace,))
            .await
    }

    pub async fn missing_table(&self, session: &Session) -> StoreError {
        missing("table", &self.table, &self.tables(session, &self.keyspace).await.unwrap_or_default())
    }
}

fn profile() -> ExecutionProfileBuilder {
    ExecutionProfile::builder().request_timeout(Some(REQUEST_TIMEOUT))
}

async fn names(session: &Session, statement: &str, values: impl SerializeRow) -> StoreResult<Vec<String>> {
    let result = session.query_unpaged(statement, values).await?.into_rows_result().map_err(unexpected)?;
    result.rows::<(String,)>().map_err(unexpected)?.map(|row| Ok(row.map_err(unexpected)?.0)).collect()
}

pub fn missing(noun: &str, name: &str, known: &[String]) -> StoreError {
    let known = || known.iter().map(String::as_str).filter(|name| !name.starts_with("system"));
    let hint = closest(name, known())
        .map_or_else(|| format!("There are: {}", quoted_list(known())), |it| format!("Did you mean `{it}`?"));
    StoreError::fatal(format!("there is no {noun} `{name}`. {hint}"))
}

fn kind_of(of_type: &str) -> Kind {
    match of_type {
        "tinyint" | "smallint" | "int" | "bigint" | "varint" | "counter" => Kind::Int,
        "float" | "double" | "decimal" => Kind::Float,
        "boolean" => Kind::Bool,
        "timestamp" => Kind::Time,
        "blob" => Kind::Bytes,
        _ => Kind::Text,
    }
}

fn context(tls: &TlsFiles) -> Result<TlsContext, openssl::error::ErrorStack> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    if let Some(authorities) = &tls.ca {
        builder.set_cert_store(X509StoreBuilder::new()?.build());
        builder.set_ca_file(authorities)?;
    }
    if let (Some(certificate), Some(key)) = (&tls.certificate, &tls.key) {
        builder.set_certificate_chain_file(certificate)?;
        builder.set_private_key_file(key, SslFiletype::PEM)?;
    }
    Ok(builder.into())
}

pub fn unexpected(error: impl Error) -> StoreError {
    StoreError::fatal(format!("its answer cannot be read: {error}"))
}

/// Returns the innermost message, since the driver's messages nest several deep.
fn innermost(error: &dyn Error) -> String {
    let text = root_cause(error);
    let after = |mark: &str| text.rsplit_once(mark).map(|(_, rest)| rest);
    excerpt(after("Error message: ").or(after("error: ")).unwrap_or(&text), 400)
}

impl From<RequestAttemptError> for StoreError {
    fn from(error: RequestAttemptError) -> Self {
        use DbError::*;
        match error {
            RequestAttemptError::DbError(
                SyntaxError | Invalid | Unauthorized | ConfigError | AuthenticationError,
                reason,
            ) => StoreError::fatal(excerpt(&reason, 400)),
            RequestAttemptError::DbError(Unavailable { .. } | Overloaded | IsBootstrapping, reason) => {
                StoreError::Outage(reason)
            }
            RequestAttemptError::DbError(_, reason) => StoreError::Interrupted(excerpt(&reason, 400)),
            RequestAttemptError::SerializationError(error) => StoreError::fatal(error.to_string()),
            other => StoreError::Outage(innermost(&other)),
        }
    }
}

impl From<PrepareError> for StoreError {
    fn from(error: PrepareError) -> Self {
        match error {
            PrepareError::AllAttemptsFailed { first_attempt } => first_attempt.into(),
            other => StoreError::Outage(innermost(&other)),
        }
    }
}

impl From<ExecutionError> for StoreError {
    fn from(error: ExecutionError) -> Self {
        match error {
            ExecutionError::LastAttemptError(error) => error.into(),
            ExecutionError::PrepareError(error) => error.into(),
            ExecutionError::BadQuery(error) => StoreError::fatal(error.to_string()),
            other => StoreError::Outage(innermost(&other)),
        }
    }
}
