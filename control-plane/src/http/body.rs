//! Reads what a request carries, within limits.

use std::io::Read;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use checkpost_findings::{limits, nests_too_deep};
use checkpost_protocol::{ErrorCode, Label};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::{Error, Result, overloaded, refuse};

/// How much memory the bodies of one kind may hold together, and how long each may take to arrive.
pub(super) struct Budget {
    bytes: Semaphore,
    longest: Duration,
}

/// Apart, so that senders whom nothing has vouched for yet cannot take the runners' share.
pub(super) static REQUESTS: Budget = Budget { bytes: Semaphore::const_new(32 << 20), longest: Duration::from_secs(30) };
pub(super) static WEBHOOKS: Budget = Budget { bytes: Semaphore::const_new(96 << 20), longest: Duration::from_secs(30) };
pub(super) static RESULTS: Budget =
    Budget { bytes: Semaphore::const_new(512 << 20), longest: Duration::from_secs(300) };
/// Enough for a claim or a heartbeat, whatever others hold.
const FREE_BYTES: usize = 4096;

struct Held {
    bytes: Vec<u8>,
    shares: Vec<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn too_large(limit: usize, when: &str) -> Error {
    let limit = if limit >= 1 << 20 { format!("{} MiB", limit >> 20) } else { format!("{} KiB", limit >> 10) };
    refuse(ErrorCode::TooLarge, format!("the body is larger than the limit of {limit}{when}"))
}

/// The budget is charged as the bytes arrive, and until they are dropped.
pub(super) async fn read(mut body: Body, limit: usize, budget: &'static Budget) -> Result<Bytes> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit, ""));
    }
    let cut_off = || refuse(ErrorCode::InvalidRequest, "the body was cut off, or came too slowly");
    let reading = async {
        let mut held = Held { bytes: Vec::new(), shares: Vec::new() };
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame.map_err(|_| cut_off())?.into_data() else { continue };
            let (needed, room) = (held.bytes.len() + chunk.len(), held.bytes.capacity());
            if needed > limit {
                return Err(too_large(limit, ""));
            } else if needed > room {
                let expected = body.size_hint().exact().map_or(limit, |rest| needed + rest as usize);
                let wanted = (needed * 2).min(expected).max(needed);
                let more = wanted.saturating_sub(room.max(FREE_BYTES)) as u32;
                held.shares.push(budget.bytes.try_acquire_many(more).map_err(|_| overloaded())?);
                held.bytes.reserve_exact(wanted - held.bytes.len());
            }
            held.bytes.extend_from_slice(&chunk);
        }
        Ok(Bytes::from_owner(held))
    };
    tokio::time::timeout(budget.longest, reading).await.map_err(|_| cut_off())?
}

pub(super) fn decompressed(headers: &HeaderMap, body: Bytes, limit: usize) -> Result<Bytes> {
    match headers.get(header::CONTENT_ENCODING).map(|value| value.as_bytes()) {
        None | Some(b"identity") => Ok(body),
        Some(b"zstd") => {
            const USUAL_RATIO: usize = 16;

            let mut json = Vec::with_capacity(limit.min(body.len() * USUAL_RATIO));
            let read =
                zstd::Decoder::with_buffer(&body[..]).and_then(|it| it.take(limit as u64 + 1).read_to_end(&mut json));
            match read.map_err(|_| refuse(ErrorCode::InvalidRequest, "the body is not valid zstd"))? {
                length if length > limit => Err(too_large(limit, " after decompression")),
                _ => Ok(json.into()),
            }
        }
        Some(_) => Err(refuse(ErrorCode::UnsupportedEncoding, "the only Content-Encoding is zstd")),
    }
}

pub(super) fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let text = text(bytes)?;
    check_depth(text).and_then(|()| parse(text))
}

pub(super) fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| refuse(ErrorCode::InvalidRequest, "the body is not UTF-8"))
}

pub(super) fn check_depth(text: &str) -> Result<()> {
    let too_deep = || {
        refuse(ErrorCode::TooDeep, format!("the body is nested deeper than the limit of {} levels", limits::NESTING))
    };
    if nests_too_deep(text) { Err(too_deep()) } else { Ok(()) }
}

pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| invalid("body", &error.to_string()))
}

/// A query, or a form. A field that was left empty counts as missing.
pub(super) fn fields<T: DeserializeOwned>(what: &str, encoded: &[u8]) -> Result<T> {
    let filled = url::form_urlencoded::parse(encoded).filter(|(_, value)| !value.is_empty());
    let filled = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(filled).finish();
    serde_html_form::from_str(&filled).map_err(|error| invalid(what, &error.to_string()))
}

/// A parser's message can quote what it was given.
fn invalid(what: &str, parser_says: &str) -> Error {
    let words: checkpost_findings::Name = checkpost_redact::Redactor::without_secrets().text(parser_says);
    refuse(ErrorCode::InvalidRequest, format!("the {what} is not valid: {words}"))
}

/// The id in a route's path.
pub(super) struct Id(pub(super) Label);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let id = Path::from_request_parts(parts, state).await;
        id.map(|Path(id)| Self(id)).map_err(|_| refuse(ErrorCode::NotFound, "there is nothing at this path"))
    }
}

/// The query, refused in the same form as any other fault.
pub(super) struct Parameters<T>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Parameters<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        fields("query", parts.uri.query().unwrap_or_default().as_bytes()).map(Self)
    }
}
