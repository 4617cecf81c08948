//! The MySQL and MariaDB adapter.

use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error, IoError, Opts, OptsBuilder, Params, SslOpts, Value};

use super::hosts::{Hosts, one_url_per_host};
use super::pool::{Adapter, PoolOptions, Sql};
use super::{Cell, Dialect, MYSQL_DELIMITER, Param, Reply, Row, SqlRunner};
use crate::store::error::with_causes;
use crate::store::settings::{BadSetting, Endpoint, TLS_ADVICE};
use crate::store::{Result, StoreError};

const PROCEDURE_EXISTS: u16 = 1304;

struct Mysql(Hosts<Opts>);

pub(super) fn open(endpoint: &Endpoint, options: PoolOptions) -> Result<Arc<dyn SqlRunner>, BadSetting> {
    let parse = |url: String| Opts::from_url(&url).map_err(|error| BadSetting::Url(error.to_string()));
    let hosts = one_url_per_host(&endpoint.url).map(parse).collect::<Result<Vec<_>, _>>()?;
    if hosts.iter().any(|host| host.db_name().is_none()) {
        return Err(BadSetting::Url("must end in the name of a database, as in mysql://shop@db2/shop".into()));
    }
    let networked = hosts.iter().filter(|host| host.socket().is_none());
    let tls = endpoint.trusted_roots(networked.map(Opts::ip_or_hostname))?.map(|roots| {
        let roots = roots.into_iter().map(|root| root.to_vec().into()).collect();
        SslOpts::default().with_root_certs(roots).with_disable_built_in_roots(true)
    });
    let limit = options.server_timeout();
    let session = Dialect::Mysql.file("session");
    let session = session.replace("$1", &limit.as_secs_f64().to_string()).replace("$2", &limit.as_millis().to_string());
    let configure = |host: Opts| {
        let password = endpoint.password.clone().or(host.pass().map(Into::into));
        OptsBuilder::from_opts(host)
            .pass(password)
            .ssl_opts(tls.clone())
            // Otherwise the driver reconnects to whatever local socket the server names.
            .prefer_socket(false)
            .client_found_rows(true)
            .tcp_keepalive(Some(Duration::from_secs(30)))
            .init(vec![session.clone()])
            .stmt_cache_size(64)
            .into()
    };
    let hosts: Vec<Opts> = hosts.into_iter().map(configure).collect();
    let host_count = hosts.len();
    let adapter = Mysql(Hosts::new::<Mysql>(hosts, &options));
    options.build(adapter, host_count)
}

async fn connect(host: &Opts) -> Result<Conn> {
    let mut connection = Conn::new(host.clone()).await.map_err(connect_error)?;
    match prepare(&mut connection).await.map_err(connect_error)? {
        Some(obstacle) => Err(StoreError::Unavailable(obstacle.into())),
        None => Ok(connection),
    }
}

/// Returns why this server would answer from the past, if it would.
async fn prepare(connection: &mut Conn) -> Result<Option<&'static str>, Error> {
    if is_read_only(connection).await? {
        return Ok(Some("the server is read-only"));
    }
    if is_on(connection, "SHOW VARIABLES LIKE 'wsrep_on'").await? {
        if !is_on(connection, "SHOW STATUS LIKE 'wsrep_ready'").await? {
            return Ok(Some("the Galera node is not in the primary component"));
        }
        connection.query_drop(Dialect::Mysql.file("galera_session")).await?;
    }
    Ok(None)
}

async fn is_read_only(connection: &mut Conn) -> Result<bool, Error> {
    Ok(connection.query_first("SELECT CONCAT(@@read_only) NOT IN ('0', 'OFF')").await? == Some(true))
}

async fn is_on(connection: &mut Conn, show: &str) -> Result<bool, Error> {
    Ok(connection.query_first(show).await?.is_some_and(|(_, value): (String, String)| value != "OFF"))
}

fn connect_error(error: Error) -> StoreError {
    let cause = with_causes(&error);
    match &error {
        Error::Server(refusal) if matches!(&*refusal.state, "28000" | "42000") => StoreError::Rejected(cause),
        Error::Io(IoError::Io(io)) if !io.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
            StoreError::Unavailable(cause)
        }
        Error::Io(_) | Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            StoreError::Rejected(format!("{cause}; {TLS_ADVICE}"))
        }
        _ => StoreError::Unavailable(cause),
    }
}

impl Manager for Mysql {
    type Type = Conn;
    type Error = StoreError;

    async fn create(&self) -> Result<Conn> {
        self.0.connect::<Self, _>(connect).await
    }

