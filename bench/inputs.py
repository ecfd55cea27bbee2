"""Seeded reports and logs, shaped like those of a large project."""

import json
import random
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from xml.sax.saxutils import escape, quoteattr

WORDS = "basket coupon courier depot discount label parcel price refund route stock supplier tariff voucher".split()  # noqa: SIM905
PHRASES = [
    "`{0}_{1}` is imported here and again {2} lines below",
    'The branch on "{0}" can never be taken, because {1} is always below {2} at this point',
    "Calling {0}.{1}() inside a loop makes {2} queries → fetch them together, before the loop starts",
    "Type '{0}' has no member '{1}'.\nDid you mean the one on line {2}?",
]


@dataclass
class Problem:
    rule: str
    level: str
    path: str
    line: int
    message: str
    source: str


@dataclass
class Case:
    suite: str
    name: str
    seconds: str
    failure: str
    trace: str
    output: str


def sentence(rng: random.Random) -> str:
    return rng.choice(PHRASES).format(rng.choice(WORDS), rng.choice(WORDS), rng.randrange(2, 700))


def problems(count: int) -> Iterator[Problem]:
    rng = random.Random(1)
    paths = ["src/{}/{}/{}_{}.py".format(*rng.sample(WORDS, 3), number) for number in range(2500)]
    for _ in range(count):
        rule, (one, other) = rng.randrange(180), rng.sample(WORDS, 2)
        source = f"        {one}_total = {other}.lookup({one}_id, limit={rng.randrange(99)})"
        level = ("error", "warning", "note")[rule % 3]
        yield Problem(
            f"lint/{WORDS[rule % 14]}-{rule}", level, rng.choice(paths), rng.randrange(1, 1200), sentence(rng), source
        )


def cases(count: int) -> Iterator[Case]:
    """One in twenty fails, and one in ten prints something."""
    rng = random.Random(2)
    for number in range(count):
        suite = f"org.shop.{WORDS[number // 40 % 14]}.Suite{number // 40}Test"
        failure = f"wanted <{rng.randrange(500)}>, got <{rng.randrange(500)}>" if rng.random() < 0.05 else ""
        depth = rng.randrange(10, 28) if failure else 0
        frames = (
            f"\tat org.shop.{word}.Step.apply(Step.java:{rng.randrange(1, 600)})\n"
            for word in rng.choices(WORDS, k=depth)
        )
        output = "\n".join(sentence(rng) for _ in range(3)) if rng.random() < 0.1 else ""
        name = "{}_keeps_its_{}_{}".format(*rng.sample(WORDS, 2), number)
        yield Case(suite, name, f"{rng.random() / 5:.3f}", failure, "".join(frames), output)


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def array(start: str, items: Iterator[object], end: str) -> Iterator[str]:
    yield start
    for number, item in enumerate(items):
        yield ("," if number else "") + compact(item)
    yield end


def sarif(count: int) -> Iterator[str]:
    def result(it: Problem) -> object:
        region = {
            "startLine": it.line,
            "startColumn": 9,
            "endLine": it.line,
            "endColumn": 40,
            "snippet": {"text": it.source},
        }
        place = {"artifactLocation": {"uri": it.path, "uriBaseId": "%SRCROOT%"}, "region": region}
        own = {"primaryLocationLineHash": f"{it.line * 0x9E3779B97F4A7:016x}:1"}
        return {
            "ruleId": it.rule,
            "level": it.level,
            "message": {"text": it.message},
            "locations": [{"physicalLocation": place}],
            "partialFingerprints": own,
        }

    return array(
        '{"version":"2.1.0","runs":[{"tool":{"driver":{"name":"lint"}},"results":[',
        map(result, problems(count)),
        "]}]}",
    )


def eslint(count: int) -> Iterator[str]:
    def file(it: Problem) -> object:
        message = {
            "ruleId": it.rule,
            "severity": 2,
            "message": it.message,
            "line": it.line,
            "column": 9,
            "nodeType": "Identifier",
            "messageId": "unexpected",
            "endLine": it.line,
            "endColumn": 40,
        }
        return {
            "filePath": it.path,
            "messages": [message],
            "suppressedMessages": [],
            "errorCount": 1,
            "warningCount": 0,
            "source": it.source,
        }

    return array("[", map(file, problems(count)), "]")


def code_quality(count: int) -> Iterator[str]:
    def issue(it: Problem) -> object:
        span = {"begin": {"line": it.line, "column": 9}, "end": {"line": it.line, "column": 40}}
        return {
            "check_name": it.rule,
            "description": it.message,
            "severity": "major",
            "fingerprint": f"{it.line:032x}",
            "location": {"path": it.path, "positions": span},
        }

    return array("[", map(issue, problems(count)), "]")


