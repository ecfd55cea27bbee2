//! Deliveries, each tried once, and the list from which they can be asked for again.

use std::io::{Read, Write};
use std::net::TcpStream;

use checkpost_protocol::random_hex;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::rest::{Answered, answer, found};
use super::{Call, FakeGitHub, Pull, REPOSITORY_ID, State, WEBHOOK_SECRET};
use crate::support::INSTALLATION;

#[derive(Clone)]
pub(super) struct Delivery {
    guid: String,
    event: String,
    body: String,
    at: String,
    is_redelivery: bool,
}

impl Delivery {
    /// Whether the answer was a 2xx.
    fn send(&self, url: &str) -> bool {
        let url: url::Url = url.parse().unwrap();
        let signature = hex::encode(
            Hmac::<sha2::Sha256>::new_from_slice(WEBHOOK_SECRET.as_bytes())
                .unwrap()
                .chain_update(&self.body)
                .finalize()
                .into_bytes(),
        );
        let Self { guid, event, body, .. } = self;
        let request = format!(
            "POST {} HTTP/1.1\r\nHost: server\r\nConnection: close\r\nX-GitHub-Delivery: {guid}\r\nX-GitHub-Event: {event}\r\n\
             X-Hub-Signature-256: sha256={signature}\r\nContent-Length: {}\r\n\r\n{body}",
            url.path(),
            body.len()
        );
        let mut reply = String::new();
        let _ = TcpStream::connect(url.authority()).and_then(|mut stream| {
            stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut reply))
        });
        reply.starts_with("HTTP/1.1 2")
    }
}

impl FakeGitHub {
    /// The delivery's id, if it was acknowledged.
    pub(crate) fn deliver(&self, event: &str, payload: Value) -> Option<String> {
        self.deliver_as(&random_hex::<16>(), event, &payload.to_string())
    }

    pub(crate) fn deliver_as(&self, guid: &str, event: &str, body: &str) -> Option<String> {
        let mut state = self.state();
        let delivery = Delivery {
            guid: guid.into(),
            event: event.into(),
            body: body.into(),
            at: state.now(),
            is_redelivery: false,
        };
        state.deliveries.push(delivery.clone());
        let url = state.webhook_url.clone();
        drop(state);
        delivery.send(&url).then_some(delivery.guid)
    }

    /// `members`, with what every event of the shop's has.
    pub(crate) fn event(&self, mut members: Value) -> Value {
        (members["installation"], members["repository"], members["sender"]) =
            (json!({"id": INSTALLATION}), self.repository(REPOSITORY_ID), json!({"id": 5}));
        members
    }

    pub(crate) fn push_event(&self, branch: &str, commit: &str) -> Value {
        let mut event = self.event(json!({"ref": format!("refs/heads/{branch}"), "after": commit, "head_commit": {"message": "words of the raw body"}}));
        event["repository"]["pushed_at"] = self.state().now().parse::<jiff::Timestamp>().unwrap().as_second().into();
        event
    }

    pub(crate) fn pull_event(&self, action: &str, pull: &Pull) -> Value {
        self.event(json!({"action": action, "pull_request": pull.json()}))
    }

    pub(crate) fn installation_event(&self, action: &str, id: i64) -> Value {
        json!({"action": action, "installation": {"id": id, "account": self.repository(REPOSITORY_ID)["owner"]}, "sender": {"id": 5}})
    }
}

impl State {
    pub(super) fn past_deliveries(&mut self, call: &Call, path: &[&str]) -> Answered {
        if let [id, "attempts"] = path {
            let again = Delivery {
                is_redelivery: true,
                at: self.now(),
                ..found(self.deliveries.get(id.parse::<usize>().unwrap()))?.clone()
            };
            again.send(&self.webhook_url);
            self.deliveries.push(again);
            return answer(202, json!({}));
        }
        let line = |(id, it): (usize, &Delivery)| json!({"id": id, "guid": it.guid, "delivered_at": it.at, "redelivery": it.is_redelivery});
        self.paged(call, self.deliveries.iter().enumerate().rev().map(line).collect())
    }
}
