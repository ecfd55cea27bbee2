//! Checks a receipt or an export against a key that the user names, and against nothing that it carries itself.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use checkpost_findings::Decision;
use checkpost_protocol::PublicKey;
use checkpost_protocol::documents::{self, MANIFEST_FILE, Manifest, Receipt};
use checkpost_redact::plain;
use zip::ZipArchive;

use crate::artifacts::sha256_of;

const LARGEST_DOCUMENT: u64 = 256 << 20;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A receipt, or an export's zip
    file: PathBuf,
    /// What `checkpost-server public-key` printed
    #[arg(long, value_name = "PUBLIC_KEY_FILE")]
    key: PathBuf,
}

fn text_of(source: impl Read) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    source.take(LARGEST_DOCUMENT).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub(super) fn run(options: &Options) -> anyhow::Result<Decision> {
    let unreadable = |path: &PathBuf| format!("cannot read {}", path.display());
    let key = File::open(&options.key).and_then(text_of).with_context(|| unreadable(&options.key))?;
    let key = PublicKey::from_pem(&key)
        .context("--key is not an Ed25519 public key in PEM: `checkpost-server public-key` prints one")?;
    let mut file = File::open(&options.file).with_context(|| unreadable(&options.file))?;
    let mut start = Vec::new();
    (&file).take(2).read_to_end(&mut start).and_then(|_| file.rewind()).with_context(|| unreadable(&options.file))?;
    let (decision, text) = match if start == b"PK" { export(file, &key) } else { receipt(file, &key) } {
        Ok(text) => (Decision::Pass, text),
        Err(why) => (Decision::Fail, format!("NOT VERIFIED: {why:#}")),
    };
    super::say(&plain(&text))?;
    Ok(decision)
}

fn subject(tenant_id: &str, repository_id: Option<&String>) -> String {
    repository_id
        .map_or(format!("the tenant {tenant_id}"), |id| format!("the repository {id} of the tenant {tenant_id}"))
}

fn receipt(file: File, key: &PublicKey) -> anyhow::Result<String> {
    let receipt: Receipt = documents::open(key, &text_of(file)?).map_err(|why| anyhow!("the file {why}"))?;
    let subject = subject(&receipt.tenant_id, receipt.repository_id.as_ref());
    let mut lines = vec![format!("Verified: {subject} was erased at {} ({}).", receipt.completed_at, receipt.cause)];
    lines.extend(receipt.erased.iter().map(|(class, count)| format!("erased: {class}: {count}")));
    lines.extend(receipt.kept.iter().map(|(what, why)| format!("kept: {what}: {why}")));
    let word = |is_dropped: &bool| if *is_dropped { "dropped" } else { "NOT confirmed as dropped" };
    lines.extend(
        receipt.memory_dropped.iter().map(|(runner, it)| format!("memory on the runner {runner}: {}", word(it))),
    );
    lines.extend(receipt.out_of_reach.iter().map(|what| format!("out of reach: {what}")));
    Ok(lines.join("\n"))
}

fn export(file: File, key: &PublicKey) -> anyhow::Result<String> {
    let mut zip = ZipArchive::new(BufReader::new(file)).context("the zip is damaged or cut off")?;
    let envelope = text_of(zip.by_name(MANIFEST_FILE).context("it has no manifest")?)?;
    let manifest: Manifest = documents::open(key, &envelope).map_err(|why| anyhow!("its manifest {why}"))?;
    for (name, digest) in &manifest.files {
        let actual = sha256_of(zip.by_name(name).with_context(|| format!("{name} is missing"))?);
        ensure!(actual.is_ok_and(|actual| actual == *digest), "{name} was changed");
    }
    ensure!(zip.len() == manifest.files.len() + 1, "it has files that its manifest does not list");
    let subject = subject(&manifest.tenant_id, manifest.repository_id.as_ref());
    let lost = match manifest.lost_artifacts() {
        0 => String::new(),
        count => format!(" It is INCOMPLETE: the server had lost {count} of the artifacts."),
    };
    Ok(format!(
        "Verified: an export of {subject}, made at {}, with {} files.{lost}",
        manifest.created_at,
        manifest.files.len()
    ))
}
