//! What surrounds every page, and the pieces that several of them show.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use surehook_core::delivery::Status;
use surehook_core::signing::Brand;
use surehook_core::time::Time;

use super::session::Visitor;
use crate::{Api, Problem};

const POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Subscriptions,
    Deliveries,
}

/// Sets the headers of every page, and shows a problem as one.
pub(super) async fn protect(State(api): State<Arc<Api>>, request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    if let Some(problem) = response.extensions_mut().remove::<Problem>() {
        let is_signed_in = response.status() != StatusCode::UNAUTHORIZED;
        let title = if is_signed_in { problem.title } else { "Signed out" };
        let main = html! {
            section.card.empty {
                h1 { (title) }
                p.sentence role="alert" { (problem.detail) "." }
                @if is_signed_in { a.button href="/portal" { "Back to subscriptions" } }
            }
        };
        let (page, body) = document(&api.services.settings.brand, title, html! {}, main).into_response().into_parts();
        response.headers_mut().extend(page.headers);
        *response.body_mut() = body;
    }
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, response).into_response()
}

fn document(brand: &Brand, title: &str, navigation: Markup, main: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · " (brand) }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/portal/style.css";
            }
            body {
                a.skip href="#main" { "Skip to content" }
                header { div.bar { span.brand { (brand) " " span.quiet { "Webhooks" } } (navigation) } }
                main #main { (main) }
                footer.quiet { "All times are UTC." }
            }
        }
    }
}

impl Visitor {
    pub fn page(&self, section: Section, title: &str, main: Markup) -> Markup {
        let (account, current) = (&self.caller.account, |here| (section == here).then_some("page"));
        let navigation = html! {
            nav {
                a href="/portal" aria-current=[current(Section::Subscriptions)] { "Subscriptions" }
                a href="/portal/deliveries" aria-current=[current(Section::Deliveries)] { "Deliveries" }
            }
            span.account { @if let Some(name) = &account.name { (name) } @else { (account.id) } }
        };
        document(&self.caller.services.settings.brand, title, navigation, main)
    }

    pub fn form(&self, action: &str, content: Markup) -> Markup {
        html! {
            form method="post" action=(action) {
                input type="hidden" name="formToken" value=(self.session.form_token);
                (content)
            }
        }
    }

    /// A form that is left out for someone who may only read.
    pub fn action(&self, action: &str, content: Markup) -> Markup {
        html! { @if self.session.may_write { (self.form(action, content)) } }
    }
}

/// Has the browser load the page again, while what it shows is about to change.
pub(super) fn refreshing(page: Markup, is_changing: bool) -> Response {
    (is_changing.then_some([("refresh", "2")]), page).into_response()
}

pub(super) fn moment(time: Time) -> Markup {
    let text = time.to_string();
    html! { time datetime=(text) { (text[..10]) " " (text[11..19]) } }
}

/// Its word, and the class that colours it.
pub(super) fn describe(status: Status) -> (&'static str, &'static str) {
    match status {
        Status::Delivered => ("Delivered", "good"),
        Status::Pending => ("Pending", "warn"),
        Status::Failed => ("Failed", "bad"),
    }
}

pub(super) fn badge((word, tone): (&str, &str)) -> Markup {
    html! { span class={ "badge " (tone) } { (word) } }
}