    async fn recycle(&self, connection: &mut Conn, metrics: &Metrics) -> RecycleResult<StoreError> {
        // Once in each second of a connection's life. A primary that is demoted closes no connection, and
        // would go on answering reads from the past. This also finds a connection that the server has closed.
        let age_at_last_use = metrics.age().saturating_sub(metrics.last_used());
        let is_due = metrics.age().as_secs() != age_at_last_use.as_secs();
        if is_due && is_read_only(connection).await.map_err(connect_error)? {
            return Err(RecycleError::message("the server is read-only"));
        }
        Ok(())
    }
}

impl Adapter for Mysql {
    const FOLLOWER_MIN: Option<usize> = Some(128);

    fn translate(sql: String) -> String {
        ('1'..='9').fold(sql, |sql, digit| sql.replace(&format!("${digit}"), &format!(":p{digit}")))
    }

    async fn run(connection: &mut Conn, sql: &Sql, params: &[Param<'_>]) -> Result<Reply> {
        let named = params.iter().enumerate().map(|(index, param)| {
            let value = match param {
                Param::Int(number) => Value::from(*number),
                Param::Text(text) => Value::from(*text),
                Param::Table(table) => Value::from(table.json()),
                Param::Nested(table) => Value::from(table.json()),
            };
            (format!("p{}", index + 1).into_bytes(), value)
        });
        let params = if params.is_empty() { Params::Empty } else { Params::Named(named.collect()) };
        let attempt = async {
            let mut result = connection.exec_iter(&*sql.text, params).await?;
            let rows = result.map(cells).await?;
            // A procedure's rows come before its COMMIT, whose verdict is the last result.
            result.drop_result().await.map(|()| rows)
        };
        match attempt.await {
            Ok(rows) => Ok(Reply { rows, affected: connection.affected_rows() }),
            Err(error @ Error::Server(_)) => {
                // Some errors bypass a procedure's handler and leave its transaction open, such as a failed
                // CHECK in MariaDB's multi-table UPDATE. The next START TRANSACTION would commit it.
                connection.query_drop("ROLLBACK").await.map_err(|error| StoreError::Unknown(with_causes(&error)))?;
                Err(translate(error))
            }
            Err(error) => Err(translate(error)),
        }
    }

    async fn run_script(connection: &mut Conn, script: &str) -> Result<u64> {
        for statement in script.split_terminator(MYSQL_DELIMITER) {
            match connection.query_drop(statement).await {
                // CREATE PROCEDURE has no IF NOT EXISTS before MySQL 8.0.29.
                Err(Error::Server(refusal)) if refusal.code == PROCEDURE_EXISTS => {}
                other => other.map_err(translate)?,
            }
        }
        Ok(connection.affected_rows())
    }
}

fn cells(row: mysql_async::Row) -> Row {
    let cell = |value| match value {
        Value::NULL => Cell::Null,
        Value::Int(number) => Cell::Int(number),
        Value::Bytes(bytes) => Cell::utf8(&bytes),
        _ => Cell::Unreadable,
    };
    row.unwrap().into_iter().map(cell).collect::<Vec<_>>().into_iter()
}

/// Only errors that are known to precede the commit count as "nothing was written".
fn translate(error: Error) -> StoreError {
    const DISK_FULL: u16 = 1021;
    const TABLE_FULL: u16 = 1114;
    const LOCK_WAIT_TIMEOUT: u16 = 1205;
    const READ_ONLY: u16 = 1290;
    const NO_PRIVILEGE_IN_VIEW: u16 = 1356;
    const STATEMENT_BINLOG_FORMAT: u16 = 1665;
    const CHECK_VIOLATED: u16 = 3819;
    let Error::Server(refusal) = &error else { return StoreError::Unknown(with_causes(&error)) };
    let message = format!("{} ({})", refusal.message, refusal.code);
    match (refusal.code, refusal.state.get(..2).unwrap_or_default()) {
        // Class 40 is a deadlock, which is also how Galera reports a failed certification.
        (CHECK_VIOLATED, _) | (_, "HR" | "23" | "40") => StoreError::Conflict,
        (LOCK_WAIT_TIMEOUT, _) => StoreError::Locked,
        (DISK_FULL | TABLE_FULL, _) => StoreError::Full(message),
        (READ_ONLY, _) => StoreError::Unavailable(message),
        (STATEMENT_BINLOG_FORMAT | NO_PRIVILEGE_IN_VIEW, _) | (_, "21" | "22" | "42") => StoreError::Rejected(message),
        _ => StoreError::Unknown(message),
    }
}
