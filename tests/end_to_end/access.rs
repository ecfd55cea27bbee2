//! API tokens, sign-in links and the pages.

use serde_json::json;

use crate::support::{REPOSITORY, RawRunner, Reply, World, passing_result};

const COMMIT: &str = "1111111111111111111111111111111111111111";

#[test]
fn a_token_reaches_only_what_it_was_made_for() {
    let world = World::with_clock();
    world.admin(&["tenant", "add", "other"]);
    world.admin(&["repo", "add", "acme/other"]);
    let id = world.queue(COMMIT, &[]);
    let token = |arguments: &[&str]| {
        world.admin(&[&["token", "create"], arguments].concat())["token"].as_str().unwrap().to_owned()
    };
    let get = |token: &str, path: &str| {
        world.send(world.http.get(format!("{}/api/v1/runs{path}", world.url)).bearer_auth(token))
    };
    let cancel =
        |token: &str| world.send(world.http.post(format!("{}/api/v1/runs/{id}/cancel", world.url)).bearer_auth(token));
    let path = format!("/{id}");

    for outsider in [token(&["--write", "--tenant", "other"]), token(&["--write", "--repo", "acme/other"])] {
        assert_eq!(get(&outsider, &path).refused(404, "not_found"), get(&outsider, "/none").refused(404, "not_found"));
        assert_eq!(get(&outsider, "").ok()["runs"], json!([]));
        cancel(&outsider).refused(404, "not_found");
    }
    let (reader, writer) =
        (token(&["reader", "--expires-in", "1h"]), token(&["writer", "--write", "--repo", REPOSITORY]));
    assert_eq!(get(&reader, &path).ok()["state"], "queued");
    cancel(&reader).refused(403, "forbidden");
    assert_eq!(cancel(&writer).ok()["state"], "cancelled");

    world.admin(&["token", "revoke", "writer"]);
    world.advance(3600);
    let enrollment = std::fs::read_to_string(world.invite("builder", &[])).unwrap();
    for dead in [&reader, &writer, enrollment.trim(), "guess"] {
        get(dead, &path).refused(401, "invalid_token");
    }
}

fn sign_in(world: &World, arguments: &[&str]) -> (String, Reply) {
    let link = world.admin(&[&["sign-in"], arguments].concat())["url"].as_str().unwrap().to_owned();
    let reply = world.send(world.http.get(&link));
    (link, reply)
}

#[test]
fn the_run_page_is_behind_a_single_use_link_and_keeps_text_as_text() {
    let world = World::with_clock();
    world.admin(&["tenant", "add", "other"]);
    let (runner, id) = (RawRunner::enrolled(&world, "builder", &[]), world.queue(COMMIT, &[]));
    let finding = |line| json!({"check": "one", "rule": "r", "severity": "note", "message": "<script>x</script>", "path": "a.py", "line": line, "fingerprint": "0".repeat(32)});
    let mut result = passing_result();
    (result["findings"], result["counts"]["note"]) = ((1..=501).map(finding).collect(), 501.into());
    runner.under(&runner.claim(), "result", &result).ok();

    let page = |signed_in: &Reply, query: &str| {
        let cookie =
            signed_in.headers.get("set-cookie").map_or("", |it| it.to_str().unwrap().split(';').next().unwrap());
        world.send(world.http.get(format!("{}/runs/{id}{query}", world.url)).header("cookie", cookie))
    };
    let (link, member) = sign_in(&world, &["--run", &id]);
    assert_eq!(member.headers["location"], format!("/runs/{id}"));
    assert!(member.headers["set-cookie"].to_str().unwrap().contains("HttpOnly"));
    let (first, second) = (page(&member, "").text, page(&member, "?page=2").text);
    assert!(first.contains("&lt;script&gt;x") && !first.contains("<script") && !first.contains("a.py:501"));
    assert!(second.contains("a.py:501") && !second.contains("a.py:500"));

    let second_use = world.send(world.http.get(link));
    let (late_link, outsider) = (world.admin(&["sign-in"])["url"].take(), sign_in(&world, &["--tenant", "other"]).1);
    assert_eq!([second_use.status, page(&second_use, "").status, page(&outsider, "").status], [404; 3]);
    world.advance(15 * 60);
    assert_eq!(world.send(world.http.get(late_link.as_str().unwrap())).status, 404);
    world.advance(12 * 3600);
    assert_eq!(page(&member, "").status, 404);
}
