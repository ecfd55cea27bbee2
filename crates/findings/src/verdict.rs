//! Decides each check's status, and the run's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use checkpost_redact::Redactor;
use globset::GlobSet;

use crate::collector::Retry;
use crate::coverage::CoveredLines;
use crate::normalize::{self, Normalizer};
use crate::*;

/// How many findings get their source line, from the top.
const FINDINGS_SHOWN_WITH_SOURCE: usize = 100;

/// How a check's command ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// There was no command: the reports were already there.
    ReportsOnly,
    Exited(i32),
    Signalled(i32),
    TimedOut(Duration),
    Cancelled,
    NotStarted(String),
    Skipped {
        needs: String,
    },
}

impl Ending {
    /// The exit code that the runner gives a script which stopped before its last command.
    pub const STOPPED_EARLY: i32 = 121;
}

/// The part of a check's configuration that bears on its result.
#[derive(Clone, Debug)]
pub struct CheckRules {
    pub findings_exit_codes: Vec<i32>,
    /// Matched against paths relative to the repository.
    pub ignore: GlobSet,
    /// By rule, or by a prefix that ends in `*`.
    pub severity: BTreeMap<String, Severity>,
    pub messages: bool,
    pub links: BTreeMap<String, HttpsUrl>,
}

impl Default for CheckRules {
    fn default() -> Self {
        let (severity, links) = Default::default();
        Self { findings_exit_codes: vec![1], ignore: GlobSet::empty(), severity, messages: true, links }
    }
}

impl CheckRules {
    fn severity_of(&self, rule: &str) -> Option<Severity> {
        // In reverse order a longer prefix comes before a shorter one.
        let mut prefixes = self.severity.iter().rev().filter_map(|(key, it)| Some((key.strip_suffix('*')?, it)));
        self.severity
            .get(rule)
            .or_else(|| prefixes.find(|(prefix, _)| rule.starts_with(prefix)).map(|it| it.1))
            .copied()
    }
}

pub struct CheckOutcome {
    pub result: CheckResult,
    findings: Vec<Finding>,
    details: Vec<(Fingerprint, Detail)>,
    explanation: Option<LocalText>,
    coverage: Option<CoveredLines>,
    fixed: u64,
    withholds_messages: bool,
}

/// What every check of one run is held to.
pub struct Judge {
    pub checkout: Checkout,
    pub redactor: Redactor,
    pub gate: Gate,
    pub changes: Option<Changes>,
    pub baseline: Option<Baseline>,
    pub renames: Renames,
    pub dismissals: Dismissals,
    /// Whether to keep the tools' fixes, for [`Judge::suggestion`].
    pub keeps_fixes: bool,
}

impl Judge {
    /// With the default gate, and nothing to compare with.
    pub fn new(checkout: Checkout, redactor: Redactor) -> Self {
        Self {
            checkout,
            redactor,
            gate: Gate::default(),
            changes: None,
            baseline: None,
            renames: Renames::new(),
            dismissals: Dismissals::default(),
            keeps_fixes: false,
        }
    }

