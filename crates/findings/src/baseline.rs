use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::{CheckId, CommitId, Finding, Fingerprint, RunResult};

/// The fingerprints of an earlier run, by check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Baseline {
    pub commit: Option<CommitId>,
    pub checks: BTreeMap<CheckId, Vec<Fingerprint>>,
}

impl Baseline {
    pub fn of(result: &RunResult) -> Self {
        let mut checks = BTreeMap::<_, Vec<_>>::new();
        for finding in &result.findings {
            checks.entry(finding.check.clone()).or_default().push(finding.fingerprint);
        }
        Self { commit: result.commit.as_ref().map(|commit| commit.id.clone()), checks }
    }

    /// Marks one check's findings as new or not, and returns how many of the baseline's are gone.
    pub(crate) fn compare(&self, check: &CheckId, findings: &mut [Finding]) -> u64 {
        let mut unmatched: HashSet<_, foldhash::fast::RandomState> =
            self.checks.get(check).into_iter().flatten().collect();
        for finding in findings {
            let renamed = finding.previous_fingerprint.is_some_and(|previous| unmatched.remove(&previous));
            finding.new = Some(!renamed && !unmatched.remove(&finding.fingerprint));
        }
        unmatched.len() as u64
    }
}
