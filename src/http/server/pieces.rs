//! Hands hyper a large answer in pieces.
//!
//! hyper copies a body into the connection's buffer, which never shrinks. Thousands of clients that each
//! once got a large page would keep a page's worth of memory each.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::{Body, Frame, SizeHint};

const PIECE_BYTES: usize = 16 * 1024;

pub struct InPieces(Bytes);

impl From<Full<Bytes>> for InPieces {
    fn from(whole: Full<Bytes>) -> Self {
        Self(whole.into_inner().unwrap_or_default())
    }
}

impl Body for InPieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let length = self.0.len().min(PIECE_BYTES);
        Poll::Ready((length > 0).then(|| Ok(Frame::data(self.0.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.len() as u64)
    }
}
