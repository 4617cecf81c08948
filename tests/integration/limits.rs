//! Past each limit the refusal is clear, memory stays bounded, and the sale goes on.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{API_KEY, Client, Engine, Instance, Shop, assert_mentions, eventually, tally};

const MIB: usize = 1 << 20;
const MEMORY_CAP_MIB: usize = 640;

/// An instance that sells `a`, and dies if it takes more memory than the cap.
async fn capped(engine: Engine, config: &str, open_files: usize) -> (Shop, Instance) {
    rlimit::increase_nofile_limit(8192).unwrap();
    let shop = Shop::on(engine).await;
    shop.configure(config);
    let limits = format!("ulimit -d {} && ulimit -n {open_files}", MEMORY_CAP_MIB * 1024);
    let script = format!(r#"{limits} && exec "$0" serve --listen 127.0.0.1:0"#);
    let mut command = shop.command("sh");
    // Address space counts towards the cap, so the allocator and the threads must not reserve much of it.
    command.envs([("MIMALLOC_ARENA_RESERVE", "32MiB"), ("TOKIO_WORKER_THREADS", "2")]);
    let api = Instance::start(command.args(["-c", &script, env!("CARGO_BIN_EXE_hotrow")])).await;
    api.create(json!({"id": "a", "stock": 1000})).await;
    (shop, api)
}

fn post(path: &str, headers: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nhost: shop\r\nauthorization: Bearer {API_KEY}\r\nidempotency-key: k\r\n{headers}\r\n\r\n"
    )
}

async fn begin(api: &Client, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut socket = TcpStream::connect(api.address).await.unwrap();
    socket.write_all(bytes.as_ref()).await.unwrap();
    socket
}

/// The next bytes, or nothing if the server has closed the connection.
async fn hear(socket: &mut TcpStream) -> Vec<u8> {
    let mut bytes = vec![0; 4096];
    let read = tokio::time::timeout(Duration::from_secs(30), socket.read(&mut bytes)).await.expect("no answer");
    bytes.truncate(read.unwrap_or(0));
    bytes
}

async fn answer(socket: &mut TcpStream) -> String {
    String::from_utf8(hear(socket).await).unwrap()
}

#[tokio::test]
async fn an_oversized_request_is_refused_before_it_has_arrived() {
    let (_shop, api) = capped(Engine::Sqlite, "", 1024).await;
    for (path, limit) in [("/v1/items/a/orders", 8192), ("/v1/order-batches", 8 * MIB)] {
        let mut socket = begin(&api, post(path, &format!("content-length: {}", limit + 1))).await;
        assert_mentions(&answer(&mut socket).await, &["413", "too_large", &limit.to_string()]);
    }
    let endless = post("/v1/items/a/orders", "transfer-encoding: chunked") + "ffffff\r\n" + &" ".repeat(8193);
    assert_mentions(&answer(&mut begin(&api, endless).await).await, &["413", "too_large"]);
    api.post("/v1/items", json!({"id": "b", "stock": 1, "title": " ".repeat(128 * 1024)})).await.expect("too_large");
    api.post("/v1/order-batches", json!({"orders": vec![json!({}); 1001]})).await.expect("too_large");

    let unending = format!("GET /healthz HTTP/1.1\r\ncookie: {}", "c".repeat(32 * 1024));
    for head in [unending, post("/v1/items/a/orders", &["a: b"; 101].join("\r\n"))] {
        assert_mentions(&answer(&mut begin(&api, head).await).await, &["431"]);
    }
    let http2 = Client::new(api.address, true);
    let cookie = "c".repeat(33 * 1024);
    assert_eq!(http2.send("GET", "/healthz", &[("cookie", &cookie)], "").await.status, 431);
    api.send("GET", "/healthz", &[("cookie", &cookie[..30 * 1024])], "").await.expect("200");
    api.buy("a", "ann").await.expect("201");
}

