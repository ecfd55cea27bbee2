//! The Test Anything Protocol, versions 12 to 14, with subtests and YAML blocks.

use super::input::Input;
use super::{ReadError, Reader, Result, leading_number, trace};
use crate::Collector;
use crate::collector::{Region, clipped};

pub(super) const READER: Reader = Reader {
    name: "tap",
    may_be_empty: false,
    recognises: |head| {
        let is_numbered_point = |line: &str| point(line).is_some_and(|(_, rest)| rest.starts_with(|it: char| it.is_ascii_digit()));
        head.has_line(|line| line.starts_with("TAP version ") || plan(line).is_some() || is_numbered_point(line))
    },
    read,
};

const LONGEST_DIAGNOSTICS: usize = 32 * 1024;

/// The tests at one indentation.
#[derive(Default)]
struct Level {
    indent: usize,
    planned: Option<u64>,
    seen: u64,
    any_failed: bool,
}

/// A test point, until the diagnostics that follow it have been read.
#[derive(Default)]
struct Point {
    name: String,
    failed: bool,
    skipped: bool,
    is_suite: bool,
    subtest_failed: bool,
    seconds: f64,
    diagnostics: String,
}

struct Tap<'c, 'a> {
    collector: &'c mut Collector<'a>,
    levels: Vec<Level>,
    point: Option<Point>,
    /// The indentation of the YAML block that is open.
    yaml: Option<usize>,
    failures: u64,
    is_tap: bool,
}

fn read(input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
    collector.tests();
    let mut tap = Tap { collector, levels: Vec::new(), point: None, yaml: None, failures: 0, is_tap: false };
    input.lines(|line| {
        tap.line(line.trim_end());
        Ok(())
    })?;
    tap.end_stream();
    if tap.is_tap { Ok(()) } else { Err(ReadError::NotA("TAP")) }
}

fn plan(text: &str) -> Option<u64> {
    let (count, rest) = leading_number(text.strip_prefix("1..")?)?;
    (rest.trim().is_empty() || rest.trim().starts_with('#')).then_some(count as u64)
}

fn point(text: &str) -> Option<(bool, &str)> {
    let (failed, rest) = text.strip_prefix("not ").map_or((false, text), |rest| (true, rest));
    let rest = rest.strip_prefix("ok")?;
    (rest.is_empty() || rest.starts_with(' ')).then(|| (failed, rest.trim_start()))
}

impl Tap<'_, '_> {
    fn line(&mut self, line: &str) {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        match self.yaml {
            Some(own) if indent == own && text == "..." => return self.yaml = None,
            Some(own) if indent >= own || text.is_empty() => return self.diagnostic(line.get(own..).unwrap_or_default()),
            _ => self.yaml = None,
        }
        if text == "---" && indent > 0 && self.point.is_some() {
            self.yaml = Some(indent);
        } else if let Some((failed, rest)) = point(text) {
            self.start_point(indent, failed, rest);
        } else if let Some(planned) = plan(text) {
            if indent == 0 && self.levels.first().is_some_and(|top| top.planned.is_some()) {
                self.end_stream();
            }
            self.end_point();
            self.level(indent).planned = Some(planned);
        } else if line.starts_with("TAP version ") {
            self.end_stream();
            self.level(0);
        } else if let Some(why) = text.strip_prefix("Bail out!") {
            self.is_tap = true;
            self.collector.tool_failed("says that the tests bailed out", why);
        } else if let Some((admitted, "")) = line.strip_prefix("# fail ").and_then(|it| leading_number(it.trim_start())) {
            self.end_point();
            if self.failures == 0 {
                self.collector.reconcile("failures", admitted as u64, 0);
            }
        } else if let Some(comment) = text.strip_prefix('#').filter(|it| !it.starts_with(" Subtest")) {
            self.diagnostic(&format!("#{comment}"));
        }
    }

    fn level(&mut self, indent: usize) -> &mut Level {
        self.is_tap = true;
        if self.levels.is_empty() {
            self.levels.push(Level::default());
        }
        let at = self.levels.partition_point(|level| level.indent < indent);
        if self.levels.get(at).is_none_or(|level| level.indent != indent) {
            self.levels.insert(at, Level { indent, ..Level::default() });
        }
        &mut self.levels[at]
    }

