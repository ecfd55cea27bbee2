//! Every route, as a stranger, another tenant's admin, a reader, a writer and an admin.

use std::collections::BTreeSet;

use checkpost_protocol::random_hex;
use serde_json::{Value, json};

use crate::support::database::text;
use crate::support::*;

const SECRET: &str = "words of a private finding";

/// The least of the five visitors whom a route serves.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Least {
    Stranger,
    AnyToken,
    Reader,
    Writer,
    Admin,
    /// It takes a signature, a capability or a link of its own.
    Nobody,
}

/// `{id}` stands for a fresh thing of the kind that the path names.
const ROUTES: &[(Least, &str)] = &[
    (
        Least::Stranger,
        "GET /healthz /readyz /metrics /public-key.pem /api/v1/openapi.json / /assets/style.css /assets/live.js /assets/icon.svg",
    ),
    (Least::Stranger, "GET /github/sign-in /exports /erasures/{id} /erasures/{id}/receipt.json"),
    (Least::Stranger, "HEAD /sign-in/{id}"),
    (Least::AnyToken, "GET /api/v1/tenants"),
    (
        Least::Reader,
        "GET /api/v1/repositories /api/v1/repositories/{owner}/{name} /api/v1/runs /api/v1/runs/{id} /api/v1/runs/{id}/findings",
    ),
    (
        Least::Reader,
        "GET /api/v1/dismissals /api/v1/runners /api/v1/tasks /api/v1/usage /api/v1/memory/copies /api/v1/memory/revocations",
    ),
    (
        Least::Reader,
        "GET /api/v1/setup /api/v1/dead-letters /runs/{id} /t/{tenant} /t/{tenant}/repositories/{owner}/{name} /t/{tenant}/runs",
    ),
    (
        Least::Reader,
        "GET /t/{tenant}/dismissals /t/{tenant}/runners /t/{tenant}/agents /t/{tenant}/agents/usage /t/{tenant}/agents/memory",
    ),
    (Least::Reader, "GET /t/{tenant}/setup /t/{tenant}/dead-letters"),
    (
        Least::Writer,
        "POST /api/v1/runs /api/v1/runs/{id}/cancel /api/v1/runs/{id}/rerun /api/v1/runs/{id}/dismissals /api/v1/dismissals/{id}/undo",
    ),
    (
        Least::Writer,
        "POST /api/v1/memory/revoke /api/v1/setup/probes /api/v1/dead-letters/{id}/replay /runs/{id}/cancel /runs/{id}/rerun",
    ),
    (
        Least::Writer,
        "POST /runs/{id}/dismissals /runs/{id}/dismissals/{dismissal}/undo /t/{tenant}/dismissals/{id}/undo /t/{tenant}/agents/memory",
    ),
    (Least::Writer, "POST /t/{tenant}/setup /t/{tenant}/dead-letters/{id}/replay"),
    (
        Least::Admin,
        "GET /api/v1/audit /api/v1/inventory /api/v1/retention /api/v1/holds /api/v1/exports /api/v1/erasures /api/v1/erasures/{id}",
    ),
    (
        Least::Admin,
        "GET /t/{tenant}/audit /t/{tenant}/data /t/{tenant}/data/retention /t/{tenant}/data/holds /t/{tenant}/data/exports",
    ),
    (Least::Admin, "GET /t/{tenant}/data/erasure"),
    (
        Least::Admin,
        "POST /api/v1/runners /api/v1/runners/{id}/revoke /api/v1/retention /api/v1/holds /api/v1/holds/{id}/release /api/v1/exports",
    ),
    (
        Least::Admin,
        "POST /api/v1/erasures /api/v1/erasures/{id}/cancel /t/{tenant}/runners /t/{tenant}/runners/{id}/revoke /t/{tenant}/data/retention",
    ),
    (
        Least::Admin,
        "POST /t/{tenant}/data/holds /t/{tenant}/data/holds/{id}/release /t/{tenant}/data/exports /t/{tenant}/data/erasure",
    ),
    (Least::Admin, "POST /t/{tenant}/data/erasure/{id}/cancel"),
    (Least::Nobody, "GET /runs/{run}/artifacts/{id} /exports/{id} /sign-in/{id} /github/callback"),
    (Least::Nobody, "PUT /runner/v1/upload"),
    (
        Least::Nobody,
        "POST /webhooks/github /runner/v1/enroll /runner/v1/rotate-key /runner/v1/ping /runner/v1/claim /runner/v1/open /runner/v1/open-job",
    ),
    (
        Least::Nobody,
        "POST /runner/v1/probe /runner/v1/events /runner/v1/memory /runner/v1/leases/{lease}/heartbeat /runner/v1/leases/{lease}/relinquish",
    ),
    (
        Least::Nobody,
        "POST /runner/v1/leases/{lease}/artifacts /runner/v1/leases/{lease}/result /runner/v1/leases/{lease}/git-access",
    ),
    (Least::Nobody, "POST /runner/v1/leases/{lease}/envelope"),
    (Least::Stranger, "POST /sign-out"),
];

