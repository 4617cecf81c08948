//! Finds the servers' processes, records their settings, and refuses a Redis that is less durable than SQL.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use redis::{InfoDict, cmd};

use super::CompareOptions;
use crate::blocking::block_on;
use crate::case::Contender;
use crate::cpu::ProcessTree;
use crate::database::statements::SETTINGS;
use crate::database::{DatabaseUrl, SqlDialect};
use crate::peers::Peer;
use crate::peers::redis::Keyspace;
use crate::report::RunResults;

const POSTGRES_PORT: u16 = 5432;
const MYSQL_PORT: u16 = 3306;
const REDIS_PORT: u16 = 6379;

/// Each is missing unless it runs on this machine.
pub struct ServerProcesses {
    database: Option<ProcessTree>,
    redis: Option<ProcessTree>,
}

impl ServerProcesses {
    pub fn find(options: &CompareOptions) -> Self {
        let database_port = if options.database.dialect == SqlDialect::Postgres { POSTGRES_PORT } else { MYSQL_PORT };
        let redis_url = options.redis.as_ref().and_then(|url| url.parse().ok());
        Self {
            database: ProcessTree::serving(&options.database.url, database_port),
            redis: redis_url.and_then(|url| ProcessTree::serving(&url, REDIS_PORT)),
        }
    }

    /// All or nothing, because the CPU time of only some would pass for that of all.
    pub fn used_by(&self, contender: Contender) -> Option<Vec<ProcessTree>> {
        match contender {
            Contender::Peer(Peer::RedisLua) => Some(vec![self.redis?]),
            Contender::Peer(peer) if peer.needs_redis() => Some(vec![self.database?, self.redis?]),
            _ => Some(vec![self.database?]),
        }
    }
}

pub fn describe(options: &CompareOptions, report: &mut RunResults) -> Result<()> {
    let engine = if options.database.dialect == SqlDialect::Postgres { "PostgreSQL" } else { "MySQL or MariaDB" };
    report.note(engine, block_on(database_settings(&options.database))?);
    if let Some(url) = &options.redis {
        report.note("Redis", block_on(redis_settings(url))?);
    }
    Ok(())
}

/// hotrow itself refuses a database that can lose a commit.
async fn database_settings(database: &DatabaseUrl) -> Result<String> {
    let rows = database.connect().await?.query(&SETTINGS, &[]).await?;
    let settings = rows.iter().map(|row| Ok(format!("{}={}", row.text(0)?, row.text(1)?)));
    Ok(settings.collect::<Result<Vec<_>>>()?.join(", "))
}

async fn redis_settings(url: &str) -> Result<String> {
    let mut connection = Keyspace::open(url, "")?.connect().await?;
    let server: InfoDict = cmd("INFO").arg("server").query_async(&mut connection).await?;
    let mut read = cmd("CONFIG");
    read.arg("GET").arg("append*");
    let settings: BTreeMap<String, String> =
        read.query_async(&mut connection).await.context("could not read Redis's durability settings")?;
    let mut described = format!("version={}", server.get::<String>("redis_version").unwrap_or_default());
    for (name, needed) in [("appendonly", "yes"), ("appendfsync", "always")] {
        let value = settings.get(name).map_or("", String::as_str);
        ensure!(value == needed, "Redis has {name} {value}; a fair comparison needs {name} {needed}");
        described += &format!(", {name}={value}");
    }
    Ok(described)
}
