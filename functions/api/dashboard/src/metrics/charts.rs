//! Draws a series as bar charts. Each is an image with a caption that says what it shows, so it needs no script.

use maud::{Markup, html};
use surehook_core::counts::Counts;
use surehook_core::counts::series::{Interval, Series};
use surehook_core::value::time::{Time, hours};

use crate::shell::parts::{Tone, count, number};
use crate::shell::session::Session;
use crate::shell::zone::Zone;

/// A chart has room for at least this many bars, so that a few do not get very wide.
const MIN_SLOTS: usize = 24;
// Sizes in the SVG's own units.
const SLOT_WIDTH: usize = 10;
const HEIGHT: u64 = 200;
/// So that one failure among thousands still shows.
const MIN_BAR_HEIGHT: u64 = 4;

/// One kind of bar: its name, its colour, and the height of its top.
type Layer = (&'static str, Tone, fn(&Counts) -> u64);

struct Chart {
    title: &'static str,
    /// The tallest first, since each is drawn over the one before.
    layers: &'static [Layer],
    /// Says in words what some counts come to.
    describe: fn(&Counts) -> String,
    /// What follows a number on the scale.
    scale_unit: &'static str,
}

fn latency(counts: &Counts, percent: u64) -> u64 {
    counts.latencies.percentile(percent).unwrap_or(0)
}

const CHARTS: [Chart; 3] = [
    Chart {
        title: "Deliveries",
        layers: &[
            ("delivered", Tone::Good, |counts| counts.deliveries),
            ("pending", Tone::Warn, |counts| counts.failed + counts.pending()),
            ("failed", Tone::Bad, |counts| counts.failed),
        ],
        describe: |counts| {
            let [delivered, pending, failed] = [counts.delivered, counts.pending(), counts.failed].map(number);
            format!("{delivered} delivered, {pending} pending, {failed} failed")
        },
        scale_unit: "",
    },
    Chart {
        title: "Failed attempts",
        layers: &[("failed attempts", Tone::Bad, |counts| counts.attempts - counts.delivered)],
        describe: |counts| {
            format!("{} of {} failed", number(counts.attempts - counts.delivered), count(counts.attempts, "attempt"))
        },
        scale_unit: "",
    },
    Chart {
        title: "Time to answer",
        layers: &[
            ("99% of answers", Tone::Idle, |counts| latency(counts, 99)),
            ("95%", Tone::Warn, |counts| latency(counts, 95)),
            ("half", Tone::Good, |counts| latency(counts, 50)),
        ],
        describe: |counts| match counts.latencies.percentile(50) {
            None => "no attempt was answered".into(),
            Some(_) => {
                let [half, most, nearly_all] = [50, 95, 99].map(|percent| number(latency(counts, percent)));
                format!("half within {half} ms, 95% within {most} ms, 99% within {nearly_all} ms")
            }
        },
        scale_unit: " ms",
    },
];

pub(super) fn unit_of(series: &Series) -> &'static str {
    if series.interval == Interval::Day { "day" } else { "hour" }
}

/// Names the point that begins `at`: an hour in the reader's zone, or a day of UTC.
pub(super) fn label(session: &Session, series: &Series, at: Time) -> String {
    if series.interval == Interval::Day { Zone::of(None).date_text(at) } else { session.zone.minute_text(at) }
}

pub(super) fn all(session: &Session, series: &Series) -> Markup {
    html! { @for chart in &CHARTS { (chart.draw(session, series)) } }
}

impl Chart {
    fn draw(&self, session: &Session, series: &Series) -> Markup {
        let points = &series.points;
        let (_, _, top_of) = self.layers[0];
        let Some((peak_at, peak)) = points.iter().rev().max_by_key(|(_, counts)| top_of(counts)) else {
            return html! {};
        };
        let highest = top_of(peak);
        let height = |value: u64| (value * HEIGHT / highest).max(MIN_BAR_HEIGHT);
        let slots = points.len().max(MIN_SLOTS);

        let mut summary = format!("In all: {}.", (self.describe)(&series.total()));
        if highest > 0 {
            let (unit, when) = (unit_of(series), label(session, series, *peak_at));
            summary += &format!(" The highest {unit} is {when}: {}.", (self.describe)(peak));
        }

        html! {
            section.card {
                div.heading {
                    h2 { (self.title) }
                    span aria-hidden="true" { @for (name, tone, _) in self.layers { (tone.badge(name)) " " } }
                }
                figure.over-time {
                    p.axis aria-hidden="true" { (number(highest)) (self.scale_unit) }
                    svg viewBox={ "0 0 " (slots * SLOT_WIDTH) " " (HEIGHT) } preserveAspectRatio="none" role="img"
                        aria-label={ (self.title) ", with a bar for each " (unit_of(series)) } {
                        @for (index, (at, counts)) in points.iter().enumerate().filter(|(_, (_, counts))| top_of(counts) > 0) {
                            g {
                                title { (label(session, series, *at)) ": " ((self.describe)(counts)) }
                                @for (_, tone, value_of) in self.layers.iter().filter(|(.., value_of)| value_of(counts) > 0) {
                                    @let height = height(value_of(counts));
                                    rect class=(tone) x=((slots - points.len() + index) * SLOT_WIDTH + 1)
                                        y=(HEIGHT - height) width="8" height=(height) {}
                                }
                            }
                        }
                    }
                    p.axis aria-hidden="true" {
                        @let (last_at, _) = points[points.len() - 1];
                        @let step = hours(series.interval.hours());
                        span { (label(session, series, last_at - step * (slots as u32 - 1))) }
                        span { (label(session, series, last_at)) }
                    }
                    figcaption { (summary) }
                }
            }
        }
    }
}