    /// For a tool that ran in `dir`, relative to the checkout.
    pub fn collector(&self, dir: &str) -> Collector<'_> {
        let mut collector = Collector::new(&self.checkout, &self.redactor, dir);
        collector.keeps_fixes = self.keeps_fixes;
        collector
    }

    /// The gate's scope, or `all` if what it needs is missing.
    pub fn scope(&self) -> Scope {
        match self.gate.scope {
            Scope::Changed if self.changes.is_some() => Scope::Changed,
            Scope::New if self.baseline.is_some() => Scope::New,
            _ => Scope::All,
        }
    }

    pub fn check(
        &self,
        id: &str,
        rules: &CheckRules,
        ending: &Ending,
        duration: Duration,
        mut collected: Collector<'_>,
    ) -> CheckOutcome {
        let id: CheckId = self.redactor.text(id);
        settle_retries(&mut collected, ending);
        let reported = collected.drafts.len();
        apply_rules(&mut collected, rules);
        let resolver = collected.resolver.clone();
        let normalizer =
            Normalizer { check: &id, resolver: &resolver, redactor: &self.redactor, renames: &self.renames };
        let (mut findings, details) = normalizer.findings(&mut collected);

        let gone = self.baseline.as_ref().map_or(0, |baseline| baseline.compare(&id, &mut findings));
        self.dismissals.mark(&mut findings);
        let mut counts = Counts { suppressed: collected.suppressed, ..Counts::default() };
        for finding in &mut findings {
            finding.out_of_scope = finding.dismissed || self.is_out_of_scope(finding);
            counts.dismissed += u64::from(finding.dismissed);
            match finding.severity {
                Severity::Error => counts.error += 1,
                Severity::Warning => counts.warning += 1,
                Severity::Note => counts.note += 1,
            }
        }

        let fault = collected.faults.first();
        let fault_reason = fault.map(|fault| match fault.message.lines().next().filter(|_| rules.messages) {
            Some(message) => format!("{}: {message}", fault.reason),
            None => fault.reason.clone(),
        });
        let abnormal = abnormal_ending(ending, rules, reported);
        let (status, reason) = match (ending, abnormal, fault_reason) {
            (Ending::Skipped { .. }, reason, _) => (Status::Skipped, reason),
            (Ending::Exited(_), Some(how), Some(fault)) => (Status::Error, Some(format!("{how}; {fault}"))),
            (Ending::Exited(_), Some(how), None) if counts.error > 0 => (Status::Fail, Some(how)),
            (_, Some(reason), _) | (_, None, Some(reason)) => (Status::Error, Some(reason)),
            _ if findings.iter().any(|finding| self.gate.is_failed_by(finding)) => (Status::Fail, None),
            _ => (Status::Pass, None),
        };
        // A build that failed stopped before it had looked at everything.
        let complete = reason.is_none() && findings.iter().all(|finding| finding.kind != Kind::Build);
        let said = fault.filter(|_| !rules.messages).map_or("", |fault| &fault.message);
        let explanation = LocalText::new(&self.redactor, &format!("{said}\n{}", collected.explanation));

        let slowest = mem::take(&mut collected.slowest).into_sorted_vec().into_iter();
        let result = CheckResult {
            status,
            duration_ms: duration.as_millis() as u64,
            reason: reason.map(|reason| normalizer.text(&reason)),
            complete,
            counts,
            tests: collected.tests,
            coverage: collected.coverage.as_mut().map(CoveredLines::total),
            flaky_tests: collected.flaky.iter().map(|name| normalizer.text(name)).collect(),
            slowest_tests: slowest
                .map(|Reverse((duration_ms, name))| TimedTest { name: normalizer.text(&name), duration_ms })
                .collect(),
            metrics: collected.metrics.iter().map(|(name, value)| (normalizer.text(name), *value)).collect(),
            links: rules.links.iter().filter_map(|(name, url)| self.link(name, url)).collect(),
            id,
        };
        CheckOutcome {
            explanation: (status == Status::Error && !explanation.is_empty()).then_some(explanation),
            result,
            findings,
            details,
            coverage: collected.coverage,
            fixed: if complete { gone } else { 0 },
            withholds_messages: !rules.messages,
        }
    }

    /// A link that holds a live secret is left out.
    fn link(&self, name: &str, url: &HttpsUrl) -> Option<(Name, HttpsUrl)> {
        Some((self.redactor.text(name), self.redactor.text(url).try_into().ok()?))
    }

    fn is_out_of_scope(&self, finding: &Finding) -> bool {
        match (self.scope(), &self.changes, &finding.path, finding.line) {
            _ if finding.kind != Kind::Lint => false,
            (Scope::New, ..) => finding.new == Some(false),
            (Scope::Changed, Some(changes), Some(path), Some(line)) if !finding.external => {
                !changes.touches(path, line.get(), finding.end_line.unwrap_or(line).get())
            }
            _ => false,
        }
    }

    pub fn conclude(&self, checks: Vec<CheckOutcome>) -> Outcome {
        let mut outcome = Outcome::from(RunResult::error(self.redactor.text("there are no checks to run")));
        let Outcome { result, local, withheld } = &mut outcome;
        let (mut coverage, mut fixed) = (None::<CoveredLines>, 0);
        for mut check in checks {
            result.counts += check.result.counts;
            if let Some(tests) = check.result.tests {
                *result.tests.get_or_insert_default() += tests;
            }
            if let Some(lines) = check.coverage {
                coverage.get_or_insert_default().merge(lines);
            }
            fixed += check.fixed;
            if result.findings.is_empty() {
                mem::swap(&mut result.findings, &mut check.findings);
            }
            result.findings.append(&mut check.findings);
            local.findings.extend(check.details);
            local.checks.extend(check.explanation.map(|text| (check.result.id.clone(), text)));
            withheld.extend(check.withholds_messages.then(|| check.result.id.clone()));
            result.checks.push(check.result);
        }
        result.findings.sort_by_cached_key(|it| (it.out_of_scope, it.severity, it.new == Some(false)));
        result.coverage = coverage.as_mut().map(CoveredLines::total);
        result.gate = Gate { scope: self.scope(), ..self.gate };
        result.baseline = self.baseline.as_ref().map(|baseline| Comparison {
            commit: baseline.commit.clone(),
            new: result.findings.iter().filter(|it| it.new == Some(true) && !it.dismissed).count() as u64,
            fixed,
        });
        if !result.checks.is_empty() {
            self.decide(result);
        }
        outcome
    }

    fn decide(&self, result: &mut RunResult) {
        let by_checks = result.checks.iter().map(|check| match check.status {
            Status::Pass => Decision::Pass,
            Status::Fail | Status::Skipped => Decision::Fail,
            Status::Error => Decision::Error,
        });
        let by_checks = by_checks.max().unwrap_or(Decision::Error);
        let (by_coverage, reason) = match (self.gate.min_coverage, result.coverage.and_then(|it| it.percent())) {
            (Some(least), Some(percent)) if percent < least => (
                Decision::Fail,
                Some(format!("line coverage is {percent}%, below the gate's min_coverage of {least}%")),
            ),
            (Some(_), None) if by_checks == Decision::Pass => (
                Decision::Error,
                Some("min_coverage is set, but no check reported coverage: add a coverage file to `reports`".into()),
            ),
            _ => (Decision::Pass, None),
        };
        result.decision = by_checks.max(by_coverage);
        result.reason = reason.map(|reason| self.redactor.text(&reason));
    }

    /// The tool's fix for a finding, as whole lines. There is none that would publish a secret.
    pub fn suggestion(&self, local: &LocalDetail, finding: &Finding) -> Option<Suggestion> {
        local.findings.get(&finding.fingerprint)?.fix.as_ref()?.suggestion(&self.checkout, &self.redactor)
    }

    /// Looks up the source lines of the first findings, for showing on this machine.
    pub fn add_source_lines(&self, outcome: &mut Outcome) {
        for finding in outcome.result.findings.iter().take(FINDINGS_SHOWN_WITH_SOURCE) {
            if let Some(line) = normalize::source_line(&self.checkout, &self.redactor, finding) {
                outcome.local.findings.entry(finding.fingerprint).or_default().source_line = Some(line);
            }
        }
    }
}

