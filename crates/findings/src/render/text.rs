//! For a terminal: findings as a compiler prints them, then each check, then the verdict.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::{check_totals, duration, left_out, place, run_totals};
use crate::{Decision, Detail, Finding, LocalDetail, RunResult, Severity, Status};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
const GREEN: Style = AnsiColor::Green.on_default().bold();
const CYAN: Style = AnsiColor::Cyan.on_default().bold();
const MOST_DETAIL_LINES: usize = 30;

struct Printer<W> {
    output: W,
    coloured: bool,
}

pub fn text(result: &RunResult, local: &LocalDetail, coloured: bool, output: impl Write) -> io::Result<()> {
    let mut printer = Printer { output, coloured };
    let mut shown = 0;
    for finding in result.findings.iter().filter(|finding| !finding.out_of_scope) {
        printer.finding(finding, local.findings.get(&finding.fingerprint))?;
        shown += 1;
    }
    for sentence in left_out(result, shown) {
        writeln!(printer.output, "{sentence}")?;
    }
    if result.counts.findings() > 0 {
        writeln!(printer.output)?;
    }
    printer.checks(result, local)?;
    printer.verdict(result)
}

impl<W: Write> Printer<W> {
    fn style(&self, style: Style) -> Style {
        if self.coloured { style } else { Style::new() }
    }

    fn finding(&mut self, finding: &Finding, detail: Option<&Detail>) -> io::Result<()> {
        let colour = match finding.severity {
            Severity::Error => RED,
            Severity::Warning => YELLOW,
            Severity::Note => CYAN,
        };
        let [colour, bold, dim] = [colour, BOLD, DIM].map(|style| self.style(style));
        let Finding { check, severity, .. } = finding;
        let place = place(finding).unwrap_or_else(|| check.to_string());
        let (first, more) = finding.message.as_deref().map_or(("", ""), |it| it.split_once('\n').unwrap_or((it, "")));
        let rule = finding.rule.replace('\n', " ");
        let new = if finding.new == Some(true) { " (new)" } else { "" };
        writeln!(
            self.output,
            "{bold}{place}:{bold:#} {colour}{severity}:{colour:#} {first} {dim}[{rule}]{dim:#}{new}"
        )?;
        self.indented(more)?;
        match (detail, finding.line) {
            (Some(Detail { text: Some(text), .. }), _) => self.indented(text),
            (Some(Detail { source_line: Some(source), .. }), Some(line)) => {
                writeln!(self.output, "{dim}{line:>7} |{dim:#} {}", source.replace('\n', " "))
            }
            _ => Ok(()),
        }
    }

    fn indented(&mut self, text: &str) -> io::Result<()> {
        let (dim, mut lines) = (self.style(DIM), text.lines());
        for line in lines.by_ref().take(MOST_DETAIL_LINES) {
            writeln!(self.output, "    {dim}{line}{dim:#}")?;
        }
        match lines.count() {
            0 => Ok(()),
            more => writeln!(self.output, "    {dim}… and {}{dim:#}", super::count(more as u64, "more line")),
        }
    }

    fn checks(&mut self, result: &RunResult, local: &LocalDetail) -> io::Result<()> {
        let width = result.checks.iter().map(|check| check.id.chars().count()).max().unwrap_or(0);
        for check in &result.checks {
            let colour = self.style(match check.status {
                Status::Pass => GREEN,
                Status::Fail | Status::Error => RED,
                Status::Skipped => YELLOW,
            });
            let (status, id, took) = (check.status, &check.id, duration(check.duration_ms));
            let says = check.reason.as_ref().map_or_else(|| check_totals(check), |reason| reason.replace('\n', " "));
            writeln!(self.output, "{colour}{status:<7}{colour:#} {id:<width$}  {took:>7}  {says}")?;
            self.indented(local.checks.get(id).map_or("", |text| text))?;
            for name in &check.flaky_tests {
                self.indented(&format!("flaky: {name}"))?;
            }
            for (name, value) in &check.metrics {
                self.indented(&format!("{name}: {value}"))?;
            }
            for (name, url) in &check.links {
                self.indented(&format!("{name}: {}", &**url))?;
            }
        }
        Ok(())
    }

    fn verdict(&mut self, result: &RunResult) -> io::Result<()> {
        let yellow = self.style(YELLOW);
        for notice in &result.notices {
            writeln!(self.output, "{yellow}notice:{yellow:#} {}", notice.replace('\n', " "))?;
        }
        let colour = self.style(if result.decision == Decision::Pass { GREEN } else { RED });
        let broken: Vec<_> = result.checks.iter().filter(|it| it.status == Status::Error).map(|it| &*it.id).collect();
        let says = match &result.reason {
            Some(reason) => reason.replace('\n', " "),
            None if broken.is_empty() => run_totals(result),
            None => format!("could not tell, because of {}", broken.join(", ")),
        };
        writeln!(self.output, "\n{colour}{}{colour:#}: {says}", result.decision.as_str().to_uppercase())
    }
}
