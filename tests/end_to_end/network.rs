//! Proxies, private CAs, skewed clocks, lost replies, and another implementation's signatures.

use serde_json::json;

use crate::support::proxy::Proxy;
use crate::support::*;

fn behind_proxy(prefix: &'static str, strips: bool) -> (World, Proxy) {
    let mut world = World::empty(database::wants_postgres());
    let proxy = Proxy::start(&world);
    world.serve(&["--public-url", &format!("{}{prefix}", proxy.url)]);
    world.admin(&["repo", "add", REPOSITORY, "--git-url", &world.origin.text_path("")]);
    proxy.rules().upstream = world.address.clone();
    proxy.rules().stripped_prefix = if strips { prefix } else { "" };
    (world, proxy)
}

fn passing_commit(world: &World) -> String {
    world.origin.configure("true", "format = \"exit-code\"").commit()
}

#[test]
fn signing_works_through_a_proxy_that_rewrites_the_host_and_adds_a_prefix() {
    for strips in [true, false] {
        let (world, _proxy) = behind_proxy("/ci/checkpost", strips);
        let id = world.queue(&passing_commit(&world), &[]);
        world.enroll("builder", &[]);
        run(&mut world.runner("builder", &["daemon", "--once"])).exits(0);
        assert_eq!(world.show(&id)["decision"], "pass");
        let signed_in = world.send(world.http.get(world.admin(&["sign-in"])["url"].as_str().unwrap()));
        assert_eq!(signed_in.headers["location"], "/ci/checkpost/");

        let direct =
            ["enroll", "--server", &format!("http://{}", world.address), "--token-file", &world.invite("direct", &[])];
        run(&mut world.runner("direct", &direct)).exits(2).says("the server's --public-url");
    }
}

#[test]
fn every_request_whose_reply_is_lost_can_be_repeated() {
    let (world, proxy) = behind_proxy("", false);
    let (id, token) = (world.queue(&passing_commit(&world), &[]), world.invite("builder", &[]));
    proxy.rules().lost_replies = vec!["enroll"; 5];
    world.try_enroll("builder", &token).exits(2).says("HTTP 502");
    world.try_enroll("builder", &token).exits(0);

    proxy.rules().lost_replies = vec!["rotate-key", "claim", "result", "open"];
    for arguments in [&["rotate-key"][..], &["daemon", "--once"], &["check", "--upload"]] {
        run(&mut world.runner("builder", arguments)).exits(0);
    }
    assert!(proxy.rules().lost_replies.is_empty());
    assert_eq!(world.show(&id)["attempts"].as_array().unwrap().len(), 1);
    let one_run = ["run.claimed", "run.completed"];
    assert_eq!(
        world.audit_types()[4..],
        [&["runner.enrolled", "runner.key_rotated"], &one_run[..], &["run.created"], &one_run].concat()
    );
}

#[test]
fn proxy_variables_are_honoured() {
    let world = World::start(&[]);
    let proxy = Proxy::start(&world);
    proxy.rules().upstream = world.address.clone();
    let arguments = ["enroll", "--server", &world.url, "--token-file", &world.invite("builder", &[])];
    run(world.runner("builder", &arguments).env("HTTP_PROXY", &proxy.url)).exits(0);
    run(world.runner("builder", &arguments).env("HTTP_PROXY", &proxy.url).env("NO_PROXY", "127.0.0.1")).exits(0);
    assert_eq!(proxy.rules().seen, [format!("{}/runner/v1/enroll", world.url)]);
}

#[test]
fn plain_http_is_refused_beyond_loopback() {
    let arguments = ["enroll", "--server", "http://checkpost.invalid", "--token-file", "none"];
    run(&mut Folder::new().checkpost(&arguments)).exits(2).says("must start with https://");
}

#[test]
fn a_private_ca_is_trusted_only_when_it_is_named() {
    if !has_tool("openssl version && socat -V") {
        return;
    }
    let mut world = World::empty(database::wants_postgres());
    let certificates = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        openssl req -x509 $key -keyout ca.key -out ca.pem -subj /CN=authority
        openssl req -x509 $key -keyout leaf.key -out leaf.pem -subj /CN=server -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    run(command("sh").args(["-ec", certificates]).current_dir(world.scratch.path(""))).exits(0);
    world.serve(&[]);
    let listen = "OPENSSL-LISTEN:0,bind=127.0.0.1,fork,verify=0,cert=leaf.pem,key=leaf.key";
    let mut tls = Background::start(
        command("socat")
            .args(["-d", "-d", listen, &format!("TCP:{}", world.address)])
            .current_dir(world.scratch.path("")),
    );
    let url = format!("https://{}", tls.says("listening on AF=2 "));
    world.process = None;
    world.serve(&["--public-url", &url]);

    let (arguments, ca) =
        (["enroll", "--server", &url, "--token-file", &world.invite("builder", &[])], world.scratch.path("ca.pem"));
    run(&mut world.runner("builder", &arguments)).exits(2).says("certificate");
    run(world.runner("builder", &arguments).arg("--ca-file").arg(&ca)).exits(0);
    run(world.runner("builder", &["rotate-key"]).env("SSL_CERT_FILE", &ca)).exits(0);
}

#[test]
fn a_daemon_names_clock_skew_and_keeps_trying() {
    let world = World::with_clock();
    world.enroll("builder", &[]);
    world.advance(3600);
    let rest = world.daemon("builder", &[]).says("clock skew");
    assert!(rest.contains("behind the server's clock") && rest.contains("trying again"), "{rest}");
}

#[test]
fn a_request_signed_by_another_implementation_is_accepted() {
    if has_tool("python3 -c 'import http_message_signatures, requests'") {
        let world = World::start(&[]);
        let id = world.queue(&"1".repeat(40), &[]);
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/independent_runner.py");
        let lease = run(command("python3").args([script, &world.url, &world.invite("python", &[])])).exits(0).json();
        assert_eq!(lease["run_id"], json!(id));
    }
}
