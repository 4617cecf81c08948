//! A peer under test. The harness stocks it and reads its orders directly in the database.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use redis::aio::MultiplexedConnection;
use redis::{cmd, pipe};

use super::process::{Process, free_endpoint};
use super::{RunningContender, random_secret};
use crate::blocking::block_on;
use crate::case::name_of;
use crate::database::scratch::Scratch;
use crate::database::statements::{
    ANALYZE_UNITS, INSERT_ITEMS, INSERT_PARTS, INSERT_UNITS, LIST_ORDERS, LIST_PARTS, LIST_STOCK, LIST_UNITS, SCHEMA,
    SqlStatement,
};
use crate::database::{DatabaseUrl, SqlParam};
use crate::items::ItemSet;
use crate::load::HttpEndpoint;
use crate::peers::redis::Keyspace;
use crate::peers::{OrderRecord, Peer, STOCK_PARTS};
use crate::reconcile::{StockCount, StoredSales};
use crate::terminal;

const ROWS_PER_INSERT: usize = 20_000;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(120);

pub struct RunningPeer {
    peer: Peer,
    endpoint: HttpEndpoint,
    api_key: String,
    process: Process,
    // Last, so that they are dropped after the process that uses them.
    keys: Option<ScratchKeys>,
    tables: Scratch,
}

impl RunningPeer {
    pub fn start(peer: Peer, pool_size: usize, server: &DatabaseUrl, redis: Option<&str>) -> Result<Self> {
        let tables = Scratch::create(server)?;
        block_on(async { tables.database.connect().await?.script(SCHEMA.text(server.dialect)).await })?;
        let redis = redis.filter(|_| peer.needs_redis());
        let keys = redis.map(|url| ScratchKeys::open(url, &tables.name)).transpose()?;
        let endpoint = free_endpoint()?;
        let api_key = random_secret();

        let mut command = Command::new(std::env::current_exe()?);
        command.args(["peer", &name_of(&peer), "--listen", &endpoint.host, "--keyspace", &tables.name]);
        command.args(["--pool-size", &pool_size.to_string()]).env("HOTROW_API_KEY", &api_key);
        command.env("PEER_DATABASE", tables.database.url.as_str()).envs(redis.map(|url| ("PEER_REDIS", url)));
        Ok(Self { peer, process: Process::serve(&mut command, &endpoint)?, endpoint, api_key, keys, tables })
    }

    fn keys(&self) -> Result<&ScratchKeys> {
        self.keys.as_ref().context("this peer needs Redis")
    }

    async fn create_in_sql(&self, items: &ItemSet) -> Result<()> {
        let mut session = self.tables.database.connect().await?;
        let ids: Vec<_> = items.ids().collect();
        let stock = items.stock as i64;
        let mut insert = async |statement, rows: Vec<Vec<SqlParam>>| {
            for page in rows.chunks(ROWS_PER_INSERT) {
                session.insert(statement, page).await?;
            }
            anyhow::Ok(())
        };
        insert(&INSERT_ITEMS, ids.iter().map(|id| vec![SqlParam::Text(id), SqlParam::Integer(stock)]).collect())
            .await?;
        if self.peer == Peer::SplitStock {
            let mut rows = Vec::new();
            for id in &ids {
                for part in 0..STOCK_PARTS {
                    let units = stock / STOCK_PARTS + i64::from(part < stock % STOCK_PARTS);
                    rows.push(vec![SqlParam::Text(id), SqlParam::Integer(part), SqlParam::Integer(units)]);
                }
            }
            insert(&INSERT_PARTS, rows).await?;
        }
        if self.peer == Peer::SkipLocked {
            for id in &ids {
                insert(
                    &INSERT_UNITS,
                    (1..=stock).map(|unit| vec![SqlParam::Text(id), SqlParam::Integer(unit)]).collect(),
                )
                .await?;
            }
            session.script(ANALYZE_UNITS.text(self.tables.database.dialect)).await?;
        }
        Ok(())
    }

    /// Runs a query for (item, number), and keeps the rows about `items`, by index.
    async fn list(&self, statement: &'static SqlStatement, items: &ItemSet) -> Result<Vec<(usize, i64)>> {
        let mut numbers = Vec::new();
        for row in self.tables.database.connect().await?.query(statement, &[]).await? {
            if let Some(index) = items.index_of(row.text(0)?) {
                numbers.push((index, row.integer(1)?));
            }
        }
        Ok(numbers)
    }
}

