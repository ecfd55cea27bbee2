//! A dismissal, through the real runner and real git.

use serde_json::{Value, json};

use crate::support::*;

const CODE: &str = "import os\nimport sys\nprice = 1\ntax = 2\ntotal = price + tax\n";

#[test]
fn a_dismissed_finding_leaves_the_gate_across_renames_until_it_is_undone() {
    for enrollment in [&["--baseline"][..], &[]] {
        let world = World::with_clock();
        world.enroll("builder", enrollment);
        let writer = world.token(&["--write"]);
        let lint = "grep -Hn 'import os' *.py | sed 's/:import.*/:1: error: os is unused/'";
        world.origin.configure(lint, "format = \"lines\"").write("cart.py", CODE);
        let check = |exit_code| {
            world.origin.commit();
            let result =
                run(&mut world.runner("builder", &["check", "--upload", "--format", "json"])).exits(exit_code).json();
            (result, writer.get("/api/v1/runs").ok()["items"][0]["id"].as_str().unwrap().to_owned())
        };
        let (failed, id) = check(1);
        let dismiss = |reason: &str| {
            writer.post(
                &format!("/api/v1/runs/{id}/dismissals"),
                json!({"fingerprint": failed["findings"][0]["fingerprint"], "reason": reason}),
            )
        };
        dismiss(" ").refused(400, "invalid_request");
        let dismissal = dismiss("Imported for its side effect").ok()["id"].take();
        assert_eq!((&dismiss("Again").ok()["id"], world.show(&id)["decision"].as_str()), (&dismissal, Some("fail")));

        assert_eq!(check(0).0["counts"]["dismissed"], 1);
        for (from, to) in [("cart.py", "basket.py"), ("basket.py", "trolley.py")] {
            world.origin.git(&["mv", from, to]);
            check(0);
            world.origin.write(to, format!("# {to}\n{CODE}"));
            check(0);
        }
        let queued = world.queue(&world.origin.commit(), &[]);
        run(&mut world.runner("builder", &["daemon", "--once"])).exits(0);
        assert_eq!(world.show(&queued)["decision"], "pass");

        // The same line in another file is another finding, also under the file's first name.
        world.origin.write("cart.py", "import os\n");
        assert_eq!(check(1).0["counts"], json!({"error": 2, "warning": 0, "note": 0, "suppressed": 0, "dismissed": 1}));
        world.origin.git(&["rm", "cart.py"]);
        writer.post(&format!("/api/v1/dismissals/{}/undo", dismissal.as_str().unwrap()), Value::Null).ok();
        check(1);
        assert_eq!([world.audited("finding.dismissed"), world.audited("finding.restored")], [1, 1]);
    }
}

#[test]
fn a_failed_test_cannot_be_dismissed() {
    let world = World::with_clock();
    let (runner, id) = (RawRunner::enrolled(&world, "builder", &[]), world.queue(&"1".repeat(40), &[]));
    let lease = runner.claim();
    runner
        .under(&lease, "result", &result_with(&lease, vec![finding(1, json!({"kind": "test", "severity": "error"}))]))
        .ok();
    let refusal = world.token(&["--write"]).post(
        &format!("/api/v1/runs/{id}/dismissals"),
        json!({"fingerprint": format!("{:032}", 1), "reason": "flaky"}),
    );
    assert!(refusal.refused(400, "invalid_request").contains("always counts"));
}
