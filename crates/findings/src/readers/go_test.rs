//! The events of `go test -json`.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Deserialize;

use super::input::Input;
use super::json::{self, Str};
use super::{ReadError, Reader, Result, leading_number, lines};
use crate::collector::{FailureId, Place, RawFinding, Region, Retry, clipped};
use crate::{Collector, Kind, Severity};

pub(super) const READER: Reader = Reader {
    name: "go-test",
    may_be_empty: false,
    recognises: |head| head.has_line(|line| line.starts_with('{') && line.contains("\"Action\":")),
    read,
};

const MOST_LOGGED_LINES: usize = 50;
const LONGEST_OUTPUT: usize = 32 * 1024;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase", bound = "'de: 'a")]
struct Event<'a> {
    action: Str<'a>,
    package: Str<'a>,
    test: Str<'a>,
    output: Str<'a>,
    elapsed: f64,
    failed_build: Str<'a>,
}

#[derive(Default)]
struct Test {
    output: String,
    /// Once a subtest has ended: whether any failed.
    subtest_failed: Option<bool>,
}

#[derive(Default)]
struct Package {
    running: BTreeMap<String, Test>,
    output: String,
    failures: Vec<(String, FailureId)>,
}

struct GoTest<'c, 'a> {
    collector: &'c mut Collector<'a>,
    packages: HashMap<String, Package>,
    /// From packages that have ended: gotestsum runs these again.
    failed_earlier: HashMap<String, Vec<FailureId>>,
    build_errors: usize,
}

fn read(input: &mut Input<'_>, collector: &mut Collector<'_>) -> Result<()> {
    collector.tests();
    let mut go = GoTest { collector, packages: HashMap::default(), failed_earlier: HashMap::default(), build_errors: 0 };
    let mut has_events = false;
    input.lines(|line| {
        if line.starts_with('{') {
            has_events = true;
            go.event(&json::parse_line(line)?);
        } else if line.starts_with("FAIL\t") {
            // Before Go 1.24, a package that did not build has this line and no events.
            go.broken_package(line, "");
        }
        Ok(())
    })?;
    if !go.packages.is_empty() {
        go.collector.tool_failed("is cut off: a package's tests did not finish", "");
    }
    if has_events || go.build_errors > 0 { Ok(()) } else { Err(ReadError::NotA("go test -json")) }
}

fn append(output: &mut String, more: &str) {
    // The end says why a test failed, so the beginning makes room.
    if output.len() > LONGEST_OUTPUT {
        output.drain(..output.ceil_char_boundary(LONGEST_OUTPUT / 2));
    }
    output.push_str(clipped(more, LONGEST_OUTPUT / 2));
}

impl GoTest<'_, '_> {
    fn event(&mut self, event: &Event<'_>) {
        match &*event.action {
            "build-output" => return self.build_output(&event.output),
            "build-fail" | "attr" => return,
            _ => {}
        }
        if !self.packages.contains_key(&*event.package) {
            self.packages.insert(event.package.to_string(), Package::default());
        }
        let package = self.packages.get_mut(&*event.package).expect("just inserted");
        match (&*event.action, &*event.test) {
            ("pass" | "fail" | "skip", "") => self.end_package(event),
            ("pass" | "fail" | "skip", name) => self.end_test(&event.package, name, &event.action, event.elapsed),
            ("run", name) => drop(package.running.insert(name.to_owned(), Test::default())),
            ("output", _) if event.output.starts_with("=== ") => {}
            ("output", name) => {
                append(package.running.get_mut(name).map_or(&mut package.output, |it| &mut it.output), &event.output);
            }
            _ => {}
        }
    }

