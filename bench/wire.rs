//! Just enough HTTP/1.1 to ask and to understand the answer, in buffers that are used again.

use std::io::{self, Read};

use anyhow::{Context, Result, bail};
use memchr::memmem;

const NO_CONTENT: u16 = 204;

const READ_BYTES: usize = 1024;
const HEADERS_MAX: usize = 32;

/// Builds one request: [`RequestBuffer::start`], the path, [`RequestBuffer::headers`], then [`RequestBuffer::finish`].
pub struct RequestBuffer {
    host: String,
    head: TextBuffer,
    /// Filled before [`RequestBuffer::finish`], which needs its length.
    pub body: TextBuffer,
}

impl RequestBuffer {
    pub fn new(host: &str) -> Self {
        Self { host: host.to_owned(), head: TextBuffer::default(), body: TextBuffer::default() }
    }

    /// Returns the text to which the caller appends the path.
    pub fn start(&mut self, method: &str) -> &mut TextBuffer {
        self.head.0.clear();
        self.body.0.clear();
        self.head.push(method).push(" ")
    }

    /// Returns the text to which the caller may append further headers.
    pub fn headers(&mut self, credential: Option<&str>) -> &mut TextBuffer {
        self.head.push(" HTTP/1.1\r\nhost: ").push(&self.host).push("\r\n");
        if let Some(credential) = credential {
            self.head.push("authorization: Bearer ").push(credential).push("\r\n");
        }
        &mut self.head
    }

    pub fn finish(&mut self) -> &[u8] {
        if !self.body.0.is_empty() {
            self.head.push("content-type: application/json\r\ncontent-length: ");
            self.head.number(self.body.0.len() as u64).push("\r\n");
        }
        self.head.push("\r\n").0.extend_from_slice(&self.body.0);
        &self.head.0
    }
}

/// Appends without `std::fmt`, whose cost per request would show in the results.
#[derive(Default)]
pub struct TextBuffer(Vec<u8>);

impl TextBuffer {
    pub fn push(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    pub fn number(&mut self, number: u64) -> &mut Self {
        self.push(itoa::Buffer::new().format(number))
    }

    /// Appends the lowest `DIGITS` hexadecimal digits.
    pub fn hex<const DIGITS: usize>(&mut self, bits: u64) -> &mut Self {
        let digit = |place: usize| {
            let shift = 4 * (DIGITS - 1 - place);
            b"0123456789abcdef"[(bits >> shift) as usize & 15]
        };
        self.0.extend_from_slice(&std::array::from_fn::<u8, DIGITS, _>(digit));
        self
    }

    pub fn to_text(&self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}

pub struct HttpAnswer<'a> {
    pub status: u16,
    pub replayed: bool,
    /// The server will close the connection after this answer.
    pub closing: bool,
    pub body: &'a [u8],
}

impl HttpAnswer<'_> {
    /// The first string in the body after `marker`, such as `"id":"`.
    pub fn string_after(&self, marker: &memmem::Finder) -> Option<&str> {
        let start = marker.find(self.body)? + marker.needle().len();
        let rest = &self.body[start..];
        let length = memchr::memchr(b'"', rest)?;
        str::from_utf8(&rest[..length]).ok()
    }
}

/// Collects the bytes of one answer.
#[derive(Default)]
pub struct AnswerBuffer {
    buffer: Vec<u8>,
    filled: usize,
}

impl AnswerBuffer {
    pub fn clear(&mut self) {
        self.filled = 0;
    }

    /// Reads once. The end of the stream is an error, because an answer is due.
    pub fn fill(&mut self, source: &mut impl Read) -> io::Result<()> {
        if self.filled == self.buffer.len() {
            self.buffer.resize(READ_BYTES.max(2 * self.filled), 0);
        }
        match source.read(&mut self.buffer[self.filled..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => self.filled += count,
        }
        Ok(())
    }

    /// The answer, once all of it has arrived.
    pub fn answer(&self) -> Result<Option<HttpAnswer<'_>>> {
        let received = &self.buffer[..self.filled];
        let mut headers = [const { std::mem::MaybeUninit::uninit() }; HEADERS_MAX];
        let mut head = httparse::Response::new(&mut []);
        let parsed =
            httparse::ParserConfig::default().parse_response_with_uninit_headers(&mut head, received, &mut headers);
        let httparse::Status::Complete(head_bytes) = parsed.context("the server's answer is not HTTP/1.1")? else {
            return Ok(None);
        };
        let mut length = None;
        let mut replayed = false;
        let mut closing = false;
        for header in head.headers.iter() {
            if header.name.eq_ignore_ascii_case("content-length") {
                length = str::from_utf8(header.value).ok().and_then(|digits| digits.parse::<u32>().ok());
            } else if header.name.eq_ignore_ascii_case("idempotent-replayed") {
                replayed = true;
            } else if header.name.eq_ignore_ascii_case("connection") {
                closing = header.value.eq_ignore_ascii_case(b"close");
            }
        }
        let status = head.code.context("the server's answer has no status")?;
        let Some(length) = length.or((status == NO_CONTENT).then_some(0)) else {
            bail!("the server's answer has no Content-Length; point the benchmark at hotrow itself");
        };
        let body = received[head_bytes..].get(..length as usize);
        Ok(body.map(|body| HttpAnswer { status, replayed, closing, body }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_complete_at_its_last_byte() {
        let sent = b"HTTP/1.1 201 Created\r\nIdempotent-Replayed: true\r\nContent-Length: 11\r\n\r\n{\"id\":\"42\"}";
        let mut received = AnswerBuffer::default();
        for byte in sent {
            assert!(received.answer().unwrap().is_none());
            received.fill(&mut &[*byte][..]).unwrap();
        }
        let answer = received.answer().unwrap().unwrap();
        assert_eq!((answer.status, answer.replayed), (201, true));
        assert_eq!(answer.string_after(&memmem::Finder::new("\"id\":\"")), Some("42"));
    }

    #[test]
    fn an_answer_of_unknown_length_is_an_error() {
        let mut received = AnswerBuffer::default();
        received.fill(&mut &b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"[..]).unwrap();
        assert!(received.answer().is_err());
    }
}