impl RunningContender for RunningPeer {
    fn endpoints(&self) -> Vec<HttpEndpoint> {
        vec![self.endpoint.clone()]
    }

    fn api_key(&self) -> &str {
        &self.api_key
    }

    fn create(&self, items: &ItemSet) -> Result<()> {
        if self.peer.keeps_stock_in_redis() { self.keys()?.create(items) } else { block_on(self.create_in_sql(items)) }
    }

    fn drain(&self) -> Result<Duration> {
        if self.peer != Peer::RedisStream {
            return Ok(Duration::ZERO);
        }
        let start = Instant::now();
        let keys = self.keys()?;
        terminal::wait_for("the writer to empty the stream", DRAIN_TIMEOUT, || {
            let waiting: u64 = keys.run(cmd("XLEN").arg(keys.keyspace.stream()))?;
            Ok((waiting == 0).then(|| start.elapsed()))
        })
    }

    fn stored_sales(&self, items: &ItemSet) -> Result<StoredSales> {
        let stock = match self.peer {
            Peer::RedisLua | Peer::RedisStream => self.keys()?.stock(items)?,
            Peer::SkipLocked => block_on(self.list(&LIST_UNITS, items))?,
            Peer::SplitStock => block_on(self.list(&LIST_PARTS, items))?,
            _ => block_on(self.list(&LIST_STOCK, items))?,
        };
        let orders = match self.peer {
            Peer::RedisLua => self.keys()?.orders(items)?,
            _ => block_on(self.list(&LIST_ORDERS, items))?,
        };
        let mut counts = vec![StockCount::default(); items.count as usize];
        stock.iter().for_each(|&(index, available)| counts[index].available += available);
        orders.iter().for_each(|&(index, _)| counts[index].taken += 1);
        Ok(StoredSales { items: counts, order_ids: Some(orders.iter().map(|&(_, id)| id as u64).collect()) })
    }

    fn peak_memory_mb(&self) -> Option<f64> {
        self.process.peak_memory_mb()
    }

    fn log(&self) -> String {
        self.process.log()
    }
}

/// One trial's keys in Redis, deleted when it goes out of scope.
struct ScratchKeys {
    keyspace: Keyspace,
    connection: MultiplexedConnection,
}

impl ScratchKeys {
    fn open(url: &str, prefix: &str) -> Result<Self> {
        let keyspace = Keyspace::open(url, prefix)?;
        Ok(Self { connection: block_on(keyspace.connect())?, keyspace })
    }

    fn run<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> Result<T> {
        Ok(block_on(command.query_async(&mut self.connection.clone()))?)
    }

    fn create(&self, items: &ItemSet) -> Result<()> {
        let stock: Vec<_> = items.ids().map(|id| (self.keyspace.stock(&id), items.stock)).collect();
        self.run(cmd("MSET").arg(stock))
    }

    fn stock(&self, items: &ItemSet) -> Result<Vec<(usize, i64)>> {
        let keys: Vec<_> = items.ids().map(|id| self.keyspace.stock(&id)).collect();
        Ok(self.run::<Vec<i64>>(cmd("MGET").arg(keys))?.into_iter().enumerate().collect())
    }

    fn orders(&self, items: &ItemSet) -> Result<Vec<(usize, i64)>> {
        let mut reads = pipe();
        for id in items.ids() {
            reads.cmd("HVALS").arg(self.keyspace.orders(&id));
        }
        let by_item: Vec<Vec<String>> = block_on(reads.query_async(&mut self.connection.clone()))?;
        let mut orders = Vec::new();
        for (index, records) in by_item.iter().enumerate() {
            for record in records {
                orders.push((index, OrderRecord::decode(record)?.id));
            }
        }
        Ok(orders)
    }

    fn delete(&self) -> Result<()> {
        let mut cursor = 0;
        loop {
            let mut scan = cmd("SCAN");
            scan.arg(cursor).arg("MATCH").arg(self.keyspace.pattern()).arg("COUNT").arg(10_000);
            let (next_cursor, keys): (u64, Vec<String>) = self.run(&scan)?;
            cursor = next_cursor;
            if !keys.is_empty() {
                self.run::<()>(cmd("DEL").arg(keys))?;
            }
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}

impl Drop for ScratchKeys {
    fn drop(&mut self) {
        if let Err(error) = self.delete() {
            terminal::log(&format!("could not delete {} in Redis; do so by hand: {error:#}", self.keyspace.pattern()));
        }
    }
}
