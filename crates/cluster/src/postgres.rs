//! The connection to PostgreSQL.
//!
//! Each statement is its own transaction, is safe to repeat, and relies on no state of the connection. So one that fails
//! is simply sent again, and a pooler in transaction mode works.

use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use sprag_config::Secret;
use sprag_core::describe;
use tokio::sync::Mutex;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use crate::{Error, schema};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A peer that has not acknowledged a packet for this long is taken for gone.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_RETRY_WAIT: Duration = Duration::from_millis(100);
const MAX_RETRY_WAIT: Duration = Duration::from_secs(2);
const RETRIES_FOR_A_PERSON: u32 = 2;

/// What to do while the server cannot be reached.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outage {
    Report,
    Wait,
}

pub(crate) struct Postgres {
    config: Config,
    root_certificate: Option<String>,
    /// For messages. It has no password.
    pub(crate) address: String,
    outage: Outage,
    client: Mutex<Option<Arc<Client>>>,
}

pub(crate) struct Row(tokio_postgres::Row);

/// A value that knows its type in SQL, which spares the round trip that would ask for it.
pub(crate) trait Parameter: ToSql + Sync {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

macro_rules! parameters {
    ($($rust:ty => $sql:ident),*) => {$(
        impl Parameter for $rust {
            fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
                (self, Type::$sql)
            }
        }
    )*};
}

parameters!(
    &str => TEXT, Option<&str> => TEXT, bool => BOOL, i64 => INT8, Option<i64> => INT8, Option<f64> => FLOAT8,
    &[u8] => BYTEA, Vec<&str> => TEXT_ARRAY, Vec<Option<&str>> => TEXT_ARRAY, Vec<i32> => INT4_ARRAY,
    Vec<i64> => INT8_ARRAY, Vec<&[u8]> => BYTEA_ARRAY, Option<Vec<&[u8]>> => BYTEA_ARRAY
);

