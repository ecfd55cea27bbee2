//! Too much at once is shed, in bounded memory, and then the server recovers.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::support::*;

fn status_line(stream: &mut TcpStream) -> String {
    let mut line = [0; 12];
    stream.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line).into()
}

#[test]
fn slow_unsigned_bodies_hold_bounded_memory_and_keep_no_runner_waiting() {
    let mut world = World::empty(database::wants_postgres());
    world.configure_app();
    world.serve(&[]);
    world.install();
    let (runner, process) = (RawRunner::enrolled(&world, "builder", &[]), world.process.as_ref().unwrap().id());
    let megabytes = || {
        let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap() >> 10
    };
    let (before, part) = (megabytes(), vec![b' '; 20 << 20]);
    let stall = |_| {
        let mut stream = TcpStream::connect(&world.address).unwrap();
        write!(
            stream,
            "POST /webhooks/github HTTP/1.1\r\nHost: h\r\nX-Hub-Signature-256: none\r\nContent-Length: {}\r\n\r\n",
            25 << 20
        )
        .unwrap();
        stream.write_all(&part).ok().map(|()| stream)
    };
    let stalled: Vec<_> = (0..50).filter_map(stall).collect();
    assert!(megabytes() < before + 300, "a gigabyte was sent, and {} MB are held", megabytes());
    runner.claim();

    let mut long_head = TcpStream::connect(&world.address).unwrap();
    write!(long_head, "GET /healthz HTTP/1.1\r\nHost: h\r\nLong: {}", "a".repeat(33_000)).unwrap();
    assert_eq!(status_line(&mut long_head), "HTTP/1.1 431");
    drop(stalled);
    until("a large delivery to be taken", || world.github.deliver("ping", json!({"zen": " ".repeat(20 << 20)})));
}

#[test]
fn connections_past_the_limit_are_turned_away_until_some_close() {
    let world = World::start(&["--max-connections", "20"]);
    let silent: Vec<_> = (0..20).map(|_| TcpStream::connect(&world.address).unwrap()).collect();
    assert_eq!(status_line(&mut TcpStream::connect(&world.address).unwrap()), "HTTP/1.1 503");
    drop(silent);
    until("room", || {
        world.runtime.block_on(world.stranger().request("GET", "/healthz").send()).ok().filter(|it| it.status() == 200)
    });
}

#[test]
fn writes_that_a_stalled_database_cannot_take_are_refused_with_a_time_to_come_back() {
    let world = World::start(&[]);
    let (writer, (answers, answered)) = (world.token(&["--write"]), std::sync::mpsc::channel());
    let lock = world.runtime.block_on(async { database::Inspector::data(&world.store).await.lock_tenants().await });
    for number in 0..600 {
        let (request, answers) = (
            writer
                .request("POST", "/api/v1/runs")
                .json(&json!({"repository": REPOSITORY, "commit": format!("{number:040}")})),
            answers.clone(),
        );
        world.runtime.spawn(async move { answers.send(request.send().await.unwrap()) });
    }
    let first = answered.recv().unwrap();
    assert_eq!((first.status().as_u16(), first.headers()["retry-after"].as_bytes()), (503, &b"1"[..]));
    world.runtime.block_on(lock.execute("ROLLBACK")).unwrap();
    let statuses: Vec<_> = answered.iter().take(599).map(|it| it.status().as_u16()).collect();
    assert!(statuses.iter().all(|status| matches!(status, 201 | 503)));
    assert_eq!(world.count("runs"), statuses.iter().filter(|status| **status == 201).count());
    writer.create("/api/v1/runs", json!({"repository": REPOSITORY, "commit": "f".repeat(40)}));
}

#[test]
fn downloads_that_nobody_reads_are_limited_in_number() {
    let world = World::start(&[]);
    let (runner, lease, id) = crate::artifacts::leased(&world);
    runner.attach(&lease, "large", &vec![7; 24 << 20], serde_json::Value::Null);
    let link = world.artifacts(&id).remove(0);
    let unread = |_| {
        let mut stream = TcpStream::connect(&world.address).unwrap();
        write!(stream, "GET {} HTTP/1.1\r\nHost: h\r\n\r\n", &link["url"].as_str().unwrap()[world.url.len()..])
            .unwrap();
        assert_eq!(status_line(&mut stream), "HTTP/1.1 200");
        stream
    };
    let stalled: Vec<_> = (0..64).map(unread).collect();
    world.follow(&link).refused(503, "unavailable");
    drop(stalled);
    until("room", || Some(world.follow(&link)).filter(|reply| reply.text.len() == 24 << 20));
}
