//! The buyers. Each is a thread on raw keep-alive sockets, which is cheap even in a debug build.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hotrow::domain::Status;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::history::{Ask, RESTOCK_UNITS, Record, Reply, Time};
use super::{INSTANCES, ITEMS, STEADY_ITEMS, Stage};
use crate::support::ADMIN_KEY;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(20);
const BULK_ORDERS: usize = 4;
/// A crowd sends this many orders, each on its own connection, before it reads an answer. That saves wake-ups.
const WAVE: usize = 32;
/// Regulars are shared by all clients, so that instances race for their keys and limits. They change this often.
const REGULARS_MICROS: u64 = 100_000;

struct Buyer<'a> {
    stage: &'a Stage,
    item: usize,
    random: StdRng,
    serial: u64,
    idle_sockets: Vec<TcpStream>,
    inbox: Vec<u8>,
    records: Vec<Record>,
}

/// A request on its way, and when it left.
type Sent = (TcpStream, Time);

/// Shops for one item until the campaign closes.
pub fn shop(stage: &Stage, number: u64, item: usize, is_crowd: bool) -> Vec<Record> {
    let (random, serial) = (StdRng::seed_from_u64(stage.size.seed << 16 | number), (number + 1) << 32);
    let mut buyer = Buyer { stage, item, random, serial, idle_sockets: vec![], inbox: vec![0; 8192], records: vec![] };
    while !stage.closed.load(Relaxed) {
        if is_crowd { buyer.surge() } else { buyer.act() }
    }
    buyer.records
}

