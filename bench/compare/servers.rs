//! Records the servers' versions and settings, and refuses a Redis that is less durable than SQL.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use redis::{InfoDict, cmd};

use super::Options;
use crate::block_on;
use crate::database::statements::SETTINGS;
use crate::database::{Database, Dialect};
use crate::peers::redis::Keyspace;
use crate::report::Report;

pub fn describe(options: &Options, report: &mut Report) -> Result<()> {
    let engine = if options.database.dialect == Dialect::Postgres { "PostgreSQL" } else { "MySQL or MariaDB" };
    report.note(engine, block_on(database_settings(&options.database))?);
    if let Some(url) = &options.redis {
        report.note("Redis", block_on(redis_settings(url))?);
    }
    Ok(())
}

/// hotrow itself refuses a database that can lose a commit.
async fn database_settings(database: &Database) -> Result<String> {
    let rows = database.connect().await?.query(&SETTINGS, &[]).await?;
    let settings = rows.iter().map(|row| Ok(format!("{}={}", row.text(0)?, row.text(1)?)));
    Ok(settings.collect::<Result<Vec<_>>>()?.join(", "))
}

async fn redis_settings(url: &str) -> Result<String> {
    let mut connection = Keyspace::open(url, "")?.connect().await?;
    let server: InfoDict = cmd("INFO").arg("server").query_async(&mut connection).await?;
    let settings: BTreeMap<String, String> = (cmd("CONFIG").arg("GET").arg("append*").query_async(&mut connection))
        .await
        .context("could not read Redis's durability settings")?;
    let mut described = format!("version={}", server.get::<String>("redis_version").unwrap_or_default());
    for (name, needed) in [("appendonly", "yes"), ("appendfsync", "always")] {
        let value = settings.get(name).map_or("", String::as_str);
        ensure!(value == needed, "Redis has {name} {value}; a fair comparison needs {name} {needed}");
        described += &format!(", {name}={value}");
    }
    Ok(described)
}
