//! `audit verify` against someone who can write to the database.

use crate::support::*;

#[test]
fn an_edited_or_missing_event_is_found_also_after_the_old_end_was_trimmed() {
    let unguard =
        |name: &str| format!("DROP TRIGGER {name}{}", if database::wants_postgres() { " ON audit_events" } else { "" });
    let newest = "checkpoint = (SELECT max(number) FROM audit_checkpoints)";
    for (tampering, fault) in [
        (
            "UPDATE audit_events SET actor = 'someone' WHERE kind = 'token.created'".into(),
            "was edited, added or removed",
        ),
        ("DELETE FROM audit_events WHERE kind = 'token.created'".into(), "was edited, added or removed"),
        (
            format!(
                "DELETE FROM audit_events WHERE {newest}; DELETE FROM audit_checkpoints WHERE number = (SELECT max(number) FROM audit_checkpoints)"
            ),
            "its end was cut off",
        ),
    ] {
        let world = World::with_clock();
        world.admin(&["retention", "set", "audit", "1", "--yes"]);
        world.advance(2 * DAY);
        assert_eq!(world.audited("repository.added"), 0);
        world.admin(&["retention", "set", "audit", "forever"]);
        world.admin(&["token", "create"]);
        assert_eq!(world.admin(&["audit", "verify"])["events"], 2);
        for statement in [unguard("audit_events_no_update"), unguard("audit_events_no_delete"), tampering] {
            world.sql(&statement).unwrap();
        }
        run(&mut world.server_command(&["audit", "verify"])).exits(2).says(fault);
    }
}
