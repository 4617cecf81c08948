//! A PostgreSQL schema or a MySQL database of the benchmark's own, dropped when it goes out of scope.

use anyhow::{Context, Result};

use super::statements::{CREATE_SCRATCH, DROP_SCRATCH, LIST_TABLES, SqlStatement, VACUUM};
use super::{DatabaseUrl, SqlDialect};
use crate::blocking::block_on;
use crate::terminal;

pub struct Scratch {
    pub name: String,
    /// Connects into the scratch space.
    pub database: DatabaseUrl,
    server: DatabaseUrl,
}

impl Scratch {
    pub fn create(server: &DatabaseUrl) -> Result<Self> {
        let name = format!("hotrow_bench_{:016x}", rand::random::<u64>());
        run(server, &CREATE_SCRATCH, &name).with_context(|| format!("could not create the scratch space {name}"))?;
        let mut database = server.clone();
        match server.dialect {
            SqlDialect::Postgres => {
                // The last `options` wins. It is written by hand because the driver reads no `+` as a space.
                let earlier = server.url.query().map(|query| format!("{query}&")).unwrap_or_default();
                database.url.set_query(Some(&format!("{earlier}options=-csearch_path%3D{name}")));
            }
            SqlDialect::MySql => database.url.set_path(&name),
        }
        Ok(Self { name, database, server: server.clone() })
    }

    /// For tables that outlast a trial, so that their maintenance falls into no other.
    pub async fn vacuum(&self) -> Result<()> {
        if self.database.dialect != SqlDialect::Postgres {
            return Ok(());
        }
        let mut session = self.database.connect().await?;
        for table in session.query(&LIST_TABLES, &[]).await? {
            session.script(&VACUUM.text(SqlDialect::Postgres).replace("{name}", table.text(0)?)).await?;
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Err(error) = run(&self.server, &DROP_SCRATCH, &self.name) {
            terminal::log(&format!("could not drop {}; drop it by hand: {error:#}", self.name));
        }
    }
}

fn run(server: &DatabaseUrl, statement: &SqlStatement, name: &str) -> Result<()> {
    let sql = statement.text(server.dialect).replace("{name}", name);
    block_on(async { server.connect().await?.script(&sql).await })
}
