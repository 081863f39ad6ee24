//! What surrounds every page: its headers, the operator's brand, the navigation,
//! and the signs of a hold and of the link's end.

use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, SET_COOKIE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderName, Method};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use surehook_api_base::site::{Site, cookie};
use surehook_catalog::definition::Viewer;
use surehook_core::account::portal::{Look, Origin, Theme};
use surehook_core::hold::Hold;
use surehook_core::operator::branding::Branding;
use surehook_core::value::time::{Time, minutes};
use surehook_http::problem::Problem;
use surehook_service::context::Context;
use surehook_service::failure::Failure;
use surehook_service::{branding, hold};

use crate::shell::assets;
use crate::shell::page::{Page, Section};
use crate::shell::parts::held_events;
use crate::shell::refusal::{Refusal, title_of};
use crate::shell::session::Session;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
    img-src 'self' data:; form-action 'self'; base-uri 'none'";
const SHOWN_HOLDS: usize = 3;

/// Any other client is a program, which gets what the first release gave it.
pub(crate) fn is_browser(request: &HeaderMap) -> bool {
    request.get(ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(b"text/html"))
}

fn with_headers(ancestors: &str, response: impl IntoResponse) -> Response {
    let policy = format!("{POLICY}; frame-ancestors {ancestors}");
    // An embedded page's address holds its token.
    let headers = [(CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "no-referrer"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    ([(CONTENT_SECURITY_POLICY, policy)], headers, response).into_response()
}

pub(crate) fn protected(look: &Look, response: impl IntoResponse) -> Response {
    with_headers(look.embed_origin.as_ref().and_then(Origin::serialized).as_deref().unwrap_or("'none'"), response)
}

/// Gives `response` the page that `document` makes of the [`Page`] or the problem in it. A redirect has neither.
fn rendered(mut response: Response, ways_back: Markup, document: impl FnOnce(&Page) -> Markup) -> Response {
    let refused = response.extensions_mut().remove().map(|problem: Problem| {
        let title = title_of(problem.status);
        let main = html! {
            section.card.empty {
                h1 { (title) } p.sentence role="alert" { (problem.detail) "." } div.actions { (ways_back) }
            }
        };
        Page { section: None, ..Section::Subscriptions.page(title, main) }
    });
    if let Some(page) = refused.or(response.extensions_mut().remove()) {
        let (head, body) = Html(document(&page).into_string()).into_response().into_parts();
        response.headers_mut().extend(head.headers);
        *response.body_mut() = body;
    }
    response
}

/// The page for someone who is not signed in: their link has ended, or the table could not tell.
pub(crate) async fn outside(cx: &Context, site: Site, ended: Result<Look, Failure>) -> Response {
    let is_fault = ended.is_err();
    let (look, refusal) = match ended {
        Ok(look) => (look, Refusal::signed_out(site)),
        Err(failure) => (Look::default(), failure.into()),
    };
    let branding = if is_fault { Branding::default() } else { branding::get(cx).await.unwrap_or_default() };
    let frame = Frame { name: branding.name_or(&cx.settings.brand), branding: &branding, look: &look, site };
    let ways_back = html! { @if is_fault { a.button.primary href="" { "Try again" } } };
    let response = rendered(refusal.into_response(), ways_back, |page| {
        frame.document(page, html! {}, html! { main #main { (PreEscaped(&page.main)) } })
    });
    // Nothing then tells who may frame it, and it holds nothing to hide.
    if is_fault { with_headers("*", response) } else { protected(&look, response) }
}

pub(crate) async fn inside(
    cx: &Context,
    session: &Session,
    viewer: &Viewer,
    (method, headers): (&Method, &HeaderMap),
    response: Response,
) -> Response {
    let has_acted = method == Method::POST && (response.status().is_redirection() || response.status().is_success());
    let response = (has_acted.then(|| session.forget_earlier_pages(cx)), response).into_response();
    if response.status().is_redirection() {
        return protected(&session.look, response);
    }
    // Neither may cost someone a page that shows a secret once.
    let holds = async {
        match &session.account {
            Some(account) => hold::list_for(cx, &account.id, viewer).await,
            None => hold::list(cx).await,
        }
    };
    let (branding, holds) = tokio::join!(branding::get(cx), holds);
    let (branding, holds) = (branding.unwrap_or_default(), holds.unwrap_or_default());
    let frame = Frame {
        name: branding.name_or(&cx.settings.brand),
        branding: &branding,
        look: &session.look,
        site: session.site,
    };

    // A browser would lose its focus at each reload. A program that reads the pages waits by this header.
    let is_changing = response.extensions().get().is_some_and(|page: &Page| page.is_changing);
    let refresh = (is_changing && !is_browser(headers)).then_some([("refresh", "2")]);
    let is_get = method == Method::GET;
    let response = rendered(response, session.ways_back(), |page| {
        let main = html! {
            main #main data-changing[page.is_changing] data-goes-on-at=[&page.goes_on_at] {
                (session.signs(&holds, cx.now()))
                (PreEscaped(&page.main))
                @if page.is_changing { noscript { p { a.button href="" { "Refresh" } } } }
            }
        };
        frame.document(page, session.navigation(page, is_get), main)
    });
    protected(&session.look, (refresh, response))
}

struct Frame<'a> {
    name: &'a str,
    branding: &'a Branding,
    look: &'a Look,
    site: Site,
}

impl Frame<'_> {
    fn document(&self, page: &Page, navigation: Markup, main: Markup) -> Markup {
        let Self { name, branding, look, site } = self;
        let (theme, logo) =
            (look.theme.map(|theme| if theme == Theme::Dark { "dark" } else { "light" }), branding.logo_path());
        html! {
            (DOCTYPE)
            html lang="en" data-theme=[theme] {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (page.title) " · " (name) }
                    link rel="icon" href=(logo.as_deref().unwrap_or("data:,"));
                    (assets::links(branding.color.as_ref()))
                }
                body {
                    a.skip href="#main" { "Skip to content" }
                    header {
                        div.bar {
                            span.brand {
                                @if let Some(logo) = &logo { img src=(logo) alt=""; }
                                span.clipped { (name) }
                                span.quiet { @if *site == Site::Operator { "Operator" } @else { "Webhooks" } }
                            }
                            @if let Some(url) = &look.return_url {
                                a.clipped href=(url) target="_top" { "← Back" span.wide-only { " to " (name) } }
                            }
                        }
                        (navigation)
                    }
                    (main)
                }
            }
        }
    }
}

