use checkpost_protocol::{ErrorCode, Problem};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The caller's to mend, and safe to tell them.
    #[error("{}", .0.detail)]
    Refused(Problem),
    /// A job must wait until this time. That costs it no try.
    #[error("this must wait for other work: try again")]
    NotBefore(i64),
    #[error(transparent)]
    GitHub(#[from] checkpost_github::GitHubError),
    /// Logged, and never sent to a client.
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

impl Error {
    /// A refusal's detail and GitHub's message can name a tenant's repositories and branches, so they are left out.
    pub(crate) fn for_log(&self) -> String {
        match self {
            Self::Refused(problem) => problem.code.as_str().into(),
            Self::GitHub(checkpost_github::GitHubError::Refused { status, .. }) => {
                format!("GitHub refused with HTTP {status}")
            }
            Self::Internal(error) => checkpost_redact::Redactor::without_secrets().mask(&format!("{error:#}")).into(),
            Self::GitHub(_) | Self::NotBefore(_) => self.to_string(),
        }
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) fn refuse(code: ErrorCode, detail: impl Into<String>) -> Error {
    Problem::new(code, detail).into()
}

/// Nothing was done, and the caller should come back.
pub(crate) fn overloaded() -> Error {
    Problem {
        retry_after: Some(1),
        ..Problem::new(ErrorCode::Unavailable, "the server is overloaded: try again shortly")
    }
    .into()
}

/// Not as its source, or the cause would be printed twice.
impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

impl From<sea_orm::DbErr> for Error {
    fn from(error: sea_orm::DbErr) -> Self {
        Self::Internal(anyhow::anyhow!("the database failed: {error}"))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Internal(error.into())
    }
}
