//! Reads what a request carries, within limits.

use std::io::Read;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use checkpost_findings::{limits, nests_too_deep};
use checkpost_protocol::{ErrorCode, Label};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;

use crate::error::{Error, Result, refuse};

const LONGEST_UPLOAD: Duration = Duration::from_secs(300);

fn too_large(limit: usize, when: &str) -> Error {
    let limit = if limit >= 1 << 20 { format!("{} MiB", limit >> 20) } else { format!("{} KiB", limit >> 10) };
    refuse(ErrorCode::TooLarge, format!("the body is larger than the limit of {limit}{when}"))
}

pub(super) async fn read(body: Body, limit: usize) -> Result<Bytes> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit, ""));
    }
    match tokio::time::timeout(LONGEST_UPLOAD, Limited::new(body, limit).collect()).await {
        Ok(Ok(collected)) => Ok(collected.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(limit, "")),
        _ => Err(refuse(ErrorCode::InvalidRequest, "the body was cut off, or came too slowly")),
    }
}

pub(super) fn decompressed(headers: &HeaderMap, body: Bytes, limit: usize) -> Result<Bytes> {
    match headers.get(header::CONTENT_ENCODING).map(|value| value.as_bytes()) {
        None | Some(b"identity") => Ok(body),
        Some(b"zstd") => {
            let mut json = Vec::new();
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
    let text = str::from_utf8(bytes).map_err(|_| refuse(ErrorCode::InvalidRequest, "the body is not UTF-8"))?;
    if nests_too_deep(text) {
        return Err(refuse(
            ErrorCode::TooDeep,
            format!("the body is nested deeper than the limit of {} levels", limits::NESTING),
        ));
    }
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