/// Turns failures that a retry made good into flaky tests.
fn settle_retries(collected: &mut Collector<'_>, ending: &Ending) {
    let made_good = |retry| retry == Retry::Yes || (retry == Retry::Perhaps && *ending == Ending::Exited(0));
    let mut flaky: Vec<_> = collected.drafts.extract_if(.., |draft| made_good(draft.retry)).map(|it| it.rule).collect();
    if !flaky.is_empty() {
        collected.tests().failed -= flaky.len() as u64;
    }
    flaky.sort_unstable();
    flaky.dedup();
    for rule in flaky {
        let name = collected.rules[rule as usize].clone();
        collected.note_flaky(&name);
    }
}

fn apply_rules(collected: &mut Collector<'_>, rules: &CheckRules) {
    let ignored: Vec<_> = collected.files.iter().map(|it| !it.external && rules.ignore.is_match(&it.path)).collect();
    let severities: Vec<_> = collected.rules.iter().map(|rule| rules.severity_of(rule)).collect();
    let before = collected.drafts.len();
    collected.drafts.retain_mut(|draft| {
        if draft.kind != Kind::Lint {
            return true;
        }
        draft.severity = severities[draft.rule as usize].unwrap_or(draft.severity);
        !draft.place.file.is_some_and(|file| ignored[file.0 as usize])
    });
    collected.suppressed += (before - collected.drafts.len()) as u64;
}

/// Why the findings cannot be trusted to tell the whole story, if they cannot.
fn abnormal_ending(ending: &Ending, rules: &CheckRules, findings: usize) -> Option<String> {
    Some(match ending {
        Ending::ReportsOnly | Ending::Exited(0) => return None,
        Ending::Exited(code) if rules.findings_exit_codes.contains(code) => match findings {
            0 => format!("the command exited with {code}, which means \"problems found\", but reported none"),
            _ => return None,
        },
        Ending::Exited(Ending::STOPPED_EARLY) => {
            "the script may have failed before its last command: give each tool a check of its own, or move blocks and loops into a script file".into()
        }
        Ending::Exited(126) => "the command could not be run (exit 126): check that it is executable".into(),
        Ending::Exited(127) => "the command was not found (exit 127): install the tool, or fix `run`".into(),
        Ending::Exited(code) => {
            format!(
                "the command exited with {code}, which is not in findings_exit_codes {:?}",
                rules.findings_exit_codes
            )
        }
        Ending::Signalled(signal) => format!("the command was killed by signal {signal}"),
        Ending::TimedOut(limit) => format!("the command timed out after {limit:?}: raise `timeout` if it needs longer"),
        Ending::Cancelled => "the command was stopped before it finished".into(),
        Ending::NotStarted(why) => format!("the command could not be started: {why}"),
        Ending::Skipped { needs } => format!("it needs `{needs}`, which did not pass"),
    })
}
