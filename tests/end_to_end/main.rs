//! Drives the real binaries, with real git and real databases, on loopback.
//!
//! The store is SQLite, or PostgreSQL if `CHECKPOST_TEST_DATABASE=postgres`. `CHECKPOST_TEST_POSTGRES_URL` names a
//! server on which the tests may create databases.

#![cfg(unix)]

mod access;
mod baselines;
mod configuration;
mod crashes;
mod daemon;
mod docs;
mod identity;
mod leases;
mod network;
mod outputs;
mod privacy;
mod recipes;
mod refusals;
mod scope;
mod store;
mod support;
mod verdict;