def kicad(count: int) -> Iterator[str]:
    def violation(it: Problem) -> object:
        item = {"description": f"Pad {it.line} of U1 on F.Cu", "pos": {"x": 1.5, "y": 2.5}, "uuid": f"{it.line:036x}"}
        return {"type": "clearance", "description": "Clearance violation", "severity": "error", "items": [item, item]}

    return array(
        '{"kicad_version":"9.0.2","source":"a.kicad_pcb","violations":[', map(violation, problems(count)), "]}"
    )


def rdjson(count: int) -> Iterator[str]:
    for it in problems(count):
        span = {"start": {"line": it.line, "column": 9}, "end": {"line": it.line, "column": 40}}
        code = {"value": it.rule, "url": f"https://lint.example/{it.rule}"}
        yield (
            compact(
                {"message": it.message, "location": {"path": it.path, "range": span}, "severity": "ERROR", "code": code}
            )
            + "\n"
        )


def cargo(count: int) -> Iterator[str]:
    for it in problems(count):
        span = {
            "file_name": it.path,
            "line_start": it.line,
            "line_end": it.line,
            "column_start": 9,
            "is_primary": True,
            "text": [{"text": it.source}],
        }
        rendered = f"warning: {it.message}\n --> {it.path}:{it.line}:9\n  |\n  | {it.source}\n  | {'^' * 40}\n"
        message = {
            "rendered": rendered,
            "level": "warning",
            "message": it.message,
            "code": {"code": it.rule},
            "spans": [span],
        }
        yield compact({"reason": "compiler-message", "manifest_path": "/shop/Cargo.toml", "message": message}) + "\n"
    yield '{"reason":"build-finished","success":true}\n'


def checkstyle(count: int) -> Iterator[str]:
    yield "<checkstyle>\n"
    for it in problems(count):
        error = (
            f'<error line="{it.line}" column="9" severity="error" message={quoteattr(it.message)} source="{it.rule}"/>'
        )
        yield f'<file name="{it.path}">\n  {error}\n</file>\n'
    yield "</checkstyle>\n"


def lines(count: int) -> Iterator[str]:
    for it in problems(count):
        yield f"{it.path}:{it.line}:9: {it.level}: {it.message.splitlines()[0]} [{it.rule}]\n"
        yield f"  {it.line} | {it.source}\n      | {'^' * 40}\n"


def junit(count: int) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<testsuites>\n'
    for number, it in enumerate(cases(count)):
        if number % 40 == 0:
            yield f'{"  </testsuite>" * (number > 0)}\n  <testsuite name="{it.suite}" tests="40">\n'
        body = f"<failure message={quoteattr(it.failure)}>{escape(it.trace)}</failure>" if it.failure else ""
        body += f"<system-out><![CDATA[{it.output}]]></system-out>" if it.output else ""
        ending = f">{body}</testcase>" if body else "/>"
        yield f'    <testcase name="{it.name}" classname="{it.suite}" time="{it.seconds}"{ending}\n'
    yield "  </testsuite>\n</testsuites>\n"


def dotnet(start: str, end: str, case: str, failure: str, outcomes: tuple[str, str]) -> Callable[[int], Iterator[str]]:
    def report(count: int) -> Iterator[str]:
        yield start
        for it in cases(count):
            body = failure.format(escape(it.failure), it.trace) if it.failure else ""
            yield case.format(it=it, outcome=outcomes[bool(body)], body=body)
        yield end

    return report


def go_test(count: int) -> Iterator[str]:
    def event(action: str, **more: str) -> str:
        return compact({"Time": "2027-01-01T10:00:00.123456Z", "Action": action, "Package": "shop/cart", **more}) + "\n"

    for it in cases(count):
        said = f"    cart_test.go:12: {it.failure}\n" if it.failure else f"--- PASS: {it.name} ({it.seconds}s)\n"
        yield (
            event("run", Test=it.name)
            + event("output", Test=it.name, Output=said)
            + event("fail" if it.failure else "pass", Test=it.name)
        )
    yield event("fail")


def libtest(count: int) -> Iterator[str]:
    yield f"running {count} tests\n"
    yield from (f"test {it.suite}::{it.name} ... {'FAILED' if it.failure else 'ok'}\n" for it in cases(count))
    failed = [it for it in cases(count) if it.failure]
    yield "\nfailures:\n\n"
    yield from (
        f"---- {it.suite}::{it.name} stdout ----\nthread 'main' panicked at src/lib.rs:9:5:\n{it.failure}\n{it.trace}\n"
        for it in failed
    )
    yield f"test result: FAILED. {count - len(failed)} passed; {len(failed)} failed; 0 ignored; 0 measured\n"


