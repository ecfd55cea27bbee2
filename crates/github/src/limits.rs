//! GitHub's own limits. It documents several in characters and counts them in bytes.

pub const COMMENT_BYTES: usize = 65_535;
pub const CHECK_RUN_SUMMARY_BYTES: usize = 65_535;
pub const ANNOTATIONS_PER_REQUEST: usize = 50;
pub const WEBHOOK_BYTES: usize = 25 << 20;
pub const STEP_SUMMARY_BYTES: usize = 1 << 20;
/// For each of the three levels.
pub const ANNOTATIONS_PER_STEP: usize = 10;
pub const ANNOTATION_MESSAGE_BYTES: usize = 4096;
pub const ANNOTATION_TITLE_BYTES: usize = 255;
