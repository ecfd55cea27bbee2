//! The rules by which rows expire. The sweeper, its dry run and the inventory all read them here.

use sea_orm::ConnectionTrait;
use sea_orm::sea_query::{Expr, ExprTrait};

use super::Scope;
use super::policies::{self, Class, Policies};
use super::rows::{self, in_scope, select};
use crate::app::App;
use crate::error::Result;
use crate::runs::Vault;

pub(crate) struct Rule {
    /// As the registry names it.
    pub(super) class: &'static str,
    pub(super) table: &'static str,
    /// The rows that it is about.
    pub(super) rows: Expr,
    /// The SQL for a row's deadline. Null is never.
    pub(super) deadline: String,
    pub(super) removal: Removal,
}

pub(super) enum Removal {
    Rows,
    Deliveries,
    Artifacts(Box<Vault>),
    Runs(Box<Vault>),
    AuditEvents { window_ms: i64 },
    Exports,
}

impl Rule {
    fn new(class: &'static str, table: &'static str, rows: Expr, deadline: String) -> Self {
        Self { class, table, rows, deadline, removal: Removal::Rows }
    }

    pub(super) fn due(&self, now: i64) -> Expr {
        self.rows.clone().and(Expr::cust(format!("({})", self.deadline)).lte(now))
    }

    /// The repository whose holds count, if the rule is about only one.
    pub(super) fn repository_id(&self) -> Option<&str> {
        match &self.removal {
            Removal::Artifacts(vault) | Removal::Runs(vault) => Some(&vault.repository.id),
            _ => None,
        }
    }

    pub(super) async fn next_deadline(&self, db: &impl ConnectionTrait) -> Result<Option<i64>> {
        rows::aggregate(db, self.table, &format!("min({})", self.deadline), self.rows.clone()).await
    }
}

/// The deployment's windows, in milliseconds.
pub(crate) struct Windows {
    pub(crate) credentials: i64,
    pub(crate) effects: i64,
}

impl Windows {
    pub(crate) async fn load(db: &impl ConnectionTrait) -> Result<Self> {
        Ok(Self {
            credentials: policies::window_ms(db, Class::Credentials).await?,
            effects: policies::window_ms(db, Class::Effects).await?,
        })
    }

    /// The rules that are the same for all. `whose` narrows each.
    pub(super) fn rules(&self, whose: &Expr) -> Vec<Rule> {
        let Self { credentials, effects } = self;
        let own = |more: &str| whose.clone().and(Expr::cust(more.to_owned()));
        let has_run = "EXISTS (SELECT 1 FROM runs WHERE runs.repository_id = heads.repository_id AND runs.ref_digest = heads.ref_digest)";
        vec![
            // API tokens stay, so that the audit log's actors can be looked up.
            Rule::new(
                "credentials",
                "credentials",
                own("kind <> 'token'"),
                format!("coalesce(ended_ms, expires_ms) + {credentials}"),
            ),
            Rule::new("upload capabilities", "uploads", whose.clone(), format!("expires_ms + {credentials}")),
            Rule::new(
                "effects",
                "dispatches",
                own("run_id IS NULL"),
                format!(
                    "(SELECT ended_ms FROM setup_revisions WHERE setup_revisions.id = dispatches.id) + {credentials}"
                ),
            ),
            Rule::new("effects", "heads", whose.clone(), format!("CASE WHEN NOT {has_run} THEN at_ms + {effects} END")),
            Rule {
                removal: Removal::Deliveries,
                ..Rule::new("webhook deliveries", "deliveries", whose.clone(), "expires_ms".into())
            },
            Rule {
                removal: Removal::Exports,
                ..Rule::new("exports", "exports", own("size IS NOT NULL"), "expires_ms".into())
            },
        ]
    }
}

/// The rules that a tenant's policies make.
pub(super) async fn own_rules(app: &App, policies: &Policies) -> Result<Vec<Rule>> {
    let (scope, mut rules) = (Scope::tenant(&policies.tenant.id), Vec::new());
    for repository in scope.repositories(app).await? {
        let Some(vault) = Vault::unless_erased(app, repository).await? else { continue };
        rules.push(artifacts(policies, vault.clone()));
        rules.extend(policies.window(Class::Runs, None).milliseconds().map(|window_ms| runs(vault, window_ms)));
    }
    if let Some(window_ms) = policies.window(Class::Audit, None).milliseconds() {
        let of_tenant = in_scope(scope, "");
        rules.push(Rule::new(
            "deletions",
            "deletions",
            of_tenant.clone().and(Expr::col("outcome").is_not_null()),
            format!("created_ms + {window_ms}"),
        ));
        // An event goes with its checkpoint.
        let newest = "SELECT newest_ms FROM audit_checkpoints WHERE tenant_id = audit_events.tenant_id AND number = audit_events.checkpoint";
        let rule =
            Rule::new("audit events", "audit_events", of_tenant, format!("coalesce(({newest}), at_ms) + {window_ms}"));
        rules.push(Rule { removal: Removal::AuditEvents { window_ms }, ..rule });
    }
    Ok(rules)
}

fn artifacts(policies: &Policies, vault: Vault) -> Rule {
    let window = policies.window(Class::Artifacts, Some(&vault.repository.id)).milliseconds();
    let by_policy = window.map_or("NULL".into(), |window_ms| format!("created_ms + {window_ms}"));
    let is_over = Expr::cust("(SELECT finished_ms FROM runs WHERE runs.id = artifacts.run_id) IS NOT NULL");
    let rows = Expr::col("repository_id").eq(&vault.repository.id).and(is_over);
    let deadline = format!("CASE WHEN is_replaced THEN created_ms ELSE coalesce(retain_until_ms, {by_policy}) END");
    Rule { removal: Removal::Artifacts(vault.into()), ..Rule::new("artifacts", "artifacts", rows, deadline) }
}

/// A run stays while it has an artifact, or one that a hold could bring back, or an effect that is not done.
fn runs(vault: Vault, window_ms: i64) -> Rule {
    let repository = &vault.repository;
    let of_repository = || Expr::col("repository_id").eq(&repository.id);
    let mut rows = of_repository()
        .and(Expr::cust("NOT EXISTS (SELECT 1 FROM artifacts WHERE artifacts.tenant_id = runs.tenant_id AND artifacts.run_id = runs.id)"))
        .and(Expr::col("id").not_in_subquery(select("deletions", "run_id", in_scope(repository.into(), "repository_id").and(Expr::col("outcome").is_null()))))
        .and(Expr::cust("NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = 'check-' || runs.id)"));
    if repository.removed_ms.is_none() {
        let on_default_branch =
            Expr::col("ref_digest").eq(vault.ref_digest(repository.default_branch.parse().ok().as_ref()));
        rows = rows.and(
            on_default_branch.and(Expr::col("id").in_subquery(select("baselines", "run_id", of_repository()))).not(),
        );
    }
    Rule {
        removal: Removal::Runs(vault.into()),
        ..Rule::new("runs", "runs", rows, format!("finished_ms + {window_ms}"))
    }
}
