//! The kinds of request that the generator sends, and how each kind's answers are counted.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result};
use memchr::memmem::Finder;
use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::Zipf;
use serde::Deserialize;

use super::tally::{AcknowledgedOrder, Click, LoadTally};
use crate::items::ItemSet;
use crate::wire::{HttpAnswer, RequestBuffer, TextBuffer};

/// A repeat click follows its first within this many requests, so some arrive while it is in flight.
const REPEAT_DISTANCE_MAX: u64 = 2000;
const TOKEN_LIFE_SECONDS: i64 = 7200;

static ID: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""id":""#));
static CODE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""code":""#));

pub trait RequestSource: Sync {
    /// Writes the next request. What it returns comes back to [`RequestSource::read`] with the answer.
    fn write(&self, request: &mut RequestBuffer) -> Click;

    fn read(&self, _click: Click, answer: &HttpAnswer, tally: &mut LoadTally) -> Result<()> {
        count(answer, tally);
        Ok(())
    }

    fn attempts_per_request(&self) -> u64 {
        1
    }
}

/// Returns whether the answer is a success.
fn count(answer: &HttpAnswer, tally: &mut LoadTally) -> bool {
    match answer.status {
        200 | 201 if answer.replayed => tally.outcomes.replayed += 1,
        200 | 201 => tally.outcomes.accepted += 1,
        status => {
            let mut digits = itoa::Buffer::new();
            tally.outcomes.add_problem(status, answer.string_after(&CODE).unwrap_or(digits.format(status)));
            return false;
        }
    }
    true
}

fn acknowledged_order(click: Click, id: Option<&str>) -> Result<AcknowledgedOrder> {
    let order = id.and_then(|id| id.parse().ok()).context("an accepted order came without its id")?;
    Ok(AcknowledgedOrder { click, order })
}

/// Buyers and keys are scattered as real ones are: in sequence, they would make index inserts cheap.
pub fn write_buyer(buyer: u64, text: &mut TextBuffer) -> &mut TextBuffer {
    text.push("cus_").hex::<16>(SmallRng::seed_from_u64(buyer).next_u64())
}

/// Looks like a version 4 UUID.
pub fn write_key(buyer: u64, text: &mut TextBuffer) -> &mut TextBuffer {
    let [high, low]: [u64; 2] = SmallRng::seed_from_u64(!buyer).random();
    text.hex::<8>(high >> 32).push("-").hex::<4>(high >> 16).push("-4").hex::<3>(high);
    text.push("-a").hex::<3>(low >> 48).push("-").hex::<12>(low)
}

fn write_orders_path<'a>(items: &ItemSet, item: u32, text: &'a mut TextBuffer) -> &'a mut TextBuffer {
    items.write_id(item, text.push("/v1/items/")).push("/orders")
}

#[derive(Clone, Copy)]
pub enum Popularity {
    Uniform,
    Zipf(Zipf<f64>),
    /// Each item in turn.
    Sweep,
}

/// Orders of one unit. Each is a function of its number, so a repeat click needs no memory.
pub struct OrderRequests<'a> {
    pub popularity: Popularity,
    pub repeat_share: f64,
    items: &'a ItemSet,
    api_key: &'a str,
    /// One for each buyer, if they order with tokens.
    tokens: Vec<String>,
    first_buyer: u64,
    sent: AtomicU64,
}

impl<'a> OrderRequests<'a> {
    pub fn new(items: &'a ItemSet, api_key: &'a str) -> Self {
        // Half the range leaves room to count upwards.
        let first_buyer = rand::random::<u64>() / 2;
        let sent = AtomicU64::new(0);
        Self { popularity: Popularity::Uniform, repeat_share: 0.0, items, api_key, tokens: vec![], first_buyer, sent }
    }

