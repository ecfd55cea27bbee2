use foldhash::HashMap;
use sha2::{Digest, Sha256};

use crate::Fingerprint;
use crate::paths::Resolved;

/// Gives out the fingerprints of one check's findings in one file, which must come in order of line.
pub(super) struct Fingerprinter {
    /// Check and path, then scratch space for the rest.
    input: Vec<u8>,
    shared: usize,
    occurrences: HashMap<Fingerprint, u32>,
}

impl Fingerprinter {
    pub(super) fn new(check: &str, file: Option<&Resolved>) -> Self {
        let (outside, path) = file.map_or(("", ""), |file| (if file.external { "/" } else { "" }, &file.path));
        let input = format!("{check}\0{outside}{path}\0").into_bytes();
        Self { shared: input.len(), input, occurrences: HashMap::default() }
    }

    pub(super) fn renamed(check: &str, earlier_path: &str) -> Self {
        Self::new(check, Some(&Resolved { path: earlier_path.to_owned(), external: false }))
    }

    /// `anchor` is the finding's source line, or what stands in for it. Its white space does not count.
    pub(super) fn next(&mut self, rule: &str, anchor: &str) -> Fingerprint {
        self.input.truncate(self.shared);
        self.input.extend_from_slice(rule.as_bytes());
        self.input.push(0);
        self.input.extend(anchor.bytes().filter(|byte| !byte.is_ascii_whitespace()));
        let first = digest(&self.input);
        let earlier = self.occurrences.entry(first).and_modify(|count| *count += 1).or_default();
        if *earlier == 0 { first } else { digest(&[&first.0[..], &earlier.to_be_bytes()].concat()) }
    }
}

fn digest(input: &[u8]) -> Fingerprint {
    Fingerprint(*Sha256::digest(input).first_chunk().expect("SHA-256 has 32 bytes"))
}