def tap(count: int) -> Iterator[str]:
    yield f"TAP version 13\n1..{count}\n"
    for number, it in enumerate(cases(count), 1):
        error = f"  error: '{it.failure}'\n  stack: |-\n{it.trace.expandtabs(4)}" if it.failure else ""
        yield f"# Subtest: {it.name}\n{'not ' * bool(error)}ok {number} - {it.name}\n"
        yield f"  ---\n  duration_ms: {it.seconds}\n{error}  ...\n"


def coverage(start: str, end: str, file: str, line: str) -> Callable[[int], Iterator[str]]:
    def report(count: int) -> Iterator[str]:
        rng = random.Random(3)
        yield start
        for number in range(count // 20 + 1):
            yield file.format(number, "".join(line.format(at, rng.randrange(4)) for at in range(1, 200)))
        yield end

    return report


DOTNET_FAILURE = "<failure><message>{}</message><stack-trace>{}</stack-trace></failure>"
REPORTS: dict[str, Callable[[int], Iterator[str]]] = {
    "sarif": sarif,
    "junit": junit,
    "eslint": eslint,
    "code-quality": code_quality,
    "kicad": kicad,
    "rdjson": rdjson,
    "cargo": cargo,
    "checkstyle": checkstyle,
    "lines": lines,
    "trx": dotnet(
        "<TestRun><Results>\n",
        "</Results></TestRun>",
        '<UnitTestResult testName="{it.suite}.{it.name}" computerName="ci" duration="00:00:0{it.seconds}"'
        ' outcome="{outcome}">{body}</UnitTestResult>\n',
        "<Output><ErrorInfo><Message>{}</Message><StackTrace>{}</StackTrace></ErrorInfo></Output>",
        ("Passed", "Failed"),
    ),
    "nunit": dotnet(
        "<test-run>\n",
        "</test-run>",
        '<test-case fullname="{it.suite}.{it.name}" result="{outcome}" duration="{it.seconds}">{body}</test-case>\n',
        DOTNET_FAILURE,
        ("Passed", "Failed"),
    ),
    "xunit": dotnet(
        "<assembly>\n",
        "</assembly>",
        '<test name="{it.suite}.{it.name}" type="{it.suite}" time="{it.seconds}" result="{outcome}">{body}</test>\n',
        DOTNET_FAILURE,
        ("Pass", "Fail"),
    ),
    "go-test": go_test,
    "libtest": libtest,
    "tap": tap,
    "lcov": coverage("", "", "SF:src/{}.js\n{}end_of_record\n", "DA:{},{}\n"),
    "cobertura": coverage(
        "<coverage>",
        "</coverage>",
        '<class filename="{}.py"><lines>\n{}</lines></class>\n',
        '\t\t\t<line number="{}" hits="{}"/>\n',
    ),
    "jacoco": coverage(
        "<report><sessioninfo/>",
        "</report>",
        '<sourcefile name="{}.java">{}</sourcefile>',
        '<line nr="{}" mi="0" ci="{}" mb="0" cb="0"/>',
    ),
}


def live_secrets() -> dict[str, str]:
    rng = random.Random(4)
    alphabet = string.ascii_letters + string.digits + "+/"
    return {f"SERVICE_{number}_TOKEN": "".join(rng.choices(alphabet, k=rng.randrange(16, 64))) for number in range(20)}


def log(megabytes: int) -> Iterator[str]:
    """A build log in which one line in 2,000 gives a secret away."""
    rng, written, live = random.Random(5), 0, list(live_secrets().values())
    templates = [
        "\x1b[32m  Downloaded\x1b[0m {0}-{1} v1.{2}.0",
        "test {0}::{1}::rounds_{2} ... ok",
        "PASS test/{0}/{1}.test.ts ({2} ms)",
        "Fetching https://packages.example/{0}/{1}-{2}.tar.gz",
        '{{"level":"debug","span":"{0}.{1}","trace":"{3:032x}","ms":{2}}}',
        "    at {0}.{1} (/srv/build/shop/lib/{0}.js:{2}:17)",
        "HEAD is now at {3:040x} Keep the {0} of each {1}",
    ]
    while written < megabytes * 1_000_000:
        text = rng.choice(templates).format(*rng.sample(WORDS, 2), rng.randrange(999), rng.getrandbits(128))
        if rng.randrange(2000) == 0:
            noise = "".join(rng.choices(string.ascii_letters, k=36))
            text = rng.choice(
                [rng.choice(live), f"gh{'p'}_{noise}", f"np{'m'}_{noise}", f"https://ci:{noise}@git.example"]
            )
        line = f"2027-01-01T10:{written % 60:02}:00.{written % 9999991:07}Z {text}\n"
        written += len(line)
        yield line
