//! The control plane. Each folder or file is a subject that owns its tables and queries. `http` and `admin` are thin
//! callers of them, and a function that crosses subjects takes its caller's transaction.

mod access;
pub mod admin;
mod agents;
mod app;
mod artifacts;
mod audit;
mod backup;
mod clock;
mod crash;
mod dismissals;
mod error;
mod github;
mod http;
mod jobs;
pub mod lifecycle;
mod links;
mod metrics;
mod objects;
mod paging;
mod private_files;
mod quickstart;
mod repositories;
mod runners;
mod runs;
mod sealing;
mod server;
mod service;
mod store;
mod tenants;

pub use app::StoreOptions;
pub use clock::Clock;
pub use http::routes;
pub use server::{ServeOptions, Server};
