//! Who may open which page: by a link, by GitHub's word, or because the repository is public.

use serde_json::{Value, json};

use crate::support::github::{Fault, OWNER_ID, REPOSITORY_ID, Repository, User};
use crate::support::*;

/// With a finished run, whose page it returns.
fn with_run() -> (World, String) {
    let world = World::with_app();
    world.queue(&"1".repeat(40), &[]);
    let id = RawRunner::enrolled(&world, "builder", &[]).finish_with("evidence", Value::Null);
    (world, format!("/runs/{id}"))
}

#[test]
fn a_link_works_once_and_its_session_ends() {
    let (world, page) = with_run();
    let (link, late_link) = (world.sign_in_link(&["--run", &page[6..]]), world.sign_in_link(&[]));
    assert_eq!(world.send(world.http.head(&link)).status, 200);
    let first = world.send(world.http.get(&link));
    assert_eq!(first.header("location"), page);
    assert!(first.header("set-cookie").contains("HttpOnly; SameSite=Lax"));
    assert_eq!(world.send(world.http.get(&link)).status, 404);

    let (staying, leaving) = (world.member(&[]), world.member(&[]));
    leaving.post("/sign-out", Value::Null);
    world.advance(15 * 60);
    assert_eq!(
        [staying.get(&page).status, leaving.get(&page).status, world.send(world.http.get(late_link)).status],
        [200, 404, 404]
    );
    world.advance(8 * 3600);
    assert_eq!(staying.get(&page).status, 404);
}

#[test]
fn behind_https_the_cookie_is_secure_and_metrics_need_the_operators_token() {
    let mut world = World::start(&["--public-url", "https://checkpost.example"]);
    world.url = format!("http://{}", world.address);
    let signed_in = world.stranger().get(world.sign_in_link(&[]).strip_prefix("https://checkpost.example").unwrap());
    assert!(signed_in.header("set-cookie").starts_with("__Host-") && signed_in.header("set-cookie").contains("Secure"));
    assert_eq!(
        [world.stranger(), world.token(&["--admin"]), world.token(&["--operator"])].map(|it| it.get("/metrics").status),
        [401, 401, 200]
    );
}

#[test]
fn github_decides_what_a_user_may_do_and_is_asked_again() {
    let (world, page) = with_run();
    let hidden = Repository { id: 4002, owner_id: OWNER_ID, name: "acme/hidden".into(), is_private: true };
    world.github.state().repositories.push(hidden);
    world.github.install(INSTALLATION + 1, &[REPOSITORY_ID, 4002]);
    world.advance(0);
    world.admin(&["run", "create", "acme/hidden", "--commit", &"2".repeat(40)]);
    let member = |may_push| User { role: Some("member"), repositories: vec![(REPOSITORY_ID, may_push)] };
    world.github.state().users.extend([
        (2, member(false)),
        (3, member(true)),
        (4, User { role: Some("admin"), ..User::default() }),
    ]);
    let [outsider, reader, writer, owner] = [1, 2, 3, 4].map(|id| world.github_user(id));
    let dismiss = |user: &Visitor<'_>| {
        user.post(&format!("{page}/dismissals"), json!({"fingerprint": format!("{:032}", 1), "reason": "why"})).status
    };
    let outcomes = [&outsider, &reader, &writer, &owner]
        .map(|user| [user.get(&page).status, dismiss(user), user.get("/t/acme/data").status]);
    assert_eq!(outcomes, [[404, 404, 404], [200, 403, 403], [200, 303, 403], [200, 303, 200]]);
    for list in ["/t/acme", "/t/acme/runs", "/t/acme/setup", "/t/acme/agents/memory"] {
        assert_eq!([&writer, &owner].map(|user| user.get(list).text.contains("acme/hidden")), [false, true], "{list}");
    }
    assert_eq!(world.count("audit_events WHERE kind = 'finding.dismissed' AND actor = 'github:3'"), 1);
    let stored = format!(
        "{:?}",
        world
            .tables()
            .values()
            .flatten()
            .flat_map(|row| row.values())
            .map(|it| String::from_utf8_lossy(it))
            .collect::<Vec<_>>()
    );
    assert!(!stored.contains("ghs_") && !writer.cookie.contains("ghs_"), "GitHub's token is stored");

    world.github.state().users.extend([(2, User::default()), (3, member(false))]);
    world.github.revoke_tokens_of(4);
    world.advance(11);
    assert_eq!(dismiss(&writer), 403);
    world.advance(300);
    world.github.state().faults.push(("GET /user/installations", Fault::Down));
    assert_eq!([&writer, &writer, &reader, &owner].map(|user| user.get(&page).status), [503, 200, 404, 404]);
    world.assert_traffic_is_as_described(&[
        "apps/list-installation-repos-for-authenticated-user",
        "orgs/get-membership-for-authenticated-user",
    ]);

    world.deliver("installation", world.github.installation_event("deleted", INSTALLATION + 1));
    assert_eq!(writer.get(&page).status, 404);
}

#[test]
fn only_a_public_repositorys_run_is_open_and_nothing_else_of_its_tenant() {
    let (world, page) = with_run();
    let (stranger, writer) = (world.stranger(), world.token(&["--write"]));
    writer
        .post(
            &format!("/api/v1{page}/dismissals"),
            json!({"fingerprint": format!("{:032}", 1), "reason": "between us"}),
        )
        .ok();
    assert_eq!(stranger.get(&page).status, 404);

    let set_private = |is_private, action| {
        world.github.state().repositories[0].is_private = is_private;
        world.deliver("repository", world.github.event(json!({"action": action})));
    };
    set_private(false, "publicized");
    let shown = stranger.get(&page).text;
    assert!(
        shown.contains("evidence.txt")
            && !["between us", "Re-run", "Dismiss", "/t/acme"].iter().any(|words| shown.contains(words))
    );
    let others =
        ["/t/acme", "/t/acme/repositories/acme/shop", &format!("/api/v1{page}")].map(|path| stranger.get(path).status);
    assert_eq!((others, stranger.post(&format!("{page}/rerun"), Value::Null).status), ([404, 404, 401], 404));

    set_private(true, "privatized");
    // Without its key, any look at the run's data would be a loud error.
    world
        .runtime
        .block_on(async { database::Inspector::keys(&world.store).await.execute("DELETE FROM sealing_keys").await })
        .unwrap();
    assert_eq!([stranger.get(&page).status, writer.get(&format!("/api/v1{page}")).status], [404, 500]);
}

#[test]
fn open_mode_is_only_for_direct_requests_to_a_loopback_address() {
    let world = World::start(&["--open"]);
    let anyone = world.stranger();
    assert_eq!([anyone.get("/api/v1/audit").status, anyone.get("/t/local/data").status], [200, 200]);
    for (name, value) in
        [("host", "rebound.example"), ("x-forwarded-for", "192.0.2.1"), ("origin", "https://elsewhere.example")]
    {
        world.send(anyone.request("POST", "/api/v1/exports").header(name, value)).refused(401, "invalid_token");
    }
    run(&mut world.server_command(&["serve", "--open", "--public-url", "https://checkpost.example"]))
        .exits(2)
        .says("only for a loopback");
}
