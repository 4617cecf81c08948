//! A statement's work must not grow with its tables.

use crate::support::{Database, Engine, Shop};

/// 20,000 items with a variant each, as many orders and adjustments of the first, and as many ledger rows of the
/// second. Half of the orders are one buyer's, whose hash is 0.
async fn full_store(shop: &Shop) -> &Database {
    shop.stores().await;
    let numbers = "(SELECT a.n + 10 * b.n + 100 * c.n + 1000 * d.n + 10000 * e.n + 1 AS n FROM digits a, digits b, digits c, digits d, digits e WHERE e.n < 2) numbers";
    let statements = [
        "CREATE TABLE digits (n INTEGER)".to_owned(),
        "INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)".into(),
        format!(
            "INSERT INTO hotrow_items (number, id, first_stock, available, reserved, sold, version, placement, epoch, rules_revision, is_public, challenge, kind)
             SELECT n, concat('i', n), 9, 9, 9, 9, 0, 'active', 0, 0, 0, 0, 'shared' FROM {numbers}"
        ),
        format!(
            "INSERT INTO hotrow_orders (item, id, buyer, buyer_hash, slot, idempotency_key, quantity, created_at, status, expires_at, revision, updated_at)
             SELECT 1, n, CASE WHEN n > 10000 THEN 'guest' ELSE concat('b', n) END, CASE WHEN n > 10000 THEN 0 ELSE n END,
                    CASE WHEN n > 10000 THEN (n - 10001) * 65536 ELSE 0 END, 'k', 1, 0, 'reserved', n, 0, 0 FROM {numbers}"
        ),
        format!("INSERT INTO hotrow_details (item) SELECT n FROM {numbers}"),
        format!("INSERT INTO hotrow_ledger SELECT 2, n, 0, 0, 0, 0, '[]', '[]' FROM {numbers}"),
        format!("INSERT INTO hotrow_adjustments SELECT 1, concat('k', n), 1, NULL, NULL, n, NULL, NULL FROM {numbers}"),
        format!("INSERT INTO hotrow_variants SELECT n, 0, 'only', 9, 9, 9, 9, NULL, NULL FROM {numbers}"),
        format!("INSERT INTO hotrow_standings SELECT 1, CASE WHEN n = 1 THEN 'guest' ELSE concat('b', n) END, 1, 0 FROM {numbers}"),
    ];
    for statement in statements {
        shop.normal.run(&statement).await;
    }
    &shop.normal
}

