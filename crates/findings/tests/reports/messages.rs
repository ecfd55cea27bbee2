//! What a message loses on its way out.

use crate::{checkout, rdjsonl, read, try_read};

fn outgoing(rule: &str, message: &str) -> String {
    read(&rdjsonl(&[(rule, "a.py", 1, message)])).findings[0].message.as_ref().unwrap().to_string()
}

#[test]
fn absolute_paths_lose_their_folders() {
    let cases = [
        ("see /builds/shop/src/a.py:3.", "see src/a.py:3."),
        ("cannot open '/home/user/my notes/b.txt'", "cannot open 'b.txt'"),
        (r"in C:\Program Files (x86)\Kit\c.h now", "in c.h now"),
        ("at sqlite:////home/user/e.db, unix:///run/user/f.sock", "at sqlite://e.db, unix://f.sock"),
        ("TestOpen//builds/shop/g", "TestOpen/g"),
        ("from file:///home/user/d.js", "from d.js"),
    ];
    for (message, expected) in cases {
        assert_eq!(outgoing("r", message), expected);
    }
    for kept in ["see https://example.com/a/b", "and/or a/b/c.py", "GET /cart/items failed", "</div> is unclosed"] {
        assert_eq!(outgoing("r", kept), kept);
    }
}

#[test]
fn a_finding_about_a_secret_loses_the_literal_and_no_other_does() {
    let cases = [
        ("B105", "Possible hardcoded password: 'it's odd'", "Possible hardcoded password: '[REDACTED]'"),
        ("generic-api-key", "Match: swordfish", "Match: [REDACTED]"),
        ("F841", "Local variable `password` is never used", "Local variable `password` is never used"),
    ];
    for (rule, message, expected) in cases {
        assert_eq!(outgoing(rule, message), expected);
    }
}

#[test]
fn a_quoted_source_line_is_replaced_and_a_name_stays() {
    let folder = checkout(&[("a.py", "shipping_cost\n    total = price * 1.19;\n")]);
    let report = rdjsonl(&[("r", "a.py", 1, "shipping_cost is hidden by `total = price * 1.19`")]);
    let result = try_read(folder.path(), "", report.as_bytes()).unwrap();
    assert_eq!(result.findings[0].message.as_deref(), Some("shipping_cost is hidden by `[source line]`"));
}

#[test]
fn a_token_after_a_cut_off_colour_code_is_masked_wherever_the_reader_pauses() {
    let line = format!("a.py:1:1: got \x1b[ghp_{}\n", "x7".repeat(18));
    let junit = format!(r#"<testsuite><testcase name="t"><failure message="{}"/></testcase></testsuite>"#, &line[10..]);
    let padded = (0..line.len()).step_by(8).map(|shift| format!("{}{line}", "\n".repeat(128 * 1024 - shift)));
    for report in padded.chain([junit.replace('\x1b', "#x1B")]) {
        assert_eq!(read(&report).findings[0].message.as_deref(), Some("got [REDACTED]"));
    }
}
