use std::collections::BTreeSet;

use checkpost_findings::Fingerprint;
use proptest::prelude::*;

use crate::{checkout, rdjsonl, seeded, try_read};

/// With a finding on each line that says `bad`, whose message names the line.
fn fingerprints(rule: &str, path: &str, source: &str) -> BTreeSet<Fingerprint> {
    let numbers = source.lines().zip(1..).filter(|(line, _)| line.contains("bad")).map(|(_, number)| number);
    let report: String = numbers.map(|number| rdjsonl(&[(rule, path, number, &format!("at {number}"))])).collect();
    let result = try_read(checkout(&[(path, source)]).path(), "", report.as_bytes()).unwrap();
    result.findings.iter().map(|finding| finding.fingerprint).collect()
}

#[test]
fn rule_path_and_line_each_tell_findings_apart() {
    let all = [("r", "a", "bad(1)"), ("s", "a", "bad(1)"), ("r", "b", "bad(1)"), ("r", "a", "bad(2)")];
    let distinct: BTreeSet<_> = all.iter().flat_map(|(rule, path, line)| fingerprints(rule, path, line)).collect();
    assert_eq!(distinct.len(), all.len());
}

#[test]
fn a_password_cannot_be_guessed_from_a_fingerprint() {
    for rule in ["B105", "E501"] {
        assert_eq!(fingerprints(rule, "a", "password = 'bad one'"), fingerprints(rule, "a", "password = 'bad two'"));
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn moving_reordering_and_indenting_lines_changes_no_fingerprint(
        (lines, shuffled) in prop::collection::vec("bad\\([ab], [12]\\)", 1..12)
            .prop_flat_map(|lines| (Just(lines.clone()), Just(lines).prop_shuffle())),
        gaps in prop::collection::vec("([x-z]{0,9}\r?\n){0,3}[ \t]{0,4}", 12),
    ) {
        let moved: String = shuffled.iter().zip(&gaps).map(|(line, gap)| format!("{gap}{}\n", line.replace(' ', ""))).collect();
        let before = fingerprints("r", "a", &lines.join("\n"));
        prop_assert_eq!(before.len(), lines.len());
        prop_assert_eq!(before, fingerprints("r", "a", &moved));
    }
}

#[test]
fn findings_on_a_minified_line_are_told_apart_by_their_messages_and_outlast_its_edits() {
    let fingerprints = |statement: &str| {
        let folder = checkout(&[("a.js", &statement.repeat(100_000))]);
        let report = rdjsonl(&[("r", "a.js", 1, "x is unused"), ("r", "a.js", 1, "y is unused")]);
        let findings = try_read(folder.path(), "", report.as_bytes()).unwrap().findings;
        Vec::from_iter(findings.iter().map(|finding| finding.fingerprint))
    };
    let before = fingerprints("f();");
    assert_ne!(before[0], before[1]);
    assert_eq!(before, fingerprints("g();"));
}
