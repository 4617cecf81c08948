//! One blocking connection to hotrow, for requests that depend on the last answer.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::load::HttpEndpoint;
use crate::wire::{AnswerBuffer, RequestBuffer};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct ApiConnection<'a> {
    stream: TcpStream,
    key: &'a str,
    request: RequestBuffer,
    received: AnswerBuffer,
}

impl<'a> ApiConnection<'a> {
    pub fn open(HttpEndpoint { address, host }: &HttpEndpoint, key: &'a str) -> Result<Self> {
        let stream =
            TcpStream::connect_timeout(address, TIMEOUT).with_context(|| format!("could not connect to {address}"))?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        Ok(Self { stream, key, request: RequestBuffer::new(host), received: AnswerBuffer::default() })
    }

    /// The body of a success.
    pub fn call(&mut self, method: &str, path: &str, body: &str) -> Result<&[u8]> {
        self.request.start(method).push(path);
        let headers = self.request.headers(Some(self.key));
        if !body.is_empty() {
            headers.push("idempotency-key: ").number(rand::random()).push("\r\n");
        }
        self.request.body.push(body);
        self.stream.write_all(self.request.finish())?;
        self.received.clear();
        while self.received.answer()?.is_none() {
            self.received.fill(&mut self.stream).with_context(|| format!("{method} {path} got no answer"))?;
        }
        let answer = self.received.answer()?.context("the answer is incomplete")?;
        let text = || String::from_utf8_lossy(answer.body);
        ensure!(matches!(answer.status, 200 | 201 | 204), "{method} {path} answered {}: {}", answer.status, text());
        Ok(answer.body)
    }
}
