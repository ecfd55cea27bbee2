//! Turns drafts into findings: redacted, with clean messages and with fingerprints.

mod fingerprint;
mod literals;
mod source;

use std::borrow::Cow;
use std::mem;

use checkpost_redact::{Redactor, Text};
use rayon::prelude::*;

use self::fingerprint::Fingerprinter;
use self::source::Source;
use crate::collector::Draft;
use crate::fix::Fix;
use crate::paths::{Resolved, Resolver};
use crate::{
    CheckId, Checkout, Collector, Detail, Finding, Fingerprint, Kind, LocalText, Message, Name, Renames, RepoPath,
};

const FEWEST_FOR_THREADS: usize = 256;

pub(crate) struct Normalizer<'a> {
    pub(crate) check: &'a CheckId,
    pub(crate) resolver: &'a Resolver<'a>,
    pub(crate) redactor: &'a Redactor,
    pub(crate) renames: &'a Renames,
}

struct Rule {
    name: Name,
    is_about_secrets: bool,
}

type Details = Vec<(Fingerprint, Detail)>;

impl Normalizer<'_> {
    /// The findings in order of file and line. Each source file is read once.
    pub(crate) fn findings(&self, collector: &mut Collector<'_>) -> (Vec<Finding>, Details) {
        let mut drafts = mem::take(&mut collector.drafts);
        if drafts.is_empty() {
            return Default::default();
        }
        let rules: Vec<_> = collector.rules.iter().map(|name| self.rule(name)).collect();
        let mut by_path: Vec<_> = (0..collector.files.len()).collect();
        by_path.sort_unstable_by_key(|index| &collector.files[*index]);
        let mut rank = vec![0; by_path.len()];
        by_path.iter().enumerate().for_each(|(position, index)| rank[*index] = position as u32);
        drafts.sort_by_cached_key(|Draft { place, .. }| {
            (place.file.map(|file| rank[file.0 as usize]), place.region.line, place.region.column)
        });

        let (mut findings, mut details) = (Vec::with_capacity(drafts.len()), Vec::new());
        let is_worth_threads = drafts.len() >= FEWEST_FOR_THREADS;
        let mut files: Vec<_> = drafts.chunk_by_mut(|one, next| one.place.file == next.place.file).collect();
        let normalize = |drafts: &mut &mut [Draft]| {
            self.file(drafts[0].place.file.map(|id| &collector.files[id.0 as usize]), drafts, &rules)
        };
        // In batches, so that only a part of the findings is ever held twice.
        let batch_size = files.len().div_ceil(16).max(16);
        for batch in files.chunks_mut(batch_size) {
            let done: Vec<_> = match is_worth_threads {
                true => batch.par_iter_mut().map(normalize).collect(),
                false => batch.iter_mut().map(normalize).collect(),
            };
            for (more_findings, more_details) in done {
                findings.extend(more_findings);
                details.extend(more_details);
            }
        }
        (findings, details)
    }

    /// Any text of a tool's, fit to leave.
    pub(crate) fn text<const MAX: usize>(&self, raw: &str) -> Text<MAX> {
        // Masked first, so that cutting a path never breaks up a secret.
        self.redactor.text(&self.resolver.relativize(&self.redactor.readable(raw)))
    }

    fn rule(&self, name: &str) -> Rule {
        let name = self.text(if name.is_empty() { self.check } else { name });
        Rule { is_about_secrets: literals::is_secret_rule(&name), name }
    }

    fn file(&self, file: Option<&Resolved>, drafts: &mut [Draft], rules: &[Rule]) -> (Vec<Finding>, Details) {
        let inside = file.filter(|file| !file.external).map(|file| file.path.as_str());
        let on_disk = inside.and_then(|path| self.resolver.checkout.read(path));
        let source = on_disk.as_deref().map(|text| Source::new(text, self.redactor));
        let path = file.map(|file| RepoPath::from(self.redactor.text(&file.path)));
        let mut current = Fingerprinter::new(self.check, file);
        let earlier_file = inside.and_then(|path| self.renames.get(path));
        let mut earlier = earlier_file.map(|path| Fingerprinter::renamed(self.check, path));

        let (mut findings, mut details) = (Vec::with_capacity(drafts.len()), Vec::new());
        for draft in drafts {
            let (wording, rule) = (mem::take(&mut draft.wording), &rules[draft.rule as usize]);
            let (raw_message, snippet) = wording.parts();
            let region = draft.place.region;
            let own_line = source.as_ref().zip(region.line).and_then(|(source, line)| source.line(line));
            let line = own_line.or_else(|| snippet.lines().find(|line| !line.trim().is_empty()));
            let about_secret = draft.kind == Kind::Lint && rule.is_about_secrets;
            let message = self.message(raw_message, draft.kind, source.as_ref(), snippet);
            let hidden = literals::without_secret_literals(&message, about_secret, line);
            let about_secret = about_secret || hidden.is_some();
            let message: Message = self.redactor.text(hidden.as_deref().unwrap_or(&message));

            let anchor = match (draft.kind, line.filter(|line| line.len() <= crate::limits::SOURCE_LINE_BYTES)) {
                (Kind::Test, _) => Cow::Borrowed(""),
                (_, Some(line)) => self.safe_line(line, about_secret),
                (_, None) => Cow::Borrowed(&*message),
            };
            let fingerprint = current.next(&rule.name, &anchor);
            let previous_fingerprint = earlier.as_mut().map(|earlier| earlier.next(&rule.name, &anchor));
            if let Some(local) = draft.local.take().filter(|_| !about_secret || draft.kind != Kind::Lint) {
                let text = (!local.detail.is_empty()).then(|| LocalText::new(self.redactor, &local.detail));
                let fix = inside.and_then(|path| Fix::new(path, local.edits));
                details.push((fingerprint, Detail { source_line: None, text, fix }));
            }
            findings.push(Finding {
                check: self.check.clone(),
                rule: rule.name.clone(),
                severity: draft.severity,
                kind: draft.kind,
                message: Some(message),
                path: path.clone(),
                external: file.is_some_and(|file| file.external),
                line: region.line,
                column: region.column,
                end_line: region.end_line,
                fingerprint,
                previous_fingerprint,
                new: None,
                out_of_scope: false,
                dismissed: false,
            });
        }
        (findings, details)
    }

    fn message(&self, raw: &str, kind: Kind, source: Option<&Source<'_>>, snippet: &str) -> String {
        let mut message = self.redactor.readable(raw).into_owned();
        if kind == Kind::Test {
            message = message.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default().to_owned();
        }
        source::remove_quoted_snippet(&mut message, snippet, self.redactor);
        if let Some(source) = source {
            source.remove_quoted_lines(&mut message);
        }
        if let Cow::Owned(relative) = self.resolver.relativize(&message) {
            message = relative;
        }
        message
    }

    /// A fingerprint is published, so a password in its line must not be guessable from it.
    fn safe_line<'l>(&self, line: &'l str, about_secret: bool) -> Cow<'l, str> {
        match self.redactor.mask(line) {
            Cow::Borrowed(line) => literals::without_values(line, about_secret),
            Cow::Owned(masked) => Cow::Owned(literals::without_values(&masked, about_secret).into_owned()),
        }
    }
}

/// The line that a finding points at, for showing beside it.
pub(crate) fn source_line(checkout: &Checkout, redactor: &Redactor, finding: &Finding) -> Option<LocalText> {
    const LONGEST_SHOWN: usize = 300;
    let text = checkout.read(finding.path.as_ref().filter(|_| !finding.external)?)?;
    let line = text.lines().nth(finding.line?.get() as usize - 1)?;
    // One line from the middle of a key has no shape for the redactor to know it by.
    let is_key_material =
        line.split(|it: char| !it.is_ascii_alphanumeric() && !"+/".contains(it)).any(|it| it.len() >= 60);
    let about_secret =
        literals::is_secret_rule(&finding.rule) || finding.message.as_deref().is_some_and(literals::is_secret_message);
    (!about_secret && !is_key_material && line.len() <= LONGEST_SHOWN && !line.trim().is_empty())
        .then(|| LocalText::new(redactor, &literals::without_values(line, false)))
}
