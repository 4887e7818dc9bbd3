//! Finds the columns of a table or a query, without a named statement.

use contextor_model::{Field, Kind};
use tokio_postgres::types::Type;
use tokio_postgres::{Client, SimpleQueryMessage};

use crate::store::{StoreResult, joined, quoted};

pub struct PostgresColumn {
    pub field: Field,
    /// None unless the type is built in.
    pub of_type: Option<Type>,
    /// The type's name for a cast. For a domain, it is the name of the base type.
    pub cast: String,
}

fn kind_of(of: &Type) -> Kind {
    match *of {
        Type::INT2 | Type::INT4 | Type::INT8 => Kind::Int,
        Type::FLOAT4 | Type::FLOAT8 | Type::NUMERIC => Kind::Float,
        Type::BOOL => Kind::Bool,
        Type::TIMESTAMP | Type::TIMESTAMPTZ | Type::DATE => Kind::Time,
        Type::BYTEA => Kind::Bytes,
        _ => Kind::Text,
    }
}

/// `from` is what follows FROM.
pub async fn columns_of(client: &mut Client, from: &str) -> StoreResult<Vec<PostgresColumn>> {
    let transaction = client.build_transaction().read_only(true).start().await?;
    let empty = format!("SELECT * FROM {from} LIMIT 0");
    // The extended protocol refuses a text with several statements, which the simple query below would run.
    transaction.execute_typed(&empty, &[]).await?;
    let names = transaction.simple_query(&empty).await?.into_iter().find_map(|message| match message {
        SimpleQueryMessage::RowDescription(columns) => {
            Some(columns.iter().map(|it| it.name().to_owned()).collect())
        }
        _ => None,
    });
    let names: Vec<String> = names.unwrap_or_default();
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let numbered = || (0..names.len()).map(|at| format!("c{at}"));
    let asking = format!(
        "SELECT p.oid, n.nspname::text, p.typname::text \
         FROM (SELECT 1) AS one LEFT JOIN ({empty}) AS e ({}) ON true \
         CROSS JOIN unnest(ARRAY[{}]) WITH ORDINALITY AS u (id, position) \
         JOIN pg_catalog.pg_type AS p ON p.oid = u.id JOIN pg_catalog.pg_namespace AS n ON n.oid = p.typnamespace \
         ORDER BY u.position",
        joined(numbered()),
        joined(numbered().map(|column| format!("pg_typeof(coalesce(e.{column}, NULL))::oid"))),
    );
    let types = transaction.query_typed(&asking, &[]).await?;
    transaction.rollback().await?;
    let column = |(name, row): (&String, tokio_postgres::Row)| {
        let of_type = Type::from_oid(row.try_get(0)?);
        let cast = format!("{}.{}", quoted(row.try_get(1)?), quoted(row.try_get(2)?));
        Ok(PostgresColumn {
            field: Field::new(name, of_type.as_ref().map_or(Kind::Text, kind_of)),
            of_type,
            cast,
        })
    };
    names.iter().zip(types).map(column).collect()
}
