//! The sale page and the console, embedded from `web/pages`.
//!
//! They are the same for every item and every visitor, so they can be cached and give nothing away.

use std::sync::LazyLock;

use bytes::Bytes;
use foldhash::HashMap;
use hyper::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};

use crate::http::wire::resource::Resource;

/// Nothing inline, nothing from elsewhere, no framing, and no string that a script can turn into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";
/// Short, since the files' names do not change with their content.
const CACHED_FOR_A_MINUTE: &str = "public, max-age=60";

macro_rules! embed {
    ($($media_type:literal: $($name:literal),+;)+) => {
        [$($(($name, $media_type, include_str!(concat!("../../../web/pages/", $name))),)+)+]
    };
}

static FILES: LazyLock<HashMap<&str, Resource>> = LazyLock::new(|| {
    let files = embed! {
        "text/html; charset=utf-8": "sale.html", "console.html";
        "text/css; charset=utf-8": "common.css", "sale.css", "console.css";
        "text/javascript; charset=utf-8": "common.js", "sale.js", "purchase.js", "console.js", "board.js", "widgets.js";
        "image/svg+xml": "icon.svg";
    };
    let prepare = |(name, media_type, text): (_, _, &'static str)| {
        let resource = Resource::new(media_type, CACHED_FOR_A_MINUTE, Bytes::from(text))
            .with_header(CONTENT_SECURITY_POLICY, POLICY)
            .with_header(REFERRER_POLICY, "no-referrer")
            .with_header(X_CONTENT_TYPE_OPTIONS, "nosniff");
        (name, resource)
    };
    files.into_iter().map(prepare).collect()
});

pub fn file(name: &str) -> Option<&'static Resource> {
    FILES.get(name)
}
