//! What a handler returns: a page without its frame.

use axum::Extension;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::Markup;
use serde::{Deserialize, Serialize};
use surehook_core::render::secret::Secret;
use surehook_core::value::ids::SubscriptionId;

/// A tab of the navigation.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Tab {
    Subscriptions,
    Deliveries,
    Events,
    Resends,
    Metrics,
    Catalog,
    Failing,
    Search,
    Holds,
    Jobs,
    Sources,
    Audit,
}

impl Tab {
    pub(crate) const OF_ACCOUNT: [Self; 6] =
        [Self::Subscriptions, Self::Deliveries, Self::Events, Self::Resends, Self::Metrics, Self::Catalog];
    pub(crate) const OF_OPERATOR: [Self; 8] = [
        Self::Failing,
        Self::Search,
        Self::Holds,
        Self::Jobs,
        Self::Metrics,
        Self::Catalog,
        Self::Sources,
        Self::Audit,
    ];

    /// Returns the tab's label and its path.
    pub(crate) fn label_and_path(self) -> (&'static str, &'static str) {
        match self {
            Self::Subscriptions => ("Subscriptions", ""),
            Self::Deliveries => ("Deliveries", "/deliveries"),
            Self::Events => ("Events", "/events"),
            Self::Resends => ("Resends", "/replays"),
            Self::Metrics => ("Metrics", "/metrics"),
            Self::Catalog => ("Catalog", "/types"),
            Self::Failing => ("Failing", ""),
            Self::Search => ("Accounts", "/search"),
            Self::Holds => ("Holds", "/holds"),
            Self::Jobs => ("Jobs", "/jobs"),
            Self::Sources => ("Sources", "/sources"),
            Self::Audit => ("Audit", "/audit"),
        }
    }

    /// Returns a page under this tab.
    pub(crate) fn page(self, title: &str, main: Markup) -> HtmlPage {
        HtmlPage {
            section: Some(self),
            title: title.to_owned(),
            main: main.into_string(),
            is_changing: false,
            continue_url: None,
            secret: None,
        }
    }
}

/// A page's content. It travels in the response's extensions to `frame`, which renders it. `once` stores it as the
/// result of a form.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct HtmlPage {
    /// The tab to highlight.
    pub(crate) section: Option<Tab>,
    pub(crate) title: String,
    /// The HTML of the page's `main` element.
    pub(crate) main: String,
    /// Whether the page shows work in progress. The script keeps such a page up to date, in place.
    pub(crate) is_changing: bool,
    /// The address at which a search that has found nothing yet continues. The script follows this address.
    #[serde(rename = "goes_on_at")]
    pub(crate) continue_url: Option<String>,
    /// The signing secret that the page shows, with its subscription. A repeat of the form shows the page again only
    /// while that secret is still the current one.
    #[serde(default)]
    pub(crate) secret: Option<(SubscriptionId, Secret)>,
}

impl HtmlPage {
    pub(crate) fn showing_secret(self, subscription: &SubscriptionId, secret: &Secret) -> Self {
        Self { secret: Some((subscription.clone(), secret.clone())), ..self }
    }

    pub(crate) fn changing(self, is_changing: bool) -> Self {
        Self { is_changing, ..self }
    }

    pub(crate) fn continuing_at(self, continue_url: Option<String>) -> Self {
        Self { continue_url, ..self }
    }

    pub(crate) fn with_status(self, status: u16) -> Response {
        (StatusCode::from_u16(status).expect("is a status"), Extension(self)).into_response()
    }
}

impl IntoResponse for HtmlPage {
    fn into_response(self) -> Response {
        self.with_status(200)
    }
}
