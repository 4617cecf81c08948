//! The PostgreSQL adapter. Behind a pooler it keeps no session state and names no statement, so it
//! works with PgBouncer in transaction mode.

use std::error::Error as _;
use std::pin::pin;
use std::sync::Arc;

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use deadpool_postgres::ClientWrapper;
use futures_util::TryStreamExt;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Config, Error, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::hosts::{Hosts, one_url_per_host};
use super::pool::{Adapter, PoolOptions, Sql};
use super::{Cell, Column, Dialect, Param, Reply, Row, SqlRunner, Table};
use crate::store::error::with_causes;
use crate::store::settings::{BadSetting, Endpoint, TLS_ADVICE};
use crate::store::{Result, StoreError};

/// A commit that has waited for another must see what that one wrote.
const READ_COMMITTED: &str = r"default_transaction_isolation=read\ committed";

struct Postgres(Hosts<PostgresHost>);

struct PostgresHost {
    bounded: deadpool_postgres::Manager,
    /// For PgBouncer, which refuses settings in the start-up packet.
    plain: deadpool_postgres::Manager,
    uses_tls: bool,
}

struct PostgresConnection {
    client: ClientWrapper,
    /// Whether it is one server session for good, so that a statement can stay prepared.
    is_direct: bool,
}

impl PostgresConnection {
    async fn new(client: ClientWrapper) -> Result<Self, Error> {
        let is_direct = !client.query_typed(&Dialect::Postgres.file("is_direct"), &[]).await?.is_empty();
        Ok(Self { client, is_direct })
    }
}

pub(super) fn open(endpoint: &Endpoint, options: PoolOptions) -> Result<Arc<dyn SqlRunner>, BadSetting> {
    let parse = |url: String| url.parse().map_err(|error| BadSetting::Url(with_causes(&error)));
    let configs = one_url_per_host(&endpoint.url).map(parse).collect::<Result<Vec<Config>, _>>()?;
    let names: Vec<_> = configs.iter().flat_map(host_names).collect();
    let roots = endpoint.trusted_roots(names.iter().map(String::as_str))?;
    let ssl_mode = if roots.is_some() { SslMode::Require } else { SslMode::Disable };

    let mut authorities = rustls::RootCertStore::empty();
    authorities.add_parsable_certificates(roots.unwrap_or_default());
    let tls = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(|error| BadSetting::Other(error.to_string()))?
        .with_root_certificates(authorities)
        .with_no_client_auth();
    let manager = |config| deadpool_postgres::Manager::new(config, MakeRustlsConnect::new(tls.clone()));
    let limit = options.server_timeout().as_millis();
    let host = |mut config: Config| {
        config.ssl_mode(ssl_mode);
        // A standby would answer from the past.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("hotrow");
        }
        if let Some(password) = &endpoint.password {
            config.password(password);
        }
        let mut bounded = config.clone();
        bounded.options(format!(
            "-c statement_timeout={limit} -c {READ_COMMITTED} {}",
            config.get_options().unwrap_or_default()
        ));
        PostgresHost { bounded: manager(bounded), plain: manager(config), uses_tls: ssl_mode == SslMode::Require }
    };
    let host_count = configs.len();
    let adapter = Postgres(Hosts::new::<Postgres>(configs.into_iter().map(host).collect(), &options));
    options.build(adapter, host_count)
}

fn host_names(config: &Config) -> impl Iterator<Item = String> {
    let names = config.get_hosts().iter().filter_map(|host| match host {
        Host::Tcp(name) => Some(name.clone()),
        _ => None,
    });
    names.chain(config.get_hostaddrs().iter().map(ToString::to_string))
}

async fn connect(host: &PostgresHost) -> Result<PostgresConnection> {
    let connecting = async {
        let client = match host.bounded.create().await {
            Err(error) if error.code() == Some(&SqlState::PROTOCOL_VIOLATION) => host.plain.create().await?,
            connected => connected?,
        };
        PostgresConnection::new(client).await
    };
    connecting.await.map_err(|error| connect_error(&error, host.uses_tls))
}

fn connect_error(error: &Error, uses_tls: bool) -> StoreError {
    let cause = with_causes(error);
    let class = error.code().map(|code| &code.code()[..2]);
    let io = error.source().and_then(|source| source.downcast_ref::<std::io::Error>());
    match (class, io) {
        (Some("28" | "3D" | "42"), _) => StoreError::Rejected(cause),
        (None, Some(io)) if io.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
            StoreError::Rejected(format!("{cause}; {TLS_ADVICE}"))
        }
        // A server without TLS ends up here, with the driver's other errors that have no type of their own.
        (None, None) if uses_tls => StoreError::Unavailable(format!("{cause}; if TLS is at fault, {TLS_ADVICE}")),
        _ => StoreError::Unavailable(cause),
    }
}

impl Manager for Postgres {
    type Type = PostgresConnection;
    type Error = StoreError;

    async fn create(&self) -> Result<PostgresConnection> {
        self.0.connect::<Self, _>(connect).await
    }