struct Things<'a> {
    world: &'a World,
    admin: Visitor<'a>,
    run: String,
    receipt: String,
    document: Value,
}

impl Things<'_> {
    fn fields(&self, route: &str) -> Value {
        let repository = if route.contains("erasure") { "acme/spare" } else { REPOSITORY };
        let mut fields = json!({"commit": random_hex::<20>(), "fingerprint": format!("{:032}", 1), "reason": "why", "prefix": "p", "name": random_hex::<4>()});
        (fields["repository"], fields["class"], fields["days"]) =
            (repository.into(), "artifacts".into(), "forever".into());
        if route.contains("erasure") {
            fields["confirm"] = repository.into();
        }
        if route.starts_with("/api/") {
            let known = &self.document["paths"][route]["post"]["requestBody"]["content"]["application/json"]["schema"]
                ["properties"];
            fields.as_object_mut().unwrap().retain(|name, _| known.get(name).is_some());
        }
        fields
    }

    fn path(&self, route: &str) -> String {
        let create = |path: &str| {
            self.admin.create(
                &format!("/api/v1/{path}"),
                self.fields(&format!("/api/v1/{}", path.replace(&self.run, "{id}"))),
            )
        };
        let dismissal = || create(&format!("runs/{}/dismissals", self.run));
        let id = match route.split_once("/{id}").map(|(before, after)| (before.rsplit('/').next().unwrap(), after)) {
            None => String::new(),
            Some(("runs", "/cancel")) => create("runs"),
            Some(("erasures" | "erasure", "/cancel")) => create("erasures"),
            Some(("runs", _)) => self.run.clone(),
            Some(("erasures", _)) => self.receipt.clone(),
            Some(("dismissals", _)) => dismissal(),
            Some(("artifacts", _)) => text(&self.world.rows("SELECT id FROM artifacts")[0], "id"),
            Some(("sign-in", _)) => self.admin.token.clone(),
            Some(("dead-letters", _)) => {
                let (id, work) = (random_hex::<8>(), r#"{"kind": "give_up_waiting", "run_id": "none"}"#);
                let columns = "id, tenant_id, lane, work, is_leased, tries, fence";
                self.world.sql(&format!("INSERT INTO jobs ({columns}) SELECT '{id}', id, '', '{work}', FALSE, 25, 1 FROM tenants WHERE name = 'acme'")).unwrap();
                id
            }
            Some((kind, _)) => create(kind),
        };
        let route =
            if route.contains("{dismissal}") { route.replace("{dismissal}", &dismissal()) } else { route.into() };
        let names = [
            ("{id}", &*id),
            ("{run}", &self.run),
            ("{lease}", "any"),
            ("{tenant}", "acme"),
            ("{owner}/{name}", REPOSITORY),
        ];
        let query = if route.contains("{id}") || route.ends_with("/tenants") { "" } else { "?tenant=acme" };
        names.iter().fold(route, |path, (name, value)| path.replace(name, value)) + query
    }
}

