//! Token-shaped values are put together at run time, so that no scanner finds one in this file.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use checkpost_redact::{MASK, Redactor, Secrets, Text};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn noise(length: usize) -> String {
    "q7Zk2Wm9Xb4Tn6Vc8Rd3Hf5Jg1Lp0Ys".chars().cycle().take(length).collect()
}

fn knowing(value: &str) -> Redactor {
    let mut secrets = Secrets::default();
    secrets.add_value("SECRET", value);
    secrets.redactor()
}

fn from_environment(variables: &[(&str, &str)]) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.add_environment(variables.iter().map(|(name, value)| (name.into(), value.into())), &["LISTED".into()]);
    secrets
}

fn private_key() -> String {
    let (rule, label) = ("-".repeat(5), "rsa private key".to_uppercase());
    format!("{rule}BEGIN {label}{rule}\n{}\n{}\n{}=\n{rule}END {label}{rule}", noise(64), noise(64), noise(11))
}

fn tokens() -> Vec<String> {
    let prefixed = [
        ("gh|p_", 36),
        ("gh|o_", 36),
        ("gh|u_", 40),
        ("gh|s_", 36),
        ("gh|r_", 76),
        ("github|_pat_", 82),
        ("AI|za", 35),
        ("GOC|SPX-", 28),
        ("ya|29.", 80),
        ("abc8|Q~", 34),
        ("gl|pat-", 20),
        ("gl|rt-", 20),
        ("xo|xb-1234-", 24),
        ("xa|pp-1-", 40),
        ("sk|_live_", 24),
        ("rk|_test_", 99),
        ("wh|sec_", 32),
        ("np|m_", 36),
        ("pypi|-AgE", 150),
        ("ci|o", 32),
        ("s|k-", 48),
        ("s|k-proj-", 120),
        ("s|k-ant-api03-", 95),
        ("h|f_", 34),
    ];
    let jwt = format!("ey{}{}.ey{}{}.{}-_{}", 'J', noise(20), 'J', noise(300), noise(40), noise(40));
    let others = [
        format!("gh{}_12345_{jwt}", 's'),
        format!("{}{}", "akia".to_uppercase(), noise(16).to_uppercase()),
        format!("{}JQQ{}99{}", noise(52), 'J', noise(26)),
        jwt,
        private_key(),
    ];
    prefixed.iter().map(|(prefix, length)| prefix.replace('|', "") + &noise(*length)).chain(others).collect()
}

fn streamed(redactor: &Redactor, text: &str, sizes: &[usize]) -> String {
    let mut writer = redactor.writer(Vec::new());
    let mut rest = text.as_bytes();
    for size in sizes.iter().cycle() {
        let (chunk, later) = rest.split_at(rest.len().min(*size));
        writer.write_all(chunk).unwrap();
        rest = later;
        if rest.is_empty() {
            break;
        }
    }
    String::from_utf8(writer.finish().unwrap()).unwrap()
}

#[test]
fn every_shape_is_masked_whole_whatever_stands_before_it() {
    for token in tokens() {
        for before in ["", "key=", "\"", "\x1b[1;31m ", "line\n"] {
            let masked = Redactor::without_secrets().mask(&format!("{before}{token} end")).into_owned();
            assert_eq!(masked, format!("{before}{MASK} end"), "{token}");
        }
        for before in ["\x1b[31m", "a\\n", "x%3D"] {
            let masked = Redactor::without_secrets().mask(&format!("{before}{token}")).into_owned();
            assert!(masked.ends_with(MASK), "{masked}");
        }
    }
}

