//! A small report in each format, with what it means.

pub(crate) const SAMPLES: &[(&str, &[&str])] = &[
    (
        r#"{"version": "2.1.0", "runs": [{
  "results": [
    {"ruleIndex": 1, "message": {"id": "m", "arguments": ["größe"]}, "locations": [{"physicalLocation": {
      "artifactLocation": {"uri": "a%20b.py", "uriBaseId": "LIB"}, "region": {"startLine": 3, "startColumn": 5}}}]},
    {"ruleId": "A", "suppressions": [], "message": {"text": "kept"}},
    {"ruleId": "A", "suppressions": [{"kind": "inSource"}], "message": {"text": "suppressed"}},
    {"ruleId": "A", "kind": "pass", "message": {"text": "fine"}},
    {"ruleId": "A", "baselineState": "absent", "message": {"text": "gone"}}],
  "originalUriBaseIds": {"LIB": {"uri": "lib/", "uriBaseId": "TOP"}, "TOP": {"uri": "file:///builds/shop/"}},
  "tool": {"driver": {"name": "t", "rules": [{"id": "A"},
    {"id": "B", "defaultConfiguration": {"level": "error"}, "messageStrings": {"m": {"text": "{0} is {{odd}}"}}}]}}}]}
"#,
        &[
            "sarif fail: 1 error, 1 warning, 1 suppressed",
            "lib/a b.py:3:5 lint error [B] größe is {odd}",
            "- lint warning [A] kept",
        ],
    ),
    (
        r#"[{"filePath": "/builds/shop/src/a.js", "suppressedMessages": [{}], "messages": [
  {"ruleId": "eqeqeq", "severity": 1, "message": "Expected '==='.", "line": 2, "column": 7}]},
 {"filePath": "/builds/shop/src/b.js", "messages": [
  {"ruleId": null, "fatal": true, "severity": 2, "message": "Parsing error", "line": 1, "column": 1}]}]
"#,
        &[
            "eslint fail: 1 error, 1 warning, 1 suppressed",
            "src/b.js:1:1 build error [parse-error] Parsing error",
            "src/a.js:2:7 lint warning [eqeqeq] Expected '==='.",
        ],
    ),
    (
        r#"[{"check_name": "F401", "description": "F401: unused", "severity": "minor",
  "location": {"path": "./cart.py", "lines": {"begin": 4}}}]
"#,
        &["code-quality pass: 1 warning", "cart.py:4 lint warning [F401] unused"],
    ),
    (
        r#"{"kicad_version": "9.0.2", "source": "amp.kicad_pcb",
 "violations": [{"type": "clearance", "description": "Too close", "severity": "error", "excluded": true}],
 "unconnected_items": [{"type": "unconnected_items", "description": "Missing connection", "severity": "warning",
   "items": [{"description": "Pad 1 of R1", "uuid": "0a"}]}]}
"#,
        &[
            "kicad pass: 1 warning, 1 suppressed",
            "amp.kicad_pcb lint warning [unconnected_items] Missing connection: Pad 1 of R1",
        ],
    ),
    (
        r#"{"diagnostics": [{"message": "late", "location": {"path": "a.go", "range": {"start": {"line": 9}}}}],
 "severity": "WARNING"}
