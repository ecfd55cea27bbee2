-- Times are milliseconds since 1970. Each foreign key includes the tenant, so no row can refer to another tenant's.

CREATE TABLE tenants (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- Seals what belongs to no one repository.
    key_id TEXT NOT NULL,
    github_host TEXT,
    github_id BIGINT,
    routing TEXT NOT NULL,
    plan TEXT,
    plan_effective_ms BIGINT,
    -- By GitHub. Nothing is erased for it.
    is_suspended BOOLEAN NOT NULL,
    -- By an uninstall, a cancellation or a request for erasure.
    closed_ms BIGINT,
    erased_ms BIGINT,
    created_ms BIGINT NOT NULL,
    UNIQUE (github_host, github_id)
);

-- The id is GitHub's.
CREATE TABLE installations (
    id BIGINT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    is_deleted BOOLEAN NOT NULL,
    -- The end of a rate limit.
    blocked_until_ms BIGINT NOT NULL
);
CREATE INDEX installations_by_tenant ON installations (tenant_id);

-- Keyed digests of GitHub's ids for what was erased, so that a late webhook cannot bring it back.
CREATE TABLE erased_on_github (
    digest TEXT PRIMARY KEY,
    erased_ms BIGINT NOT NULL
);

CREATE TABLE repositories (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    name TEXT NOT NULL,
    lower_name TEXT NOT NULL,
    git_url TEXT,
    default_branch TEXT NOT NULL,
    key_id TEXT NOT NULL,
    github_id BIGINT,
    github_owner_id BIGINT,
    is_public BOOLEAN NOT NULL,
    -- NULL follows the tenant.
    routing TEXT,
    removed_ms BIGINT,
    created_ms BIGINT NOT NULL,
    UNIQUE (tenant_id, id),
    UNIQUE (github_id, github_owner_id),
    UNIQUE (tenant_id, lower_name)
);

CREATE TABLE runners (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    name TEXT NOT NULL,
    labels TEXT NOT NULL,
    all_repositories BOOLEAN NOT NULL,
    writes_baselines BOOLEAN NOT NULL,
    -- The key of one GitHub Actions job.
    is_job BOOLEAN NOT NULL,
    -- It has claimed.
    is_daemon BOOLEAN NOT NULL,
    key_id TEXT UNIQUE,
    public_key TEXT,
    created_ms BIGINT NOT NULL,
    last_seen_ms BIGINT,
    revoked_ms BIGINT,
    UNIQUE (tenant_id, id)
);
CREATE INDEX runners_by_kind ON runners (tenant_id, is_job, id);
CREATE UNIQUE INDEX runners_by_name ON runners (tenant_id, name) WHERE revoked_ms IS NULL AND NOT is_job;

CREATE TABLE runner_repositories (
    tenant_id TEXT NOT NULL,
    runner_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    PRIMARY KEY (runner_id, repository_id),
    FOREIGN KEY (tenant_id, runner_id) REFERENCES runners (tenant_id, id),
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);

-- One with no tenant is the operator's, or a GitHub user's session.
CREATE TABLE credentials (
    id TEXT PRIMARY KEY,
    tenant_id TEXT REFERENCES tenants (id),
    kind TEXT NOT NULL,
    digest TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    permission TEXT NOT NULL,
    repository_id TEXT,
    runner_id TEXT,
    created_ms BIGINT NOT NULL,
    expires_ms BIGINT NOT NULL,
    ended_ms BIGINT,
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id),
    FOREIGN KEY (tenant_id, runner_id) REFERENCES runners (tenant_id, id)
);

CREATE INDEX credentials_by_runner ON credentials (tenant_id, runner_id);