impl Buyer<'_> {
    fn act(&mut self) {
        let dice = self.random.random::<u32>();
        let (roll, detail) = (dice % 1000, u64::from(dice / 1000));
        let ask = match roll {
            0 => return self.idle_sockets.clear(),
            1..4 => Ask::Restock(self.fresh()),
            4..13 => return self.order_in_bulk(),
            13..100 if !self.records.is_empty() => self.records[detail as usize % self.records.len()].ask,
            100..600 => Ask::Order { buyer: self.fresh(), key: 0 },
            _ => Ask::Order { buyer: self.stage.now() / REGULARS_MICROS * 4 + detail % 4, key: (detail / 4 % 4) as u8 },
        };
        let reply = self.insist(ask);
        self.check_out(ask, reply);
    }

    /// New buyers only, as most are in a real sale.
    fn surge(&mut self) {
        let asks = [(); WAVE].map(|()| Ask::Order { buyer: self.fresh(), key: 0 });
        let replies = asks.map(|ask| (ask, self.ask(ask))).map(|(ask, sent)| self.hear(sent, &[ask], single));
        if replies.iter().all(is_failure) {
            std::thread::sleep(PAUSE_AFTER_FAILURE);
        }
        asks.into_iter().zip(replies).for_each(|(ask, reply)| self.check_out(ask, reply));
    }

    fn check_out(&mut self, ask: Ask, reply: Reply) {
        if let (Ask::Order { .. }, Reply::Done { id, .. }, STEADY_ITEMS..) = (ask, reply, self.item) {
            // Several clients learn a regular's order, so confirms, cancels and expiries race.
            match self.random.random_range(0..10) {
                0..6 => drop(self.insist(Ask::Confirm(id))),
                6..8 => drop(self.insist(Ask::Cancel(id))),
                _ => {}
            }
        }
    }

    fn fresh(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Retries most requests in doubt, at any instance. The others show what becomes of one that is abandoned.
    fn insist(&mut self, ask: Ask) -> Reply {
        loop {
            let sent = self.ask(ask);
            let reply = self.hear(sent, &[ask], single);
            if is_failure(&reply) {
                std::thread::sleep(PAUSE_AFTER_FAILURE);
            }
            if reply != Reply::Unknown || self.stage.closed.load(Relaxed) || self.random.random_ratio(1, 4) {
                return reply;
            }
        }
    }

    fn ask(&mut self, ask: Ask) -> Option<Sent> {
        let (path, key, body) = match ask {
            Ask::Order { buyer, key } => ("orders".into(), key.into(), format!(r#"{{"buyer":"{buyer}"}}"#)),
            Ask::Confirm(id) => (format!("orders/{id}/confirm"), 0, String::new()),
            Ask::Cancel(id) => (format!("orders/{id}/cancel"), 0, String::new()),
            Ask::Restock(key) => ("adjustments".into(), key, format!(r#"{{"delta":{RESTOCK_UNITS}}}"#)),
        };
        let path = format!("items/{}/{path}", ITEMS[self.item]);
        self.send(&path, key, &body)
    }

    fn order_in_bulk(&mut self) {
        let (item, buyers) = (ITEMS[self.item], [(); BULK_ORDERS].map(|()| self.fresh()));
        let orders = buyers.map(|buyer| format!(r#"{{"item":"{item}","buyer":"{buyer}","key":"0"}}"#)).join(",");
        let read = |status, text: &str| {
            if status != 200 {
                return vec![reply(status, text, false); BULK_ORDERS];
            }
            let results = text.split(r#"{"status":"#).skip(1);
            results.map(|it| reply(it[..3].parse().unwrap(), it, find(it, r#""replayed":true"#).is_some())).collect()
        };
        let asks = buyers.map(|buyer| Ask::Order { buyer, key: 0 });
        let sent = self.send("order-batches", 0, &format!(r#"{{"orders":[{orders}]}}"#));
        self.hear(sent, &asks, read);
    }

    /// `None` if no instance took the connection.
    fn send(&mut self, path: &str, key: u64, body: &str) -> Option<Sent> {
        let mut socket = self.idle_sockets.pop().or_else(|| self.connect())?;
        let request = format!(
            "POST /v1/{path} HTTP/1.1\r\nhost: shop\r\nauthorization: Bearer {ADMIN_KEY}\r\n\
             idempotency-key: {key}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let sent = self.stage.now();
        // A write that fails shows as a missing answer.
        drop(socket.write_all(request.as_bytes()));
        Some((socket, sent))
    }

    /// Awaits the answer and records it. Returns the first reply.
    fn hear(&mut self, sent: Option<Sent>, asks: &[Ask], read: impl Fn(u16, &str) -> Vec<Reply>) -> Reply {
        let Some((mut socket, sent)) = sent else { return Reply::NothingWritten };
        let answer = receive(&mut socket, &mut self.inbox);
        let answered = self.stage.now();
        let replies = match answer {
            Some(text) => read(text[9..12].parse().unwrap(), text),
            None => vec![Reply::Unknown; asks.len()],
        };
        assert_eq!(replies.len(), asks.len(), "{answer:?}");
        self.stage.requests.fetch_add(1, Relaxed);
        for (position, &ask) in asks.iter().enumerate() {
            let record = Record { sent, answered, ask, reply: replies[position], follows: position > 0 };
            if record.is_sale() {
                self.stage.last_sale_sent[self.item].fetch_max(sent, Relaxed);
            }
            self.records.push(record);
        }
        if replies[0] != Reply::Unknown {
            self.idle_sockets.push(socket);
        }
        replies[0]
    }

    fn connect(&mut self) -> Option<TcpStream> {
        let address: SocketAddr = self.stage.addresses.lock()[self.random.random_range(0..INSTANCES)]?;
        let socket = TcpStream::connect(address).ok()?;
        socket.set_read_timeout(Some(ANSWER_TIMEOUT)).ok().map(|()| socket)
    }
}

/// One whole answer, head and body.
fn receive<'a>(socket: &mut TcpStream, inbox: &'a mut [u8]) -> Option<&'a str> {
    let mut length = 0;
    loop {
        length += socket.read(&mut inbox[length..]).ok().filter(|count| *count > 0)?;
        let text = str::from_utf8(&inbox[..length]).unwrap();
        if let Some(body) = find(text, "\r\n\r\n")
            && body.len() >= field(text, "content-length: ", '\r')?.parse().unwrap()
        {
            return str::from_utf8(&inbox[..length]).ok();
        }
    }
}

fn is_failure(reply: &Reply) -> bool {
    matches!(reply, Reply::Unknown | Reply::NothingWritten)
}

fn single(status: u16, text: &str) -> Vec<Reply> {
    vec![reply(status, text, status == 201 && find(text, "idempotent-replayed").is_some())]
}

fn reply(status: u16, text: &str, replayed: bool) -> Reply {
    if matches!(status, 200 | 201) {
        return Reply::Done { id: field(text, r#""id":""#, '"').map_or(0, |id| id.parse().unwrap()), replayed };
    }
    match field(text, r#""code":""#, '"').unwrap_or_default() {
        "sold_out" => Reply::SoldOut,
        "limit_reached" => Reply::LimitReached,
        "order_confirmed" => Reply::OrderIs(Status::Confirmed),
        "order_cancelled" => Reply::OrderIs(Status::Cancelled),
        "order_expired" => Reply::OrderIs(Status::Expired),
        "overloaded" | "unavailable" => Reply::NothingWritten,
        "outcome_unknown" => Reply::Unknown,
        _ => Reply::Unexpected(status),
    }
}

/// What follows the marker. A plain loop, because `str::find` would take most of a debug build's time.
fn find<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    let (bytes, marker) = (text.as_bytes(), marker.as_bytes());
    let (mut end, last) = (marker.len(), marker[marker.len() - 1]);
    while end <= bytes.len() {
        if bytes[end - 1] == last && bytes[end - marker.len()] == marker[0] && bytes[..end].ends_with(marker) {
            return Some(&text[end..]);
        }
        end += 1;
    }
    None
}

fn field<'a>(text: &'a str, marker: &str, end: char) -> Option<&'a str> {
    find(text, marker)?.split(end).next()
}
