//! The repository, through git's own HTTP back end, for tokens that may read it.

use std::io::{Seek, Write};

use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::StatusCode;

use super::{Call, State};
use crate::support::{command, run};

impl State {
    pub(super) fn git(&self, arguments: &[&str]) -> String {
        run(command("git").current_dir(&self.git_folder).args(arguments)).exits(0).stdout
    }

    pub(super) fn git_remote(&self, call: &Call, path: &str) -> Response {
        let pair = String::from_utf8(STANDARD.decode(call.credential()).unwrap_or_default()).unwrap();
        let Some(token) = pair.split_once(':').and_then(|(_, secret)| self.tokens.get(secret)) else {
            return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"GitHub\"")]).into_response();
        };
        let is_push = path.contains("receive-pack") || call.query.contains("receive-pack");
        if let Err(refusal) = token.needs(&[if is_push { "contents:write" } else { "contents:read" }]) {
            return refusal.into_response();
        }
        let mut body = tempfile::tempfile().unwrap();
        body.write_all(&call.body).and_then(|()| body.rewind()).unwrap();
        let mut backend = command("git");
        backend.args(["-c", "uploadpack.allowAnySHA1InWant=true", "http-backend"]).stdin(body);
        backend.env("GIT_PROJECT_ROOT", &self.git_folder).env("PATH_INFO", format!("/.git/{path}")).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REMOTE_USER", &token.login),
            ("REQUEST_METHOD", &call.method),
            ("QUERY_STRING", &call.query),
            ("CONTENT_TYPE", call.header("content-type")),
            ("HTTP_CONTENT_ENCODING", call.header("content-encoding")),
            ("HTTP_GIT_PROTOCOL", call.header("git-protocol")),
        ]);
        let output = backend.output().unwrap().stdout;
        let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
        let headers = str::from_utf8(&output[..end]).unwrap().lines().filter_map(|line| line.split_once(": "));
        let response = headers.fold(Response::builder(), |response, (name, value)| response.header(name, value));
        response.body(output[end + 4..].to_vec().into()).unwrap()
    }
}
