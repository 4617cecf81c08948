//! Headless Chromium, driven over WebDriver.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::{Client, eventually};

pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    driver: Client,
    session: String,
    _process: Child,
    _profile: TempDir,
}

impl Browser {
    /// With a phone's screen.
    pub async fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut process = command.spawn().expect("these tests need chromedriver: tests/run installs it");
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let port: u16 = loop {
            let line = lines.next_line().await.unwrap().expect("chromedriver ended");
            if let Some((_, port)) = line.split_once("successfully on port ") {
                break port.trim_end_matches('.').parse().unwrap();
            }
        };
        // Over a pipe, Chromium ends when its driver does, so a test that fails leaves nothing running.
        let flags = "--headless --remote-debugging-pipe --lang=en-US --disable-gpu --disable-quic --no-first-run \
            --disable-background-networking --disable-component-update --disable-sync --disable-dev-shm-usage";
        let mut args: Vec<_> = flags.split_whitespace().map(String::from).collect();
        args.push(format!("--user-data-dir={}", profile.path().display()));
        if profile.path().metadata().unwrap().uid() == 0 {
            args.push("--no-sandbox".into());
        }
        let options =
            json!({"args": args, "mobileEmulation": {"deviceMetrics": {"width": 360, "height": 740, "touch": false}}});
        let wishes = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let driver = Client::new(([127, 0, 0, 1], port).into(), false).signed_in(None);
        let started = driver.post("/session", json!({"capabilities": {"alwaysMatch": wishes}})).await.expect("200");
        let session = started["value"]["sessionId"].as_str().unwrap().into();
        Self { driver, session, _process: process, _profile: profile }
    }

    async fn command(&self, name: &str, body: Value) -> Value {
        self.driver.post(&format!("/session/{}/{name}", self.session), body).await.expect("200")["value"].clone()
    }

    pub async fn open(&self, url: &str) {
        self.command("url", json!({"url": url})).await;
    }

    pub async fn reload(&self) {
        self.command("refresh", json!({})).await;
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// Waits until the page visibly says so.
    pub async fn shows(&self, text: &str) {
        let visible = async || self.evaluate("document.body.innerText").await.as_str().unwrap().contains(text);
        eventually(&format!("the page shows {text:?}"), visible).await;
    }

    pub async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    pub async fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({"text": text})).await;
    }

    /// Types wherever the focus is.
    pub async fn press(&self, keys: &str) {
        self.type_into(":focus", keys).await;
    }

    async fn act(&self, selector: &str, action: &str, body: Value) {
        let found = self.command("element", json!({"using": "css selector", "value": selector})).await;
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.command(&format!("element/{id}/{action}"), body).await;
    }

    /// Fails on a script's error, a breach of the content security policy, or a page wider than the screen.
    pub async fn close(self) {
        assert_eq!(self.evaluate("document.documentElement.scrollWidth").await, 360);
        let log = self.command("se/log", json!({"type": "browser"})).await;
        let faults: Vec<_> = log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network").collect();
        assert!(faults.is_empty(), "{faults:#?}");
        self.driver.send("DELETE", &format!("/session/{}", self.session), &[], "").await;
    }
}
