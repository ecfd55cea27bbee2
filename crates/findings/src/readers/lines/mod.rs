//! Diagnostics that compilers and linters print as lines: gcc, clang, mypy, tsc, ruff and their like.

mod pattern;
mod syntax;
mod workflow_command;

pub use self::pattern::LinePattern;
pub(super) use self::syntax::location;
use self::syntax::{Diagnostic, Summary};
use super::input::Input;
use super::{Reader, Result};
use crate::collector::{Place, RawFinding, clipped};
use crate::{Collector, Kind, Severity};

pub(super) const READER: Reader = Reader {
    name: "lines",
    may_be_empty: true,
    recognises: |head| {
        head.has_line(|line| {
            syntax::located(line).is_some()
                || syntax::summary(line).is_some()
                || syntax::arrow(line).is_some()
                || syntax::unlocated(line).is_some_and(|diagnostic| !diagnostic.rule.is_empty())
                || workflow_command::parse(line).is_some()
        })
    },
    read,
};

const LONGEST_DETAIL: usize = 8 * 1024;
/// An error with no rule in one of these is the compiler's, so the build failed.
const COMPILED: &[&str] = &["c", "h", "cc", "cpp", "cxx", "hh", "hpp", "m", "mm", "java", "kt", "swift"];

/// A diagnostic, until the lines that continue it have been read. Reused, to spare allocations.
#[derive(Default)]
struct Pending {
    severity: Option<Severity>,
    kind: Kind,
    place: Place,
    rule: String,
    message: String,
    detail: String,
    /// mypy's `--pretty` wraps a message without indenting it.
    may_wrap: bool,
}

struct Lines<'c, 'a> {
    collector: &'c mut Collector<'a>,
    pending: Pending,
    /// rustc and ruff put the place on the line after the message.
    previous: String,
    shown: u64,
}

fn read(input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
    let mut lines = Lines { collector, pending: Pending::default(), previous: String::new(), shown: 0 };
    input.lines(|line| {
        lines.line(line.trim_end());
        Ok(())
    })?;
    lines.flush();
    Ok(())
}

/// After such an error, the tool has not looked at everything.
fn stops_the_compiler(&Diagnostic { path, rule, message, .. }: &Diagnostic<'_>, extension: &str) -> bool {
    // `go vet` prints the compiler's errors just as its own.
    #[rustfmt::skip]
    const GO_COMPILER: &[&str] = &[
        "cannot use ", "undefined", "syntax error", " and not used", "arguments in call", "return values", "missing return",
        "invalid operation", "does not implement", "unknown field", "assignment mismatch", "redeclared", "cannot convert",
    ];
    match (extension, rule.strip_prefix("TS").and_then(|number| number.parse::<u32>().ok())) {
        // Syntax and settings: tsc then checks no types.
        (_, Some(number)) => matches!(number, 1000..2000 | 5000..6100 | 17_000..18_004),
        ("go", _) => rule == "typecheck" || (rule.is_empty() && GO_COMPILER.iter().any(|words| message.contains(words))),
        ("py" | "pyi", _) => rule == "syntax",
        ("rs", _) => rule.is_empty() || rule.starts_with("E0"),
        _ => rule.is_empty() && (path.is_empty() || COMPILED.contains(&extension)),
    }
}

impl Lines<'_, '_> {
    fn line(&mut self, line: &str) {
        if syntax::is_missing_command(line) {
            self.collector.tool_failed("shows that a command was not found", "");
        } else if let Some(command) = workflow_command::parse(line) {
            self.start(command.diagnostic());
        } else if let Some(diagnostic) = line.strip_prefix("vet: ").and_then(syntax::located) {
            // `go vet` marks in this way what does not compile.
            self.start(diagnostic);
            self.pending.kind = Kind::Build;
        } else if let Some(diagnostic) = syntax::located(line).or_else(|| syntax::unlocated(line)) {
            // A note without a rule of its own continues the diagnostic before it.
            if diagnostic.severity != Severity::Note || !diagnostic.rule.is_empty() {
                self.start(diagnostic);
            } else {
                self.pending.may_wrap = false;
                self.continue_with(line);
            }
        } else if let Some((path, region)) = syntax::arrow(line) {
            let heading = std::mem::take(&mut self.previous);
            if let Some(diagnostic) = syntax::heading(&heading).filter(|it| it.severity != Severity::Note) {
                self.start(Diagnostic { path, region, ..diagnostic });
            }
        } else if let Some(summary) = syntax::summary(line) {
            self.flush();
            match summary {
                Summary::Found(admitted) => self.collector.reconcile("problems", admitted, self.shown),
                Summary::Crashed => self.collector.tool_failed("shows that its tool crashed", ""),
            }
        } else if line.starts_with(char::is_whitespace) || syntax::is_gutter(line) {
            self.pending.may_wrap = false;
            self.continue_with(line);
        } else if self.pending.may_wrap && !line.is_empty() {
            let (text, rule) = syntax::trailing_rule(line);
            self.pending.message.extend([" ", text]);
            self.pending.rule.push_str(rule);
            self.pending.may_wrap = rule.is_empty() && self.pending.message.len() < LONGEST_DETAIL;
        } else {
            self.previous.replace_range(.., line);
        }
    }

    fn start(&mut self, diagnostic: Diagnostic<'_>) {
        self.flush();
        let extension = diagnostic.path.rsplit('.').next().unwrap_or_default();
        let breaks_build = diagnostic.severity == Severity::Error && stops_the_compiler(&diagnostic, extension);
let pending = &mut self.pending;
        pending.severity = Some(diagnostic.severity);
        pending.kind = if breaks_build { Kind::Build } else { Kind::Lint };
        pending.place = self.collector.place(diagnostic.path, diagnostic.region);
        pending.rule.replace_range(.., diagnostic.rule);
        pending.message.replace_range(.., diagnostic.message);
        pending.may_wrap = diagnostic.rule.is_empty() && matches!(extension, "py" | "pyi");
    }

    fn continue_with(&mut self, line: &str) {
        if self.pending.severity.is_some() && self.pending.detail.len() < LONGEST_DETAIL {
            self.pending.detail.extend([clipped(line, LONGEST_DETAIL), "\n"]);
        }
    }

    fn flush(&mut self) {
        let Pending { severity, kind, place, rule, message, detail, may_wrap } = &mut self.pending;
        if let Some(severity) = severity.take() {
            self.collector.add(RawFinding { kind: *kind, detail, ..RawFinding::new(rule, severity, message, *place) });
            self.shown += 1;
        }
        detail.clear();
        self.previous.clear();
        *may_wrap = false;
    }
}
