//! What TRX, NUnit and xUnit have in common: a case with an outcome, a message and a stack trace.

use super::trace;
use crate::Collector;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Outcome {
    Passed,
    Skipped,
    /// Also any outcome that is not known.
    #[default]
    Failed,
}

#[derive(Default)]
pub(super) struct Case {
    pub(super) name: String,
    pub(super) outcome: Outcome,
    pub(super) message: String,
    pub(super) trace: String,
}

impl Case {
    pub(super) fn new(name: &str, outcome: Outcome) -> Self {
        Self { name: name.to_owned(), outcome, ..Self::default() }
    }

    /// Returns 1 if it failed.
    pub(super) fn record(&self, collector: &mut Collector<'_>) -> u64 {
        match self.outcome {
            Outcome::Passed => collector.tests().passed += 1,
            Outcome::Skipped => collector.tests().skipped += 1,
            Outcome::Failed => {
                let place = trace::locate(collector, &self.trace, None).unwrap_or_default();
                collector.test_failed(&self.name, &self.message, place, &format!("{}\n{}", self.message, self.trace));
            }
        }
        (self.outcome == Outcome::Failed).into()
    }
}
