//! Findings that someone has taken out of the gate. Each lease carries them to the runner, which decides.

use checkpost_findings::{CommitId, Finding, Fingerprint, Message};
use checkpost_protocol::{Dismissed, ErrorCode};
use checkpost_redact::Redactor;
use schemars::JsonSchema;
use sea_orm::*;
use serde::{Deserialize, Serialize};

use crate::access::{self, Action, Principal, Reach, Subject};
use crate::app::App;
use crate::audit::{self, Event};
use crate::clock::timestamp;
use crate::error::{Result, refuse};
use crate::lifecycle::{Scope, holds};
use crate::paging::{Page, Paging};
use crate::runs::findings::{self, Filter};
use crate::runs::{Authorized, Run, Vault};
use crate::store::{Tx, table};
use crate::{repositories, tenants};

const MOST_FOR_A_REPOSITORY: usize = 5000;
/// So many renames back, a branch still has the dismissal.
const MOST_FINGERPRINTS: usize = 20;

table!(dismissal = "dismissals" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub tenant_id: String,
    pub repository_id: String,
    pub actor: String,
    pub sealed: Vec<u8>,
    pub created_ms: i64,
});
use dismissal::{Column, Entity, Model as Row};

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Content {
    pub(crate) reason: Message,
    /// The GitHub user who dismissed it.
    pub(crate) login: Option<String>,
    /// As it was last seen, in `commit`.
    pub(crate) finding: Finding,
    commit: CommitId,
    /// One for each name that its file has had, newest first. None is left of one that was undone under a hold.
    fingerprints: Vec<Fingerprint>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Dismissal {
    pub(crate) id: String,
    pub(crate) repository: String,
    pub(crate) repository_id: String,
    /// As the audit log names it.
    pub(crate) actor: String,
    pub(crate) created_at: String,
    #[serde(skip)]
    created_ms: i64,
    #[serde(flatten)]
    pub(crate) content: Content,
}

impl Dismissal {
    fn open(vault: &Vault, Row { id, repository_id, actor, sealed, created_ms, .. }: Row) -> Result<Self> {
        let (content, repository) = (vault.key.open(&id, &sealed)?, vault.repository.name.clone());
        Ok(Self { id, repository, repository_id, actor, created_at: timestamp(created_ms), created_ms, content })
    }

    pub(crate) fn is_undone(&self) -> bool {
        self.content.fingerprints.is_empty()
    }

    /// A run that knew of it has said which finding it covers.
    pub(crate) fn covers(&self, run: &Run, finding: &Finding) -> bool {
        self.matches(finding) && (finding.dismissed || self.created_ms >= run.created_ms)
    }

    fn matches(&self, finding: &Finding) -> bool {
        finding.fingerprints().any(|it| self.content.fingerprints.contains(&it))
    }
}

/// Newest first.
pub(crate) async fn of(db: &impl ConnectionTrait, vault: &Vault) -> Result<Vec<Dismissal>> {
    let rows = Entity::find().filter(Column::RepositoryId.eq(&vault.repository.id)).order_by_desc(Column::Id);
    rows.all(db).await?.into_iter().map(|row| Dismissal::open(vault, row)).collect()
}

pub(crate) async fn list(reach: Reach<'_>, paging: &Paging) -> Result<Page<Dismissal>> {
    let rows = paging.newest(reach.db(), Entity::find().filter(reach.rows()), Column::Id, |row| row.id.clone()).await?;
    reach.open(rows, |row| &row.repository_id, Dismissal::open).await
}

pub(crate) async fn for_lease(db: &impl ConnectionTrait, vault: &Vault) -> Result<Vec<Dismissed>> {
    let contents = of(db, vault).await?.into_iter().map(|it| it.content);
    Ok(contents
        .map(|it| Dismissed {
            fingerprints: it.fingerprints,
            path: it.finding.path.filter(|_| !it.finding.external),
            commit: it.commit,
        })
        .collect())
}

/// Dismissing a finding again changes nothing.
pub(crate) async fn add(
    app: &App,
    who: &Principal,
    run: &Authorized,
    fingerprint: Fingerprint,
    reason: Message,
) -> Result<Dismissal> {
    let invalid = |detail| Err(refuse(ErrorCode::InvalidRequest, detail));
    if reason.trim().is_empty() {
        return invalid("the reason is empty: say why the finding does not count");
    }
    let filter = Filter { text: Some(Redactor::without_secrets().text(&fingerprint.to_string())), ..Filter::default() };
    let found = findings::list(&app.store.reader, run, &filter, &Paging::first(100)).await?;
    let Some((_, finding)) = found.page.items.into_iter().find(|(_, it)| it.fingerprint == fingerprint) else {
        return invalid("the run has no finding with this fingerprint");
    };
    if !finding.is_dismissible() {
        return invalid("a failed test or build always counts: fix it, or skip the test");
    }

    let (tx, vault) = (app.write().await?, &run.vault);
    tenants::lock_shared(&tx, &run.tenant.id).await?;
    if repositories::lock(&tx, &vault.repository.id).await?.removed_ms.is_some() {
        return Err(refuse(ErrorCode::Suspended, "the repository's erasure is pending"));
    }
    let earlier = of(&*tx, vault).await?;
    let is_full = earlier.len() >= MOST_FOR_A_REPOSITORY;
    match earlier.into_iter().find(|it| it.covers(&run.run, &finding)) {
        Some(same) => return Ok(same),
        None if is_full => {
            let detail = format!(
                "the repository has the limit of {MOST_FOR_A_REPOSITORY} dismissals: use `ignore` or a baseline"
            );
            return Err(refuse(ErrorCode::TooLarge, detail));
        }
        None => {}
    }
    let (id, login) = (tx.new_id(), who.github_user().map(|user| user.login.clone()));
    let content =
        Content { reason, login, fingerprints: finding.fingerprints().collect(), finding, commit: found.commit };
    let row = Row {
        tenant_id: run.tenant.id.clone(),
        repository_id: vault.repository.id.clone(),
        actor: who.to_string(),
        sealed: vault.key.seal(&id, &content),
        created_ms: tx.now,
        id,
    };
    tx.insert(row.clone().into_active_model()).await?;
    audit::record(&tx, &row.tenant_id, who, &row.id, Event::FindingDismissed { run_id: &run.run.id }).await?;
    tx.commit().await?;
    Dismissal::open(vault, row)
}

/// The finding counts again, from the next run on.
pub(crate) async fn undo(app: &App, who: &Principal, id: &str) -> Result<()> {
    let (tx, missing) = (app.write().await?, || refuse(ErrorCode::NotFound, "there is no such dismissal"));
    let row = Entity::find_by_id(id).one(&*tx).await?.ok_or_else(missing)?;
    let (tenant, repository) =
        (tenants::lock_shared(&tx, &row.tenant_id).await?, repositories::lock(&tx, &row.repository_id).await?);
    access::authorize(who, Action::Write, Subject::of(&tenant, Some(&repository)))
        .map_err(|it| it.into_error(missing()))?;
    if holds::unless_held(&tx, Scope::from(&repository)).await?.is_some() {
        Entity::delete_by_id(id).exec(&*tx).await?;
    } else {
        // Under a hold its record stays, and covers nothing.
        let vault = Vault::of(app, repository).await?;
        let content = Content { fingerprints: Vec::new(), ..vault.key.open(id, &row.sealed)? };
        tx.save(Row { sealed: vault.key.seal(id, &content), ..row }.into_active_model()).await?;
    }
    audit::record(&tx, &tenant.id, who, id, Event::FindingRestored).await?;
    tx.commit().await
}

/// Learns the new fingerprints of dismissed findings whose files were renamed, which later runs will not see as renames.
pub(crate) async fn follow(tx: &Tx, vault: &Vault, commit: &CommitId, moved: &[Finding]) -> Result<()> {
    repositories::lock(tx, &vault.repository.id).await?;
    for dismissal in of(&**tx, vault).await? {
        let is_news =
            |it: &&Finding| dismissal.matches(it) && !dismissal.content.fingerprints.contains(&it.fingerprint);
        let Some(finding) = moved.iter().find(is_news).cloned() else { continue };
        let Dismissal { id, mut content, .. } = dismissal;
        content.fingerprints.insert(0, finding.fingerprint);
        content.fingerprints.truncate(MOST_FINGERPRINTS);
        let sealed = Set(vault.key.seal(&id, &Content { finding, commit: commit.clone(), ..content }));
        // Not `change`, because it may have been undone meanwhile.
        let change = dismissal::ActiveModel { sealed, ..Default::default() };
        Entity::update_many().set(change).filter(Column::Id.eq(id)).exec(&**tx).await?;
    }
    Ok(())
}