const HEALTH_CHECK: &str = "GET /healthz HTTP/1.1\r\nhost: shop\r\n\r\n";

/// The heads of requests that are answered without a look at their body, each with its status.
fn answered_early(headers: &str) -> [(String, &'static str); 6] {
    [
        (post("/v1/items/%FF/orders", headers), "HTTP/1.1 400"),
        (post("/v1/items/a/orders", headers).replace(API_KEY, "wrong"), "HTTP/1.1 401"),
        (post("/v1/items", headers), "HTTP/1.1 403"),
        (post("/v2/items", headers), "HTTP/1.1 404"),
        (post("/healthz", headers), "HTTP/1.1 405"),
        (post("/healthz", headers).replace("POST", "GET"), "HTTP/1.1 200"),
    ]
}

#[tokio::test]
async fn a_connection_outlives_an_answer_that_comes_before_a_short_body() {
    let (_shop, api) = capped(Engine::Sqlite, "", 1024).await;
    let body = " ".repeat(9000);
    let length = format!("content-length: {}", body.len());
    let too_large = (post("/v1/items/a/orders", &length), "HTTP/1.1 413");
    let mut socket = begin(&api, "").await;
    for (head, status) in answered_early(&length).into_iter().chain([too_large]) {
        socket.write_all(head.as_bytes()).await.unwrap();
        let early = answer(&mut socket).await;
        assert!(early.starts_with(status) && !early.contains("connection: close"), "{head}{early}");
        socket.write_all(body.as_bytes()).await.unwrap();
    }
    // hyper cannot tell that a chunked body has ended, so this must not pass for an unread one.
    let chunked = post("/v1/items/a/orders", "transfer-encoding: chunked") + "f\r\n{\"buyer\":\"ann\"}\r\n0\r\n\r\n";
    socket.write_all(chunked.as_bytes()).await.unwrap();
    assert_mentions(&answer(&mut socket).await, &["HTTP/1.1 201"]);
    socket.write_all(HEALTH_CHECK.as_bytes()).await.unwrap();
    assert_mentions(&answer(&mut socket).await, &["HTTP/1.1 200"]);
}

#[tokio::test]
async fn an_answer_before_any_other_body_announces_the_close_and_lets_the_client_finish() {
    let (_shop, api) = capped(Engine::Sqlite, "", 1024).await;
    // More than the sockets' buffers hold, so it can be sent only if the server reads it.
    let long_body = " ".repeat(8 * MIB + 1);
    let long = format!("content-length: {}", long_body.len());
    let cases = [
        (long.as_str(), long_body.as_str()),
        ("transfer-encoding: chunked", "2\r\n{}\r\n0\r\n\r\n"),
        ("expect: 100-continue\r\ncontent-length: 2", "{}"),
    ];
    let check = async |head: &str, status: &str, body: &str| {
        let mut socket = begin(&api, head).await;
        assert_mentions(&answer(&mut socket).await, &[status, "connection: close\r\n"]);
        socket.write_all(body.as_bytes()).await.unwrap();
        assert_eq!(hear(&mut socket).await, b"", "{head}");
    };
    for (headers, body) in cases {
        for (head, status) in answered_early(headers) {
            check(&head, status, body).await;
        }
    }
    check(&post("/v1/order-batches", &long), "HTTP/1.1 413", &long_body).await;
    let malformed = post("/v1/items/a/orders", "transfer-encoding: chunked") + "no size\r\n";
    check(&malformed, "HTTP/1.1 400", "").await;
    let old_client = post("/v2/items", &format!("connection: keep-alive\r\n{long}")).replace("HTTP/1.1", "HTTP/1.0");
    check(&old_client, "HTTP/1.0 404", &long_body).await;
}

#[tokio::test]
async fn http2_streams_past_the_limit_are_refused() {
    let (_shop, api) = capped(Engine::Sqlite, "", 1024).await;
    let frame = |kind: u8, flags: u8, stream: u32, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    };
    // Three types of frame, a flag and an error code, from RFC 9113.
    let headers = 1;
    let reset = 3;
    let settings = 4;
    let end_headers = 4;
    let refused_stream = 7_u32;
    // In HPACK: POST and http from the static table, then the path and the authorization as literals.
    let literal = |name: &[u8], value: &str| [name, &[value.len() as u8], value.as_bytes()].concat();
    let order = [literal(&[0x83, 0x86, 4], "/v1/items/a/orders"), literal(&[15, 8], &format!("Bearer {API_KEY}"))];
    let mut bytes = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(settings, 0, 0, &[])].concat();
    // No body follows, so every stream stays open.
    (0..=1024).for_each(|n| bytes.extend(frame(headers, end_headers, 2 * n + 1, &order.concat())));
    let mut socket = begin(&api, bytes).await;
    let mut heard = vec![];
    let refusal = frame(reset, 0, 2 * 1024 + 1, &refused_stream.to_be_bytes());
    while !heard.windows(refusal.len()).any(|part| part == refusal) {
        let more = hear(&mut socket).await;
        assert!(!more.is_empty(), "closed without refusing the stream");
        heard.extend(more);
    }
    api.buy("a", "ann").await.expect("201");
}

