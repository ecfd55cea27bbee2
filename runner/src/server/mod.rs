//! The runner's side of the protocol.

mod client;
mod identity;
mod lease;

pub(crate) use client::{CallError, Client, Connection, Patience};
pub(crate) use identity::{Identity, IdentityFolder};
pub(crate) use lease::HeldLease;

pub(crate) fn request_id() -> checkpost_protocol::Label {
    checkpost_protocol::random_hex::<16>().parse().expect("hexadecimal digits make a label")
}
