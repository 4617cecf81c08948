//! The import rule: `http -> instance -> queue -> store -> domain`, never back, and each library in its place.

use std::path::Path;

const DRIVERS: [(&str, &[&str]); 4] = [
    ("tokio_postgres", &["store/driver/postgres.rs"]),
    ("deadpool_postgres", &["store/driver/postgres.rs"]),
    ("mysql_async", &["store/driver/mysql.rs"]),
    // The simulation's auditor reads the rows itself, so that it shares no mistake with the store.
    ("rusqlite", &["store/driver/sqlite.rs", "store/driver/simulated.rs", "queue/simulation/auditor.rs"]),
];
/// The demo's crowd calls the service over a socket, as any client would.
const HTTP_CLIENT: &str = "cli/demo/crowd.rs";
const IMPURE: &str = "async await tokio futures_util tracing fs net io env process thread Instant SystemTime print \
    println eprint eprintln";

/// The modules that a layer may import. The others put layers together, and may import any.
fn imports_of(layer: &str) -> Option<&'static [&'static str]> {
    Some(match layer {
        "domain" => &["domain"],
        "metrics" => &["metrics", "domain"],
        "store" => &["store", "metrics", "domain"],
        "migrator" => &["migrator", "store", "metrics", "domain"],
        "queue" => &["queue", "store", "metrics", "domain"],
        "catalogue" => &["catalogue", "queue", "store", "metrics", "domain"],
        "instance" => &["instance", "queue", "store", "metrics", "domain"],
        "http" => &["http", "instance", "queue", "migrator", "store", "metrics", "domain"],
        _ => return None,
    })
}

/// `path` is relative to `src`.
fn breaches(path: &str, source: &str) -> Vec<String> {
    // The property tests of every layer share their settings.
    let source = source.replace("crate::fuzz", "fuzz");
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    let is_border = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let layer = path.split('/').next().unwrap();
    let may_use_hyper = layer == "http" || path == HTTP_CLIENT;
    let misplaced = |word: &&str| {
        let is_stray_driver = DRIVERS.iter().any(|(driver, homes)| word.starts_with(driver) && !homes.contains(&path));
        let is_stray_hyper = !may_use_hyper && word.split('_').next() == Some("hyper");
        let is_impure_domain = layer == "domain" && IMPURE.split(' ').any(|impure| impure == *word);
        is_stray_driver || is_stray_hyper || is_impure_domain
    };
    let mut found: Vec<_> = code.split(is_border).filter(misplaced).map(String::from).collect();
    if layer == "domain" && code.contains("::now(") {
        found.push("the clock".into());
    }
    if let Some(allowed) = imports_of(layer) {
        // Enough `super`s reach the crate's root too. A group, `crate::{..}`, would hide what it names.
        let depth = path.matches('/').count() + usize::from(!path.ends_with("/mod.rs"));
        let code = code.replace(&"super::".repeat(depth), "crate::").replace("use crate::*", "");
        let modules = code.split("crate::").skip(1).map(|rest| rest.split(is_border).next().unwrap());
        found.extend(modules.filter(|module| !allowed.contains(module)).map(|module| format!("crate::{module}")));
    }
    found
}

#[test]
fn every_file_keeps_the_import_rule() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut unread = vec![root.clone()];
    let mut files = 0;
    let mut faults = vec![];
    while let Some(path) = unread.pop() {
        if path.is_dir() {
            unread.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            let found = breaches(name, &std::fs::read_to_string(&path).unwrap());
            faults.extend(found.iter().map(|what| format!("src/{name} uses {what}")));
            files += 1;
        }
    }
    assert!(files > 50 && faults.is_empty(), "{faults:#?}");
}

#[test]
fn each_kind_of_breach_is_noticed() {
    for (path, source, what) in [
        ("store/read.rs", "use crate::queue::Queue;", "crate::queue"),
        ("store/read.rs", "use super::super::http::Api;", "crate::http"),
        ("queue/mod.rs", "use super::http::Api;", "crate::http"),
        ("queue/lane.rs", "use crate::{http, store};", "crate::"),
        ("service.rs", "use hyper_util::rt::TokioIo;", "hyper_util"),
        ("cli/demo/mod.rs", "use hyper::Request;", "hyper"),
        ("store/pool.rs", "fn f(_: mysql_async::Conn) {}", "mysql_async"),
        ("domain/item.rs", "async fn f() {}", "async"),
        ("domain/item.rs", "use std::{fmt, fs};", "fs"),
        ("domain/time.rs", "jiff::Timestamp::now()", "the clock"),
    ] {
        assert_eq!(breaches(path, source), [what]);
    }
}
