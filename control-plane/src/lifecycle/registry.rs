//! Classifies every table and every object. Inventory, export and erasure go by this list, and tests hold both the
//! schema and `docs/data-lifecycle.md` to it.

pub struct DataClass {
    pub name: &'static str,
    /// A table comes after those that it refers to, here and across classes.
    pub tables: &'static [Table],
    /// Where in the object store it has bytes.
    pub objects: Option<&'static str>,
    pub content: &'static str,
    pub lifetime: &'static str,
    pub fate: Fate,
}

/// What an erasure does with a class.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Erased,
    /// For this reason, which the receipt repeats.
    Kept(&'static str),
    /// It is no tenant's.
    Untouched,
}

pub struct Table {
    pub name: &'static str,
    pub(super) owner: Owner,
    /// A unique column to page by. A table without one has few rows for a tenant, or goes with its runs.
    pub(super) key: Option<&'static str>,
    /// When a row was made.
    pub(super) time: Option<&'static str>,
    /// The SQL for a row's bytes of content.
    pub(super) bytes: Option<&'static str>,
}

/// How a table's rows are found.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    /// The table of tenants, by `id`.
    IsTenant,
    /// The table of repositories, by `tenant_id` and `id`.
    IsRepository,
    Tenant,
    /// By `tenant_id`, and by a `repository_id` that may be null.
    Repository,
    /// By `run_id`.
    Run,
    Deployment,
}

use Owner::{Deployment, IsRepository, IsTenant, Repository, Run, Tenant};

const fn table(name: &'static str, owner: Owner) -> Table {
    Table { name, owner, key: None, time: None, bytes: None }
}

/// One with an `id`, and a time.
const fn dated(name: &'static str, owner: Owner, time: &'static str) -> Table {
    Table { key: Some("id"), time: Some(time), ..table(name, owner) }
}

const fn erased(
    name: &'static str,
    tables: &'static [Table],
    content: &'static str,
    lifetime: &'static str,
) -> DataClass {
    DataClass { name, tables, objects: None, content, lifetime, fate: Fate::Erased }
}

/// Several artifacts may share one object.
const OBJECT_BYTES_ONCE: &str = "CASE id WHEN (SELECT min(id) FROM artifacts AS twins WHERE twins.locator = artifacts.locator) THEN stored_bytes END";
const UNTIL_ERASED: &str = "until erased";
const WITH_RUN: &str = "as its run";

