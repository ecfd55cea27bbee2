//! What the types alone cannot rule out.

use std::collections::BTreeSet;

use checkpost_findings::limits;

use super::mistake::closest;
use super::{Check, Config, Mistake, Reading};

pub(super) fn validate(config: &Config) -> Result<(), Mistake> {
    if let Some(percent) = config.gate.min_coverage.as_ref().filter(|it| !(0.0..=100.0).contains(it.get_ref())) {
        return Err(Mistake::new(percent.span(), "min_coverage is out of range", "give a percentage from 0 to 100"));
    }
    let mut ids = BTreeSet::new();
    for check in &config.checks {
        let problem = own_problem(check).or_else(|| match ids.insert(check.id()) {
            false => Some(("two checks have this id".into(), "give each its own, because history is keyed on it")),
            true if ids.len() > limits::CHECKS => Some((format!("more than {} checks", limits::CHECKS), "merge some")),
            true => None,
        });
        if let Some((message, help)) = problem {
            return Err(Mistake::new(check.id.span(), message, help));
        }
    }
    if let Some(need) =
        config.checks.iter().flat_map(|check| &check.needs).find(|need| !ids.contains(need.get_ref().as_str()))
    {
        let help =
            closest(need.get_ref(), ids.iter().copied()).unwrap_or_else(|| "name the `id` of another check".into());
        return Err(Mistake::new(need.span(), "`needs` names a check that does not exist", help));
    }
    no_cycle(&config.checks)
}

fn own_problem(check: &Check) -> Option<(String, &'static str)> {
    let id = check.id();
    let is_word = id.len() <= 64
        && id.starts_with(|first: char| first.is_ascii_alphanumeric())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let (message, help) = if !is_word {
        ("this id is not valid", "use up to 64 letters, digits, `.`, `_` and `-`")
    } else if id.parse::<checkpost_protocol::Label>().is_err() {
        ("this id has the form of a credential, so it would be masked", "choose another")
    } else if check.run.trim().is_empty() {
        ("this check's `run` is empty", "give the command that runs the tool")
    } else if check.format == Some(Reading::ExitCode) && (!check.reports.is_empty() || check.pattern.is_some()) {
        ("this check has the format `exit-code`, which reads no report", "remove `format`, or `reports` and `pattern`")
    } else if check.pattern.is_some()
        && matches!(check.format, Some(Reading::Report(format)) if format.name() != "lines")
    {
        ("this check has both a `pattern` and a `format`", "remove one of them")
    } else if check.links.len() > limits::LINKS {
        return Some((format!("this check has more than {} links", limits::LINKS), "remove some"));
    } else {
        return None;
    };
    Some((message.into(), help))
}

fn no_cycle(checks: &[Check]) -> Result<(), Mistake> {
    let mut ready = BTreeSet::new();
    while let Some(next) =
        checks.iter().find(|it| !ready.contains(it.id()) && it.needs().all(|need| ready.contains(need)))
    {
        ready.insert(next.id());
    }
    let stuck = checks.iter().flat_map(|check| &check.needs).find(|need| !ready.contains(need.get_ref().as_str()));
    stuck.map_or(Ok(()), |need| Err(Mistake::new(need.span(), "these `needs` form a cycle", "remove one of them")))
}
