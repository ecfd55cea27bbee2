//! The result model, and everything between a tool's report and that model.
//!
//! A [`Collector`] reads one check's reports. A [`Judge`] normalizes what it collected, gives each check its status
//! and the run its decision. [`render`] prints the outcome.

mod baseline;
mod changes;
mod collector;
mod coverage;
mod dismissals;
mod fix;
mod format;
mod ids;
pub mod limits;
mod local;
mod normalize;
mod paths;
mod readers;
pub mod render;
mod result;
mod verdict;

pub use baseline::Baseline;
pub use changes::{Changes, Renames};
pub use collector::Collector;
pub use dismissals::Dismissals;
pub use fix::Suggestion;
pub use format::Format;
pub use ids::{CommitId, Fingerprint, HttpsUrl, InvalidValue, RepoPath};
pub use local::{Detail, LocalDetail, LocalText, Outcome};
pub use paths::Checkout;
pub use readers::{LinePattern, ReadError, Report, nests_too_deep};
pub use result::*;
pub use verdict::{CheckOutcome, CheckRules, Ending, Judge};