    async fn recycle(
        &self,
        PostgresConnection { client, .. }: &mut PostgresConnection,
        _: &Metrics,
    ) -> RecycleResult<StoreError> {
        if client.is_closed() { Err(RecycleError::message("the connection is closed")) } else { Ok(()) }
    }
}

impl Adapter for Postgres {
    /// For smaller batches, the extra commits cost more than the overlap gains.
    const FOLLOWER_MIN: Option<usize> = Some(512);

    async fn run(
        PostgresConnection { client, is_direct }: &mut PostgresConnection,
        sql: &Sql,
        params: &[Param<'_>],
    ) -> Result<Reply> {
        let typed = typed_values(params);
        let stream = if *is_direct && sql.statement.stays_prepared() {
            let (values, types): (Vec<_>, Vec<_>) = typed.into_iter().unzip();
            client.query_raw(&client.prepare_typed_cached(&sql.text, &types).await.map_err(translate)?, values).await
        } else {
            client.query_typed_raw(&sql.text, typed).await
        };
        let mut stream = pin!(stream.map_err(translate)?);
        let mut rows = vec![];
        // Rows can arrive before the commit. The stream ends only after it.
        while let Some(row) = stream.try_next().await.map_err(translate)? {
            rows.push(cells(&row).map_err(|error| StoreError::Corrupt(with_causes(&error)))?);
        }
        Ok(Reply { rows, affected: stream.rows_affected().unwrap_or(0) })
    }

    async fn run_script(connection: &mut PostgresConnection, script: &str) -> Result<u64> {
        match connection.client.simple_query(script).await.map_err(translate)?.last() {
            Some(SimpleQueryMessage::CommandComplete(rows)) => Ok(*rows),
            _ => Ok(0),
        }
    }
}

type TypedValue<'a> = (Box<dyn ToSql + Send + Sync + 'a>, Type);

fn typed_values<'a>(params: &'a [Param]) -> Vec<TypedValue<'a>> {
    let mut values: Vec<TypedValue> = Vec::with_capacity(48);
    for param in params {
        match param {
            Param::Int(number) => values.push((Box::new(number), Type::INT8)),
            Param::Text(text) => values.push((Box::new(text), Type::TEXT)),
            Param::Table(table) => values.extend(columns(table)),
            Param::Nested(table) => {
                values.extend(columns(&table.outer));
                values.push((Box::new(table.outer_positions()), Type::INT8_ARRAY));
                values.extend(columns(&table.inner));
            }
        }
    }
    values
}

fn columns<'a>(table: &'a Table) -> impl Iterator<Item = TypedValue<'a>> {
    table.columns.iter().map(if table.is_scalar { scalar } else { array })
}

fn scalar<'a>(column: &'a Column) -> TypedValue<'a> {
    match column {
        Column::Ints(ints) => (Box::new(ints.first()), Type::INT8),
        Column::Texts(texts) => (Box::new(texts.first()), Type::TEXT),
    }
}

/// The array ends at its last value, since SQL reads what is missing as NULL.
fn array<'a>(column: &'a Column) -> TypedValue<'a> {
    fn trimmed<T>(cells: &[Option<T>]) -> &[Option<T>] {
        &cells[..cells.iter().rposition(Option::is_some).map_or(0, |last| last + 1)]
    }
    match column {
        Column::Ints(ints) => (Box::new(trimmed(ints)), Type::INT8_ARRAY),
        Column::Texts(texts) => (Box::new(trimmed(texts)), Type::TEXT_ARRAY),
    }
}

fn cells(row: &tokio_postgres::Row) -> Result<Row, Error> {
    let mut cells = Vec::with_capacity(row.len());
    for (index, column) in row.columns().iter().enumerate() {
        let cell = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(index)?.map(Cell::Int),
            _ => row.try_get::<_, Option<&str>>(index)?.map(|text| Cell::Text(text.into())),
        };
        cells.push(cell.unwrap_or(Cell::Null));
    }
    Ok(cells.into_iter())
}

/// An ERROR from the server means a rollback. Anything else, a FATAL or a pooler's lost link
/// included, may have come after the commit.
fn translate(error: Error) -> StoreError {
    let Some(refusal) = error.as_db_error().filter(|refusal| refusal.parsed_severity() == Some(Severity::Error)) else {
        return StoreError::Unknown(with_causes(&error));
    };
    let code = refusal.code();
    let message = format!("{} ({})", refusal.message(), code.code());
    match &code.code()[..2] {
        "HR" | "23" | "40" if *code != SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN => StoreError::Conflict,
        _ if *code == SqlState::LOCK_NOT_AVAILABLE => StoreError::Locked,
        _ if *code == SqlState::DISK_FULL => StoreError::Full(message),
        "25" | "53" => StoreError::Unavailable(message),
        "08" | "40" | "57" | "58" | "XX" => StoreError::Unknown(message),
        _ => StoreError::Rejected(message),
    }
}