CREATE TABLE nonces (
    digest TEXT PRIMARY KEY,
    expires_ms BIGINT NOT NULL
);
CREATE INDEX nonces_by_expiry ON nonces (expires_ms);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    -- A keyed digest of commit, ref and suite, which `sealed_target` holds.
    target_digest TEXT NOT NULL,
    ref_digest TEXT NOT NULL,
    rerun INTEGER NOT NULL,
    sealed_target {bytes} NOT NULL,
    origin TEXT NOT NULL,
    trusted BOOLEAN NOT NULL,
    from_push BOOLEAN NOT NULL,
    has_check_run BOOLEAN NOT NULL,
    state TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    -- The run whose findings this one's were compared with.
    baseline_run_id TEXT,
    decision TEXT,
    -- The server, and not a runner, gave the decision.
    inferred BOOLEAN NOT NULL,
    -- Why it is in its state.
    cause TEXT,
    errors BIGINT NOT NULL,
    warnings BIGINT NOT NULL,
    notes BIGINT NOT NULL,
    tests_passed BIGINT,
    tests_failed BIGINT,
    lines_hit BIGINT,
    lines_total BIGINT,
    committed_ms BIGINT,
    created_ms BIGINT NOT NULL,
    finished_ms BIGINT,
    UNIQUE (tenant_id, id),
    UNIQUE (repository_id, target_digest, rerun),
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id),
    -- A restore may meet a run before its baseline.
    FOREIGN KEY (tenant_id, baseline_run_id) REFERENCES runs (tenant_id, id) DEFERRABLE INITIALLY IMMEDIATE
);
CREATE INDEX runs_by_state ON runs (state, tenant_id, id);
CREATE INDEX runs_by_baseline ON runs (baseline_run_id, tenant_id) WHERE baseline_run_id IS NOT NULL;
CREATE INDEX runs_by_repository ON runs (repository_id, id);
CREATE INDEX runs_by_ref ON runs (ref_digest, id);

CREATE TABLE run_labels (
    tenant_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    label TEXT NOT NULL,
    PRIMARY KEY (run_id, label),
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs (tenant_id, id)
);

-- An attempt's id is also its lease's.
CREATE TABLE attempts (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    runner_id TEXT NOT NULL,
    request_id TEXT NOT NULL,
    stage TEXT NOT NULL,
    started_ms BIGINT NOT NULL,
    lease_until_ms BIGINT NOT NULL,
    ending TEXT,
    result_digest TEXT,
    UNIQUE (run_id, number),
    UNIQUE (runner_id, request_id),
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs (tenant_id, id),
    FOREIGN KEY (tenant_id, runner_id) REFERENCES runners (tenant_id, id)
);
CREATE UNIQUE INDEX one_live_attempt ON attempts (run_id) WHERE ending IS NULL;
CREATE UNIQUE INDEX one_reported_verdict ON attempts (run_id) WHERE ending = 'reported';

CREATE TABLE transitions (
    id {serial},
    tenant_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    entered TEXT NOT NULL,
    cause TEXT,
    at_ms BIGINT NOT NULL,
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs (tenant_id, id)
);
CREATE INDEX transitions_by_run ON transitions (run_id, id);

CREATE TABLE run_content (
    tenant_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    part TEXT NOT NULL,
    sealed {bytes} NOT NULL,
    PRIMARY KEY (run_id, part),
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs (tenant_id, id)
);

CREATE TABLE baselines (
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    -- A keyed digest of suite and branch.
    branch_digest TEXT NOT NULL,
    run_id TEXT NOT NULL,
    PRIMARY KEY (repository_id, branch_digest),
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id),
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs (tenant_id, id)
);
CREATE INDEX baselines_by_run ON baselines (run_id, tenant_id);

CREATE TABLE dismissals (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    actor TEXT NOT NULL,
    sealed {bytes} NOT NULL,
    created_ms BIGINT NOT NULL,
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);
CREATE INDEX dismissals_by_repository ON dismissals (repository_id, id);
CREATE INDEX dismissals_by_tenant ON dismissals (tenant_id, id);

-- Its bytes are available exactly as long as the row exists. Several rows may share one object.
CREATE TABLE artifacts (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    name_digest TEXT NOT NULL,
    content_digest TEXT NOT NULL,
    sealed_declaration {bytes} NOT NULL,
    locator TEXT NOT NULL,
    size BIGINT NOT NULL,
    stored_bytes BIGINT NOT NULL,
    -- Another has taken its name, and only a hold keeps it.
    is_replaced BOOLEAN NOT NULL,
    retain_until_ms BIGINT,
    created_ms BIGINT NOT NULL,
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id),
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs (tenant_id, id)
);
CREATE INDEX artifacts_by_run ON artifacts (tenant_id, run_id);
CREATE INDEX artifacts_by_content ON artifacts (repository_id, content_digest);
CREATE INDEX artifacts_by_locator ON artifacts (locator, id);

-- A capability for one upload. Its id becomes the artifact's.
CREATE TABLE uploads (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    attempt_id TEXT NOT NULL,
    digest TEXT NOT NULL UNIQUE,
    sealed_declaration {bytes} NOT NULL,
    expires_ms BIGINT NOT NULL,
    is_used BOOLEAN NOT NULL,
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs (tenant_id, id)
);
CREATE INDEX uploads_by_run ON uploads (run_id, tenant_id);
CREATE INDEX uploads_by_tenant ON uploads (tenant_id);

