use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An RFC 9457 error.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{detail} [{}]", code.as_str())]
pub struct Problem {
    pub r#type: String,
    pub title: String,
    pub status: u16,
    pub code: ErrorCode,
    pub detail: String,
    /// With `stale_signature`: the server's clock, in seconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_time: Option<i64>,
    /// In seconds, as in the `Retry-After` header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
}

impl Problem {
    pub fn new(code: ErrorCode, detail: impl Into<String>) -> Self {
        let (name, status) = (code.as_str(), code.status());
        let (r#type, title) = (format!("urn:checkpost:error:{name}"), name.replace('_', " "));
        Self { r#type, title, status, code, detail: detail.into(), server_time: None, retry_after: None }
    }
}

macro_rules! error_codes {
    ($($variant:ident = $name:literal $status:literal,)+) => {
        /// Stable: programs may match on these.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        pub enum ErrorCode {
            $(#[serde(rename = $name)] $variant,)+
            /// Also any code that a newer server sends.
            #[serde(rename = "internal", other)]
            Internal,
        }

        impl ErrorCode {
            pub const ALL: &[Self] = &[$(Self::$variant,)+ Self::Internal];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                    Self::Internal => "internal",
                }
            }

            pub fn status(self) -> u16 {
                match self {
                    $(Self::$variant => $status,)+
                    Self::Internal => 500,
                }
            }
        }
    };
}

error_codes! {
    InvalidRequest = "invalid_request" 400,
    InvalidSignature = "invalid_signature" 401,
    DigestMismatch = "digest_mismatch" 401,
    StaleSignature = "stale_signature" 401,
    ReplayedNonce = "replayed_nonce" 401,
    UnknownKey = "unknown_key" 401,
    RunnerRevoked = "runner_revoked" 401,
    InvalidToken = "invalid_token" 401,
    Forbidden = "forbidden" 403,
    Suspended = "suspended" 403,
    NotFound = "not_found" 404,
    MethodNotAllowed = "method_not_allowed" 405,
    Conflict = "conflict" 409,
    LeaseExpired = "lease_expired" 409,
    ResultConflict = "result_conflict" 409,
    TooLarge = "too_large" 413,
    TooDeep = "too_deep" 413,
    UnsupportedEncoding = "unsupported_encoding" 415,
    InvalidResult = "invalid_result" 422,
    ArtifactMismatch = "artifact_mismatch" 422,
    RateLimited = "rate_limited" 429,
    Unavailable = "unavailable" 503,
}
