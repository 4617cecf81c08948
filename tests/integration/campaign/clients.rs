//! The buyers. Each is a thread on raw keep-alive sockets, which is cheap even in a debug build.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hotrow::domain::Status;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::history::{Ask, ParsedReply, RESTOCK_UNITS, Record, Time};
use super::{Campaign, INSTANCES, ITEMS, STEADY_ITEMS};
use crate::support::ADMIN_KEY;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(20);
const PROBE_PAUSE: Duration = Duration::from_millis(50);
const BULK_ORDERS: usize = 4;
/// A crowd sends this many orders, each on its own connection, before it reads an answer. That saves wake-ups.
const WAVE: usize = 32;
/// Regulars are shared by all clients, so that instances race for their keys and limits. They change this often.
const REGULARS_MICROS: u64 = 100_000;

struct Shopper<'a> {
    campaign: &'a Campaign,
    item: usize,
    /// The one instance that it talks to, if not all.
    slot: Option<usize>,
    random: StdRng,
    serial: u64,
    idle_sockets: Vec<TcpStream>,
    inbox: Vec<u8>,
    records: Vec<Record>,
}

/// A request on its way, and when it left.
type Sent = (TcpStream, Time);

/// Shops for one item until the campaign closes.
pub fn shop(campaign: &Campaign, number: u64, item: usize, is_crowd: bool) -> Vec<Record> {
    let mut shopper = Shopper::new(campaign, number, item);
    while !campaign.closed.load(Relaxed) {
        if is_crowd { shopper.order_in_wave() } else { shopper.act() }
    }
    shopper.records
}

/// Orders a steady item at one instance, again and again, to tell when that instance sells.
pub fn probe(campaign: &Campaign, number: u64, item: usize, slot: usize) -> Vec<Record> {
    let mut shopper = Shopper { slot: Some(slot), ..Shopper::new(campaign, number, item) };
    while !campaign.closed.load(Relaxed) {
        let ask = Ask::Order { buyer: shopper.next_serial(), key: 0 };
        let sent_at = campaign.now();
        let sent = shopper.ask(ask);
        if let ParsedReply::Done { .. } = shopper.await_reply(sent, &[ask], single) {
            campaign.last_sale_sent[item][slot].store(sent_at, Relaxed);
        }
        std::thread::sleep(PROBE_PAUSE);
    }
    shopper.records
}

impl<'a> Shopper<'a> {
    fn new(campaign: &'a Campaign, number: u64, item: usize) -> Self {
        let random = StdRng::seed_from_u64(campaign.size.seed << 16 | number);
        let serial = (number + 1) << 32;
        Self { campaign, item, slot: None, random, serial, idle_sockets: vec![], inbox: vec![0; 8192], records: vec![] }
    }

    fn act(&mut self) {
        let dice = self.random.random::<u32>();
        let roll = dice % 1000;
        let detail = u64::from(dice / 1000);
        let ask = match roll {
            0 => return self.idle_sockets.clear(),
            1..4 => Ask::Restock(self.next_serial()),
            4..13 => return self.order_in_bulk(),
            13..100 if !self.records.is_empty() => self.records[detail as usize % self.records.len()].ask,
            100..600 => Ask::Order { buyer: self.next_serial(), key: 0 },
            _ => Ask::Order {
                buyer: self.campaign.now() / REGULARS_MICROS * 4 + detail % 4,
                key: (detail / 4 % 4) as u8,
            },
        };
        let reply = self.ask_with_retries(ask);
        self.check_out(ask, reply);
    }

    /// New buyers only, as most are in a real sale.
    fn order_in_wave(&mut self) {
        let asks = [(); WAVE].map(|()| Ask::Order { buyer: self.next_serial(), key: 0 });
        let replies = asks.map(|ask| (ask, self.ask(ask))).map(|(ask, sent)| self.await_reply(sent, &[ask], single));
        if replies.iter().all(is_failure) {
            std::thread::sleep(PAUSE_AFTER_FAILURE);
        }
        asks.into_iter().zip(replies).for_each(|(ask, reply)| self.check_out(ask, reply));
    }