-- Until it has an outcome, it keeps the artifact's row, so that a hold can bring that back.
CREATE TABLE deletions (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    locator TEXT NOT NULL,
    reason TEXT NOT NULL,
    content_digest TEXT NOT NULL,
    sealed_artifact {bytes},
    outcome TEXT,
    created_ms BIGINT NOT NULL,
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);
CREATE INDEX deletions_by_tenant ON deletions (tenant_id, created_ms);

-- The scope is the tenant's id or the repository's. With no days, it keeps for ever.
CREATE TABLE retention_policies (
    scope_id TEXT NOT NULL,
    class TEXT NOT NULL,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    repository_id TEXT,
    days INTEGER,
    PRIMARY KEY (scope_id, class),
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);
CREATE INDEX retention_policies_by_tenant ON retention_policies (tenant_id);

CREATE TABLE holds (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    repository_id TEXT,
    sealed_reason {bytes} NOT NULL,
    created_ms BIGINT NOT NULL,
    released_ms BIGINT,
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);
CREATE INDEX holds_by_tenant ON holds (tenant_id);

-- Leases: shared while something outside the database is destroyed, and exclusive while a hold is added.
-- A backup's has no tenant, and covers all.
CREATE TABLE tenant_locks (
    id TEXT PRIMARY KEY,
    tenant_id TEXT REFERENCES tenants (id),
    is_exclusive BOOLEAN NOT NULL,
    expires_ms BIGINT NOT NULL
);

-- It has a size once it is ready.
CREATE TABLE exports (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    repository_id TEXT,
    key_id TEXT NOT NULL,
    -- The GitHub user who may download it, beside the account itself.
    owner_id BIGINT,
    size BIGINT,
    stored_bytes BIGINT,
    created_ms BIGINT NOT NULL,
    expires_ms BIGINT NOT NULL,
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);
CREATE INDEX exports_by_tenant ON exports (tenant_id);

-- It outlasts the repository that it names.
CREATE TABLE erasures (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    repository_id TEXT,
    cause TEXT NOT NULL,
    state TEXT NOT NULL,
    export_id TEXT,
    counts TEXT,
    receipt TEXT,
    created_ms BIGINT NOT NULL,
    due_ms BIGINT NOT NULL
);
CREATE INDEX erasures_by_tenant ON erasures (tenant_id);

-- The id is GitHub's. Until it is processed, a delivery has no outcome and may have no tenant.
CREATE TABLE deliveries (
    id TEXT PRIMARY KEY,
    tenant_id TEXT REFERENCES tenants (id),
    repository_id TEXT,
    event TEXT NOT NULL,
    body_digest TEXT NOT NULL,
    key_id TEXT,
    sealed_action {bytes},
    outcome TEXT,
    received_ms BIGINT NOT NULL,
    keep_ms BIGINT NOT NULL,
    expires_ms BIGINT,
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);
CREATE INDEX deliveries_by_expiry ON deliveries (expires_ms);
CREATE INDEX deliveries_by_tenant ON deliveries (tenant_id, repository_id) WHERE tenant_id IS NOT NULL;

-- The newest commit that each branch and pull request is known to have.
CREATE TABLE heads (
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    ref_digest TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    previous_commit_id TEXT,
    at_ms BIGINT NOT NULL,
    PRIMARY KEY (repository_id, ref_digest),
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);
CREATE INDEX heads_by_tenant ON heads (tenant_id, repository_id);

CREATE TABLE check_runs (
    run_id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    head_id TEXT NOT NULL,
    pull_number BIGINT,
    workflow_run_id BIGINT,
    -- GitHub, and not only a job, has said that the head is the pull request's.
    is_confirmed BOOLEAN NOT NULL,
    -- Set before it is created, so that a lost reply leads to a search and not to a second one.
    was_sent BOOLEAN NOT NULL,
    github_id BIGINT,
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs (tenant_id, id),
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);
CREATE INDEX check_runs_by_head ON check_runs (repository_id, head_id);

-- One with no run is the probe of the setup revision that has its id.
CREATE TABLE dispatches (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    run_id TEXT,
    workflow_run_id BIGINT,
    created_ms BIGINT NOT NULL,
    sent_ms BIGINT,
    UNIQUE (repository_id, workflow_run_id),
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs (tenant_id, id),
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);
CREATE INDEX dispatches_by_run ON dispatches (run_id, tenant_id);

CREATE TABLE setup_revisions (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    state TEXT NOT NULL,
    sealed_diagnostics {bytes},
    created_ms BIGINT NOT NULL,
    ended_ms BIGINT,
    UNIQUE (repository_id, number),
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);