#[test]
fn every_route_serves_only_whom_it_is_for() {
    let each = ROUTES.iter().flat_map(|(least, line)| {
        line.split(' ').skip(1).map(|route| (*least, line.split(' ').next().unwrap(), route))
    });
    let known: BTreeSet<_> = each.clone().map(|(_, method, route)| format!("{method} {route}")).collect();
    let served = BTreeSet::from_iter(checkpost_control_plane::routes());
    assert_eq!(Vec::from_iter(served.symmetric_difference(&known)), Vec::<&String>::new());

    let world = World::with_app();
    for arguments in [&["tenant", "add", "other"], &["repo", "add", "acme/spare"], &["repo", "add", "acme/gone"]] {
        world.admin(arguments);
    }
    world.queue(&"1".repeat(40), &[]);
    let run = RawRunner::enrolled(&world, "builder", &[]).finish_with(SECRET, Value::Null);
    let receipt = world.admin(&["erase", "--repo", "acme/gone", "--now", "--yes"])["id"].as_str().unwrap().into();
    let document = world.stranger().get("/api/v1/openapi.json").ok();
    let things = Things { world: &world, admin: world.token(&["--admin"]), run, receipt, document };
    let visitors = [
        (Least::Stranger, world.stranger()),
        (Least::AnyToken, world.member(&["--admin", "--tenant", "other"])),
        (Least::Reader, world.member(&[])),
        (Least::Writer, world.member(&["--write"])),
        (Least::Admin, world.member(&["--admin"])),
    ];
    let (no_page, no_item) = (world.stranger().get("/runs/none").text, things.admin.get("/api/v1/runs/none").text);

    for (least, method, route) in each {
        let mut path = things.path(route);
        for (rank, visitor) in &visitors {
            let reply = if method == "POST" {
                visitor.post(&path, things.fields(route))
            } else {
                world.send(visitor.request(method, &path))
            };
            let (is_api, case) = (route.starts_with("/api/"), format!("{method} {route} as {rank:?}: {reply:?}"));
            match (rank, reply.status) {
                _ if *rank >= least => assert!(reply.status < 400, "{case}"),
                (_, status) if least == Least::Nobody => assert!(matches!(status, 401 | 404), "{case}"),
                (Least::Stranger, status) if is_api => assert_eq!(status, 401, "{case}"),
                (Least::Stranger | Least::AnyToken, status) => {
                    assert_eq!((status, &reply.text), (404, if is_api { &no_item } else { &no_page }), "{case}")
                }
                (_, status) => assert_eq!(status, 403, "{case}"),
            }
            assert!(
                *rank >= Least::Reader || !(reply.text.contains(SECRET) || reply.text.contains(REPOSITORY)),
                "{case}"
            );
            assert!(reply.header("content-security-policy").starts_with("default-src 'none'"), "{case}");
            if method == "POST" && *rank == Least::Writer && least == Least::Writer {
                path = things.path(route);
            }
        }
        if method == "POST" && !route.starts_with("/api/") && least != Least::Nobody {
            let forged = || visitors[4].1.request(method, &path).body("");
            for request in [
                forged(),
                forged().header("origin", "https://elsewhere.example"),
                forged().header("sec-fetch-site", "same-site"),
            ] {
                assert_eq!(world.send(request).status, 403, "{route} from another site");
            }
        }
    }

    // Each change names its actor, so the log shows that the three who may change nothing changed nothing.
    let changers =
        world.rows("SELECT DISTINCT actor FROM audit_events WHERE kind NOT LIKE 'api.%' AND kind <> 'session.started'");
    let powerless = world.rows("SELECT id FROM credentials WHERE permission = 'read' OR tenant_id IN (SELECT id FROM tenants WHERE name = 'other')");
    let actors: String = changers.iter().map(|row| text(row, "actor")).collect();
    assert!(
        actors.contains("session:")
            && !actors.contains("stranger")
            && powerless.iter().all(|row| !actors.contains(&text(row, "id")))
    );
}
