//! The peers that use Redis: as a lock, as the only store, or as a queue before the SQL database.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Script, Value, cmd};
use tokio::sync::Mutex;

use super::sql::SqlSeller;
use super::{OrderAttempt, PeerOrder, PerItem, SellOutcome, Seller};
use crate::database::SqlSession;
use crate::database::statements::INSERT_ORDERS;

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
/// Deep enough that every waiting request joins the next write to Redis, and so its next fsync.
const PIPELINE_DEPTH: usize = 8192;
const LOCK_LEASE: Duration = Duration::from_secs(10);
const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(1);
const WRITER_BATCH_MAX: usize = 5000;
/// Nobody waits for the writer, so it lets a batch gather and leaves the processor to the buyers.
const WRITER_PAUSE: Duration = Duration::from_millis(20);

/// A Redis server, and the prefix of every key that one trial uses on it.
pub struct Keyspace {
    client: Client,
    prefix: String,
}

impl Keyspace {
    pub fn open(url: &str, prefix: &str) -> Result<Self> {
        Ok(Self { client: Client::open(url).context("could not read the Redis URL")?, prefix: prefix.to_owned() })
    }

    pub async fn connect(&self) -> Result<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(Some(RESPONSE_TIMEOUT))
            .set_pipeline_buffer_size(PIPELINE_DEPTH);
        self.client.get_multiplexed_async_connection_with_config(&config).await.context("could not connect to Redis")
    }

    fn key(&self, kind: &str, item: &str) -> String {
        [&self.prefix, kind, item].concat()
    }

    pub fn pattern(&self) -> String {
        self.key(":", "*")
    }

    pub fn stock(&self, item: &str) -> String {
        self.key(":stock:", item)
    }

    /// A hash of encoded [`PeerOrder`]s by buyer.
    pub fn orders(&self, item: &str) -> String {
        self.key(":orders:", item)
    }

    /// The orders that are not yet in SQL.
    pub fn stream(&self) -> String {
        self.key(":stream", "")
    }
}

impl PeerOrder {
    pub fn encode(&self) -> String {
        format!("{}\t{}\t{}", self.id, self.created_micros, self.key)
    }

    pub fn decode(text: &str) -> Result<Self> {
        let [id, created_micros, key] = split(text)?;
        Ok(Self { id: id.parse()?, key: key.into(), created_micros: created_micros.parse()? })
    }
}

fn split(text: &str) -> Result<[&str; 3]> {
    let mut fields = text.splitn(3, '\t');
    let (Some(first), Some(second), Some(rest)) = (fields.next(), fields.next(), fields.next()) else {
        bail!("Redis holds the malformed order {text:?}");
    };
    Ok([first, second, rest])
}

pub struct LuaSeller {
    keyspace: Keyspace,
    /// Each is pipelined, so that many orders share a write and an fsync.
    connections: Vec<MultiplexedConnection>,
    script: Script,
    stream: Option<String>,
}

impl LuaSeller {
    pub async fn connect(keyspace: Keyspace, connections: usize, streams: bool) -> Result<Self> {
        let connections = futures_util::future::try_join_all((0..connections).map(|_| keyspace.connect())).await?;
        let stream = streams.then(|| keyspace.stream());
        Ok(Self { keyspace, connections, script: Script::new(include_str!("lua/sell.lua")), stream })
    }
}

#[async_trait]
impl Seller for LuaSeller {
    async fn sell(&self, OrderAttempt { item, buyer, record }: &OrderAttempt<'_>) -> Result<SellOutcome> {
        let mut call = self.script.key(self.keyspace.stock(item));
        call.key(self.keyspace.orders(item)).arg(buyer).arg(record.encode());
        if let Some(stream) = &self.stream {
            call.key(stream).arg(item);
        }
        let mut connection = self.connections[record.created_micros as usize % self.connections.len()].clone();
        match call.invoke_async(&mut connection).await? {
            Value::Int(1) => Ok(SellOutcome::Placed),
            Value::Int(0) => Ok(SellOutcome::SoldOut),
            Value::BulkString(earlier) => Ok(SellOutcome::Earlier(PeerOrder::decode(str::from_utf8(&earlier)?)?)),
            other => bail!("the script returned {other:?}"),
        }
    }
}

/// Moves orders from the stream into SQL, and trims the stream only after their commit.
pub async fn write_stream_to_sql(keyspace: Keyspace, mut session: Box<dyn SqlSession>) -> Result<()> {
    let mut connection = keyspace.connect().await?;
    let stream = keyspace.stream();
    loop {
        let mut read = cmd("XRANGE");
        read.arg(&stream).arg("-").arg("+").arg("COUNT").arg(WRITER_BATCH_MAX);
        let entries: Vec<(String, (String, String))> = read.query_async(&mut connection).await?;
        if let Some((last, _)) = entries.last() {
            let mut attempts = Vec::with_capacity(entries.len());
            for (_, (_, order)) in &entries {
                let [item, buyer, record] = split(order)?;
                attempts.push(OrderAttempt { item, buyer, record: PeerOrder::decode(record)? });
            }
            session.insert(&INSERT_ORDERS, &attempts.iter().map(OrderAttempt::row).collect::<Vec<_>>()).await?;
            let (millisecond, sequence) = last.split_once('-').context("a stream id has no sequence number")?;
            let first_kept = format!("{millisecond}-{}", sequence.parse::<u64>()? + 1);
            cmd("XTRIM").arg(&stream).arg("MINID").arg(first_kept).exec_async(&mut connection).await?;
        }
        if entries.len() < WRITER_BATCH_MAX {
            tokio::time::sleep(WRITER_PAUSE).await;
        }
    }
}

pub struct LockSeller {
    keyspace: Keyspace,
    connection: MultiplexedConnection,
    unlock: Script,
    /// Only the first of a process's waiters asks Redis, so that the rest need not poll it.
    queues: PerItem<Mutex<()>>,
    database: SqlSeller,
}

impl LockSeller {
    pub async fn connect(keyspace: Keyspace, database: SqlSeller) -> Result<Self> {
        let connection = keyspace.connect().await?;
        let unlock = Script::new(include_str!("lua/unlock.lua"));
        Ok(Self { keyspace, connection, unlock, queues: PerItem::new(), database })
    }
}

#[async_trait]
impl Seller for LockSeller {
    async fn sell(&self, attempt: &OrderAttempt<'_>) -> Result<SellOutcome> {
        let queue = self.queues.get(attempt.item, Mutex::default);
        let local_lock = queue.lock().await;
        if self.database.has_seen_sold_out(attempt.item) {
            drop(local_lock);
            return self.database.sell(attempt).await;
        }
        let lock = self.keyspace.key(":lock:", attempt.item);
        let holder = attempt.record.id;
        let mut connection = self.connection.clone();
        let mut take = cmd("SET");
        let start = Instant::now();
        take.arg(&lock).arg(holder).arg("NX").arg("PX").arg(LOCK_LEASE.as_millis() as u64);
        while !take.query_async::<bool>(&mut connection).await? {
            ensure!(start.elapsed() < 2 * LOCK_LEASE, "the lock {lock} outlived its lease");
            tokio::time::sleep(LOCK_RETRY_PAUSE).await;
        }
        let outcome = self.database.sell(attempt).await;
        // The release is sent first, and the next waiter's request follows it into the same fsync.
        let mut release = self.unlock.key(&lock);
        let release = release.arg(holder).invoke_async::<()>(&mut connection);
        let wake_next_waiter = async move { drop(local_lock) };
        let (released, ()) = tokio::join!(biased; release, wake_next_waiter);
        released?;
        outcome
    }
}