CREATE TABLE agents (
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    name TEXT NOT NULL,
    login TEXT,
    -- JSON lists. No list of repositories means all.
    labels TEXT NOT NULL,
    repository_ids TEXT,
    reviews BOOLEAN NOT NULL,
    has_memory BOOLEAN NOT NULL,
    PRIMARY KEY (tenant_id, name)
);

CREATE TABLE agent_quotas (
    tenant_id TEXT PRIMARY KEY REFERENCES tenants (id),
    daily BIGINT NOT NULL,
    concurrent BIGINT NOT NULL
);

CREATE TABLE tasks (
    run_id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    agent TEXT NOT NULL,
    kind TEXT NOT NULL,
    number BIGINT NOT NULL,
    is_pull BOOLEAN NOT NULL,
    has_memory BOOLEAN NOT NULL,
    -- Someone who is not one of the repository's own wrote its code or its text.
    has_outside_input BOOLEAN NOT NULL,
    sealed_request {bytes},
    sealed_report {bytes},
    status TEXT,
    verdict TEXT,
    pull_number BIGINT,
    check_run_url TEXT,
    is_settled BOOLEAN NOT NULL,
    created_ms BIGINT NOT NULL,
    started_ms BIGINT,
    ended_ms BIGINT,
    FOREIGN KEY (tenant_id, run_id) REFERENCES runs (tenant_id, id)
);
CREATE INDEX tasks_by_number ON tasks (repository_id, number);
CREATE INDEX tasks_by_tenant ON tasks (tenant_id, run_id);
CREATE INDEX open_tasks ON tasks (tenant_id, ended_ms) WHERE ended_ms IS NULL;
CREATE INDEX tasks_by_time ON tasks (tenant_id, created_ms);

CREATE TABLE agent_usage (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    agent TEXT NOT NULL,
    day_ms BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    tasks BIGINT NOT NULL,
    seconds BIGINT NOT NULL,
    UNIQUE (tenant_id, repository_id, agent, day_ms, outcome),
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);

CREATE TABLE memory_revocations (
    id TEXT PRIMARY KEY,
    tenant_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    sealed_prefix {bytes} NOT NULL,
    created_ms BIGINT NOT NULL,
    FOREIGN KEY (tenant_id, repository_id) REFERENCES repositories (tenant_id, id)
);
CREATE INDEX memory_revocations_by_repository ON memory_revocations (repository_id);

-- It outlasts the repository and the runner.
CREATE TABLE memory_copies (
    runner_id TEXT NOT NULL,
    repository_id TEXT NOT NULL,
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    key_id TEXT NOT NULL,
    state TEXT NOT NULL,
    seen_ms BIGINT NOT NULL,
    PRIMARY KEY (runner_id, repository_id)
);
CREATE INDEX memory_copies_by_key ON memory_copies (key_id);

CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    tenant_id TEXT REFERENCES tenants (id),
    repository_id TEXT,
    -- A server runs one job of a lane at a time.
    lane TEXT NOT NULL,
    work TEXT NOT NULL,
    -- While a worker has the job, the end of its lease. NULL for a dead letter.
    due_ms BIGINT,
    is_leased BOOLEAN NOT NULL,
    -- It was asked for again while it ran.
    again_ms BIGINT,
    tries INTEGER NOT NULL,
    fence BIGINT NOT NULL,
    -- In fixed words.
    failure TEXT
);
CREATE INDEX jobs_by_due_time ON jobs (due_ms);
CREATE INDEX jobs_by_tenant ON jobs (tenant_id) WHERE tenant_id IS NOT NULL;
CREATE INDEX jobs_by_lane ON jobs (lane, due_ms);

CREATE TABLE audit_events (
    id {serial},
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    at_ms BIGINT NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    subject TEXT NOT NULL,
    metadata TEXT NOT NULL,
    -- Set once, when it is chained.
    checkpoint BIGINT
);
CREATE INDEX audit_events_by_tenant ON audit_events (tenant_id, id);
CREATE INDEX audit_events_by_checkpoint ON audit_events (checkpoint, tenant_id, id);

CREATE TABLE audit_checkpoints (
    tenant_id TEXT NOT NULL REFERENCES tenants (id),
    number BIGINT NOT NULL,
    newest_ms BIGINT NOT NULL,
    envelope TEXT NOT NULL,
    PRIMARY KEY (tenant_id, number)
);

-- How far a tenant's log was trimmed, signed.
CREATE TABLE audit_trims (
    tenant_id TEXT PRIMARY KEY REFERENCES tenants (id),
    number BIGINT NOT NULL,
    envelope TEXT NOT NULL
);
{audit_events are append-only};
