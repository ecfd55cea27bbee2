//! Plays GitHub and runners against a real server, and prints what it measured as JSON.

use std::cell::Cell;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use checkpost_protocol::{LONGEST_WAIT_SECONDS, SecretKey, random_hex, routes, signature};
use clap::{Parser, Subcommand};
use futures_util::future::try_join_all;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

const AT_ONCE: usize = 16;

#[derive(Parser)]
struct Options {
    #[arg(long, env = "CHECKPOST_BENCH_ADDRESS")]
    address: String,
    /// An admin's
    #[arg(long, env = "CHECKPOST_BENCH_TOKEN")]
    token: String,
    #[arg(long, env = "CHECKPOST_GITHUB_WEBHOOK_SECRET")]
    webhook_secret: String,
    #[command(subcommand)]
    load: Load,
}

#[derive(Subcommand)]
enum Load {
    /// Deliver a pull request's payload, after installing the App on its repository
    Intake { count: usize, payload: PathBuf },
    /// Queue runs, one at a time, for a daemon that is waiting
    Latency { count: usize },
    /// Queue runs, and then time runners claiming and reporting them
    Cycles {
        count: usize,
        #[arg(long, default_value_t = 0)]
        findings: usize,
        #[arg(default_value = "acme/shop")]
        repositories: Vec<String>,
    },
    /// Keep daemons waiting, and print a line once all are
    Idle { count: usize },
}

struct Driver {
    options: Options,
    http: reqwest::Client,
}

async fn answer(request: reqwest::RequestBuilder) -> Result<Value> {
    let response = request.send().await?;
    let (status, body) = (response.status(), response.bytes().await?);
    ensure!(status.is_success(), "{status}: {}", String::from_utf8_lossy(&body));
    Ok(serde_json::from_slice(&body).unwrap_or_default())
}