impl Session {
    /// Chromium keeps even pages with `no-store` for Back, until a cookie changes. A frame's pages are not kept.
    fn forget_earlier_pages(&self, cx: &Context) -> Option<[(HeaderName, String); 1]> {
        let cookie = || cookie("surehook_acted", &self.once[..8], cx).path(self.site.root()).to_string();
        self.look.embed_origin.is_none().then(|| [(SET_COOKIE, cookie())])
    }

    fn navigation(&self, page: &Page, is_get: bool) -> Markup {
        let sections = if self.account.is_some() { Section::OF_ACCOUNT } else { Section::OF_OPERATOR };
        // The script goes to this address, with the reader's zone between its halves.
        let (before, after) = (is_get && self.lacks_zone).then_some((&self.link_path, &self.here)).unzip();
        html! {
            div.bar data-before-zone=[before] data-after-zone=[after] {
                nav aria-label="Sections" {
                    @for section in sections {
                        @let (name, path) = section.tab();
                        a href=(self.to(path))
                        aria-current=[(page.section == Some(section)).then_some("page")] { (name) }
                    }
                }
                @if let Some(account) = &self.account {
                    span.account {
                        @if self.site == Site::Operator {
                            a href=(self.root) { "All accounts" } span aria-hidden="true" { "/" }
                        }
                        span.clipped { @if let Some(name) = &account.name { (name) } @else { (account.id) } }
                    }
                }
            }
        }
    }

    fn signs(&self, holds: &[Hold], now: Time) -> Markup {
        html! {
            p.context {
                span { "Times are in " (self.zone.name) }
                span {
                    "This link " @if !self.may_write { "only reads, and " } "ends " (self.zone.minute(self.ends_at))
                }
            }
            // The script shows it when its time comes.
            p.notice.warn #ending hidden[now + minutes(5) < self.ends_at] data-in=(now.seconds_until(self.ends_at - minutes(5))) {
                span {
                    strong {
                        "This link ends at " (self.zone.minute(self.ends_at)) ". "
                    } "After that, nothing here can be saved until you open a new one."
                }
            }
            @if !holds.is_empty() {
                div.notice.warn {
                    div {
                        strong { "Sending is on hold" }
                        @for hold in holds.iter().take(SHOWN_HOLDS) {
                            p {
                                (held_events(hold, self.account.is_none())) ", since "
                                (self.zone.minute(hold.created_at)) "."
                            }
                        }
                        @if holds.len() > SHOWN_HOLDS { p { "And " (holds.len() - SHOWN_HOLDS) " more." } }
                        @if self.site == Site::Account {
                            p {
                                "This is on our side. Deliveries wait without losing an attempt, and go out once it is lifted."
                            }
                        }
                    }
                    @if self.site == Site::Operator { a.button href={ (self.root) "/holds" } { "See the holds" } }
                }
            }
        }
    }

    /// From a refusal.
    fn ways_back(&self) -> Markup {
        let from = self.fields.given("from").filter(|from| from.starts_with('/') && !from.contains(".."));
        html! {
            @if let Some(from) = from { a.button.primary href={ (self.root) (from) } { "Go back" } }
            a.button href=(self.to("")) {
                @if self.account.is_some() { "Back to subscriptions" } @else { "Back to who is failing" }
            }
        }
    }
}
