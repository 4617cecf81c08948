//! A page of orders must cost PostgreSQL about a page of work, also for a hot item that is newer than the
//! table's statistics. Those take it for a small item, whose orders are cheap to fetch and sort.

use serde_json::Value;
use tokio_postgres::SimpleQueryMessage;

use crate::support::{Engine, Session, Shop};

const PAGE: i64 = 1000;
/// Items with lower and higher numbers have orders too.
const HOT_ITEM: i64 = 500;
const HOT_ORDERS: i64 = 30 * PAGE;
const SMALL_ITEM_ORDERS: i64 = 20;
const ROWS_MAX: i64 = PAGE + PAGE / 10;
/// One for each row, since the small items' rows lie scattered, and some for the index.
const BUFFERS_MAX: i64 = ROWS_MAX + 100;

const ORDERS: &str = include_str!("../../sql/postgres/orders.sql");
const COUNT: &str = include_str!("../../sql/postgres/count_orders.sql");
const MATCHING: &str = include_str!("../../sql/common/matching_orders.sql");
const OF_BUYER: &str = include_str!("../../sql/common/orders_of_buyer.sql");
const OF_ITEMS: &str = include_str!("../../sql/postgres/orders_of_items.sql");
const SUMMARIES: &str = include_str!("../../sql/postgres/order_summaries.sql");
const HASHES: &str = include_str!("../../sql/postgres/buyer_hashes.sql");
const DUE: &str = include_str!("../../sql/postgres/due_holds.sql");
const DUE_TYPES: &str = "bigint, bigint, bigint, bigint, bigint, bigint[], bigint";
const NTH_DUE: &str = include_str!("../../sql/common/nth_due_hold.sql");

/// Forms that give the same pages slowly: the portable ones, and ones that hide their values from the
/// planner but still bound the item on both sides.
const SLOW_ORDERS: [&str; 2] = [
    include_str!("../../sql/common/orders.sql"),
    "SELECT * FROM hotrow_orders
     WHERE (item, id) > ((SELECT $1), (SELECT $2)) AND item <= (SELECT $1)
     ORDER BY item, id LIMIT $3",
];
const SLOW_COUNTS: [&str; 2] = [
    include_str!("../../sql/common/count_orders.sql"),
    "SELECT count(*), max(id) FROM (
         SELECT id FROM hotrow_orders
         WHERE (item, id) > ((SELECT $1), (SELECT $2)) AND item <= (SELECT $1)
         ORDER BY item, id LIMIT $3
     ) page",
];

/// A statement's parameters.
#[derive(Debug)]
struct PageRequest {
    types: &'static str,
    values: String,
}

impl PageRequest {
    fn after(after: i64) -> Self {
        Self { types: "bigint, bigint, bigint", values: format!("{HOT_ITEM}, {after}, {PAGE}") }
    }
}

#[derive(Debug)]
struct PageCost {
    rows: i64,
    buffers: i64,
}

impl PageCost {
    fn is_within_bounds(&self) -> bool {
        self.rows <= ROWS_MAX && self.buffers <= BUFFERS_MAX
    }
}

#[tokio::test]
async fn postgres_pages_through_an_item_that_its_statistics_have_never_seen() {
    let shop = Shop::on(Engine::Postgres).await;
    shop.stores().await;
    let mut session = shop.normal.session().await;
    session.run("ALTER TABLE hotrow_orders SET (autovacuum_enabled = off)").await;
    let small_items: Vec<_> = (1..=2 * HOT_ITEM).filter(|item| *item != HOT_ITEM).collect();
    insert_orders(&mut session, &small_items, SMALL_ITEM_ORDERS).await;
    session.run("ANALYZE hotrow_orders").await;
    insert_orders(&mut session, &[HOT_ITEM], HOT_ORDERS).await;

    // The first page, one in the middle, the last, which is half full, and the empty one after it.
    for after in [0, HOT_ORDERS / 2, HOT_ORDERS - PAGE / 2, HOT_ORDERS] {
        for (statement, _, request) in cases(after) {
            let cost = measure(&mut session, statement, &request).await;
            assert!(cost.is_within_bounds(), "{cost:?} for {request:?} of\n{statement}");
            assert!(cost.rows >= PAGE.min(HOT_ORDERS - after), "{cost:?} misses rows that {request:?} returns");
        }
    }

    for (statement, types, values) in [
        (MATCHING, "bigint, bigint, bigint, text, text, bigint", format!("{HOT_ITEM}, 0, {PAGE}, 'refunded', NULL, 9")),
        (OF_BUYER, "bigint, bigint, bigint", format!("{HOT_ITEM}, 7, {PAGE}")),
        (OF_ITEMS, "bigint, bigint, bigint", format!("{HOT_ITEM}, {HOT_ITEM}, {PAGE}")),
        (SUMMARIES, "bigint, bigint, bigint", format!("{HOT_ITEM}, 0, {PAGE}")),
        (HASHES, "bigint, bigint, bigint", format!("{HOT_ITEM}, 0, {PAGE}")),
        (DUE, DUE_TYPES, format!("0, 0, 9, 0, {HOT_ITEM}, '{{}}', {PAGE}")),
        (DUE, DUE_TYPES, format!("1, {PAGE}, 1, {}, NULL, '{{{HOT_ITEM}}}', 9", 2 * PAGE)),
        (NTH_DUE, "bigint, bigint, bigint, bigint", format!("1, {PAGE}, 9, {PAGE}")),
    ] {
        let cost = measure(&mut session, statement, &PageRequest { types, values }).await;
        assert!(cost.is_within_bounds() && cost.rows >= PAGE, "{cost:?} for\n{statement}");
    }

    // The bounds mean something only while this data leads the planner astray.
    for (_, slow_forms, request) in cases(0) {
        for slow_form in slow_forms {
            let cost = measure(&mut session, slow_form, &request).await;
            assert!(!cost.is_within_bounds(), "only {cost:?} for {request:?} of\n{slow_form}");
        }
    }
}

