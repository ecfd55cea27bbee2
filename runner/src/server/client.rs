use std::fs::File;
use std::io::Seek;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use backon::{ExponentialBuilder, Retryable};
use checkpost_protocol::{
    Acknowledged, ErrorCode, LONGEST_WAIT_SECONDS, Problem, PublicKey, SecretKey, ServerUrl, UPLOAD_HEADER, routes,
    signature,
};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use serde::Serialize;
use serde::de::DeserializeOwned;

use tokio_util::io::ReaderStream;

use super::{Identity, IdentityFolder};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(LONGEST_WAIT_SECONDS + 15);
/// A large body gets as long as it takes at this rate.
const SLOWEST_BYTES_PER_SECOND: u64 = 50_000;

#[derive(Clone, Default, clap::Args)]
pub(crate) struct Connection {
    /// PEM certificates to trust beside the system's
    #[arg(long, env = "CHECKPOST_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The server is part of this process.
    #[arg(skip)]
    pub(crate) direct: bool,
}

impl Connection {
    /// Honours `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, and follows no redirect.
    pub(crate) fn http_client(&self) -> anyhow::Result<reqwest::Client> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("checkpost/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        if let Some(path) = &self.ca_file {
            let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            let certificates = reqwest::Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            builder = builder
                .tls_certs_merge(certificates.with_context(|| format!("{} has no PEM certificate", path.display()))?);
        }
        if self.direct {
            builder = builder.no_proxy().tls_certs_only([]);
        }
        Ok(builder.build()?)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    #[error("the server refused: {0}")]
    Refused(Problem),
    #[error("cannot reach the server: {0:#}")]
    Unreachable(anyhow::Error),
    #[error("something other than a Checkpost server answered with HTTP {0}: check the server's URL, and any proxy")]
    Foreign(http::StatusCode),
}

impl CallError {
    pub(crate) fn code(&self) -> Option<ErrorCode> {
        if let Self::Refused(problem) = self { Some(problem.code) } else { None }
    }

    fn is_passing(&self, patience: Patience) -> bool {
        match self {
            Self::Unreachable(_) => true,
            Self::Foreign(status) => {
                *status != 413 && (patience == Patience::Endless || status.is_server_error() || *status == 429)
            }
            // A clock gets set in the end, and a suspension may be lifted.
            Self::Refused(problem) if matches!(problem.code, ErrorCode::StaleSignature | ErrorCode::Suspended) => {
                patience == Patience::Endless
            }
            Self::Refused(problem) => {
                problem.status >= 500 || problem.status == 429 || problem.code == ErrorCode::ReplayedNonce
            }
        }
    }
}

/// How long a passing fault is retried.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Patience {
    None,
    /// For a command that someone is waiting on.
    Brief,
    /// For a result that took long to make.
    Long,
    Endless,
}

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    server: ServerUrl,
    key: Arc<Mutex<SecretKey>>,
    /// Where a rotated key would be.
    folder: Option<IdentityFolder>,
}

impl Client {
    pub(crate) fn new(identity: Identity, folder: IdentityFolder, connection: &Connection) -> anyhow::Result<Self> {
        Ok(Self {
            http: connection.http_client()?,
            server: identity.server,
            key: Arc::new(identity.key.into()),
            folder: Some(folder),
        })
    }

    /// With a fresh key that is never saved.
    pub(crate) fn for_one_run(server: ServerUrl, connection: &Connection) -> anyhow::Result<Self> {
        Ok(Self { http: connection.http_client()?, server, key: Arc::new(SecretKey::generate().into()), folder: None })
    }

    pub(crate) fn identity_folder(&self) -> Option<PathBuf> {
        self.folder.clone().map(|folder| folder.0)
    }

    pub(crate) fn http(&self) -> &reqwest::Client {
        &self.http
    }

    pub(crate) fn public_key(&self) -> PublicKey {
        self.key().public_key()
    }

    pub(crate) fn server(&self) -> &ServerUrl {
        &self.server
    }

    /// The private key's text, so that it is masked if a check ever prints it.
    pub(crate) fn secret(&self) -> String {
        self.key().into()
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        request: &impl Serialize,
        patience: Patience,
    ) -> Result<T, CallError> {
        self.post(path, &serde_json::to_vec(request).expect("requests have only string keys"), None, patience).await
    }

