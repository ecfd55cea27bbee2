//! What the runner and the control plane both need of GitHub's REST API. Nothing here retries: only the caller knows
//! whether a request may be repeated.

mod api;
mod comments;
mod error;
pub mod limits;

pub use api::{Api, Page, client_builder};
pub use comments::{Comment, marker};
pub use error::{GitHubError, Result};
pub use http::Method;
