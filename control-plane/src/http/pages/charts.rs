//! A repository's history, as SVG.

use maud::{Markup, html};

use super::widgets::{number, time};
use crate::runs::trends::Point;

const WIDTH: f64 = 300.0;
const HEIGHT: f64 = 100.0;

struct Measure {
    name: &'static str,
    value: fn(&Point) -> Option<f64>,
    unit: &'static str,
}

const MEASURES: [Measure; 3] = [
    Measure { name: "Findings", value: |it| it.findings.map(|count| count as f64), unit: "" },
    Measure { name: "Tests", value: |it| Some((it.tests_passed? + it.tests_failed?) as f64), unit: "" },
    Measure { name: "Coverage", value: |it| it.coverage, unit: "%" },
];

/// `is_large` adds the range, and a dot for each commit.
pub(super) fn charts(history: &[Point], is_large: bool) -> Markup {
    html! { div.charts.large[is_large] { @for measure in &MEASURES { (measure.chart(history, is_large)) } } }
}

impl Measure {
    fn shown(&self, value: f64) -> String {
        if self.unit.is_empty() { number(value) } else { format!("{:.1}{}", (value * 10.0).floor() / 10.0, self.unit) }
    }

    fn chart(&self, history: &[Point], is_large: bool) -> Markup {
        let known: Vec<_> =
            history.iter().enumerate().filter_map(|(at, point)| Some((at, point, (self.value)(point)?))).collect();
        let (low, high) =
            known.iter().fold((f64::MAX, f64::MIN), |(low, high), (.., value)| (low.min(*value), high.max(*value)));
        let x = |at: usize| if history.len() > 1 { WIDTH * at as f64 / (history.len() - 1) as f64 } else { WIDTH };
        let y = |value: f64| if high > low { HEIGHT * 0.9 * (high - value) / (high - low) } else { HEIGHT / 2.0 };
        let line: String = known.iter().map(|(at, _, value)| format!("L{:.1} {:.1}", x(*at), y(*value))).collect();
        let failed = known
            .last()
            .and_then(|(_, point, _)| point.tests_failed)
            .filter(|count| *count > 0 && self.name == "Tests");
        html! {
            figure class={ "chart " (self.name.to_lowercase()) } {
                figcaption {
                    span.quiet { (self.name) }
                    strong { (known.last().map_or("–".into(), |(.., value)| self.shown(*value))) }
                    @if let Some(count) = failed { span.bad { (number(count)) " failed" } }
                    @if is_large && high > low { span.quiet.span { (self.shown(low)) " to " (self.shown(high)) } }
                }
                @if let (Some((first_at, _, first)), Some((last_at, _, last))) = (known.first(), known.last()) {
                    @let start = if history.len() > 1 { x(*first_at) } else { 0.0 };
                    @let line = format!("M{start:.1} {:.1}{line}", y(*first));
                    @let label = format!("{} went from {} to {}", self.name, self.shown(*first), self.shown(*last));
                    svg viewBox="0 0 300 100" preserveAspectRatio="none" role="img" aria-label=(label) {
                        path.area d=(format!("{line}L{:.1} {HEIGHT}L{start:.1} {HEIGHT}Z", x(*last_at))) {}
                        path.line d=(line) {}
                        @for (at, point, value) in known.iter().filter(|(at, ..)| (is_large && known.len() <= 60) || at == last_at) {
                            path.dot d=(format!("M{:.1} {:.1}h0", x(*at), y(*value))) { title { (&point.commit[..10]) ": " (self.shown(*value)) } }
                        }
                    }
                    @if is_large { p.quiet.range { @for end in [history.first(), history.last()].into_iter().flatten() { (time(&end.at)) } } }
                } @else if is_large {
                    p.quiet { "No check reports this." }
                }
            }
        }
    }
}