/// Shares `count` steps among the workers, each of which is given its own number and the step's.
async fn per_second(count: usize, step: impl AsyncFn(usize, usize) -> Result<()>) -> Result<f64> {
    let (next, start) = (Cell::new(0), Instant::now());
    let work = async |worker| {
        while next.get() < count {
            step(worker, next.replace(next.get() + 1)).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..AT_ONCE).map(work)).await?;
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

impl Driver {
    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.options.address)
    }

    async fn api(&self, path: &str, body: Value) -> Result<Value> {
        answer(self.http.post(self.url(path)).bearer_auth(&self.options.token).json(&body)).await
    }

    async fn queue(&self, repository: &str) -> Result<()> {
        self.api("/api/v1/runs", json!({"repository": repository, "commit": random_hex::<20>(), "ref": "main"}))
            .await
            .map(drop)
    }

    async fn signed(&self, key: &SecretKey, path: &str, body: &Value) -> Result<Value> {
        let (url, body) = (self.url(path), serde_json::to_vec(body)?);
        let headers = signature::sign(key, "POST", &url, &body, SystemTime::UNIX_EPOCH.elapsed()?.as_secs() as i64);
        answer(self.http.post(url).headers(headers).body(body)).await
    }

    async fn enroll(&self, count: usize) -> Result<Vec<SecretKey>> {
        let keys: Vec<_> = (0..count).map(|_| SecretKey::generate()).collect();
        let enroll = async |_, number: usize| {
            let token = self.api("/api/v1/runners", json!({"name": random_hex::<8>()})).await?["token"].take();
            self.signed(
                &keys[number],
                routes::ENROLL,
                &json!({"token": token, "public_key": keys[number].public_key()}),
            )
            .await
            .map(drop)
        };
        per_second(count, enroll).await.map(|_| keys)
    }

    async fn claim(&self, key: &SecretKey) -> Result<Value> {
        let claim = json!({"request_id": random_hex::<16>(), "wait_seconds": LONGEST_WAIT_SECONDS});
        Ok(self.signed(key, routes::CLAIM, &claim).await?["lease"].take())
    }

    async fn report(&self, key: &SecretKey, lease: &Value, findings: usize) -> Result<()> {
        let finding = |line| json!({"check": "lint", "rule": "E501", "severity": "note", "message": "The line is too long", "path": "a.py", "line": line, "fingerprint": random_hex::<16>()});
        let result = json!({
            "schema": 1, "decision": "pass", "checks": [{"id": "lint", "status": "pass", "duration_ms": 1, "complete": true}],
            "counts": {"error": 0, "warning": 0, "note": findings, "suppressed": 0}, "findings": (1..=findings).map(finding).collect::<Vec<_>>(),
        });
        self.signed(key, &routes::RESULT.replace("{lease}", lease["id"].as_str().context("no run came")?), &result)
            .await
            .map(drop)
    }

    /// Signed once, because the signature does not cover the delivery's id.
    fn delivery(&self, event: &'static str, body: &'static [u8]) -> Result<impl AsyncFn(usize, usize) -> Result<()>> {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(self.options.webhook_secret.as_bytes())?.chain_update(body);
        let signature = format!("sha256={}", hex::encode(mac.finalize().into_bytes()));
        Ok(async move |_, _| {
            let request = self
                .http
                .post(self.url("/webhooks/github"))
                .header("x-github-event", event)
                .header("x-hub-signature-256", &signature);
            answer(request.header("x-github-delivery", random_hex::<16>()).body(body)).await.map(drop)
        })
    }

    async fn run(&self) -> Result<Value> {
        match &self.options.load {
            Load::Intake { count, payload } => {
                let body = std::fs::read(payload)?.leak();
                let repository = serde_json::from_slice::<Value>(body)?["repository"].take();
                let installed = json!({"action": "created", "installation": {"id": 1, "account": repository["owner"]}, "repositories": [repository]});
                self.delivery("installation", serde_json::to_vec(&installed)?.leak())?(0, 0).await?;
                tokio::time::sleep(Duration::from_millis(500)).await;
                per_second(*count, self.delivery("pull_request", body)?).await.map(Value::from)
            }
            Load::Latency { count } => {
                let (key, mut times) = (&self.enroll(1).await?[0], Vec::new());
                while times.len() < *count {
                    let waiting = async { Ok((self.claim(key).await?, Instant::now())) };
                    let queueing = async {
                        tokio::time::sleep(Duration::from_millis(5)).await;
                        let start = Instant::now();
                        self.queue("acme/shop").await.map(|()| start)
                    };
                    let ((lease, end), start) = tokio::try_join!(waiting, queueing)?;
                    times.push((end - start).as_secs_f64() * 1000.0);
                    self.report(key, &lease, 0).await?;
                }
                times.sort_by(f64::total_cmp);
                Ok(json!({"p50": times[count / 2], "p99": times[count * 99 / 100]}))
            }
            Load::Cycles { count, findings, repositories } => {
                let keys = self.enroll(AT_ONCE).await?;
                let queue = async |_, number: usize| self.queue(&repositories[number % repositories.len()]).await;
                let cycle = async |worker: usize, _| {
                    self.report(&keys[worker], &self.claim(&keys[worker]).await?, *findings).await
                };
                Ok(json!({"queueing": per_second(*count, queue).await?, "cycles": per_second(*count, cycle).await?}))
            }
            Load::Idle { count } => {
                let (keys, round) = (self.enroll(*count).await?, Duration::from_secs(LONGEST_WAIT_SECONDS));
                let wait = async |(number, key): (usize, &SecretKey)| -> Result<()> {
                    tokio::time::sleep(round.mul_f64(number as f64 / *count as f64)).await;
                    if number + 1 == *count {
                        writeln!(std::io::stdout(), "all are waiting")?;
                    }
                    loop {
                        self.claim(key).await?;
                    }
                };
                try_join_all(keys.iter().enumerate().map(wait)).await.map(|_| Value::Null)
            }
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let driver =
        Driver { options: Options::parse(), http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()? };
    Ok(writeln!(std::io::stdout(), "{}", driver.run().await?)?)
}
