//! The commands in the guides, run as they are written.

use crate::support::{Engine, Output, Shop};

#[tokio::test]
async fn the_checkout_guide_prints_what_it_says() {
    follow(include_str!("../../docs/checkout.md")).await;
}

#[tokio::test]
async fn the_guide_to_variants_prints_what_it_says() {
    follow(include_str!("../../docs/variants.md")).await;
}

/// Each `sh` block is run, in one shell, and must print the `text` block after it.
async fn follow(guide: &str) {
    let mut script = String::new();
    let mut promised = String::new();
    for block in guide.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => script += commands,
            ("text", output) => promised += output,
            (language, _) => panic!("a {language:?} block would go untested"),
        }
    }
    let (shop, api) = Shop::open(Engine::Sqlite).await;
    let mut shell = shop.command("bash");
    shell.args(["-euo", "pipefail", "-c", &script]).env("HOTROW", format!("http://{}", api.address));
    assert!(promised.lines().count() > 5);
    assert_eq!(Output::of(&mut shell).await.exits(0).stdout, promised);
}