#[tokio::test]
async fn idle_and_slow_clients_give_way_when_connections_or_descriptors_run_out() {
    let crowd_out = async |config, open_files| {
        let (_shop, api) = capped(Engine::Sqlite, config, open_files).await;
        let mut idle_clients = vec![];
        for start in ["", "GET /healthz HTTP/1.1\r\nhost: sl", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"].repeat(40) {
            idle_clients.push(begin(&api, start).await);
        }
        assert_eq!(tally(&Client::new(api.address, false).crowd("a", "b", 20).await), "201: 20");
        for idle_client in &mut idle_clients[..2] {
            assert_eq!(hear(idle_client).await, b"");
        }
    };
    tokio::join!(crowd_out("[http]\nmax_connections = 50", 1024), crowd_out("", 100));
}

#[tokio::test]
async fn a_sale_goes_on_when_accept_itself_fails() {
    // Half of these are for clients, and the process has taken more than the other half.
    let (_shop, api) = capped(Engine::Postgres, "pool_size = 1", 20).await;
    let mut idle_clients = vec![];
    for _ in 0..20 {
        idle_clients.push(begin(&api, "").await);
    }
    eventually("accept fails", async || api.log().contains("could not accept")).await;
    Client::new(api.address, false).buy("a", "ann").await.expect("201");
}

#[tokio::test]
async fn a_stalled_body_and_an_idle_connection_are_timed_out() {
    let (_shop, api) = capped(Engine::Sqlite, "[http]\nidle_timeout = '1s'", 1024).await;
    let head =
        format!("POST /v1/items/a/orders HTTP/1.1\r\nauthorization: Bearer {API_KEY}\r\ncontent-length: 99\r\n\r\n{{");
    let mut stalled = begin(&api, head).await;
    let mut idle = begin(&api, "").await;
    api.buy("a", "ann").await.expect("201");
    assert_eq!(hear(&mut idle).await, b"");
    let timed_out = answer(&mut stalled).await;
    assert!(timed_out.starts_with("HTTP/1.1 408"));
    assert_mentions(&timed_out, &["connection: close"]);
}