impl Postgres {
    /// Connects on first use.
    pub(crate) fn new(url: &Secret, outage: Outage) -> Result<Self, Error> {
        // A parser's message could quote the password.
        let invalid = || {
            let example = "postgres://USER:PASSWORD@HOST:5432/DATABASE, with special characters percent-encoded";
            Error::Invalid(format!("SPRAG_POSTGRES_URL is not valid; write it as {example}"))
        };
        let mut url = Url::parse(url.expose().trim()).map_err(|_| invalid())?;
        let option = |name: &str| url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        let (mode, root_certificate) = (option("sslmode"), option("sslrootcert").filter(|it| it != "system"));
        let is_for_driver = |pair: &&str| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert=");
        let query = url.query().map(|query| query.split('&').filter(is_for_driver).collect::<Vec<_>>().join("&"));
        url.set_query(query.as_deref().filter(|query| !query.is_empty()));

        let mut config: Config = url.as_str().parse().map_err(|_| invalid())?;
        let name_of = |host: &Host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(path) => path.display().to_string(),
        };
        let is_here = |host: &Host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback()),
            Host::Unix(_) => true,
        };
        let host = config.get_hosts().first().map(name_of).ok_or_else(invalid)?;
        let address = format!("{host}:{}", config.get_ports().first().unwrap_or(&5432));
        // Logs and code cross the network in the clear only if the address says so.
        let is_plain = match mode.as_deref() {
            Some("disable") => true,
            None | Some("allow" | "prefer") => config.get_hosts().iter().all(is_here),
            Some(_) => false,
        };
        config.ssl_mode(if is_plain { SslMode::Disable } else { SslMode::Require });
        config.application_name("sprag").connect_timeout(CONNECT_TIMEOUT).tcp_user_timeout(SILENCE_TIMEOUT);
        config.keepalives_idle(SILENCE_TIMEOUT / 2).keepalives_interval(SILENCE_TIMEOUT / 5);
        Ok(Self { config, root_certificate, address, outage, client: Mutex::default() })
    }

    pub(crate) async fn query(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<Vec<Row>, Error> {
        let (mut retries, mut wait) = (0, FIRST_RETRY_WAIT);
        loop {
            match self.query_once(sql, parameters).await {
                Err(error)
                    if is_transient(&error) && (self.outage == Outage::Wait || retries < RETRIES_FOR_A_PERSON) =>
                {
                    if retries == RETRIES_FOR_A_PERSON {
                        tracing::warn!("waiting for {error}");
                    }
                }
                result => return result,
            }
            tokio::time::sleep(wait).await;
            (retries, wait) = (retries + 1, MAX_RETRY_WAIT.min(wait * 2));
        }
    }

    pub(crate) async fn query_opt(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<Option<Row>, Error> {
        Ok(self.query(sql, parameters).await?.pop())
    }

    /// The first column of the only row, if there is one.
    pub(crate) async fn value<T: FromSqlOwned>(&self, sql: &str, with: &[&dyn Parameter]) -> Result<Option<T>, Error> {
        self.query_opt(sql, with).await?.map(|row| row.get(0)).transpose()
    }

    async fn query_once(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<Vec<Row>, Error> {
        let client = self.shared_client().await?;
        let parameters: Vec<_> = parameters.iter().map(|parameter| parameter.typed()).collect();
        let error = match tokio::time::timeout(STATEMENT_TIMEOUT, client.query_typed(sql, &parameters)).await {
            Ok(Ok(rows)) => return Ok(rows.into_iter().map(Row).collect()),
            Ok(Err(cause)) => self.error(cause),
            Err(_) => self.silence(),
        };
        if is_transient(&error) {
            self.client.lock().await.take_if(|current| Arc::ptr_eq(current, &client));
        }
        Err(error)
    }

    async fn shared_client(&self) -> Result<Arc<Client>, Error> {
        let mut shared = self.client.lock().await;
        if let Some(client) = shared.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        let client = self.connect().await?;
        schema::check(self, &client).await?;
        Ok(shared.insert(client.into()).clone())
    }

    /// A connection of the caller's own.
    pub(crate) async fn connect(&self) -> Result<Client, Error> {
        let tls = (self.config.get_ssl_mode() != SslMode::Disable).then(|| self.tls()).transpose()?;
        // A connection's errors reach the statements that it was carrying.
        let connect = async {
            let Some(tls) = tls else {
                let (client, connection) = self.config.connect(NoTls).await?;
                tokio::spawn(connection);
                return Ok(client);
            };
            let (client, connection) = self.config.connect(tls).await?;
            tokio::spawn(connection);
            Ok(client)
        };
        let connected = tokio::time::timeout(CONNECT_TIMEOUT * 2, connect).await.map_err(|_| self.silence())?;
        connected.map_err(|cause| self.error(cause))
    }

    fn tls(&self) -> Result<MakeRustlsConnect, Error> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(match &self.root_certificate {
            None => rustls_native_certs::load_native_certs().certs,
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .map_err(|cause| Error::Invalid(format!("cannot read {path}, which sslrootcert names: {cause}")))?,
        });
        #[allow(deprecated, reason = "the provider is the one that `set_up_tls` has installed")]
        let builder = rustls::ClientConfig::builder();
        Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
    }

    pub(crate) fn error(&self, cause: tokio_postgres::Error) -> Error {
        let mut detail = cause.as_db_error().map_or_else(|| describe(&cause), |refusal| refusal.message().into());
        if detail.contains("TLS") {
            detail += " (`sslrootcert=FILE` names a private CA, and `sslmode=disable` does without TLS)";
        }
        Error::Postgres { address: self.address.clone(), detail, code: cause.code().cloned() }
    }

    pub(crate) fn silence(&self) -> Error {
        Error::Postgres { address: self.address.clone(), detail: "it does not answer".into(), code: None }
    }
}

/// The link, a shutdown, a shortage, a deadlock, or a server that has become a standby.
fn is_transient(error: &Error) -> bool {
    let is_passing = |code: &str| ["08", "57", "53", "40", "25006"].iter().any(|class| code.starts_with(class));
    matches!(error, Error::Postgres { .. }) && error.sql_state().is_none_or(is_passing)
}

impl Row {
    pub(crate) fn get<T: FromSqlOwned>(&self, column: usize) -> Result<T, Error> {
        self.0.try_get(column).map_err(|_| Error::Damaged("a row"))
    }

    /// A column of text that holds JSON.
    pub(crate) fn json<T: serde::de::DeserializeOwned>(&self, column: usize) -> Result<T, Error> {
        // Serde's message could quote a session's content.
        serde_json::from_str(&self.get::<String>(column)?).map_err(|_| Error::Damaged("some JSON"))
    }

    /// A column of text that holds an id.
    pub(crate) fn parse<T: std::str::FromStr>(&self, column: usize) -> Result<T, Error> {
        self.get::<String>(column)?.parse().map_err(|_| Error::Damaged("an id"))
    }
}
