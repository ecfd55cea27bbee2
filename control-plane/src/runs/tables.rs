use crate::store::{stored_enum, table};

stored_enum!(State { Queued = "queued", Running = "running", Completed = "completed", Cancelled = "cancelled", });

stored_enum!(Origin {
    /// Any eligible daemon may claim it.
    Queue = "queue",
    /// Its runner had the code already, so no other can take over.
    Opened = "opened",
    /// It waits for the job of a workflow that the server dispatched.
    Dispatch = "dispatch",
    /// A daemon that has its agent may claim it.
    Task = "task",
});

stored_enum!(Stage {
    Claimed = "claimed",
    PreparingSource = "preparing_source",
    Running = "running",
    UploadingArtifacts = "uploading_artifacts",
    Reporting = "reporting",
});

stored_enum!(
    /// How an attempt ended, or a run without one.
    Ending {
        Reported = "reported",
        LeaseExpired = "lease_expired",
        Relinquished = "relinquished",
        RunnerRevoked = "runner_revoked",
        Cancelled = "cancelled",
        Superseded = "superseded",
        NoRunner = "no_runner",
        DispatchRefused = "dispatch_refused",
        NeverStarted = "never_started",
        NotReported = "not_reported",
    }
);

impl Ending {
    /// Why a run that ended so has no result, and what to do about it.
    pub(crate) fn explanation(self) -> &'static str {
        match self {
            Self::Reported => "The runner reported.",
            Self::LeaseExpired => "The runner stopped answering before it reported. Re-run the check.",
            Self::Relinquished => "The runner could not carry the run out. Its log says why.",
            Self::RunnerRevoked => "The runner was revoked before it reported. Re-run the check.",
            Self::Cancelled => "The run was cancelled.",
            Self::Superseded => "A newer push superseded this run.",
            Self::NoRunner => "No runner took the run within a day. Start one, and re-run the check.",
            Self::DispatchRefused => {
                "GitHub would not start .github/workflows/checkpost.yml. Add it to the default branch, with its inputs."
            }
            Self::NeverStarted => "The workflow never started. Check that Actions is on, and re-run the check.",
            Self::NotReported => "The workflow ended without reporting. Its log says why.",
        }
    }
}

impl From<checkpost_protocol::Stage> for Stage {
    fn from(stage: checkpost_protocol::Stage) -> Self {
        use checkpost_protocol::Stage as Sent;
        match stage {
            Sent::Claimed => Self::Claimed,
            Sent::PreparingSource => Self::PreparingSource,
            Sent::Running => Self::Running,
            Sent::UploadingArtifacts => Self::UploadingArtifacts,
            Sent::Reporting => Self::Reporting,
        }
    }
}

table!(run = "runs" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub repository_id: String,
    pub commit_id: String,
    pub target_digest: String,
    pub ref_digest: String,
    pub rerun: i32,
    pub sealed_target: Vec<u8>,
    pub origin: super::Origin,
    pub trusted: bool,
    pub from_push: bool,
    pub has_check_run: bool,
    pub state: super::State,
    pub attempts: i32,
    pub baseline_run_id: Option<String>,
    pub decision: Option<String>,
    pub inferred: bool,
    pub cause: Option<super::Ending>,
    pub errors: i64,
    pub warnings: i64,
    pub notes: i64,
    pub tests_passed: Option<i64>,
    pub tests_failed: Option<i64>,
    pub lines_hit: Option<i64>,
    pub lines_total: Option<i64>,
    pub committed_ms: Option<i64>,
    pub created_ms: i64,
    pub finished_ms: Option<i64>,
});

table!(label = "run_labels" {
    pub tenant_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub run_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub label: String,
});

table!(attempt = "attempts" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub run_id: String,
    pub number: i32,
    pub runner_id: String,
    pub request_id: String,
    pub stage: super::Stage,
    pub started_ms: i64,
    pub lease_until_ms: i64,
    pub ending: Option<super::Ending>,
    pub result_digest: Option<String>,
});

table!(transition = "transitions" {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub tenant_id: String,
    pub run_id: String,
    pub attempt: i32,
    pub entered: String,
    pub cause: Option<super::Ending>,
    pub at_ms: i64,
});

table!(content = "run_content" {
    pub tenant_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub run_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub part: String,
    pub sealed: Vec<u8>,
});

table!(baseline = "baselines" {
    pub tenant_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub repository_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub branch_digest: String,
    pub run_id: String,
});