    pub(crate) async fn send(&self, path: &str, request: &impl Serialize, patience: Patience) -> Result<(), CallError> {
        self.call(path, request, patience).await.map(|Acknowledged {}| ())
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &[u8],
        encoding: Option<&str>,
        patience: Patience,
    ) -> Result<T, CallError> {
        retried(patience, || self.post_with_current_key(path, body, encoding)).await
    }

    /// `rotate-key` may have replaced the key since it was loaded.
    async fn post_with_current_key<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &[u8],
        encoding: Option<&str>,
    ) -> Result<T, CallError> {
        let is_unknown =
            |answer: &Result<T, CallError>| answer.as_ref().is_err_and(|it| it.code() == Some(ErrorCode::UnknownKey));
        let mut answer = self.post_once(&self.key(), path, body, encoding).await;
        let saved = is_unknown(&answer).then(|| self.folder.as_ref()?.load().ok().flatten()).flatten();
        for key in saved.into_iter().flat_map(|identity| identity.next_key.into_iter().chain([identity.key])) {
            answer = self.post_once(&key, path, body, encoding).await;
            if !is_unknown(&answer) {
                *self.key.lock().expect("no holder panics") = key;
                break;
            }
        }
        answer
    }

    async fn post_once<T: DeserializeOwned>(
        &self,
        key: &SecretKey,
        path: &str,
        body: &[u8],
        encoding: Option<&str>,
    ) -> Result<T, CallError> {
        let url = self.server.join(path);
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64);
        let mut request = self.http.post(&url).headers(signature::sign(key, "POST", &url, body, now));
        if let Some(encoding) = encoding {
            request = request.header(CONTENT_ENCODING, encoding);
        }
        answer(request.header(CONTENT_TYPE, "application/json").body(body.to_vec()), body.len() as u64).await
    }

    /// Streams a file of `size` bytes.
    pub(super) async fn put(&self, capability: &str, file: &File, size: u64) -> Result<(), CallError> {
        let reopened = file.try_clone().and_then(|mut file| file.rewind().map(|()| file));
        let file = tokio::fs::File::from(reopened.map_err(|error| CallError::Unreachable(error.into()))?);
        let request = self
            .http
            .put(self.server.join(routes::UPLOAD))
            .header(UPLOAD_HEADER, capability)
            .header(CONTENT_LENGTH, size);
        answer(request.body(reqwest::Body::wrap_stream(ReaderStream::with_capacity(file, 256 * 1024))), size)
            .await
            .map(|Acknowledged {}| ())
    }

    fn key(&self) -> SecretKey {
        self.key.lock().expect("no holder panics").clone()
    }
}

pub(super) async fn retried<T, F: Future<Output = Result<T, CallError>>>(
    patience: Patience,
    call: impl FnMut() -> F,
) -> Result<T, CallError> {
    let retries = match patience {
        Patience::None => 0,
        Patience::Brief => 4,
        Patience::Long => 12,
        Patience::Endless => usize::MAX,
    };
    let backoff =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(Duration::from_secs(8));
    call.retry(backoff.with_jitter().with_max_times(retries))
        .when(|error| error.is_passing(patience))
        .notify(|error, delay| tracing::warn!("{error}; trying again in {delay:.1?}"))
        .await
}

async fn answer<T: DeserializeOwned>(request: reqwest::RequestBuilder, body_bytes: u64) -> Result<T, CallError> {
    let timeout = ANSWER_TIMEOUT + Duration::from_secs(body_bytes / SLOWEST_BYTES_PER_SECOND);
    let unreachable = |error: reqwest::Error| CallError::Unreachable(error.into());
    let response = request.timeout(timeout).send().await.map_err(unreachable)?;
    let status = response.status();
    let bytes = response.bytes().await.map_err(unreachable)?;
    if status.is_success() {
        return serde_json::from_slice(&bytes).map_err(|_| CallError::Foreign(status));
    }
    Err(serde_json::from_slice(&bytes).map_or(CallError::Foreign(status), CallError::Refused))
}
