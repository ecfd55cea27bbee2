//! Puts runs and artifacts into a world, and looks at what it stores.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use checkpost_protocol::{UPLOAD_HEADER, routes};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Done, RawRunner, Reply, World, finding, result_with, run};

impl RawRunner<'_> {
    /// `more` overrides members of the declaration.
    pub(crate) fn declare(&self, lease: &Value, name: &str, bytes: &[u8], more: Value) -> Reply {
        let mut artifact = json!({
            "kind": "file", "name": name, "role": "one", "size": bytes.len(), "sha256": hex::encode(Sha256::digest(bytes)),
            "media_type": "text/html",
        });
        artifact.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        self.under(lease, "artifacts", &artifact)
    }

    #[track_caller]
    pub(crate) fn attach(&self, lease: &Value, name: &str, bytes: &[u8], more: Value) {
        let grant = self.declare(lease, name, bytes, more).ok();
        if !grant["capability"].is_null() {
            self.world.send(self.world.upload(&grant, bytes)).ok();
        }
    }

    /// Takes the next run, and passes it with `marker` in a finding and in an artifact. Returns the run's id.
    #[track_caller]
    pub(crate) fn finish_with(&self, marker: &str, declared: Value) -> String {
        let lease = self.claim();
        self.attach(&lease, &format!("{marker}.txt"), marker.as_bytes(), declared);
        self.under(&lease, "result", &result_with(&lease, vec![finding(1, json!({"message": marker}))])).ok();
        lease["run_id"].as_str().unwrap().into()
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

impl World {
    pub(crate) fn upload(&self, grant: &Value, bytes: &[u8]) -> RequestBuilder {
        let capability = grant["capability"].as_str().unwrap();
        self.http.put(format!("{}{}", self.url, routes::UPLOAD)).header(UPLOAD_HEADER, capability).body(bytes.to_vec())
    }

    pub(crate) fn artifacts(&self, run_id: &str) -> Vec<Value> {
        serde_json::from_value(self.admin(&["artifact", "list", run_id])).unwrap()
    }

    pub(crate) fn follow(&self, line: &Value) -> Reply {
        self.send(self.http.get(line["url"].as_str().unwrap()))
    }

    pub(crate) fn download(&self, url: &str, name: &str) {
        let fetch = async { self.http.get(url).send().await?.error_for_status()?.bytes().await };
        self.scratch.write(name, self.runtime.block_on(fetch).unwrap());
    }

    /// The files of the server's folder, or of a folder in it.
    pub(crate) fn files(&self, folder: &str) -> Vec<PathBuf> {
        files_under(&self.scratch.path("data").join(folder))
    }

    pub(crate) fn count(&self, from: &str) -> usize {
        self.rows(&format!("SELECT 1 AS one FROM {from}")).len()
    }

    pub(crate) fn audited(&self, kind: &str) -> usize {
        self.count(&format!("audit_events WHERE kind = '{kind}'"))
    }

    /// `checkpost verify` of a file in the scratch folder, against the server's key.
    pub(crate) fn verify(&self, name: &str) -> Done {
        self.scratch
            .write("key.pem", run(&mut self.server_command(&["public-key", "--tenant", "local"])).exits(0).stdout);
        run(&mut self.scratch.checkpost(&["verify", name, "--key", "key.pem"]))
    }

    pub(crate) fn unzip(&self, name: &str) -> BTreeMap<String, String> {
        let mut zip = zip::ZipArchive::new(std::fs::File::open(self.scratch.path(name)).unwrap()).unwrap();
        let count = zip.len();
        let entry = |index| {
            let (mut file, mut text) = (zip.by_index(index).unwrap(), String::new());
            file.read_to_string(&mut text).unwrap();
            (file.enclosed_name().unwrap().display().to_string(), text)
        };

        (0..count).map(entry).collect()
    }

    /// Writes `export.zip`, verifies it, and returns its files.
    pub(crate) fn export(&self, arguments: &[&str]) -> BTreeMap<String, String> {
        self.admin(&[&["export", "--output", &self.scratch.text_path("export.zip")], arguments].concat());
        self.verify("export.zip").exits(0);
        self.unzip("export.zip")
    }

    pub(crate) fn erasure_states(&self) -> Vec<String> {
        let erasures = self.admin(&["erasure", "list", "--tenant", "local"]);
        erasures.as_array().unwrap().iter().map(|it| it["state"].as_str().unwrap().into()).collect()
    }
}