#[tokio::test]
async fn full_lanes_and_a_full_store_refuse_while_the_rest_wait() {
    let config = "[queue]\nlane_depth = 100\nstore_depth = 400\nrequest_timeout = '60s'";
    let (shop, api) = capped(Engine::Postgres, config, 1024).await;
    let items = ["full0", "full1", "full2", "full3", "full4"];
    for id in items {
        api.create(json!({"id": id, "stock": 1000})).await;
        api.buy(id, "first").await.expect("201");
    }
    let lock = shop.normal.lock_items("full%").await;
    let flood = async |item: &str| {
        let orders: Vec<_> = (0..1000).map(|n| json!({"item": item, "buyer": n.to_string(), "key": "k"})).collect();
        api.post("/v1/order-batches", json!({"orders": orders})).await.expect("200")
    };
    let meanwhile = async {
        eventually("the store is full", async || api.metric("queued_requests").await >= 300.0).await;
        api.buy("a", "ann").await.expect("201");
        assert!(api.metric("queued_requests").await <= 400.0);
        drop(lock);
    };
    let answers = tokio::join!(join_all(items.map(flood)), meanwhile).0;
    for (answer, item) in answers.iter().zip(items) {
        let results = answer["results"].as_array().unwrap();
        let refused = results.iter().filter(|result| result["problem"]["code"] == "overloaded").count() as i64;
        assert_eq!(api.counts(item).await[2], 1 + 1000 - refused);
    }
    assert!(api.metric("orders_placed").await < 2500.0);
}

#[tokio::test]
async fn the_long_poll_past_the_limit_is_refused_and_the_others_are_served() {
    let (_shop, api) = capped(Engine::Sqlite, "", 4096).await;
    let poll = post("/v1/items/a/events?wait=60", "accept: */*").replace("POST", "GET");
    let mut polls = FuturesUnordered::new();
    for _ in 0..=2000 {
        let mut socket = begin(&api, &poll).await;
        polls.push(async move { answer(&mut socket).await });
    }
    assert_mentions(&polls.next().await.unwrap(), &["503", "overloaded", "2000 long polls", "retry-after"]);
    api.buy("a", "ann").await.expect("201");
    while let Some(answer) = polls.next().await {
        assert_mentions(&answer, &["order.confirmed"]);
    }
}

#[tokio::test]
async fn large_bulk_bodies_share_a_budget() {
    let (_shop, api) = capped(Engine::Sqlite, "", 1024).await;
    let head = post("/v1/order-batches", &format!("content-length: {}", 8 * MIB));
    let padding = vec![b'x'; 8 * MIB - 1];
    // Together they are more than the cap, and none is whole yet.
    let mut sockets = join_all((0..MEMORY_CAP_MIB / 8 + 10).map(async |_| {
        let mut socket = begin(&api, &head).await;
        socket.write_all(&padding).await.unwrap();
        socket
    }))
    .await;
    api.buy("a", "ann").await.expect("201");
    let oversized = post("/v1/order-batches", &format!("content-length: {}", 8 * MIB + 1));
    assert!(answer(&mut begin(&api, &oversized).await).await.contains("too_large"));
    let mut admitted = 0;
    for socket in &mut sockets {
        socket.write_all(b"x").await.unwrap();
        let answer = answer(socket).await;
        let was_read = answer.contains("must be a JSON object");
        assert!(was_read || answer.contains("overloaded"), "{answer}");
        admitted += usize::from(was_read);
    }
    assert_eq!(admitted, 16);
    api.fill("a", "b", 10).await;
}

#[tokio::test]
async fn a_flood_of_unknown_items_does_not_stop_a_sale() {
    let (_shop, api) = capped(Engine::Postgres, "", 1024).await;
    let flood = join_all((0..12).map(async |batch| {
        let order = |n| json!({"item": format!("ghost-{batch}-{n}"), "buyer": "b", "key": "k"});
        let answer = api.post("/v1/order-batches", json!({"orders": (0..1000).map(order).collect::<Vec<_>>()})).await;
        assert!(
            answer["results"]
                .as_array()
                .unwrap()
                .iter()
                .all(|result| result["status"] == 404 || result["status"] == 503)
        );
    }));
    let sale = async {
        for n in 0..20 {
            api.buy("a", &n.to_string()).await.expect("201");
        }
    };
    tokio::join!(flood, sale);
    assert!(!api.get("/metrics").await.text().contains("ghost"));
}
