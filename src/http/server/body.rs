//! A request's body: reading it within limits, and what becomes of it if the answer comes first.
//!
//! Many answers need no body, such as a 401, a 404, a 413 or a 429. If an unfinished body is just
//! dropped, hyper closes an HTTP/1 connection after it has written an answer that does not say so. The
//! client then loses its next request or, if it is still sending, the answer itself.
//! [`RequestBody::finish`] prevents both.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::Version;
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{CONNECTION, EXPECT, HeaderValue};
use hyper::http::request::Parts;
use tokio::time::timeout;

use super::Response;

pub const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// If more than this is unread, a new connection costs the client less than sending the rest.
const KEEP_ALIVE_BYTES_MAX: u64 = 64 * 1024;
/// Twice the largest body that any route takes, so that a client somewhat over a limit sees its 413.
const DISCARD_BYTES_MAX: usize = 16 * 1024 * 1024;

pub enum BodyError {
    TooLarge,
    TimedOut,
    /// The client has left, or its chunks are malformed.
    Broken(hyper::Error),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum BodyState {
    Arriving,
    Complete,
    /// It broke or timed out, so there is no use in waiting for more.
    Failed,
}

pub struct RequestBody {
    incoming: Incoming,
    state: BodyState,
    version: Version,
    /// After `Expect: 100-continue` and an early answer, a client may send its body or not.
    may_be_withheld: bool,
}

impl RequestBody {
    pub fn new(head: &Parts, incoming: Incoming) -> Self {
        Self {
            incoming,
            state: BodyState::Arriving,
            version: head.version,
            may_be_withheld: head.headers.contains_key(EXPECT),
        }
    }

    /// `None` if the client did not declare a length.
    pub fn unread_bytes(&self) -> Option<u64> {
        self.incoming.size_hint().exact()
    }

    pub async fn read(&mut self, bytes_max: usize) -> Result<Bytes, BodyError> {
        if self.unread_bytes().is_some_and(|bytes| bytes > bytes_max as u64) {
            return Err(BodyError::TooLarge);
        }
        let Ok(result) = timeout(BODY_TIMEOUT, self.collect(bytes_max)).await else {
            self.state = BodyState::Failed;
            return Err(BodyError::TimedOut);
        };
        result
    }

    /// Most bodies are one frame, which needs no copy. Several are copied together, since each frame
    /// that is kept pins a whole read buffer.
    async fn collect(&mut self, bytes_max: usize) -> Result<Bytes, BodyError> {
        let mut only_frame = Bytes::new();
        let mut joined = Vec::new();
        while let Some(frame) = self.incoming.frame().await {
            let data = self.data_of(frame)?;
            let length = only_frame.len() + joined.len();
            if length + data.len() > bytes_max {
                return Err(BodyError::TooLarge);
            }
            if length == 0 {
                only_frame = data;
            } else {
                joined.extend_from_slice(&std::mem::take(&mut only_frame));
                joined.extend_from_slice(&data);
            }
        }
        self.state = BodyState::Complete;
        Ok(if joined.is_empty() { only_frame } else { joined.into() })
    }

    /// Trailers count as no data.
    fn data_of(&mut self, frame: hyper::Result<Frame<Bytes>>) -> Result<Bytes, BodyError> {
        match frame {
            Ok(frame) => Ok(frame.into_data().unwrap_or_default()),
            Err(error) => {
                self.state = BodyState::Failed;
                Err(BodyError::Broken(error))
            }
        }
    }

    /// Every answer passes through here, and never waits. What is left of the body is discarded as it
    /// arrives. Unless that is sure to be little, the answer says that the connection will close.
    pub fn finish(mut self, response: &mut Response) {
        if self.is_complete() {
            return;
        }
        // A small body has usually come with its head, and needs no task.
        self.discard().now_or_never();
        if self.is_complete() {
            return;
        }
        let is_arriving = self.state == BodyState::Arriving;
        let is_short = self.unread_bytes().is_some_and(|bytes| bytes <= KEEP_ALIVE_BYTES_MAX);
        let will_complete = is_arriving && is_short && !self.may_be_withheld;
        // In HTTP/2 the body has a stream of its own, and the connection outlives it.
        if self.version < Version::HTTP_2 && !will_complete {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            // Otherwise hyper adds `keep-alive` for an HTTP/1.0 client that asked for it.
            *response.version_mut() = self.version;
        }
        if is_arriving {
            tokio::spawn(async move { timeout(BODY_TIMEOUT, self.discard()).await });
        }
    }

    /// hyper can tell the end of a body only if its length was declared.
    fn is_complete(&self) -> bool {
        self.state == BodyState::Complete || self.incoming.is_end_stream()
    }

    async fn discard(&mut self) {
        let mut discarded = 0;
        while self.state == BodyState::Arriving && discarded <= DISCARD_BYTES_MAX {
            match self.incoming.frame().await {
                Some(frame) => discarded += self.data_of(frame).map_or(0, |data| data.len()),
                None => self.state = BodyState::Complete,
            }
            if self.is_complete() {
                return;
            }
        }
    }
}
