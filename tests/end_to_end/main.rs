//! Drives the real binaries, with real git and real databases, on loopback.
//!
//! The store is SQLite, or PostgreSQL if `CHECKPOST_TEST_DATABASE=postgres`. `CHECKPOST_TEST_POSTGRES_URL` names a
//! server on which the tests may create databases.

#![cfg(unix)]

mod action;
mod agents;
mod api;
mod artifacts;
mod audit;
mod backups;
mod baselines;
mod check_runs;
mod comments;
mod configuration;
mod containers;
mod crashes;
mod daemon;
mod dashboard;
mod deliveries;
mod dismissals;
mod dispatches;
mod docs;
mod erasure;
mod faults;
mod holds;
mod identity;
mod installations;
mod leases;
mod lifecycle_crashes;
mod memory;
mod network;
mod offboarding;
mod oidc;
mod operation;
mod outputs;
mod overload;
mod privacy;
mod recipes;
mod refusals;
mod replicas;
mod retention;
mod routes;
mod sandbox;
mod scope;
mod sign_in;
mod step;
mod store;
mod support;
mod verdict;
