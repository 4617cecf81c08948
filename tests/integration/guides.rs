//! The commands in the guides, run as they are written.

use crate::support::{Engine, Output, Shop};

/// Each `sh` block is run, in one shell, and must print the `text` block after it.
#[tokio::test]
async fn the_checkout_guide_prints_what_it_says() {
    let mut script = String::new();
    let mut promised = String::new();
    for block in include_str!("../../docs/checkout.md").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => script += commands,
            ("text", output) => promised += output,
            (language, _) => panic!("a {language:?} block would go untested"),
        }
    }
    let (shop, api) = Shop::open(Engine::Sqlite).await;
    let mut shell = shop.command("bash");
    shell.args(["-euo", "pipefail", "-c", &script]).env("HOTROW", format!("http://{}", api.address));
    assert!(promised.lines().count() > 10);
    assert_eq!(Output::of(&mut shell).await.exits(0).stdout, promised);
}
