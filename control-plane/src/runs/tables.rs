use crate::store::{stored_enum, table};

stored_enum!(State { Queued = "queued", Running = "running", Completed = "completed", Cancelled = "cancelled", });

stored_enum!(Origin {
    /// Any eligible daemon may claim it.
    Queue = "queue",
    /// Its runner had the code already, so no other can take over.
    Opened = "opened",
});

stored_enum!(Stage {
    Claimed = "claimed",
    PreparingSource = "preparing_source",
    Running = "running",
    UploadingArtifacts = "uploading_artifacts",
    Reporting = "reporting",
});

stored_enum!(
    /// How an attempt ended.
    Ending {
        Reported = "reported",
        LeaseExpired = "lease_expired",
        Relinquished = "relinquished",
        RunnerRevoked = "runner_revoked",
        Cancelled = "cancelled",
    }
);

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
    pub rerun: i32,
    pub sealed_target: Vec<u8>,
    pub origin: super::Origin,
    pub trusted: bool,
    pub state: super::State,
    pub attempts: i32,
    pub baseline_run_id: Option<String>,
    pub decision: Option<String>,
    pub inferred: bool,
    pub errors: i64,
    pub warnings: i64,
    pub notes: i64,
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
    pub ended_ms: Option<i64>,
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
