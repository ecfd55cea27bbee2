//! Past each of these the answer is a refusal that names it.

pub const REPORT_BYTES: u64 = 8 << 30;
/// One result, test case, text node or line: the most that a reader holds at once.
pub const ENTRY_BYTES: usize = 256 << 20;
pub const NESTING: usize = 256;

pub const RESULT_FINDINGS: usize = 250_000;
pub const RESULT_BYTES: usize = 128 << 20;
pub const CHECKS: usize = 200;
/// For one check.
pub const METRICS: usize = 100;
/// For one check.
pub const LINKS: usize = 20;
pub const FLAKY_TESTS: usize = 100;
pub const SLOWEST_TESTS: usize = 10;
pub const ANCESTORS: usize = 20;
/// A longer line of source was generated, and says nothing of the many findings on it.
pub(crate) const SOURCE_LINE_BYTES: usize = 2000;
