//! Classifies every table. Tests hold both the schema and `docs/data-lifecycle.md` to this list.

pub struct DataClass {
    pub name: &'static str,
    pub tables: &'static [&'static str],
    pub owner: Owner,
    pub content: &'static str,
    pub lifetime: &'static str,
}

#[derive(Clone, Copy)]
pub enum Owner {
    /// Each row names its tenant in `column`.
    Tenant {
        column: &'static str,
    },
    Deployment,
}

const TENANT: Owner = Owner::Tenant { column: "tenant_id" };

pub const CLASSES: &[DataClass] = &[
    DataClass {
        name: "tenants",
        tables: &["tenants"],
        owner: Owner::Tenant { column: "id" },
        content: "name",
        lifetime: "kept",
    },
    DataClass {
        name: "repositories",
        tables: &["repositories"],
        owner: TENANT,
        content: "name, git URL, default branch, the id of its key",
        lifetime: "kept",
    },
    DataClass {
        name: "runners",
        tables: &["runners", "runner_repositories"],
        owner: TENANT,
        content: "name, labels, scope, public key",
        lifetime: "kept",
    },
    DataClass {
        name: "credentials",
        tables: &["credentials"],
        owner: TENANT,
        content: "digest and state of API tokens, enrollment tokens, sign-in links and sessions",
        lifetime: "API tokens are kept; the rest go 30 days after they end",
    },
    DataClass {
        name: "runs",
        tables: &["runs", "run_labels", "attempts", "transitions", "baselines"],
        owner: TENANT,
        content: "ids, commit, states, leases, counts and labels; ref, base and suite, sealed",
        lifetime: "kept",
    },
    DataClass {
        name: "results",
        tables: &["run_content"],
        owner: TENANT,
        content: "findings, summaries, test names, fingerprints and runners' reasons, all sealed",
        lifetime: "kept",
    },
    DataClass {
        name: "github",
        tables: &["installations", "deliveries", "heads", "check_runs", "dispatches", "setup_revisions"],
        owner: TENANT,
        content: "ids",
        lifetime: "kept",
    },
    DataClass {
        name: "erased",
        tables: &["erased_on_github"],
        owner: Owner::Deployment,
        content: "digests",
        lifetime: "kept",
    },
    DataClass {
        name: "jobs",
        tables: &["jobs"],
        owner: TENANT,
        content: "kind of work, and ids",
        lifetime: "until done; a dead letter until it is replayed",
    },
    DataClass {
        name: "audit events",
        tables: &["audit_events"],
        owner: TENANT,
        content: "actor, subject, type, time and allow-listed metadata",
        lifetime: "kept, append-only",
    },
    DataClass {
        name: "nonces",
        tables: &["nonces"],
        owner: Owner::Deployment,
        content: "digest",
        lifetime: "until the signature's window has closed",
    },
    DataClass {
        name: "keys",
        tables: &["sealing_keys"],
        owner: Owner::Deployment,
        content: "one sealing key for each repository, in the key store",
        lifetime: "kept",
    },
    DataClass {
        name: "settings",
        tables: &["settings"],
        owner: Owner::Deployment,
        content: "schema version, store id, public URL",
        lifetime: "kept",
    },
];
