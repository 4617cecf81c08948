//! A peer under test. The harness stocks it and reads its orders directly in the database.

use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::process::{Process, free_endpoint};
use super::{RunningContender, ScratchData, random_secret};
use crate::blocking::block_on;
use crate::case::name_of;
use crate::database::statements::{
    ANALYZE_UNITS, INSERT_ITEMS, INSERT_ORDERS, INSERT_PARTS, INSERT_UNITS, LIST_ORDERS, LIST_PARTS, LIST_STOCK,
    LIST_UNITS, SqlStatement,
};
use crate::database::{DatabaseUrl, SqlParam};
use crate::items::ItemSet;
use crate::load::HttpEndpoint;
use crate::load::traffic::{write_buyer, write_key};
use crate::peers::{OrderAttempt, Peer, PeerIds, PeerOrder, STOCK_PARTS};
use crate::reconcile::{StockCount, StoredSales};
use crate::terminal;
use crate::wire::TextBuffer;

const ROWS_PER_INSERT: usize = 20_000;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(120);

pub struct PeerSetup<'a> {
    pub peer: Peer,
    pub instances: usize,
    /// Of each instance.
    pub pool_size: usize,
    pub redis: Option<&'a str>,
}

pub struct RunningPeer {
    peer: Peer,
    api_key: String,
    database: DatabaseUrl,
    endpoints: Vec<HttpEndpoint>,
    processes: Vec<Process>,
    /// Last, so that it is dropped after the processes that use it.
    data: Rc<ScratchData>,
}

impl RunningPeer {
    pub fn start(data: Rc<ScratchData>, setup: &PeerSetup) -> Result<Self> {
        let tables = data.store("normal")?;
        let api_key = random_secret();
        let mut endpoints = Vec::new();
        let mut processes = Vec::new();
        for instance in 0..setup.instances {
            let endpoint = free_endpoint()?;
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["peer", &name_of(&setup.peer), "--listen", &endpoint.host, "--keyspace", &tables.name]);
            command.args(["--pool-size", &setup.pool_size.to_string(), "--instance", &instance.to_string()]);
            command.env("HOTROW_API_KEY", &api_key).env("PEER_DATABASE", tables.database.url.as_str());
            if let Some(url) = setup.redis {
                command.env("PEER_REDIS", url);
            }
            processes.push(Process::serve(&mut command, &endpoint, setup.instances)?);
            endpoints.push(endpoint);
        }
        let database = tables.database.clone();
        Ok(Self { peer: setup.peer, api_key, database, endpoints, processes, data })
    }

    /// Stores orders wherever a Redis design would have put them. These peers have no bulk route.
    pub fn insert_orders(&self, items: &ItemSet, orders_per_item: u64) -> Result<()> {
        let ids = PeerIds::new(0);
        let mut session = block_on(self.database.connect())?;
        for item in items.ids() {
            terminal::check_interrupt()?;
            let seeds: Vec<u64> = (0..orders_per_item).map(|_| rand::random()).collect();
            let buyers: Vec<String> =
                seeds.iter().map(|seed| write_buyer(*seed, &mut TextBuffer::default()).to_text()).collect();
            let now = Timestamp::now();
            let mut orders = Vec::new();
            for (seed, buyer) in seeds.iter().zip(&buyers) {
                let key = write_key(*seed, &mut TextBuffer::default()).to_text().into();
                let record = PeerOrder { id: ids.next(now), key, created_micros: now.as_microsecond() };
                orders.push(OrderAttempt { item: &item, buyer, record });
            }
            self.data.keys()?.insert_orders(&item, &orders)?;
            if self.peer == Peer::RedisStream {
                let rows: Vec<_> = orders.iter().map(OrderAttempt::row).collect();
                block_on(session.insert(&INSERT_ORDERS, &rows))?;
            }
            terminal::count_answers(orders_per_item);
        }
        Ok(())
    }

    async fn create_in_sql(&self, items: &ItemSet) -> Result<()> {
        let mut session = self.database.connect().await?;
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
            session.script(ANALYZE_UNITS.text(self.database.dialect)).await?;
        }
        Ok(())
    }

    /// Runs a query for (item, number), and keeps the rows about `items`, by index.
    async fn list(
        &self,
        statement: &'static SqlStatement,
        params: &[SqlParam<'_>],
        items: &ItemSet,
    ) -> Result<Vec<(usize, i64)>> {
        let mut numbers = Vec::new();
        for row in self.database.connect().await?.query(statement, params).await? {
            if let Some(index) = items.index_of(row.text(0)?) {
                numbers.push((index, row.integer(1)?));
            }
        }
        Ok(numbers)
    }
}

impl RunningContender for RunningPeer {
    fn endpoints(&self) -> Vec<HttpEndpoint> {
        self.endpoints.clone()
    }

    fn api_key(&self) -> &str {
        &self.api_key
    }

    fn create(&self, items: &ItemSet) -> Result<()> {
        if self.peer.keeps_stock_in_redis() {
            self.data.keys()?.create(items)
        } else {
            block_on(self.create_in_sql(items))
        }
    }

    fn drain(&self) -> Result<Duration> {
        if self.peer != Peer::RedisStream {
            return Ok(Duration::ZERO);
        }
        let start = Instant::now();
        let keys = self.data.keys()?;
        terminal::wait_for("the writer to empty the stream", DRAIN_TIMEOUT, || {
            let waiting = keys.stream_length()?;
            Ok((waiting == 0).then(|| start.elapsed()))
        })
    }

    fn stored_sales(&self, items: &ItemSet) -> Result<StoredSales> {
        let stock = match self.peer {
            Peer::RedisLua | Peer::RedisStream => self.data.keys()?.stock(items)?,
            Peer::SkipLocked => block_on(self.list(&LIST_UNITS, &[], items))?,
            Peer::SplitStock => block_on(self.list(&LIST_PARTS, &[], items))?,
            _ => block_on(self.list(&LIST_STOCK, &[], items))?,
        };
        let orders = match self.peer {
            Peer::RedisLua => self.data.keys()?.orders(items)?,
            _ => block_on(self.list(&LIST_ORDERS, &[SqlParam::Integer(items.last_earlier_order as i64)], items))?,
        };
        let mut counts = vec![StockCount::default(); items.count as usize];
        stock.iter().for_each(|&(index, available)| counts[index].available += available);
        orders.iter().for_each(|&(index, _)| counts[index].taken += 1);
        Ok(StoredSales { items: counts, order_ids: Some(orders.iter().map(|&(_, id)| id as u64).collect()) })
    }

    fn processes(&self) -> Vec<&Process> {
        self.processes.iter().collect()
    }

    fn peer(&self) -> Option<&RunningPeer> {
        Some(self)
    }
}