/// The statements that requests and sweeps run, with their parameters written in.
fn statements(dialect: &str) -> Vec<String> {
    let cases: [(&str, &[&str]); 25] = [
        ("read", &[r#"'[[0,"i1",1]]'"#, r#"'[[0,"i1",[[7,65536],[0,655360]]]]'"#, r#"'[[0,"i1",[[7]]]]'"#]),
        (
            "commit",
            &[
                "1",
                "1",
                "5",
                "9",
                r#"'[[1,0,9000000000000000,0,0,0,0,0,"[]",2]]'"#,
                r#"'[[1,null,null,0,"confirmed",null,[[99998,0,"guest","new",1,6553600000],[99999,8,"b8","k"]]]]'"#,
                r#"'[[1,7,"confirmed",1,0]]'"#,
                "'[[1,0,-2,0,2]]'",
                r#"'[[1,"guest",1,0,5]]'"#,
                "'[]'",
                r#"'[[1,null,null,null,null,null,null,0,0,0,null,null,"[[0,7,9,9,9,9,5,null]]"]]'"#,
                "'[[1,7]]'",
            ],
        ),
        ("erase", &["1", "0", "0", "0", "'[]'", "'b9'", "1", "0", "1", r#"'[[1,9,0,77777,"erased"]]'"#]),
        ("transition", &["'[[1]]'", "'active'", "0", "NULL", "'active'", "0", "NULL", "NULL", "NULL"]),
        ("orders", &["1", "15000", "10"]),
        ("order_summaries", &["1", "15000", "10"]),
        ("matching_orders", &["1", "15000", "15050", "'refunded'", "'guest'", "10"]),
        ("orders_of_buyer", &["1", "0", "10"]),
        ("find_order", &["15000"]),
        ("find_buyer", &["0", "15000", "10"]),
        ("find_reference", &["'pay-1'", "0", "10"]),
        ("buyer_hashes", &["1", "15000", "10"]),
        ("orders_of_items", &["0", "5", "10"]),
        ("adjustments_by_key", &["1", r#"'[["k7"],["k9000"]]'"#]),
        ("adjustments_by_time", &["1", "15000", "'k'", "10"]),
        ("item_ids", &["'i7'", "10", "''"]),
        ("deleted_items", &["10"]),
        ("strays", &["15000", "10"]),
        ("try_lock", &["'[[1],[9000]]'"]),
        ("copied_items", &["10"]),
        ("ledger", &["2", "15000", "15010"]),
        ("due_holds", &["15000", "0", "20000", "0", "NULL", "'[[2]]'", "10"]),
        ("due_holds", &["15000", "0", "15050", "0", "NULL", "'[[1]]'", "10"]),
        ("nth_due_hold", &["15000", "0", "20000", "50"]),
        ("moving_items", &["10"]),
    ];
    cases.map(|(name, params)| statement(dialect, name, params)).into()
}

fn statement(dialect: &str, name: &str, params: &[&str]) -> String {
    let file = |folder| std::fs::read_to_string(format!("{}/sql/{folder}/{name}.sql", env!("CARGO_MANIFEST_DIR")));
    let text = file(dialect).or_else(|_| file("common")).unwrap();
    let sql = text.lines().filter(|line| !line.starts_with("--")).collect::<Vec<_>>().join("\n");
    // Backwards, so that $1 does not match the start of $10.
    params.iter().enumerate().rfold(sql, |sql, (index, param)| sql.replace(&format!("${}", index + 1), param))
}

mod mysql {
    use mysql_async::prelude::Queryable;

    use super::*;

    #[tokio::test]
    async fn no_statement_reads_more_than_its_own_rows() {
        let shop = Shop::on(Engine::Mysql).await;
        let mut connection = mysql_async::Conn::from_url(&full_store(&shop).await.url).await.unwrap();
        for sql in statements("mysql") {
            let mut rows_read = [0, 0];
            for (sum, then) in rows_read.iter_mut().zip([&*sql, "DO 0"]) {
                let counters: Vec<(String, u64)> =
                    connection.query("SHOW SESSION STATUS LIKE 'Handler_read%'").await.unwrap();
                *sum = counters.iter().map(|(_, count)| count).sum();
                connection.query_drop(then).await.unwrap();
            }
            assert!((1..2000).contains(&(rows_read[1] - rows_read[0])), "{rows_read:?} around {sql}");
        }
    }
}

#[tokio::test]
async fn sqlite_scans_no_table() {
    let shop = Shop::on(Engine::Sqlite).await;
    let connection = rusqlite::Connection::open(full_store(&shop).await.url.trim_start_matches("sqlite://")).unwrap();
    for sql in statements("sqlite").join(";").split(';') {
        let mut statement = connection.prepare(sql).unwrap();
        statement.query_map([], |_| Ok(())).unwrap().for_each(Result::unwrap);
        let steps = statement.get_status(rusqlite::StatementStatus::VmStep);
        assert!((1..2000).contains(&steps), "{steps} steps for {sql}");
    }
}

/// A plan that is cached while the tables are empty must still be right when they are full.
#[tokio::test(flavor = "multi_thread")]
async fn postgres_plans_stay_index_lookups_as_the_tables_grow() {
    let (shop, api) = Shop::open(Engine::Postgres).await;
    api.create(serde_json::json!({"id": "a", "variants": [{"id": "only", "stock": 1_000_000}]})).await;
    drop(api);
    let mut session = shop.normal.session().await;
    // Follows order n - 1 with a later order of the buyer `guest` and, if n is odd, a repeat of their first.
    // Then places one more through the form for several batches.
    let lookups = |n: i64| {
        let orders = 1 + n % 2;
        format!(
            "SELECT count(*) FROM hotrow_items i, hotrow_clock c, LATERAL hotrow_commit(1, {orders} - 1, {n} - 1, {n} - 1,
                 i.number, 0, c.now + 9000000, -2, 2, 0, 0, 0, 'x', {orders}, NULL, i.number, NULL, NULL, 0, 'reserved', 0,
                 '{{}}', ('{{{n},999}}'::bigint[])[:{orders}], ('{{7,7}}'::bigint[])[:{orders}], ('{{guest,guest}}'::text[])[:{orders}],
                 ('{{k{n},k}}'::text[])[:{orders}], '{{}}', ARRAY[{n} * 65536], '{{}}', '{{}}',
                 ARRAY[i.number], '{{{n}}}', '{{confirmed}}', '{{1}}', '{{0}}', '{{}}', '{{}}', '{{}}',
                 ARRAY[i.number], '{{0}}', '{{-1}}', '{{1}}', '{{0}}', '{{}}',
                 format('[[%s,\"guest\",1,0,1000]]', i.number), '[]', '[]') WHERE i.id = 'a';
             SELECT count(*) FROM hotrow_items i, hotrow_clock c, LATERAL hotrow_commit(0, 0, NULL, NULL,
                 ARRAY[i.number], '{{0}}', ARRAY[c.now + 9000000], '{{-1}}', '{{0}}', '{{1}}', '{{0}}', '{{0}}', '{{x}}', '{{1}}', '{{}}',
                 ARRAY[i.number], '{{}}', '{{}}', '{{0}}', '{{confirmed}}', '{{}}',
                 '{{1}}', '{{-{n}}}', '{{-{n}}}', '{{shared{n}}}', '{{k}}', '{{}}', '{{}}', '{{}}', '{{}}',
                 '{{}}', '{{}}', '{{}}', '{{}}', '{{}}', '{{}}', '{{}}', '{{}}',
                 ARRAY[i.number], '{{0}}', '{{-1}}', '{{0}}', '{{1}}', '{{}}', '[]', '[]', '[]') WHERE i.id = 'a';
             SELECT count(*) FROM hotrow_read('{{1}}', '{{a}}', '{{1}}', '{{1}}', '{{a}}', '{{1}}', '{{7}}', ARRAY[{n} * 65536], '{{1}}', '{{a}}', '{{1}}', '{{{n}}}')"
        )
    };
    let insert = |rows: &str| {
        format!(
            "INSERT INTO hotrow_orders (item, id, buyer, buyer_hash, slot, idempotency_key, quantity, created_at, status, revision, updated_at)
             SELECT number, sent.*, 'k', 1, 0, 'confirmed', 0, 0 FROM hotrow_items, ({rows}) sent"
        )
    };
    session.run(&insert("SELECT 0, 'guest', 7, 0")).await;
    session.run("VACUUM ANALYZE hotrow_items, hotrow_details, hotrow_variants, hotrow_orders, hotrow_standings, hotrow_ledger").await;
    for table in ["items", "variants", "orders", "standings"] {
        session.run(&format!("ALTER TABLE hotrow_{table} SET (autovacuum_enabled = off)")).await;
    }
    for n in 1..10 {
        session.run(&lookups(n)).await;
    }
    session.run(&insert("SELECT n, 'other' || n, n, 0 FROM generate_series(1000, 25000) n")).await;
    session.run(&insert("SELECT n, 'guest', 7, n * 65536::bigint FROM generate_series(25001, 50000) n")).await;
    session.run(
        "INSERT INTO hotrow_standings SELECT item, buyer, 1, 0 FROM hotrow_orders WHERE buyer <> 'guest';
         INSERT INTO hotrow_items SELECT n, 'other' || n, 0, 0, 0, 0, 0, 'active', 0, NULL, NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0
         FROM generate_series(1, 20000) n;
         INSERT INTO hotrow_variants SELECT generate_series(1, 20000), 0, 'only', 0, 0, 0, 0;
         INSERT INTO hotrow_details SELECT generate_series(1, 20000)",
    ).await;

    let pages = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relnamespace = current_schema()::regnamespace";
    for (n, limit) in [(10, "1000"), (11, "NULL")] {
        session.run(&format!("BEGIN; UPDATE hotrow_items SET per_buyer_limit = {limit} WHERE id = 'a'")).await;
        let before = session.number(pages).await;
        session.run(&lookups(n)).await;
        let touched = session.number(pages).await - before;
        assert!((1..150).contains(&touched), "two commits and a read touched {touched} pages");
        session.run("COMMIT").await;
    }
}