    fn end_test(&mut self, package_name: &str, name: &str, action: &str, seconds: f64) {
        let Some(package) = self.packages.get_mut(package_name) else { return };
        let (test, failed) = (package.running.remove(name).unwrap_or_default(), action == "fail");
        for (at, _) in name.match_indices('/') {
            if let Some(parent) = package.running.get_mut(&name[..at]) {
                *parent.subtest_failed.get_or_insert(false) |= failed;
            }
        }
        // Only leaves count, and a parent that failed by itself.
        if test.subtest_failed.is_some_and(|subtest_failed| subtest_failed || !failed) {
            return;
        }
        let full_name = || format!("{package_name}.{name}");
        self.collector.test_took(seconds, full_name);
        match action {
            "skip" => self.collector.tests().skipped += 1,
            "pass" => {
                self.collector.tests().passed += 1;
                let earlier = (!self.failed_earlier.is_empty()).then(|| self.failed_earlier.remove(&full_name()));
                earlier.into_iter().flatten().flatten().for_each(|it| self.collector.passed_later(it, Retry::Yes));
            }
            _ => {
                let (place, message) = cause(&test.output, package_name, self.collector);
                let failure = self.collector.test_failed(&full_name(), message, place, &test.output);
                package.failures.push((full_name(), failure));
            }
        }
    }

    fn end_package(&mut self, event: &Event<'_>) {
        let failed = &*event.action == "fail";
        // What still runs was ended by a panic or a time-out, or is a benchmark. Subtests sort after their parents.
        let running = self.packages.get(&*event.package).filter(|_| failed).map(|package| package.running.keys());
        for name in running.into_iter().flatten().rev().cloned().collect::<Vec<_>>() {
            self.end_test(&event.package, &name, "fail", 0.0);
        }
        let Some(package) = self.packages.remove(&*event.package) else { return };
        let is_explained = !package.failures.is_empty() || (!event.failed_build.is_empty() && self.build_errors > 0);
        if failed && !is_explained {
            self.broken_package(&format!("package {} failed outside its tests", &*event.package), &package.output);
        }
        for (name, failure) in package.failures {
            self.failed_earlier.entry(name).or_default().push(failure);
        }
    }

    fn build_output(&mut self, output: &str) {
        if let Some((path, region, message)) = lines::location(output).filter(|it| !it.2.trim().starts_with("warning")) {
            let place = self.collector.place(path, region);
            self.collector.add(RawFinding { kind: Kind::Build, ..RawFinding::new("build", Severity::Error, message, place) });
            self.build_errors += 1;
        }
    }

    fn broken_package(&mut self, message: &str, detail: &str) {
        let finding = RawFinding::new("build", Severity::Error, message, Place::default());
        self.collector.add(RawFinding { kind: Kind::Build, detail, ..finding });
        self.build_errors += 1;
    }
}

/// A panic, or else the last thing that the test printed. Only the source tells `t.Log` from `t.Error`.
fn cause<'o>(output: &'o str, package: &str, collector: &mut Collector<'_>) -> (Place, &'o str) {
    if let Some(panic) = output.lines().find(|line| line.starts_with("panic: ")) {
        return (super::trace::locate(collector, output, None).unwrap_or_default(), panic);
    }
    let mut logged = output.lines().rev().filter_map(|line| {
        let (file, rest) = line.strip_prefix("    ")?.trim_start().split_once(".go:")?;
        let (number, message) = leading_number(rest)?;
        // Go prints only the file's name. Its folder is some tail of the package's import path.
        let tails = [0].into_iter().chain(package.match_indices('/').map(|(at, _)| at + 1));
        let mut paths = tails.map(|at| format!("{}/{file}.go", &package[at..])).chain([format!("{file}.go")]);
        let file = paths.find_map(|path| collector.find_file(&path));
        let source = file.and_then(|file| collector.resolver.checkout.read(&collector.files[file.0 as usize].path));
        let is_log = source.is_some_and(|text| text.lines().nth((number as usize).wrapping_sub(1)).is_some_and(|it| it.trim_start().starts_with("t.Log")));
        let place = file.map(|_| Place { file, region: Region::new(number, 0, 0) }).unwrap_or_default();
        Some((is_log, place, message.strip_prefix(':')?))
    }).take(MOST_LOGGED_LINES);
    logged.find(|(is_log, ..)| !is_log).map(|(_, place, message)| (place, message)).unwrap_or_default()
}
