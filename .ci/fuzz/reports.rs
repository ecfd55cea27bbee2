//! Any bytes are refused, or give a result that every renderer prints and that the server can read.
#![no_main]

use std::path::Path;
use std::time::Duration;

use checkpost_findings::render::{self, Markdown};
use checkpost_findings::{CheckRules, Checkout, Ending, Judge, Report, RunResult};
use checkpost_redact::Redactor;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let judge = Judge::new(Checkout::new(Path::new("/no/such/checkout")), Redactor::without_secrets());
    let mut collector = judge.collector("");
    let read = Report::open("report", bytes, 0, &judge.redactor)
        .and_then(|report| report.recognise().and_then(|format| collector.read(report, format)));
    if read.is_ok() {
        let check = judge.check("one", &CheckRules::default(), &Ending::ReportsOnly, Duration::ZERO, collector);
        let outcome = judge.conclude(vec![check]);
        let received: RunResult = serde_json::from_slice(&outcome.outgoing().fitted_json()).unwrap();
        assert_eq!(received.counts.findings(), received.findings.len() as u64 + received.omitted_findings);
        render::text(&outcome.result, &outcome.local, false, &mut Vec::new()).unwrap();
        assert!(
            Markdown { result: &outcome.result, local: Some(&outcome.local), most_bytes: 65_000 }.render().len()
                <= 65_000
        );
        let mut sarif = Vec::new();
        render::sarif(&outcome.result, &mut sarif).unwrap();
        serde_json::from_slice::<serde_json::Value>(&sarif).unwrap();
    }
});