    /// Signs tokens for the first `count` buyers. Any further request would go without a credential.
    pub fn mint_tokens(&mut self, count: u64, secret: &str) -> Result<()> {
        let header = jsonwebtoken::Header::default();
        let key = jsonwebtoken::EncodingKey::from_secret(secret.as_ref())?;
        let expiry = jiff::Timestamp::now().as_second() + TOKEN_LIFE_SECONDS;
        for buyer in self.first_buyer..self.first_buyer + count {
            let subject = write_buyer(buyer, &mut TextBuffer::default()).to_text();
            let claims = serde_json::json!({ "sub": subject, "aud": "hotrow", "exp": expiry });
            self.tokens.push(jsonwebtoken::encode(&header, &claims, &key)?);
        }
        Ok(())
    }

    fn click(&self, mut number: u64) -> Click {
        loop {
            let buyer = self.first_buyer + number;
            // Rotated, so that these draws are independent of the buyer's name.
            let mut random = SmallRng::seed_from_u64(buyer.rotate_left(32));
            if number > 0 && random.random_bool(self.repeat_share) {
                number -= random.random_range(1..=number.min(REPEAT_DISTANCE_MAX));
                continue;
            }
            let item = match self.popularity {
                Popularity::Uniform => random.random_range(0..self.items.count),
                Popularity::Zipf(ranks) => random.sample(ranks) as u32 - 1,
                Popularity::Sweep => (number % u64::from(self.items.count)) as u32,
            };
            return Click { buyer, item };
        }
    }
}

impl RequestSource for OrderRequests<'_> {
    fn write(&self, request: &mut RequestBuffer) -> Click {
        let click = self.click(self.sent.fetch_add(1, Relaxed));
        write_orders_path(self.items, click.item, request.start("POST"));
        let credential = if self.tokens.is_empty() {
            request.body.push(r#"{"buyer":""#);
            write_buyer(click.buyer, &mut request.body);
            if !self.items.variants.is_empty() {
                let size =
                    SmallRng::seed_from_u64(click.buyer.rotate_left(16)).random_range(0..self.items.variants.len());
                request.body.push(r#"","variant":""#).number(size as u64);
            }
            request.body.push(r#"","quantity":1}"#);
            Some(self.api_key)
        } else {
            request.body.push(r#"{"quantity":1}"#);
            self.tokens.get((click.buyer - self.first_buyer) as usize).map(String::as_str)
        };
        let headers = request.headers(credential).push("idempotency-key: ");
        write_key(click.buyer, headers).push("\r\n");
        click
    }

    fn read(&self, click: Click, answer: &HttpAnswer, tally: &mut LoadTally) -> Result<()> {
        if count(answer, tally) {
            tally.acknowledged.push(acknowledged_order(click, answer.string_after(&ID))?);
        }
        Ok(())
    }
}

/// Orders that raise a flag at the first refusal, which can then end the phase.
pub struct UntilRefused<'a> {
    pub orders: OrderRequests<'a>,
    pub refused: &'a AtomicBool,
}

impl RequestSource for UntilRefused<'_> {
    fn write(&self, request: &mut RequestBuffer) -> Click {
        self.orders.write(request)
    }

    fn read(&self, click: Click, answer: &HttpAnswer, tally: &mut LoadTally) -> Result<()> {
        if answer.status == 409 {
            self.refused.store(true, Relaxed);
        }
        self.orders.read(click, answer, tally)
    }
}

/// Many orders to a request. Each request is for one item, and the items take turns.
pub struct Batches<'a>(pub OrderRequests<'a>);

impl Batches<'_> {
    pub const SIZE: u64 = 1000;
}