#[rustfmt::skip]
pub const CLASSES: &[DataClass] = &[
    erased("tenants", &[dated("tenants", IsTenant, "created_ms"), table("installations", Tenant)],
        "name, GitHub's ids, routing, Marketplace plan", UNTIL_ERASED),
    erased("repositories", &[dated("repositories", IsRepository, "created_ms")],
        "name, git URL, default branch, visibility, routing", UNTIL_ERASED),
    erased("retention policies", &[table("retention_policies", Repository)], "class and days", UNTIL_ERASED),
    erased("holds", &[dated("holds", Repository, "created_ms")], "scope and times; the reason, sealed", UNTIL_ERASED),
    erased("setup revisions", &[dated("setup_revisions", Repository, "created_ms")],
        "number and state; diagnostics, sealed", UNTIL_ERASED),
    erased("runners", &[dated("runners", Tenant, "created_ms"), table("runner_repositories", Repository)],
        "name, labels, scope, public key", "until erased; a job's key, as its run"),
    erased("credentials", &[dated("credentials", Repository, "created_ms")],
        "digest and state of API tokens, enrollment tokens, sign-in links and sessions",
        "API tokens until erased; the rest 30 days after they end"),
    erased("webhook deliveries", &[dated("deliveries", Repository, "received_ms")],
        "id, event, body digest and outcome; until it is processed, what it asks for, sealed",
        "30 days once processed or dead-lettered, fixed at intake"),
    erased("runs",
        &[dated("runs", Repository, "created_ms"), table("run_labels", Run), table("attempts", Run),
          table("transitions", Run), table("baselines", Run)],
        "ids, commit, states, leases, counts and labels; ref, base and suite, sealed",
        "the tenant's policy, else kept; the baselines of a live default branch stay"),
    erased("results", &[Table { bytes: Some("length(sealed)"), ..table("run_content", Run) }],
        "findings, summaries, test names, fingerprints and runners' reasons, all sealed", WITH_RUN),
    erased("dismissals", &[dated("dismissals", Repository, "created_ms")], "who and when; the finding and the reason, sealed", "until undone or erased"),
    erased("agents", &[table("agents", Tenant), table("agent_quotas", Tenant)],
        "name, login, trigger labels, repositories; quotas", UNTIL_ERASED),
    erased("tasks", &[Table { key: Some("run_id"), ..table("tasks", Run) }],
        "agent, numbers, verdict and Check Run URL; summary and memory keys, sealed; until it ends, people's text, sealed",
        WITH_RUN),
    erased("memory revocations", &[dated("memory_revocations", Repository, "created_ms")], "the prefix, sealed", UNTIL_ERASED),
    erased("usage", &[Table { key: Some("id"), time: Some("day_ms"), ..table("agent_usage", Repository) }],
        "tasks and seconds by day, agent and outcome", UNTIL_ERASED),
    erased("effects",
        &[Table { key: Some("run_id"), ..table("check_runs", Repository) }, dated("dispatches", Repository, "created_ms"),
          Table { time: Some("at_ms"), ..table("heads", Repository) }],
        "GitHub's ids for Check Runs and workflow runs, and each ref's newest commit",
        "as their run; a probe's dispatch 30 days; a ref's commit 90 days, unless a kept run is on it"),
    erased("upload capabilities", &[Table { key: Some("id"), ..table("uploads", Run) }],
        "digest and state; what was declared, sealed", "30 days after they end"),
    DataClass { objects: Some("TENANT/REPOSITORY/"), ..erased("artifacts",
        &[Table { bytes: Some(OBJECT_BYTES_ONCE), ..dated("artifacts", Repository, "created_ms") }],
        "size and attempt; kind, name, role, digest, media type and the bytes, sealed",
        "its own deadline, else the repository's policy, else the tenant's, else the plan's") },
    erased("deletions", &[dated("deletions", Repository, "created_ms")],
        "locator, reason, digest and outcome; until it has one, the artifact's row, sealed", "as the audit log"),
    DataClass { objects: Some("TENANT/exports/"), ..erased("exports",
        &[Table { bytes: Some("stored_bytes"), ..dated("exports", Repository, "created_ms") }],
        "who may download it; the zip, sealed", "until the erasure is due, or 7 days if none is") },
    erased("jobs", &[Table { key: Some("id"), ..table("jobs", Repository) }], "kind of work, and ids",
        "until done; a dead letter until it is replayed"),
    erased("audit events", &[dated("audit_events", Tenant, "at_ms"), table("audit_checkpoints", Tenant)],
        "actor, subject, type, time and allow-listed metadata, and the checkpoints over them",
        "the tenant's policy, else kept"),
    DataClass { fate: Fate::Kept("they prove the erasure, and hold only opaque ids, counts and digests"),
        ..erased("erasures", &[dated("erasures", Repository, "created_ms"), table("audit_trims", Tenant)],
        "opaque ids, counts and the receipt; how far the audit log was trimmed", "kept") },
    DataClass { fate: Fate::Kept("a runner that comes back must still be told to drop it; they hold only opaque ids"),
        ..erased("memory copies", &[table("memory_copies", Repository)],
        "which runner has a repository's memory, and whether it has dropped it", "kept") },
    DataClass { fate: Fate::Kept("they keep a backup or a late webhook from bringing the data back"),
        ..erased("tombstones", &[table("sealing_keys", Deployment), table("erased_on_github", Deployment)],
        "keys, in the key store, and what is left of each; keyed digests of GitHub's ids for what was erased",
        "a key until erased; its tombstone and the digests are kept") },
    DataClass { fate: Fate::Untouched, ..erased("nonces and locks", &[table("nonces", Deployment), table("tenant_locks", Deployment)],
        "digests, and leases on a tenant", "until their window closes") },
    DataClass { fate: Fate::Untouched, ..erased("settings", &[table("settings", Deployment)],
        "schema version, store id, public URL, the deployment's windows", "kept") },
];
