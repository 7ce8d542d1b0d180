//! The tables in PostgreSQL, and their migrations.

use tokio_postgres::error::SqlState;

use crate::Error;
use crate::postgres::Postgres;

/// A released migration never changes. The schema's version is the number that have been applied.
const MIGRATIONS: [&str; 1] = [include_str!("1.sql")];
pub(crate) const VERSION: i32 = MIGRATIONS.len() as i32;

/// One transaction, under a lock that makes a second `init` wait for the first.
const BEGIN: &str = "BEGIN;
    SELECT pg_advisory_xact_lock(hashtext('sprag'));
    CREATE SCHEMA IF NOT EXISTS sprag;
    CREATE TABLE IF NOT EXISTS sprag.migrations (version integer PRIMARY KEY, applied_at timestamptz DEFAULT now())";
const CURRENT: &str = "SELECT coalesce(max(version), 0) FROM sprag.migrations";

/// Returns the version that it had before.
pub(crate) async fn migrate(postgres: &Postgres) -> Result<i32, Error> {
    let client = postgres.connect().await?;
    let migrate = async {
        client.batch_execute(BEGIN).await?;
        let before: i32 = client.query_typed_one(CURRENT, &[]).await?.try_get(0)?;
        for (version, sql) in (1..).zip(MIGRATIONS).filter(|(version, _)| *version > before) {
            client.batch_execute(&format!("{sql}; INSERT INTO sprag.migrations VALUES ({version})")).await?;
        }
        client.batch_execute("COMMIT").await.map(|()| before)
    };
    match migrate.await.map_err(|cause| postgres.error(cause))? {
        before if before > VERSION => Err(Error::NewerSchema),
        before => Ok(before),
    }
}

/// Fails unless the schema is the one that this version works with.
pub(crate) async fn check(postgres: &Postgres, client: &tokio_postgres::Client) -> Result<(), Error> {
    match client.query_typed_one(CURRENT, &[]).await.and_then(|row| row.try_get(0)) {
        Ok(VERSION) => Ok(()),
        Ok(..VERSION) => Err(Error::NotInitialized),
        Ok(_) => Err(Error::NewerSchema),
        Err(cause) if cause.code() == Some(&SqlState::UNDEFINED_TABLE) => Err(Error::NotInitialized),
        Err(cause) => Err(postgres.error(cause)),
    }
}
