//! The designs that hotrow is compared with. Each runs in a process of its own behind hotrow's
//! HTTP server, and checks the stock, the buyer's limit and the key, and stores an order durably.

mod ids;
pub mod redis;
mod server;
mod sql;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use clap::ValueEnum;
use compact_str::CompactString;
use serde::Serialize;

pub use self::ids::PeerIds;
use self::redis::{Keyspace, LockSeller, LuaSeller};
pub use self::sql::STOCK_PARTS;
use self::sql::{SqlSeller, Technique};
use crate::database::{DatabaseUrl, SqlParam};
use crate::items::PRICE;

/// The connections behind the `semaphore` peer, whose size is its permits an item.
const SEMAPHORE_POOL_SIZE: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Peer {
    /// Reads the stock, then writes it back. It oversells, which shows that the check works
    Unguarded,
    /// SELECT ... FOR UPDATE in a transaction
    ForUpdate,
    /// Reads a version, and writes if it is unchanged
    Optimistic,
    /// One conditional statement per order
    Conditional,
    /// The same behind a semaphore per item
    Semaphore,
    /// One row per unit, taken with SKIP LOCKED
    SkipLocked,
    /// The conditional statement, on stock that is split over 16 rows
    SplitStock,
    /// A Redis lock around the SQL statement
    RedisLock,
    /// A Redis Lua script, with no SQL at all
    RedisLua,
    /// The script, a stream and a batched writer into SQL
    RedisStream,
}

impl Peer {
    pub fn needs_redis(self) -> bool {
        matches!(self, Self::RedisLock | Self::RedisLua | Self::RedisStream)
    }

    pub fn keeps_stock_in_redis(self) -> bool {
        matches!(self, Self::RedisLua | Self::RedisStream)
    }

    /// With one connection, the unguarded peer would be guarded by its pool.
    pub fn pool_size_min(self) -> usize {
        if self == Self::Unguarded { 2 } else { 1 }
    }

    /// Where the search for the best pool size starts.
    pub fn pool_size_guess(self, many_items: bool) -> usize {
        match self {
            Self::RedisLua | Self::RedisStream => 1,
            Self::Semaphore => 2,
            Self::SkipLocked | Self::SplitStock => 16,
            _ if many_items => 16,
            Self::RedisLock => 1,
            Self::Unguarded | Self::ForUpdate | Self::Optimistic | Self::Conditional => 4,
        }
    }
}

/// What the harness tells a peer's process. URLs and keys travel in the environment, out of `ps`.
#[derive(clap::Args)]
pub struct PeerOptions {
    peer: Peer,
    #[arg(long)]
    listen: SocketAddr,
    #[arg(long)]
    pool_size: usize,
    /// Its number among the processes that share its stores, from 0
    #[arg(long)]
    instance: u8,
    /// The prefix of its Redis keys
    #[arg(long)]
    keyspace: String,
    #[arg(long, env = "PEER_DATABASE")]
    database: DatabaseUrl,
    #[arg(long, env = "PEER_REDIS")]
    redis: Option<String>,
    #[arg(long, env = "HOTROW_API_KEY")]
    api_key: String,
}

pub async fn serve(options: PeerOptions) -> Result<()> {
    let PeerOptions { peer, listen, pool_size, instance, keyspace, database, redis, api_key } = options;
    let ids = PeerIds::new(instance);
    let keyspace = || Keyspace::open(redis.as_deref().context("this peer needs Redis")?, &keyspace);
    let sql = async |technique| anyhow::Ok(SqlSeller::new(technique, database.pool(pool_size).await?, None));
    let seller: Arc<dyn Seller> = match peer {
        Peer::Unguarded => Arc::new(sql(Technique::Unguarded).await?),
        Peer::ForUpdate => Arc::new(sql(Technique::ForUpdate).await?),
        Peer::Optimistic => Arc::new(sql(Technique::Optimistic).await?),
        Peer::Conditional => Arc::new(sql(Technique::Conditional).await?),
        Peer::SkipLocked => Arc::new(sql(Technique::SkipLocked).await?),
        Peer::SplitStock => Arc::new(sql(Technique::SplitStock).await?),
        Peer::Semaphore => {
            let pool = database.pool(pool_size.max(SEMAPHORE_POOL_SIZE)).await?;
            Arc::new(SqlSeller::new(Technique::Conditional, pool, Some(pool_size)))
        }
        Peer::RedisLock => Arc::new(LockSeller::connect(keyspace()?, sql(Technique::Conditional).await?).await?),
        Peer::RedisLua => Arc::new(LuaSeller::connect(keyspace()?, pool_size, false).await?),
        // There is one stream, and the first instance runs its writer.
        Peer::RedisStream if instance > 0 => Arc::new(LuaSeller::connect(keyspace()?, pool_size, true).await?),
        Peer::RedisStream => {
            let seller = Arc::new(LuaSeller::connect(keyspace()?, pool_size, true).await?);
            let writer = tokio::spawn(redis::write_stream_to_sql(keyspace()?, database.connect().await?));
            return tokio::select! {
                served = server::serve(listen, &api_key, ids, seller) => served,
                written = writer => written?,
            };
        }
    };
    server::serve(listen, &api_key, ids, seller).await
}

/// An order of one unit, before it is known whether there is one.
pub struct OrderAttempt<'a> {
    pub item: &'a str,
    pub buyer: &'a str,
    pub record: PeerOrder,
}

/// What is kept of an order besides its item and buyer.
#[derive(Clone)]
pub struct PeerOrder {
    pub id: i64,
    pub key: CompactString,
    pub created_micros: i64,
}

impl OrderAttempt<'_> {
    /// The columns of `orders` that have no default.
    pub fn row(&self) -> Vec<SqlParam<'_>> {
        use SqlParam::{Integer, Text};
        let PeerOrder { id, key, created_micros } = &self.record;
        vec![Integer(*id), Text(self.item), Text(self.buyer), Text(key), Integer(PRICE), Integer(*created_micros)]
    }
}

enum SellOutcome {
    Placed,
    /// The buyer has an order already: a replay if its key is the same, or else over the limit.
    Earlier(PeerOrder),
    SoldOut,
}

#[async_trait]
trait Seller: Send + Sync {
    async fn sell(&self, attempt: &OrderAttempt<'_>) -> Result<SellOutcome>;
}

/// State that a process keeps for each item that it has been asked for.
struct PerItem<T>(parking_lot::Mutex<foldhash::HashMap<CompactString, Arc<T>>>);

impl<T> PerItem<T> {
    fn new() -> Self {
        Self(Default::default())
    }

    fn get(&self, item: &str, first: impl FnOnce() -> T) -> Arc<T> {
        self.0.lock().entry(item.into()).or_insert_with(|| Arc::new(first())).clone()
    }
}
