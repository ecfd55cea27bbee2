use checkpost_findings::{Scope, Severity};

use super::{Check, Config};

impl Config {
    /// What this lets pass that `earlier` did not, each as a phrase such as "removes the check lint".
    pub(crate) fn loosened_since(&self, earlier: &Self) -> Vec<String> {
        let (old, new) = (earlier.gate(), self.gate());
        let fails_on = |gate: checkpost_findings::Gate| {
            [Severity::Error, Severity::Warning, Severity::Note].iter().filter(|it| gate.fail_on.covers(**it)).count()
        };
        let gate = [
            (fails_on(new) < fails_on(old), format!("changes fail_on from {} to {}", old.fail_on, new.fail_on)),
            (
                new.scope != old.scope && new.scope != Scope::All,
                format!("changes scope from {} to {}", old.scope, new.scope),
            ),
            (new.min_coverage < old.min_coverage, "lowers min_coverage".into()),
        ];
        let mut changes: Vec<_> = gate.into_iter().filter_map(|(is_so, change)| is_so.then_some(change)).collect();
        for old in &earlier.checks {
            let id = old.id();
            changes.extend(match self.checks.iter().find(|new| new.id() == id).map(|new| new.loosened_keys(old)) {
                None => Some(format!("removes the check {id}")),
                Some(keys) => (!keys.is_empty()).then(|| format!("changes {} of the check {id}", keys.join(", "))),
            });
        }
        changes
    }
}

impl Check {
    fn loosened_keys(&self, old: &Self) -> Vec<&'static str> {
        let is_milder = |(rule, severity): (&String, &Severity)| {
            *severity > old.severity.get(rule).copied().unwrap_or(Severity::Error)
        };
        let keys = [
            ("run", self.run != old.run),
            ("format", self.format != old.format),
            ("pattern", self.pattern != old.pattern),
            ("dir", self.dir != old.dir),
            ("reports", old.reports.iter().any(|glob| !self.reports.contains(glob))),
            ("ignore", self.ignore.iter().any(|glob| !old.ignore.contains(glob))),
            (
                "severity",
                self.severity.iter().any(is_milder) || old.severity.keys().any(|it| !self.severity.contains_key(it)),
            ),
            ("findings_exit_codes", self.findings_exit_codes != old.findings_exit_codes),
            ("allow_empty", self.allow_empty && !old.allow_empty),
        ];
        keys.into_iter().filter_map(|(key, is_looser)| is_looser.then_some(key)).collect()
    }
}
