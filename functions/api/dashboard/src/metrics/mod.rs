//! The page of charts over time: for a subscription, for an account, and for the operator.

mod charts;

use std::time::Duration;

use maud::{Markup, html};
use surehook_core::counts::Counts;
use surehook_core::counts::series::{Interval, Series};
use surehook_core::value::ids::SubscriptionId;
use surehook_core::value::time::{Time, days};
use surehook_service::count;
use surehook_service::count::read::SeriesRequest;

use crate::shell::page::{HtmlPage, Tab};
use crate::shell::parts::{Tone, count, empty_card, number, tiles};
use crate::shell::paths::subscription_path;
use crate::shell::refusal::{Refusal, Result};
use crate::shell::session::{Id, Operator, Session, Visitor};

/// A stretch of time that the page offers.
struct Period {
    /// The value of the query field `last`.
    name: &'static str,
    label: &'static str,
    length: Duration,
    interval: Interval,
}

const PERIODS: [Period; 4] = [
    Period { name: "day", label: "24 hours", length: days(1), interval: Interval::Hour },
    Period { name: "week", label: "7 days", length: days(7), interval: Interval::Hour },
    Period { name: "month", label: "30 days", length: days(30), interval: Interval::Day },
    Period { name: "year", label: "12 months", length: days(365), interval: Interval::Day },
];

impl Period {
    fn chosen(session: &Session) -> Result<&'static Self> {
        let name = session.fields.given("last").unwrap_or(PERIODS[0].name);
        let unknown = || Refusal::at("last", "must be day, week, month or year");
        PERIODS.iter().find(|period| period.name == name).ok_or_else(unknown)
    }

    fn request(&self, now: Time) -> SeriesRequest {
        SeriesRequest { since: Some(now - self.length), until: None, interval: self.interval }
    }
}

pub(crate) async fn of_account(visitor: Visitor) -> Result<HtmlPage> {
    let period = Period::chosen(&visitor)?;
    let series = count::read::of_account(&visitor.caller, period.request(visitor.caller.cx.now()), None).await?;
    Ok(Tab::Metrics.page("Metrics", content(&visitor, "Metrics", period, &series)))
}

pub(crate) async fn of_subscription(visitor: Visitor, Id(id): Id<SubscriptionId>) -> Result<HtmlPage> {
    let period = Period::chosen(&visitor)?;
    let series = count::read::of_account(&visitor.caller, period.request(visitor.caller.cx.now()), Some(&id)).await?;
    let title = format!("Metrics of {id}");
    let main = html! { (visitor.back_link(&subscription_path(&id), &id)) (content(&visitor, &title, period, &series)) };
    Ok(Tab::Subscriptions.page(&title, main))
}

pub(crate) async fn of_all_accounts(operator: Operator) -> Result<HtmlPage> {
    let period = Period::chosen(&operator)?;
    let series = count::read::of_all_accounts(&operator.cx, period.request(operator.cx.now())).await?;
    let title = "Metrics of all accounts";
    Ok(Tab::Metrics.page(title, content(&operator, title, period, &series)))
}

fn content(session: &Session, title: &str, chosen: &Period, series: &Series) -> Markup {
    let total = series.total();
    let reach = html! {
        "Counted through " (session.zone.to_minute(series.through)) ". An hour shows within 20 minutes of its end."
    };
    html! {
        div.heading {
            h1 { (title) }
            div.actions role="group" aria-label="Period" {
                @for period in &PERIODS {
                    @let is_chosen = period.name == chosen.name;
                    a.button.primary[is_chosen] href=(session.with_query(&session.fields.with("last", period.name)))
                        aria-current=[is_chosen.then_some("true")] { (period.label) }
                }
            }
        }
        @if total.deliveries == 0 {
            (empty_card(&format!("No delivery is counted in the last {}", chosen.label), html! { p.quiet { (reach) } }))
        } @else {
            section.card {
                (tiles(&[
                    (total.delivered, Tone::Good, "delivered"),
                    (total.pending(), Tone::Warn, "pending"),
                    (total.failed, Tone::Bad, "failed"),
                ]))
                p { (success_rate(&total)) " They took " (count(total.attempts, "attempt")) "." }
                p.quiet { (reach) " A delivery counts where it was made, and its outcome can follow up to a day later." }
            }
            (charts::all(session, series))
            (table(session, series))
        }
    }
}

/// Rounds down, so that one failure among many deliveries never shows as 100%.
fn success_rate(total: &Counts) -> String {
    let hundredths = total.delivered * 10_000 / total.deliveries;
    let percent = format!("{}.{:02}", hundredths / 100, hundredths % 100);
    let percent = percent.trim_end_matches('0').trim_end_matches('.');
    format!("{percent}% of {} arrived.", count(total.deliveries, "delivery"))
}

/// Renders every number of the charts, newest first.
fn table(session: &Session, series: &Series) -> Markup {
    let unit = charts::unit_of(series);
    let millis = |counts: &Counts, percent| counts.latencies.percentile(percent).map_or("none".into(), number);
    html! {
        details.card.numbers {
            summary { "The numbers for each " (unit) }
            div tabindex="0" role="group" aria-label="The numbers" {
                table {
                    thead {
                        tr {
                            th scope="col" { @if series.interval == Interval::Day { "Day (UTC)" } @else { "Hour from" } }
                            @for heading in ["Deliveries", "Delivered", "Pending", "Failed", "Attempts"] {
                                th scope="col" { (heading) }
                            }
                            @for heading in ["Median ms", "95% ms", "99% ms"] { th scope="col" { (heading) } }
                        }
                    }
                    tbody {
                        @for (at, counts) in series.points.iter().rev() {
                            tr {
                                th scope="row" { (charts::label(session, series, *at)) }
                                @for amount in [counts.deliveries, counts.delivered, counts.pending(), counts.failed] {
                                    td { (number(amount)) }
                                }
                                td { (number(counts.attempts)) }
                                @for percent in [50, 95, 99] { td { (millis(counts, percent)) } }
                            }
                        }
                    }
                }
            }
        }
    }
}
