//! What runners and the control plane say to each other, and how it is signed. See `docs/protocol.md`.

pub mod agents;
pub mod documents;
mod keys;
mod messages;
mod names;
mod problem;
mod server_url;
pub mod signature;

pub use keys::{PublicKey, SecretKey, random_hex};
pub use messages::*;
pub use names::{GitRef, GitUrl, InvalidName, Label, RepositoryName, Suite};
pub use problem::{ErrorCode, Problem};
pub use server_url::ServerUrl;

/// For any request but a result.
pub const REQUEST_BYTES: usize = 64 * 1024;
pub const ARTIFACTS_PER_RUN: usize = 100;
pub const ARTIFACT_BYTES: u64 = 2 << 30;
/// Carries an upload's capability.
pub const UPLOAD_HEADER: &str = "checkpost-upload";
/// The longest that the server holds a claim open.
pub const LONGEST_WAIT_SECONDS: u64 = 25;
