//! The files that a configuration names, and only those, leave the machine: text redacted, and nothing else with a
//! live secret in it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;
use std::time::SystemTime;

use checkpost_findings::RunResult;
use checkpost_protocol::{ARTIFACT_BYTES, ARTIFACTS_PER_RUN, Artifact, Label, Stage};
use checkpost_redact::Secrets;
use sha2::{Digest, Sha256};

use crate::checks::{self, Project};
use crate::server::{CallError, HeldLease};

const BUFFER_BYTES: usize = 256 * 1024;

/// A file as it may leave, in a copy that nothing else can change.
struct Prepared {
    file: File,
    size: u64,
    sha256: String,
}

/// What is left out gets a notice in the result. An upload that failed is also the error.
pub(crate) async fn upload(
    held: &HeldLease,
    project: &Project,
    secrets: &Secrets,
    result: &mut RunResult,
) -> Result<(), CallError> {
    let redactor = secrets.redactor();
    let mut notice = |text: String| result.notices.push(redactor.text(&text));
    let (mut seen, word) = (HashSet::new(), |text: &str| text.parse::<Label>().expect("an id or a digest is a label"));
    for check in &project.config.checks {
        let Ok(folder) = project.folder_of(check) else { continue };
        for wanted in check.artifacts.iter().map(|config| &config.0) {
            held.enter(Stage::UploadingArtifacts);
            let (paths, glob) = (checks::matching(&folder, &wanted.path), &wanted.path.0);
            if paths.is_empty() {
                notice(format!("{}: no file matches the artifact `{glob}`", check.id()));
            }
            for path in paths {
                let Some(name) = name_of(project, &path) else {
                    notice(format!(
                        "{}: the artifact `{glob}` leads out of the checkout, and is not uploaded",
                        check.id()
                    ));
                    break;
                };
                if !seen.insert(name.clone()) {
                    continue;
                }
                if seen.len() > ARTIFACTS_PER_RUN {
                    notice(format!(
                        "a run has at most {ARTIFACTS_PER_RUN} artifacts, and the rest are not uploaded: pack them into fewer files"
                    ));
                    return Ok(());
                }
                let (root, secrets) = (project.root.clone(), secrets.clone());
                let prepared = tokio::task::spawn_blocking(move || prepare(&root, &path, &secrets))
                    .await
                    .expect("preparing does not panic");
                let Ok(Prepared { file, size, sha256 }) =
                    prepared.map_err(|why| notice(format!("the artifact {name} {why}, and is not uploaded")))
                else {
                    continue;
                };
                let until = wanted
                    .retain
                    .and_then(|retain| (SystemTime::now() + retain).duration_since(SystemTime::UNIX_EPOCH).ok());
                let artifact = Artifact {
                    kind: wanted.kind.clone().unwrap_or_else(|| word("file")),
                    name: redactor.text(&name).into(),
                    role: wanted.role.clone().unwrap_or_else(|| word(check.id())),
                    size,
                    sha256: word(&sha256),
                    media_type: redactor.text(mime_guess::from_path(&name).first_or_octet_stream().essence_str()),
                    retain_until: until.map(|time| time.as_secs() as i64),
                };
                held.upload(&artifact, &file)
                    .await
                    .inspect_err(|_| notice(format!("the upload of the artifact {name} failed")))?;
            }
        }
    }
    Ok(())
}

/// `None` for a file in a folder outside, of which not even the name may leave.
fn name_of(project: &Project, path: &Path) -> Option<String> {
    let folder = dunce::canonicalize(path.parent()?).ok().filter(|folder| folder.starts_with(&project.root))?;
    Some(project.relative(&folder.join(path.file_name()?)))
}

/// The error follows the file's name.
fn prepare(root: &Path, path: &Path, secrets: &Secrets) -> Result<Prepared, String> {
    let (source, metadata) = checks::open_inside(root, path)?;
    let too_large = || format!("is larger than the limit of {} GiB", ARTIFACT_BYTES >> 30);
    if metadata.len() > ARTIFACT_BYTES {
        return Err(too_large());
    }
    let prepared = copy_safely(source, secrets).map_err(|error| format!("cannot be copied ({})", error.kind()))?;
    Some(prepared.ok_or("holds a secret, which cannot be masked in a binary or UTF-16 file")?)
        .filter(|it| it.size <= ARTIFACT_BYTES)
        .ok_or_else(too_large)
}

fn each_chunk(source: &mut impl BufRead, mut using: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    loop {
        let chunk = source.fill_buf()?;
        let length @ 1.. = chunk.len() else { return Ok(()) };
        using(chunk)?;
        source.consume(length);
    }
}

/// `None` if it is binary and holds a live secret.
fn copy_safely(source: File, secrets: &Secrets) -> io::Result<Option<Prepared>> {
    let mut source = BufReader::with_capacity(BUFFER_BYTES, source);
    let start = source.fill_buf()?;
    // In any encoding that has ASCII in it, and with the odd zero byte.
    let controls = start.iter().filter(|byte| matches!(byte, 0..=6 | 14..=26 | 28..=31)).count();
    let is_text = controls * 100 <= start.len() && !start.starts_with(b"%PDF-");
    let is_utf16 = start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff");
    let mut file = tempfile::tempfile()?;
    if is_text && !is_utf16 {
        let redactor = secrets.redactor();
        let mut writer = redactor.writer(BufWriter::with_capacity(BUFFER_BYTES, &file));
        io::copy(&mut source, &mut writer)?;
        writer.finish()?;
    } else {
        let redactor = if is_utf16 { secrets.redactor() } else { secrets.live_values_only() };
        let mut search = redactor.writer(io::sink());
        each_chunk(&mut source, |chunk| {
            // Without its zero bytes, UTF-16 shows its secrets too.
            search.write_all(&chunk.iter().copied().filter(|byte| *byte != 0).collect::<Vec<_>>())?;
            file.write_all(chunk)
        })?;
        if search.found_secret()? {
            return Ok(None);
        }
    }
    file.rewind()?;
    Ok(Some(Prepared { sha256: sha256_of(&file)?, size: file.metadata()?.len(), file }))
}

/// In hexadecimal.
pub(crate) fn sha256_of(source: impl io::Read) -> io::Result<String> {
    let mut digest = Sha256::new();
    each_chunk(&mut BufReader::with_capacity(BUFFER_BYTES, source), |chunk| {
        digest.update(chunk);
        Ok(())
    })?;
    Ok(hex::encode(digest.finalize()))
}
