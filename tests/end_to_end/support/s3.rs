//! SeaweedFS on loopback, with static credentials.

use std::net::TcpListener;

use serde_json::json;

use super::{Background, Done, Folder, command, has_tool, run, until};

const KEY: (&str, &str) = ("test", "only-for-this-test");

pub(crate) struct Bucket {
    _server: Background,
    _folder: Folder,
    endpoint: String,
}

impl Bucket {
    pub(crate) fn start() -> Option<Self> {
        has_tool("weed version && curl --version").then_some(())?;
        let folder = Folder::new();
        let identity = json!({"name": KEY.0, "credentials": [{"accessKey": KEY.0, "secretKey": KEY.1}], "actions": ["Admin", "Read", "Write", "List"]});
        folder.write("s3.json", json!({"identities": [identity]}).to_string());
        let names = [
            "s3.port",
            "s3.port.grpc",
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
        ];
        let ports = names.map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).map(|it| it.local_addr().unwrap().port());
        let mut weed = command("weed");
        weed.current_dir(folder.path("")).env("TMPDIR", folder.path(""));
        weed.args([
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=64",
        ]);
        weed.args(["-volume.max=32", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
        weed.args(names.iter().zip(ports).map(|(name, port)| format!("-{name}={port}")));
        let bucket = Self {
            _server: Background::start(&mut weed),
            _folder: folder,
            endpoint: format!("http://127.0.0.1:{}", ports[0]),
        };
        until("a bucket that takes objects", || {
            bucket.request("PUT", "", &[]);
            (bucket.request("PUT", "/ready", &["--data", "yes"]).code == 0).then_some(())
        });
        Some(bucket)
    }

    fn request(&self, method: &str, rest: &str, arguments: &[&str]) -> Done {
        let signing = [
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "--user",
            &format!("{}:{}", KEY.0, KEY.1),
            "--header",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        ];
        let url = format!("{}/bucket{rest}", self.endpoint);
        run(command("curl")
            .args(["--silent", "--fail", "--max-time", "20", "--request", method, &url])
            .args(signing)
            .args(arguments))
    }

    pub(crate) fn variables(&self) -> Vec<(&'static str, String)> {
        let variables = [
            ("CHECKPOST_OBJECT_STORE", "s3://bucket/checkpost"),
            ("AWS_ENDPOINT", &self.endpoint),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", KEY.0),
            ("AWS_SECRET_ACCESS_KEY", KEY.1),
        ];
        variables.map(|(name, value)| (name, value.into())).into()
    }

    /// Of the server's objects.
    pub(crate) fn count(&self) -> usize {
        self.request("GET", "", &[]).exits(0).stdout.matches("<Key>checkpost/").count()
    }
}
