use std::collections::{HashMap, HashSet};

use crate::{Finding, Fingerprint};

/// For each, the fingerprints that its finding has had, newest first.
#[derive(Default)]
pub struct Dismissals(pub Vec<Vec<Fingerprint>>);

impl Dismissals {
    /// Each covers one finding at most, so a new file under a renamed one's old name does not inherit it.
    pub(crate) fn mark(&self, findings: &mut [Finding]) {
        let wanted: HashSet<_> = self.0.iter().flatten().collect();
        if wanted.is_empty() {
            return;
        }
        let mut places = HashMap::<_, Vec<_>>::new();
        for (at, finding) in findings.iter().enumerate().filter(|(_, finding)| finding.is_dismissible()) {
            finding
                .fingerprints()
                .filter(|it| wanted.contains(it))
                .for_each(|it| places.entry(it).or_default().push(at));
        }
        for fingerprints in &self.0 {
            if let Some(at) =
                fingerprints.iter().filter_map(|it| places.get(it)).flatten().find(|at| !findings[**at].dismissed)
            {
                findings[*at].dismissed = true;
            }
        }
    }
}