"#,
        &["rdjson pass: 1 warning", "a.go:9 lint warning [rdjson] late"],
    ),
    (
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="99"><testsuite name="cart"><testsuite name="inner">
  <testcase classname="Cart" name="adds" time="0,5"/>
  <testcase classname="Cart" name="retries"><flakyFailure message="once"/></testcase>
  <testcase classname="Cart" name="later" status="notrun"/>
  <testcase classname="Cart" name="rounds"><failure message="1 &lt; 2&#10;second line"><![CDATA[Error
    at round (/builds/shop/node_modules/x/a.js:1:1)
    at Object.t (/builds/shop/test/cart.js:12:3)]]></failure><system-out>noise</system-out></testcase>
</testsuite></testsuite></testsuites>
"#,
        &[
            "junit fail: 1 error, 2 tests passed, 1 failed, 1 skipped, 1 flaky",
            "test/cart.js:12 test error [Cart.rounds] 1 < 2",
        ],
    ),
    (
        r#"<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"><Results>
  <UnitTestResult testName="Adds" outcome="Passed" duration="00:00:01.5"/>
  <UnitTestResult testName="Later" outcome="NotExecuted"/>
  <UnitTestResult testName="Rows" outcome="Failed"><InnerResults>
    <UnitTestResult testName="Rows (1)" outcome="Passed"/>
    <UnitTestResult testName="Rows (2)" outcome="Failed"><Output><ErrorInfo><Message>Expected 2</Message>
      <StackTrace>   at Cart.Rows() in /builds/shop/Cart.cs:line 20</StackTrace></ErrorInfo></Output></UnitTestResult>
  </InnerResults></UnitTestResult>
</Results></TestRun>
"#,
        &["trx fail: 1 error, 2 tests passed, 1 failed, 1 skipped", "Cart.cs:20 test error [Rows (2)] Expected 2"],
    ),
    (
        r#"<test-run failed="1" result="Failed"><test-suite fullname="Cart" result="Failed">
  <failure><message>One or more child tests had errors</message></failure>
  <test-case fullname="Cart.Adds" result="Passed"/><test-case fullname="Cart.Unsure" result="Inconclusive"/>
  <test-case fullname="Cart.Rounds" result="Failed"><failure><message>Expected 2</message></failure></test-case>
</test-suite></test-run>
"#,
        &["nunit fail: 1 error, 1 test passed, 1 failed, 1 skipped", "- test error [Cart.Rounds] Expected 2"],
    ),
    (
        r#"<assemblies><assembly failed="1"><collection><test name="Adds" result="Pass"/>
  <test name="Rounds" result="Fail"><failure><message>Values differ</message></failure></test>
</collection></assembly></assemblies>
"#,
        &["xunit fail: 1 error, 1 test passed, 1 failed", "- test error [Rounds] Values differ"],
    ),
    (
        r#"<checkstyle><file name="bin\run.sh">
  <error line="0" severity="info" message="no &quot;licence&quot;" source="Header"/>
  <error line="2" severity="ignore" message="off" source="Off"/>
</file></checkstyle>
"#,
        &["checkstyle pass: 1 note, 1 suppressed", "bin/run.sh lint note [Header] no \"licence\""],
    ),
    (
        r#"<!DOCTYPE coverage SYSTEM "http://127.0.0.1:1/coverage.dtd">
<coverage line-rate="1"><class filename="a.js">
  <methods><method><lines><line number="1" hits="1"/></lines></method></methods>
  <lines><line number="1" hits="1"/><line number="2" hits="0"/></lines>
</class></coverage>
"#,
        &["cobertura pass: no findings, 50% of lines covered"],
    ),
    (
        r#"<report><package name="shop"><sourcefile name="Cart.java">
  <line nr="1" ci="2"/><line nr="2" ci="0"/><line nr="3" ci="0"/><line nr="4" ci="0"/>
  <counter type="LINE" missed="3" covered="1"/></sourcefile></package><counter type="LINE" missed="3" covered="1"/>
</report>
"#,
        &["jacoco pass: no findings, 25% of lines covered"],
    ),
    (
        r#"{"Action":"run","Package":"shop","Test":"TestCart"}
{"Action":"run","Package":"shop","Test":"TestCart/adds"}
{"Action":"pass","Package":"shop","Test":"TestCart/adds"}
{"Action":"run","Package":"shop","Test":"TestCart/rounds"}
{"Action":"output","Package":"shop","Test":"TestCart/rounds","Output":"    cart_test.go:9: got 1\n"}
{"Action":"fail","Package":"shop","Test":"TestCart/rounds"}
{"Action":"fail","Package":"shop","Test":"TestCart"}
{"Action":"fail","Package":"shop"}
"#,
        &["go-test fail: 1 error, 1 test passed, 1 failed", "- test error [shop.TestCart/rounds] got 1"],
    ),
    (
        r#"{"reason":"compiler-message","message":{"level":"warning","message":"unused","code":{"code":"dead_code"},"spans":[{"file_name":"src/lib.rs","line_start":2,"column_start":4,"is_primary":true}]}}
{"reason":"compiler-message","message":{"level":"warning","message":"unused","code":{"code":"dead_code"},"spans":[{"file_name":"src/lib.rs","line_start":2,"column_start":4,"is_primary":true}]}}
{"reason":"compiler-message","message":{"level":"warning","message":"1 warning emitted","code":null,"spans":[]}}
{"reason":"build-finished","success":true}
"#,
        &["cargo pass: 1 warning", "src/lib.rs:2:4 lint warning [dead_code] unused"],
    ),
    (
        "running 3 tests
test adds ... ok
test later ... ignored, slow
test rounds ... FAILED

failures:

---- rounds stdout ----
test printed ... ok
thread 'rounds' panicked at src/lib.rs:2:5:
caught
thread 'rounds' panicked at src/lib.rs:7:5:
off by one

failures:
    rounds

test result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s
",
        &["libtest fail: 1 error, 1 test passed, 1 failed, 1 skipped", "src/lib.rs:7 test error [rounds] off by one"],
    ),
    (
        "TAP version 14
    ok 1 - adds
    not ok 2 - rounds
      ---
      message: 'off by one'
      output: |
        not ok 7 - printed
      ...
    1..2
not ok 1 - cart
not ok 2 - later # TODO
1..2
",
        &["tap fail: 1 error, 1 test passed, 1 failed, 1 skipped", "- test error [rounds] off by one"],
    ),
    (
        "SF:a.py\nDA:1,0\nDA:2,0\nend_of_record\nSF:./a.py\nDA:1,1e30\nend_of_record\n",
        &["lcov pass: no findings, 50% of lines covered"],
    ),
    (
        "a.c:3:9: warning: unused variable 'x' [-Wunused-variable]
    3 |     int x;
a.c:1:1: note: declared here
50%\rb.ts(4,2): error TS2322: Wrong type.
c.py:5:1: F401 [*] `os` imported but unused
::warning file=d.rb,line=6,title=Style::one%0Atwo
vet: e.go:7:2: undefined: x
",
        &[
            "lines fail: 3 errors, 2 warnings",
            "b.ts:4:2 lint error [TS2322] Wrong type.",
            "c.py:5:1 lint error [F401] `os` imported but unused",
            "e.go:7:2 build error [lines] undefined: x",
            "a.c:3:9 lint warning [-Wunused-variable] unused variable 'x'",
            "d.rb:6 lint warning [Style] one\ntwo",
        ],
    ),
];
