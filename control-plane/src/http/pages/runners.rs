use checkpost_protocol::{ErrorCode, Label, RepositoryName};
use maud::{Markup, html};
use serde::Deserialize;

use super::layout::{Section, page};
use super::widgets::*;
use crate::access::{Action, Subject};
use crate::error::{Result, refuse};
use crate::http::api::runners::NewRunner;
use crate::http::api::{self, Nothing};
use crate::http::call::Call;
use crate::runners::view::{RunnerLine, State};

pub(super) async fn list(call: Call) -> Result<Markup> {
    let (runners, reach) = (api::runners::list(call.clone(), Nothing {}).await?, call.reach(None).await?);
    let is_admin = call.who.may(Action::Administer, Subject::of(&reach.tenant, None));
    let row = |runner: &RunnerLine| {
        let revoke = call.url(&format!("/t/{{tenant}}/runners/{}/revoke", runner.id));
        [
            html! { strong { (runner.name) } @if runner.baseline { div.quiet { "writes baselines" } } },
            runner.health.map_or_else(|| badge(runner.state), badge),
            or_dash(Some(runner.labels.join(", ")).filter(|it| !it.is_empty())),
            text(runner.repositories.as_ref().map_or("All".into(), |names| names.join(", "))),
            or_dash(runner.last_seen_at.as_deref().map(time)),
            html! { @if is_admin && runner.state != State::Revoked { (guarded_action(&revoke, "Revoke", "Its key stops working at once, and its runs go back to the queue.")) } },
        ]
    };
    let next = server_command(&call, "runner invite NAME --token-file FILE");
    let content = html! {
        (heading("Runners", "The machines that run checks and sign their results. A GitHub Actions job needs no entry here."))
        (listing(&call, &runners, empty("There are no runners yet. An admin invites one here, or with:", Some(&next)), ["Name", "Health", "Labels", "Repositories", "Last seen", ""], row))
        @if is_admin {
            form.panel method="post" {
                h2 { "Invite a runner" }
                div.fields {
                    label { "Name" input name="name" required pattern="[A-Za-z0-9._\\-]+" maxlength="100" placeholder="builder-1"; }
                    label { "Labels" input name="labels" placeholder="linux gpu"; }
                    (repository_choice(&reach.writable().await?, Some("All repositories")))
                }
                label.choice { input type="checkbox" name="baseline" value="true"; "Its results may become their branches' baselines" }
                button.primary { "Invite" }
            }
        }
    };
    Ok(page(&call, Section::Runners, "Runners", content))
}

#[derive(Deserialize)]
struct Form {
    name: Label,
    #[serde(default)]
    labels: String,
    repository: Option<RepositoryName>,
    #[serde(default)]
    baseline: bool,
}

pub(super) async fn invite(call: Call) -> Result<Markup> {
    let Form { name, labels, repository, baseline } = call.input()?;
    let labels =
        labels.split([' ', ',']).filter(|it| !it.is_empty()).map(str::parse).collect::<std::result::Result<_, _>>();
    let labels = labels.map_err(|error| refuse(ErrorCode::InvalidRequest, format!("a label is not valid: {error}")))?;
    let invited = api::runners::invite(
        call.clone(),
        NewRunner { name, labels, repositories: Vec::from_iter(repository), baseline },
    )
    .await?;
    let content = html! {
        (heading(&format!("Enroll {}", invited.name), "The token works once, within 15 minutes, and is not shown again."))
        div.panel {
            p { "On the runner's machine:" }
            (command(&invited.command))
            p { "Then have it take queued runs:" }
            (command("checkpost daemon"))
            a.button href=(call.url("/t/{tenant}/runners")) { "Back to the runners" }
        }
    };
    Ok(page(&call, Section::Runners, "Enroll a runner", content))
}