#[test]
fn labelled_credentials_keep_their_labels() {
    let cases = [
        ("https://{}@example.com/x", "bob:hunter2".to_owned()),
        ("https://{}@example.com/x", noise(24)),
        ("postgres://{}@db:5432/app", "app:p@ss".to_owned()),
        ("postgres://{}@db/app", "app:a/b#c".to_owned()),
        (r"https:\/\/{}@example.com", "bob:hunter2".to_owned()),
        ("https://example.com/x?page=2&access_token={}&n=1", noise(20)),
        ("https://a.blob.core.windows.net/c?sv=2024&sig={}", noise(43)),
        ("Authorization: Basic {}", STANDARD.encode("bob:pw")),
        ("AUTHORIZATION: bearer {}", noise(8)),
        (r#"{"authorization": "{}"}"#, noise(24)),
        ("Proxy-Authorization: Digest {}", r#"username="a", response="b""#.to_owned()),
        ("aws_secret_access_key = {}", noise(40)),
        ("AccountName=a;AccountKey={};EndpointSuffix=b", noise(86) + "=="),
        ("https://hooks.slack.com/services/{}", format!("T01/B01/{}", noise(24))),
    ];
    for (template, secret) in cases {
        let expected = template.replace("{}", MASK);
        assert_eq!(Redactor::without_secrets().mask(&template.replace("{}", &secret)), expected);
        assert_eq!(Redactor::without_secrets().mask(&expected), expected, "a second pass changes nothing");
    }
}

#[test]
fn ordinary_text_stays_readable() {
    let secrets = from_environment(&[
        ("USE_TOKEN", "true"),
        ("KEY_COUNT", "1"),
        ("SSH_KEY", "/home/ci/.ssh/id_ed25519"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("KEYBOARD", "dvorak-intl"),
        ("CACHE_KEY", "linux-cargo"),
        ("SERVICE_CREDENTIALS", "{\n  \"type\": \"account\",\n  \"key\": \"zzzz-yyyy-xxxx\"\n}"),
    ]);
    let text = "true 1 { } /home/ci/.ssh/id_ed25519 postgres dvorak-intl linux-cargo \"type\": \"account\"\n\
        commit 3f786850e387550fdab836ed7e6dc881de23001b id 550e8400-e29b-41d4-a716-446655440000\n\
        sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08 ssh://git@example.com/a.git\n\
        http://localhost:3000/@vite/client https://example.com/@scope/pkg risk-assessment-for-the-third-quarter\n\
        Authorization: required, Authorization: Bearer $TOKEN, npm_config_cache, file:///C:/a/@b";
    assert_eq!(secrets.redactor().mask(text), text);
    assert_eq!(secrets.warnings().count(), 0);
}

#[test]
fn variables_are_chosen_by_name_or_by_holding_a_url_password() {
    let secrets = from_environment(&[
        ("PGPASSWORD", "first-value"),
        ("my_api_key", "550e8400-e29b-41d4-a716-446655440000"),
        ("LISTED", "/third/value.txt"),
        ("DATABASE_URL", "postgres://app:four%2Fth-value@db/app"),
        ("AWS_SECRET", "/K7MDENG/bPxRfiCYfifth"),
        ("PIN_PASSWORD", "1234"),
    ]);
    let text = "first-value 550e8400-e29b-41d4-a716-446655440000 /third/value.txt four/th-value /K7MDENG/bPxRfiCYfifth";
    assert_eq!(secrets.redactor().mask(text), [MASK; 5].join(" "));
    assert_eq!(
        secrets.warnings().collect::<Vec<_>>(),
        ["the value of PIN_PASSWORD is too short to mask: make it longer"]
    );
}

#[test]
fn escaped_spellings_are_found() {
    let redactor = knowing("a/b \"ç\" <&> it's");
    for spelling in [
        "a%2Fb%20%22%C3%A7%22%20%3C%26%3E%20it%27s",
        "a%2fb+%22%c3%a7%22+%3c%26%3e+it%27s",
        "a%2Fb%20%22%C3%A7%22%20%3C%26%3E%20it's",
        r#"a/b \"ç\" <&> it's"#,
        r#"a\/b \"\u00e7\" <&> it's"#,
        r#"a/b \"ç\" \u003c\u0026\u003e it's"#,
        r#"a/b "ç" <&> it\'s"#,
        "a/b &quot;ç&quot; &lt;&amp;&gt; it&apos;s",
        "a/b &#34;ç&#34; &lt;&amp;&gt; it&#39;s",
        "a/b \x1b[1m\"ç\"\x1b[0m <&> it's",
    ] {
        assert_eq!(redactor.mask(spelling), MASK, "{spelling}");
    }
}

#[test]
fn a_multi_line_value_is_found_in_any_layout() {
    let redactor = knowing("first line of it\n  ok\nthe last line");
    assert_eq!(redactor.mask("> first line of it\r\n\t\tok\r\n    the last line <"), format!("> {MASK} <"));
    assert_eq!(redactor.mask("10:00 first line of it\n10:01 the last line"), format!("10:00 {MASK}\n10:01 {MASK}"));
}

#[test]
fn a_value_that_a_test_runner_shortened_is_found() {
    let redactor = knowing(&noise(31));
    let (start, end) = (&noise(31)[..12], &noise(31)[18..]);
    assert_eq!(
        redactor.mask(&format!("'{start}...{end}' or {start}… ...")),
        format!("'{MASK}...{MASK}' or {MASK}… ...")
    );
}

#[test]
fn a_json_value_is_found_by_its_long_strings() {
    let redactor = knowing(r#"{"kind": "robot", "id": "a-rather-long-identifier", "password": "short1"}"#);
    assert_eq!(redactor.mask("robot a-rather-long-identifier short1"), format!("robot {MASK} {MASK}"));
}

#[test]
fn a_private_key_without_its_footer_is_masked() {
    let key = private_key();
    let cut: Vec<_> = key.lines().take(3).map(|line| format!("12:00 {line}")).collect();
    let text = format!("{}\n12:01 done\n", cut.join("\n"));
    assert_eq!(streamed(&Redactor::without_secrets(), &text, &[7]), format!("12:00 {MASK}\n12:01 done\n"));
}

#[test]
fn a_pattern_masks_its_group_or_its_match() {
    let mut secrets = Secrets::default();
    secrets.add_pattern("acme-[0-9]{6}".parse().unwrap());
    secrets.add_pattern(r"pin (\d+)$".parse().unwrap());
    assert_eq!(secrets.redactor().mask("acme-123456 pin 42\nnext"), format!("{MASK} pin {MASK}\nnext"));
}

#[test]
fn text_is_decoded_then_redacted_then_truncated() {
    let text: Text<12> = knowing("top-secret-value").text("ab top-\u{202e}secret\0-value and more");
    assert_eq!(&*text, "ab [REDACTE…");
}

#[test]
fn deserializing_redacts() {
    let text: Text<100> = serde_json::from_value(format!("see {}", tokens()[0]).into()).unwrap();
    assert_eq!(&*text, format!("see {MASK}"));
}

#[test]
fn a_finished_line_is_not_held_back() {
    let (redactor, mut output) = (knowing("top-secret-value"), Vec::new());
    redactor.writer(&mut output).write_all(b"one top-secret-value.\ntwo top-\n").unwrap();
    assert_eq!(String::from_utf8(output).unwrap(), format!("one {MASK}.\ntwo "));
}

#[test]
fn secrets_are_found_in_a_line_of_many_megabytes() {
    let unit = format!("{} top-secret-value {} ", "x".repeat(997), tokens()[0]);
    let (redactor, text) = (knowing("top-secret-value"), unit.repeat(3000));
    assert!(streamed(&redactor, &text, &[65_521]) == redactor.mask(&text));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_stream_split_anywhere_reads_like_the_whole(
        picks in prop::collection::vec((0..40usize, "[a-z \n\r:/=-]{0,30}"), 1..12),
        sizes in prop::collection::vec(1..90usize, 1..6),
    ) {
        let secret = "first line of it\nthe last line";
        let mut pieces = tokens();
        pieces.extend([secret.into(), STANDARD.encode(secret).replace('g', "g\r\n "), "https://a:b@c".into()]);
        let text: String = picks.iter().map(|(pick, filler)| format!("{filler} {} ", pieces[pick % pieces.len()])).collect();
        let redactor = knowing(secret);
        prop_assert_eq!(streamed(&redactor, &text, &sizes), redactor.mask(&text));
    }

    #[test]
    fn base64_and_hex_are_found_at_any_alignment_and_width(
        secret in "[!-~]{12,60}",
        before in "[a-z]{0,7}",
        after in "[a-z]{0,7}",
        width in 4..80usize,
    ) {
        let redactor = knowing(&secret);
        let whole = format!("{before}{secret}{after}");
        for encoded in [STANDARD.encode(&whole), URL_SAFE.encode(&whole), hex::encode(&whole), hex::encode_upper(&whole)] {
            let lines: Vec<_> = encoded.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap()).collect();
            let masked = streamed(&redactor, &lines.join("\r\n  "), &[5]);
            let left = masked.replace(MASK, "").replace("\r\n  ", "").len();
            prop_assert!(left <= (before.len() + after.len()) * 2 + 4, "{masked}");
        }
    }
}

#[test]
fn a_value_that_starts_inside_an_escape_sequence_is_masked() {
    let value = noise(14);
    for text in [format!("\x1b[{value}31m"), format!("see \x1b]8;;https://host/{value}\x07this\x1b]8;;\x07")] {
        assert_eq!(streamed(&knowing(&value), &text, &[3]), text.replace(&value, MASK));
        assert!(!knowing(&value).text::<100>(&text).contains(&value[1..]));
    }
}

#[test]
fn a_highlighted_secret_that_starts_inside_another_escape_sequence_is_masked() {
    for secret in [format!("a{}", noise(15)), "8812734419027".into(), format!("AKIA{}", noise(16).to_uppercase())] {
        let redactor = if secret.starts_with("AKIA") { Redactor::without_secrets() } else { knowing(&secret) };
        let (start, middle, end) = (&secret[..3], &secret[3..6], &secret[6..]);
        for (before, after) in [("\x1b]8;;https://host/", "\x1b\\link\x1b]8;;\x1b\\"), ("\x1b[", "\x1b[2J")] {
            let text = format!("see {before}{start}\x1b[01;31m\x1b[K{middle}\x1b[m\x1b[K{end}{after}\n");
            for masked in [streamed(&redactor, &text, &[3]), redactor.text::<100>(&text).to_string()] {
                assert!(masked.contains(MASK) && !masked.contains(end), "{text:?}: {masked:?}");
            }
        }
    }
}

#[test]
fn a_live_value_inside_a_longer_secret_leaves_none_of_that_in_coloured_text() {
    let (value, rest) = (noise(14), "Tail9of8the7token");
    let text = format!("\x1b[1mAuthorization: Bearer {value}.{rest}\x1b[0m\r\n");
    assert!(!knowing(&value).text::<100>(&text).contains(rest));
}

#[test]
fn a_secret_directly_after_a_cut_off_escape_sequence_is_masked_whole() {
    let (live, mut secrets) = ([format!("m{}", noise(14)), format!("42x{}", noise(14))], Secrets::default());
    live.iter().for_each(|value| secrets.add_value("SECRET", value));
    secrets.add_pattern("acme-[0-9]{8}".parse().unwrap());
    let shaped = [format!("ghp_{}", noise(36)), format!("AKIA{}", noise(16).to_uppercase()), private_key()];
    for secret in live.iter().chain(&shaped).map(String::as_str).chain(["acme-12345678"]) {
        for cut_off in ["\x1b[", "\x1b[1;3", "\x1b("] {
            let text = secrets.redactor().text::<100>(&format!("\x1b[31mgot\x1b[0m {cut_off}{secret}"));
            assert_eq!(text.replace('(', ""), format!("got {MASK}"), "{cut_off:?}{secret}");
        }
    }
}

#[test]
fn a_primary_key_is_secret_and_a_public_one_is_not() {
    let secrets = from_environment(&[("COSMOS_PRIMARY_KEY", "first-value"), ("SSH_PUBLIC_KEY", "other-value")]);
    assert_eq!(secrets.redactor().mask("first-value other-value"), format!("{MASK} other-value"));
}

/// It would not end if each trigger led to a search of the whole run.
#[test]
fn a_long_run_of_triggers_is_passed_over_and_a_token_after_it_is_masked() {
    for trigger in ["-eyJ", "ssKey"] {
        let (run, token) = (trigger.repeat(100_000), format!("eyJ{}.{}.{}", noise(20), noise(20), noise(20)));
        assert_eq!(Redactor::without_secrets().mask(&format!("{run} {token}")), format!("{run} {MASK}"));
    }
}

#[test]
fn a_secret_beside_or_across_escape_sequences_is_masked_in_streams_too() {
    let (live, aws, github) = (noise(16), format!("AKIA{}", noise(16).to_uppercase()), format!("ghp_{}", noise(36)));
    let mut secrets = Secrets::default();
    secrets.add_value("SECRET", &live);
    secrets.add_pattern("acme-[0-9]{12}".parse().unwrap());
    let redactor = secrets.redactor();
    for secret in [&*live, &aws, &github, "acme-123456789012"] {
        let (start, rest) = secret.split_at(4);
        for before in ["", "\x1b[?25l", "\x1b[1G", "\x1b[2J", "\x1b[01;31m\x1b[K", "\x1b[31", "\x1b[?25", "\x1b[38:5:1"]
        {
            for between in ["", "\x1b[m\x1b[K"] {
                let text = format!("got {before}{start}{between}{rest}\n");
                for masked in [streamed(&redactor, &text, &[3]), redactor.text::<100>(&text).to_string()] {
                    assert!(masked.contains(MASK) && !masked.contains(&rest[2..]), "{text:?}: {masked:?}");
                }
            }
        }
    }
}
