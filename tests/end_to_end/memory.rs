//! An agent's memory: kept, revoked, refused and erased.

use serde_json::json;

use crate::agents::{Shop, labelled, writing};
use crate::support::*;

fn revoke(world: &World, prefix: &str, flags: &[&str]) -> Reply {
    let token = world.admin(&[&["token", "create"], flags].concat());
    let request =
        world.http.post(format!("{}/api/v1/memory/revoke", world.url)).bearer_auth(token["token"].as_str().unwrap());
    world.send(request.json(&json!({"repository": REPOSITORY, "prefix": prefix})))
}

#[test]
fn revoked_memory_and_untrusted_writes_are_rejected_and_an_erasure_drops_the_rest() {
    let Some(shop) = Shop::open(&["--memory"]) else { return };
    let world = &shop.world;
    let (first, _) = shop.work(&shop.label(1), "cd \"$CHECKPOST_MEMORY\"; echo a > style.quotes; echo b > plan");
    assert_eq!(first["task"]["report"]["memory_written"], json!(["plan", "style.quotes"]));

    let id = shop.label(2).split_off(4);
    let reading = writing(json!({"status": "success", "memory_used": ["style.quotes"]}));
    let mut daemon = Background::start(&mut shop.daemon(&format!(
        "cp \"$CHECKPOST_MEMORY/style.quotes\" started; until [ -e go ]; do sleep 0.1; done; {reading}"
    )));
    let folder = world.await_started_job();
    revoke(world, "style.", &[]).refused(403, "forbidden");
    revoke(world, "style.", &["--write"]).ok();
    std::fs::write(folder.join("go"), "").unwrap();
    daemon.exit_code();
    world.advance(0);
    assert!(world.show(&id)["task"]["verdict"] == "revoked_memory" && shop.comment_on(2).contains("not published"));

    let mut outsiders = labelled(world, 3, "tidy");
    outsiders["issue"]["author_association"] = "NONE".into();
    let (third, _) =
        shop.work(&world.deliver("issues", outsiders), "touch made; echo planted > \"$CHECKPOST_MEMORY/plan\"");
    assert_eq!(
        (third["task"]["verdict"].as_str(), shop.branches().len(), world.audited("task.judged")),
        (Some("untrusted_memory_write"), 0, 3)
    );
    let (fourth, _) = shop.work(&shop.label(4), "cd \"$CHECKPOST_MEMORY\"; [ \"$(grep -H '' *)\" = plan:b ]");
    assert_eq!((&fourth["decision"], &fourth["task"]["report"]["memory_read"]), (&json!("pass"), &json!(["plan"])));

    let receipt = world.scratch.text_path("receipt.json");
    let mut erasing = Background::start(&mut world.server_command(&["erase", "--now", "--yes", "--receipt", &receipt]));
    until("the runner to be erased", || (world.count("runners") == 0).then_some(()));
    run(&mut shop.daemon("true")).exits(2).says("dropped the memory");
    assert_eq!(
        (erasing.exit_code(), std::fs::read_dir(world.scratch.path("cache/agent-memory")).unwrap().count()),
        (Some(0), 0)
    );
    world.verify("receipt.json").exits(0).says(": dropped");
}
