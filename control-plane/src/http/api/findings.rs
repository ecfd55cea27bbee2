use checkpost_findings::{CommitId, Finding, Fingerprint, Message};
use checkpost_protocol::Acknowledged;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Narrowing, Nothing};
use crate::access::Action;
use crate::dismissals::{self, Dismissal};
use crate::error::Result;
use crate::paging::Page;
use crate::runs::Authorized;
use crate::runs::findings::{self, Filter, Found, Status};

#[derive(Serialize, JsonSchema)]
pub(crate) struct FindingLine {
    #[serde(flatten)]
    pub(crate) finding: Finding,
    pub(crate) status: Status,
    /// Its line on GitHub.
    pub(crate) url: Option<String>,
    /// The dismissal that covers it now, which may be newer than the run.
    pub(crate) dismissal: Option<Reason>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Reason {
    pub(crate) id: String,
    pub(crate) reason: Message,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Findings {
    #[serde(flatten)]
    pub(crate) page: Page<FindingLine>,
    /// How many match, on all pages. Null with `text`.
    pub(crate) total: Option<usize>,
}

pub(crate) async fn list(call: Call, filter: Filter) -> Result<Findings> {
    of(&call, &call.run(Action::Read).await?, &filter).await
}

pub(crate) async fn of(call: &Call, run: &Authorized, filter: &Filter) -> Result<Findings> {
    let Found { page, total, commit, is_exact } = findings::list(call.db(), run, filter, &call.paging()?).await?;
    // The reasons are not for the public.
    let has_reasons = !page.items.is_empty() && call.who.may(Action::Read, run.subject());
    let dismissals = if has_reasons { dismissals::of(call.db(), &run.vault).await? } else { Vec::new() };
    let repository_url = call.service.github.web_url(&run.vault.repository).filter(|_| is_exact);
    let line = |(status, finding): (Status, Finding)| {
        let dismissal = dismissals.iter().find(|it| it.covers(&run.run, &finding));
        FindingLine {
            dismissal: dismissal.map(|it| Reason { id: it.id.clone(), reason: it.content.reason.clone() }),
            url: repository_url.as_deref().and_then(|url| line_url(url, &commit, &finding)),
            finding,
            status,
        }
    };
    Ok(Findings { page: page.map(line), total })
}

fn line_url(repository_url: &str, commit: &CommitId, finding: &Finding) -> Option<String> {
    let (mut url, path) =
        (url::Url::parse(repository_url).ok()?, finding.path.as_deref().filter(|_| !finding.external)?);
    url.path_segments_mut().ok()?.extend(["blob", commit.as_str()]).extend(path.split('/'));
    if let Some(line) = finding.line {
        // A Markdown file shows no lines without it.
        url.set_query(Some("plain=1").filter(|_| path.ends_with(".md")));
        url.set_fragment(Some(&finding.end_line.map_or(format!("L{line}"), |end| format!("L{line}-L{end}"))));
    }
    Some(url.into())
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct NewDismissal {
    fingerprint: Fingerprint,
    reason: Message,
}

pub(crate) async fn dismiss(call: Call, NewDismissal { fingerprint, reason }: NewDismissal) -> Result<Dismissal> {
    dismissals::add(call.app(), &call.who, &call.run(Action::Write).await?, fingerprint, reason).await
}

pub(crate) async fn dismissals(call: Call, Narrowing { repository }: Narrowing) -> Result<Page<Dismissal>> {
    dismissals::list(call.reach(repository.as_ref()).await?, &call.paging()?).await
}

pub(crate) async fn undo(call: Call, _: Nothing) -> Result<Acknowledged> {
    let id = call.path.get("dismissal").map_or(call.id(), String::as_str);
    dismissals::undo(call.app(), &call.who, id).await.map(|()| Acknowledged {})
}
