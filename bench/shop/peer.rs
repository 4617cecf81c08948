//! A peer under test. The harness stocks it and reads its books in the database, behind its back.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use redis::aio::MultiplexedConnection;
use redis::{cmd, pipe};

use super::process::{Process, free_endpoint};
use super::{Shop, name_of, random_secret};
use crate::database::scratch::Scratch;
use crate::database::statements::{
    ANALYZE_UNITS, INSERT_ITEMS, INSERT_UNITS, LIST_ORDERS, LIST_STOCK, LIST_UNITS, SCHEMA, Statement,
};
use crate::database::{Database, Param};
use crate::items::Items;
use crate::load::Endpoint;
use crate::peers::redis::Keyspace;
use crate::peers::{Peer, Record};
use crate::reconcile::{Account, Books};
use crate::{block_on, terminal};

const ROWS_PER_INSERT: usize = 20_000;
const SETTLE_TIMEOUT: Duration = Duration::from_secs(120);

pub struct PeerShop {
    peer: Peer,
    endpoint: Endpoint,
    api_key: String,
    process: Process,
    // Last, so that they are dropped after the process that uses them.
    keys: Option<ScratchKeys>,
    tables: Scratch,
}

impl PeerShop {
    pub fn start(peer: Peer, pool_size: usize, server: &Database, redis: Option<&str>) -> Result<Self> {
        let tables = Scratch::create(server)?;
        block_on(async { tables.database.connect().await?.script(SCHEMA.text(server.dialect)).await })?;
        let redis = redis.filter(|_| peer.needs_redis());
        let keys = redis.map(|url| ScratchKeys::open(url, &tables.name)).transpose()?;
        let (endpoint, api_key) = (free_endpoint()?, random_secret());

        let mut command = Command::new(std::env::current_exe()?);
        command.args(["peer", &name_of(&peer), "--listen", &endpoint.host, "--keyspace", &tables.name]);
        command.args(["--pool-size", &pool_size.to_string()]).env("HOTROW_API_KEY", &api_key);
        command.env("PEER_DATABASE", tables.database.url.as_str()).envs(redis.map(|url| ("PEER_REDIS", url)));
        Ok(Self { peer, process: Process::serve(&mut command, &endpoint)?, endpoint, api_key, keys, tables })
    }

    fn keys(&self) -> Result<&ScratchKeys> {
        self.keys.as_ref().context("this peer needs Redis")
    }

    async fn create_in_sql(&self, items: &Items) -> Result<()> {
        let mut session = self.tables.database.connect().await?;
        let (ids, stock): (Vec<_>, _) = (items.ids().collect(), items.stock as i64);
        let mut insert = async |statement, rows: Vec<Vec<Param>>| {
            for page in rows.chunks(ROWS_PER_INSERT) {
                session.insert(statement, page).await?;
            }
            anyhow::Ok(())
        };
        insert(&INSERT_ITEMS, ids.iter().map(|id| vec![Param::Text(id), Param::Integer(stock)]).collect()).await?;
        if self.peer == Peer::SkipLocked {
            for id in &ids {
                insert(&INSERT_UNITS, (1..=stock).map(|unit| vec![Param::Text(id), Param::Integer(unit)]).collect())
                    .await?;
            }
            session.script(ANALYZE_UNITS.text(self.tables.database.dialect)).await?;
        }
        Ok(())
    }

    /// Runs a query for (item, number), and keeps the rows about `items`, by index.
    async fn list(&self, statement: &'static Statement, items: &Items) -> Result<Vec<(usize, i64)>> {
        let mut numbers = Vec::new();
        for row in self.tables.database.connect().await?.query(statement, &[]).await? {
            if let Some(index) = items.index_of(row.text(0)?) {
                numbers.push((index, row.integer(1)?));
            }
        }
        Ok(numbers)
    }
}

impl Shop for PeerShop {
    fn endpoints(&self) -> Vec<Endpoint> {
        vec![self.endpoint.clone()]
    }

    fn api_key(&self) -> &str {
        &self.api_key
    }

    fn create(&self, items: &Items) -> Result<()> {
        if self.peer.keeps_stock_in_redis() { self.keys()?.create(items) } else { block_on(self.create_in_sql(items)) }
    }

    fn settle(&self) -> Result<Duration> {
        if self.peer != Peer::RedisStream {
            return Ok(Duration::ZERO);
        }
        let (start, keys) = (Instant::now(), self.keys()?);
        terminal::wait_for("the writer to empty the stream", SETTLE_TIMEOUT, || {
            Ok((keys.run::<u64>(cmd("XLEN").arg(keys.keyspace.stream()))? == 0).then(|| start.elapsed()))
        })
    }

    fn books(&self, items: &Items) -> Result<Books> {
        let stock = match self.peer {
            Peer::RedisLua | Peer::RedisStream => self.keys()?.stock(items)?,
            Peer::SkipLocked => block_on(self.list(&LIST_UNITS, items))?,
            _ => block_on(self.list(&LIST_STOCK, items))?,
        };
        let orders = match self.peer {
            Peer::RedisLua => self.keys()?.orders(items)?,
            _ => block_on(self.list(&LIST_ORDERS, items))?,
        };
        let mut accounts = vec![Account::default(); items.count as usize];
        stock.iter().for_each(|&(index, available)| accounts[index].available = available);
        orders.iter().for_each(|&(index, _)| accounts[index].taken += 1);
        Ok(Books { items: accounts, order_ids: Some(orders.iter().map(|&(_, id)| id as u64).collect()) })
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

    fn create(&self, items: &Items) -> Result<()> {
        let stock: Vec<_> = items.ids().map(|id| (self.keyspace.stock(&id), items.stock)).collect();
        self.run(cmd("MSET").arg(stock))
    }

    fn stock(&self, items: &Items) -> Result<Vec<(usize, i64)>> {
        let keys: Vec<_> = items.ids().map(|id| self.keyspace.stock(&id)).collect();
        Ok(self.run::<Vec<i64>>(cmd("MGET").arg(keys))?.into_iter().enumerate().collect())
    }

    fn orders(&self, items: &Items) -> Result<Vec<(usize, i64)>> {
        let mut reads = pipe();
        for id in items.ids() {
            reads.cmd("HVALS").arg(self.keyspace.orders(&id));
        }
        let by_item: Vec<Vec<String>> = block_on(reads.query_async(&mut self.connection.clone()))?;
        let records = by_item.iter().enumerate().flat_map(|(index, all)| all.iter().map(move |one| (index, one)));
        records.map(|(index, record)| Ok((index, Record::decode(record)?.id))).collect()
    }

    fn delete(&self) -> Result<()> {
        let mut cursor = 0;
        loop {
            let mut scan = cmd("SCAN");
            scan.arg(cursor).arg("MATCH").arg(self.keyspace.pattern()).arg("COUNT").arg(10_000);
            let keys: Vec<String>;
            (cursor, keys) = self.run::<(u64, _)>(&scan)?;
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