    fn start_point(&mut self, indent: usize, failed: bool, rest: &str) {
        self.end_point();
        let rest = leading_number(rest).map_or(rest, |(_, rest)| rest).trim_start();
        let rest = rest.strip_prefix("- ").unwrap_or(rest);
        let is_directive = |at: &usize| {
            let word = rest[at + 1..].trim_start().get(..4).unwrap_or_default();
            !rest[..*at].ends_with('\\') && (word.eq_ignore_ascii_case("skip") || word.eq_ignore_ascii_case("todo"))
        };
        let directive = rest.match_indices('#').map(|(at, _)| at).find(is_directive);
        let name = rest[..directive.unwrap_or(rest.len())].trim_end().replace("\\#", "#");

        let subtests = self.levels.split_off(self.levels.partition_point(|level| level.indent <= indent));
        let (is_suite, subtest_failed) = (subtests.iter().any(|it| it.seen > 0), subtests.iter().any(|it| it.any_failed));
        if let Some(level) = subtests.first().filter(|level| !failed && level.planned.is_some()) {
            self.check_plan(level);
        }
        let level = self.level(indent);
        level.seen += 1;
        level.any_failed |= subtest_failed || (failed && directive.is_none());
        let name = if name.is_empty() { format!("test {}", level.seen) } else { name };
        self.point = Some(Point { name, failed, skipped: directive.is_some(), is_suite, subtest_failed, ..Point::default() });
    }

    fn diagnostic(&mut self, line: &str) {
        let Some(point) = &mut self.point else { return };
        if let Some(milliseconds) = line.strip_prefix("duration_ms: ") {
            point.seconds = milliseconds.parse().unwrap_or(0.0) / 1000.0;
        } else if line == "type: 'suite'" {
            point.is_suite = true;
        } else if point.failed && point.diagnostics.len() < LONGEST_DIAGNOSTICS {
            point.diagnostics.extend([clipped(line, LONGEST_DIAGNOSTICS), "\n"]);
        }
    }

    fn end_point(&mut self) {
        let Some(point) = self.point.take() else { return };
        let failed = point.failed && !point.skipped;
        // A suite counts only if it failed by itself, in a hook say.
        if point.is_suite && (!failed || point.subtest_failed) {
            return;
        }
        self.collector.test_took(point.seconds, || point.name.clone());
        if point.skipped {
            self.collector.tests().skipped += 1;
        } else if failed {
            let field = |key| yaml_field(&point.diagnostics, key);
            let located = field("location").and_then(|location| {
                let mut parts = location.rsplitn(3, ':');
                let (column, line, path) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?);
                Some(self.collector.place(path, Region::new(line, column, 0)))
            });
            let own_file = located.and_then(|place| place.file);
            let place = trace::locate(self.collector, &point.diagnostics, own_file).or(located).unwrap_or_default();
            let message = field("error").or_else(|| field("message")).unwrap_or_default();
            self.collector.test_failed(&point.name, message, place, &point.diagnostics);
            self.failures += 1;
        } else {
            self.collector.tests().passed += 1;
        }
    }

    fn end_stream(&mut self) {
        self.end_point();
        if let Some(top) = std::mem::take(&mut self.levels).first() {
            self.check_plan(top);
        }
    }

    fn check_plan(&mut self, level: &Level) {
        match level.planned {
            None => self.collector.tool_failed("has no plan (`1..N`), so its tests may have been cut off", ""),
            Some(planned) if planned == level.seen => {}
            Some(planned) => self.collector.tool_failed(&format!("plans {planned} tests, but shows {}", level.seen), ""),
        }
    }
}

/// A top-level scalar. For a block scalar, the text from its first line on.
fn yaml_field<'a>(yaml: &'a str, key: &str) -> Option<&'a str> {
    let mut starts = [0].into_iter().chain(yaml.match_indices('\n').map(|(at, _)| at + 1));
    let rest = starts.find_map(|at| yaml[at..].strip_prefix(key)?.strip_prefix(':'))?;
    let (value, following) = rest.split_once('\n').unwrap_or((rest, ""));
    let value = value.trim();
    let unquoted = ['\'', '"', '`'].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    Some(if value.starts_with(['|', '>']) { following } else { unquoted.unwrap_or(value) })
}