impl RequestSource for Batches<'_> {
    fn write(&self, request: &mut RequestBuffer) -> Click {
        let sent = self.0.sent.fetch_add(Self::SIZE, Relaxed);
        let first = self.0.first_buyer + sent;
        let item = (sent / Self::SIZE % u64::from(self.0.items.count)) as u32;
        request.start("POST").push("/v1/order-batches");
        request.headers(Some(self.0.api_key));
        let body = request.body.push(r#"{"orders":["#);
        for buyer in first..first + Self::SIZE {
            if buyer != first {
                body.push(",");
            }
            body.push(r#"{"item":""#);
            self.0.items.write_id(item, body);
            body.push(r#"","buyer":""#);
            write_buyer(buyer, body);
            body.push(r#"","quantity":1,"key":""#);
            write_key(buyer, body);
            body.push(r#""}"#);
        }
        body.push("]}");
        Click { buyer: first, item }
    }

    fn read(&self, first: Click, answer: &HttpAnswer, tally: &mut LoadTally) -> Result<()> {
        #[derive(Deserialize)]
        struct BulkAnswer<'a> {
            #[serde(borrow)]
            results: Vec<BulkEntry<'a>>,
        }
        #[derive(Deserialize)]
        struct BulkEntry<'a> {
            status: u16,
            #[serde(borrow, alias = "problem")]
            order: BulkDetail<'a>,
        }
        #[derive(Deserialize)]
        struct BulkDetail<'a> {
            id: Option<&'a str>,
            code: Option<&'a str>,
        }

        if answer.status != 200 {
            for _ in 0..Self::SIZE {
                count(answer, tally);
            }
            return Ok(());
        }
        let BulkAnswer { results } = serde_json::from_slice(answer.body).context("could not read a batch's results")?;
        for (buyer, entry) in (first.buyer..).zip(results) {
            if let Some(code) = entry.order.code {
                tally.outcomes.add_problem(entry.status, code);
            } else {
                tally.outcomes.accepted += 1;
                tally.acknowledged.push(acknowledged_order(Click { buyer, ..first }, entry.order.id)?);
            }
        }
        Ok(())
    }

    fn attempts_per_request(&self) -> u64 {
        Self::SIZE
    }
}

/// One action, such as `confirm`, on each order in turn. There must be at least one.
pub struct Changes<'a> {
    pub items: &'a ItemSet,
    pub api_key: &'a str,
    pub orders: &'a [AcknowledgedOrder],
    pub action: &'a str,
    pub body: &'a str,
    pub sent: AtomicUsize,
}

impl RequestSource for Changes<'_> {
    fn write(&self, request: &mut RequestBuffer) -> Click {
        let AcknowledgedOrder { click, order } = self.orders[self.sent.fetch_add(1, Relaxed) % self.orders.len()];
        let path = write_orders_path(self.items, click.item, request.start("POST"));
        path.push("/").number(order).push("/").push(self.action);
        request.headers(Some(self.api_key));
        request.body.push(self.body);
        click
    }
}

/// Creates each item in turn.
pub struct Creations<'a> {
    items: &'a ItemSet,
    admin_key: &'a str,
    /// A JSON object without its opening brace, so that the id can go first.
    other_fields: String,
    sent: AtomicU64,
}

impl<'a> Creations<'a> {
    pub fn new(items: &'a ItemSet, admin_key: &'a str) -> Result<Self> {
        let other_fields = serde_json::to_string(items)?.split_off(1);
        Ok(Self { items, admin_key, other_fields, sent: 0.into() })
    }
}

impl RequestSource for Creations<'_> {
    fn write(&self, request: &mut RequestBuffer) -> Click {
        request.start("POST").push("/v1/items");
        request.headers(Some(self.admin_key));
        let item = self.sent.fetch_add(1, Relaxed) as u32;
        request.body.push(r#"{"id":""#);
        self.items.write_id(item, &mut request.body);
        request.body.push("\",").push(&self.other_fields);
        Click::default()
    }
}

/// Gets one path, with no credential.
pub struct PathReads(pub String);

impl RequestSource for PathReads {
    fn write(&self, request: &mut RequestBuffer) -> Click {
        request.start("GET").push(&self.0);
        request.headers(None);
        Click::default()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_repeat_click_is_the_same_request_byte_for_byte() {
        let items = ItemSet { count: 100, ..ItemSet::one("item", 1) };
        let mut orders = OrderRequests::new(&items, "key");
        orders.repeat_share = 0.2;
        orders.first_buyer = 7;
        let mut request = RequestBuffer::new("host");
        let mut clicks = HashSet::new();
        let mut texts = HashSet::new();
        for _ in 0..10_000 {
            let new_buyer = clicks.insert(orders.write(&mut request).buyer);
            assert_eq!(texts.insert(request.finish().to_vec()), new_buyer);
        }
        assert!((7_800..8_200).contains(&clicks.len()), "{} first clicks", clicks.len());
    }
}