    fn check_out(&mut self, ask: Ask, reply: ParsedReply) {
        let is_hold = matches!(ask, Ask::Order { .. }) && self.item >= STEADY_ITEMS;
        if is_hold && let ParsedReply::Done { id, .. } = reply {
            // Several clients learn a regular's order, so confirms, cancels and expiries race.
            match self.random.random_range(0..10) {
                0..6 => drop(self.ask_with_retries(Ask::Confirm(id))),
                6..8 => drop(self.ask_with_retries(Ask::Cancel(id))),
                _ => {}
            }
        }
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Retries most requests in doubt, at any instance. The others show what becomes of one that is abandoned.
    fn ask_with_retries(&mut self, ask: Ask) -> ParsedReply {
        loop {
            let sent = self.ask(ask);
            let reply = self.await_reply(sent, &[ask], single);
            if is_failure(&reply) {
                std::thread::sleep(PAUSE_AFTER_FAILURE);
            }
            if reply != ParsedReply::Unknown {
                return reply;
            }
            let gives_up = self.campaign.closed.load(Relaxed) || self.random.random_ratio(1, 4);
            if gives_up {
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
        let item = ITEMS[self.item];
        let buyers = [(); BULK_ORDERS].map(|()| self.next_serial());
        let orders = buyers.map(|buyer| format!(r#"{{"item":"{item}","buyer":"{buyer}","key":"0"}}"#)).join(",");
        let read = |status, text: &str| {
            if status != 200 {
                return vec![reply(status, text, false); BULK_ORDERS];
            }
            let results = text.split(r#"{"status":"#).skip(1);
            let replies = results.map(|result| {
                let status = result[..3].parse().unwrap();
                let replayed = find(result, r#""replayed":true"#).is_some();
                reply(status, result, replayed)
            });
            replies.collect()
        };
        let asks = buyers.map(|buyer| Ask::Order { buyer, key: 0 });
        let sent = self.send("order-batches", 0, &format!(r#"{{"orders":[{orders}]}}"#));
        self.await_reply(sent, &asks, read);
    }

    /// `None` if no instance took the connection.
    fn send(&mut self, path: &str, key: u64, body: &str) -> Option<Sent> {
        let mut socket = self.idle_sockets.pop().or_else(|| self.connect())?;
        let request = format!(
            "POST /v1/{path} HTTP/1.1\r\nhost: shop\r\nauthorization: Bearer {ADMIN_KEY}\r\n\
             idempotency-key: {key}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let sent = self.campaign.now();
        // A write that fails shows as a missing answer.
        drop(socket.write_all(request.as_bytes()));
        Some((socket, sent))
    }

    /// Awaits the answer and records it. Returns the first reply.
    fn await_reply(
        &mut self,
        sent: Option<Sent>,
        asks: &[Ask],
        read: impl Fn(u16, &str) -> Vec<ParsedReply>,
    ) -> ParsedReply {
        let Some((mut socket, sent)) = sent else { return ParsedReply::NothingWritten };
        let answer = receive(&mut socket, &mut self.inbox);
        let answered = self.campaign.now();
        let replies = match answer {
            Some(text) => read(text[9..12].parse().unwrap(), text),
            None => vec![ParsedReply::Unknown; asks.len()],
        };
        assert_eq!(replies.len(), asks.len(), "{answer:?}");
        self.campaign.requests.fetch_add(1, Relaxed);
        for (position, &ask) in asks.iter().enumerate() {
            self.records.push(Record { sent, answered, ask, reply: replies[position], follows: position > 0 });
        }
        if replies[0] != ParsedReply::Unknown {
            self.idle_sockets.push(socket);
        }
        replies[0]
    }

    fn connect(&mut self) -> Option<TcpStream> {
        let slot = self.slot.unwrap_or_else(|| self.random.random_range(0..INSTANCES));
        let address: SocketAddr = self.campaign.addresses.lock()[slot]?;
        let socket = TcpStream::connect(address).ok()?;
        socket.set_read_timeout(Some(ANSWER_TIMEOUT)).ok()?;
        Some(socket)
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

fn is_failure(reply: &ParsedReply) -> bool {
    matches!(reply, ParsedReply::Unknown | ParsedReply::NothingWritten)
}

fn single(status: u16, text: &str) -> Vec<ParsedReply> {
    vec![reply(status, text, status == 201 && find(text, "idempotent-replayed").is_some())]
}

fn reply(status: u16, text: &str, replayed: bool) -> ParsedReply {
    if matches!(status, 200 | 201) {
        return ParsedReply::Done { id: field(text, r#""id":""#, '"').map_or(0, |id| id.parse().unwrap()), replayed };
    }
    match field(text, r#""code":""#, '"').unwrap_or_default() {
        "sold_out" => ParsedReply::SoldOut,
        "limit_reached" => ParsedReply::LimitReached,
        "order_confirmed" => ParsedReply::OrderIs(Status::Confirmed),
        // A purchase's replay.
        _ if find(text, r#""order":{"#).is_some() => reply(201, text, true),
        "order_cancelled" => ParsedReply::OrderIs(Status::Cancelled),
        "order_expired" => ParsedReply::OrderIs(Status::Expired),
        "overloaded" | "unavailable" => ParsedReply::NothingWritten,
        "outcome_unknown" => ParsedReply::Unknown,
        _ => ParsedReply::Unexpected(status),
    }
}

/// What follows the marker. A plain loop, because `str::find` would take most of a debug build's time.
fn find<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    let bytes = text.as_bytes();
    let marker = marker.as_bytes();
    let mut end = marker.len();
    let last = marker[marker.len() - 1];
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