#[tokio::test]
async fn postgres_finds_orders_without_a_scan_whatever_its_statistics() {
    let shop = Shop::on(Engine::Postgres).await;
    shop.stores().await;
    let page = "bigint, bigint, bigint";
    let by_reference = (include_str!("../../sql/common/find_reference.sql"), "text, bigint, bigint", "'pay', 0, 9");
    let in_normal = vec![
        (include_str!("../../sql/common/find_order.sql"), "bigint", "39000"),
        (include_str!("../../sql/postgres/find_buyer.sql"), page, "7, 0, 9"),
        by_reference,
    ];
    let in_hot = vec![
        (include_str!("../../sql/postgres/probe_order.sql"), "bigint", "39000"),
        (include_str!("../../sql/postgres/probe_buyer.sql"), page, "15000, 0, 9"),
        by_reference,
    ];
    // Ten items. The later half of the orders has one buyer and one reference.
    let fill = "ALTER TABLE hotrow_orders SET (autovacuum_enabled = off);
        INSERT INTO hotrow_items SELECT n, n, 0, 0, 0, 0, 0, 'active', 0, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0
        FROM generate_series(0, 9) n;
        INSERT INTO hotrow_orders
            (item, id, buyer, buyer_hash, slot, idempotency_key, quantity, created_at, status, revision, updated_at, placed_reference)
        SELECT n % 10, n, 'b', CASE WHEN n > 20000 THEN 7 ELSE n END, n, 'k', 1, 0, 'confirmed', 0, 0, CASE WHEN n > 20000 THEN 'pay' END
        FROM generate_series(10, 40000) n";
    for (store, searches) in [(&shop.normal, in_normal), (&shop.hot, in_hot)] {
        let mut session = store.session().await;
        for change in [fill, "ANALYZE hotrow_items, hotrow_orders"] {
            session.run(change).await;
            for (statement, types, values) in &searches {
                let cost = measure(&mut session, statement, &PageRequest { types, values: (*values).into() }).await;
                assert!(cost.rows < 50 && (1..100).contains(&cost.buffers), "{cost:?} for\n{statement}");
            }
        }
    }
}

/// Each statement, with its slow forms and a request for the page after this id.
fn cases(after: i64) -> [(&'static str, [&'static str; 2], PageRequest); 2] {
    [(ORDERS, SLOW_ORDERS, PageRequest::after(after)), (COUNT, SLOW_COUNTS, PageRequest::after(after))]
}

/// Gives each item this many orders, with ids from 1. The items' rows mix, as they do in a shop. The hot item's
/// orders are holds, and every other one is of the buyer with the hash 7.
async fn insert_orders(session: &mut Session, items: &[i64], orders: i64) {
    let insert = format!(
        "INSERT INTO hotrow_orders
             (item, id, buyer, buyer_hash, slot, idempotency_key, quantity, created_at, status, expires_at, revision, updated_at)
         SELECT item, id, md5(id::text),
                CASE WHEN item = {HOT_ITEM} AND id % 2 = 0 THEN 7 ELSE hashint8(id)::bigint * 100000 + id END, hashint8(id)::bigint * 100000 + id,
                'k', 1, 0, CASE WHEN item = {HOT_ITEM} THEN 'reserved' ELSE 'confirmed' END, 1, 0, 0
         FROM unnest(ARRAY{items:?}) item, generate_series(1, {orders}) id
         ORDER BY id, item"
    );
    session.run(&insert).await;
}

/// The statement is planned for its values, as it is when hotrow sends it.
async fn measure(session: &mut Session, statement: &str, request: &PageRequest) -> PageCost {
    let PageRequest { types, values } = request;
    session.run(&format!("DEALLOCATE ALL; PREPARE page ({types}) AS {statement}")).await;
    let Session::Postgres(client) = session else { panic!("only PostgreSQL explains a plan this way") };
    let explain = format!("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) EXECUTE page ({values})");
    let messages = client.simple_query(&explain).await.unwrap();
    let json = messages.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0),
        _ => None,
    });
    let explanation: Value = serde_json::from_str(json.unwrap()).unwrap();
    let plan = &explanation[0]["Plan"];
    // A node's buffers include those of the nodes under it.
    let buffers = plan["Shared Hit Blocks"].as_i64().unwrap() + plan["Shared Read Blocks"].as_i64().unwrap();
    PageCost { rows: rows_read(plan), buffers }
}

/// The rows that the plan's scans took from the table, whether they kept them or not.
fn rows_read(node: &Value) -> i64 {
    let mut rows = 0;
    if node["Relation Name"] == "hotrow_orders" {
        let kept = node["Actual Rows"].as_f64().unwrap();
        let dropped: f64 = ["Rows Removed by Filter", "Rows Removed by Index Recheck"]
            .iter()
            .filter_map(|field| node[field].as_f64())
            .sum();
        rows = ((kept + dropped) * node["Actual Loops"].as_f64().unwrap()) as i64;
    }
    let children = node["Plans"].as_array().into_iter().flatten();
    rows + children.map(rows_read).sum::<i64>()
}
