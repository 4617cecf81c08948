//! What the harness reads and writes in Redis for a peer.

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use redis::{cmd, pipe};

use crate::blocking::block_on;
use crate::items::ItemSet;
use crate::peers::redis::Keyspace;
use crate::peers::{OrderAttempt, PeerOrder};
use crate::terminal;

/// A peer's keys in Redis, deleted when it goes out of scope.
pub struct ScratchKeys {
    keyspace: Keyspace,
    connection: MultiplexedConnection,
}

impl ScratchKeys {
    pub fn open(url: &str, prefix: &str) -> Result<Self> {
        let keyspace = Keyspace::open(url, prefix)?;
        Ok(Self { connection: block_on(keyspace.connect())?, keyspace })
    }

    fn run<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> Result<T> {
        Ok(block_on(command.query_async(&mut self.connection.clone()))?)
    }

    pub fn create(&self, items: &ItemSet) -> Result<()> {
        let stock: Vec<_> = items.ids().map(|id| (self.keyspace.stock(&id), items.stock)).collect();
        self.run(cmd("MSET").arg(stock))
    }

    pub fn stock(&self, items: &ItemSet) -> Result<Vec<(usize, i64)>> {
        let keys: Vec<_> = items.ids().map(|id| self.keyspace.stock(&id)).collect();
        Ok(self.run::<Vec<i64>>(cmd("MGET").arg(keys))?.into_iter().enumerate().collect())
    }

    pub fn orders(&self, items: &ItemSet) -> Result<Vec<(usize, i64)>> {
        let mut reads = pipe();
        for id in items.ids() {
            reads.cmd("HVALS").arg(self.keyspace.orders(&id));
        }
        let by_item: Vec<Vec<String>> = block_on(reads.query_async(&mut self.connection.clone()))?;
        let mut orders = Vec::new();
        for (index, records) in by_item.iter().enumerate() {
            for record in records {
                orders.push((index, PeerOrder::decode(record)?.id));
            }
        }
        Ok(orders)
    }

    /// The orders that the writer has not yet moved into SQL.
    pub fn stream_length(&self) -> Result<u64> {
        self.run(cmd("XLEN").arg(self.keyspace.stream()))
    }

    /// Stores orders of one item as the script would have, without the stream.
    pub fn insert_orders(&self, item: &str, orders: &[OrderAttempt]) -> Result<()> {
        let mut write = pipe();
        write.cmd("DECRBY").arg(self.keyspace.stock(item)).arg(orders.len());
        write.cmd("HSET").arg(self.keyspace.orders(item));
        for order in orders {
            write.arg(order.buyer).arg(order.record.encode());
        }
        Ok(block_on(write.exec_async(&mut self.connection.clone()))?)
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
