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
pub(crate) enum Section {
    Subscriptions,
    Deliveries,
    Events,
    Resends,
    Catalog,
    Failing,
    Search,
    Holds,
    Jobs,
}

impl Section {
    pub(crate) const OF_ACCOUNT: [Self; 5] =
        [Self::Subscriptions, Self::Deliveries, Self::Events, Self::Resends, Self::Catalog];
    pub(crate) const OF_OPERATOR: [Self; 5] = [Self::Failing, Self::Search, Self::Holds, Self::Jobs, Self::Catalog];

    /// Its name and its path.
    pub(crate) fn tab(self) -> (&'static str, &'static str) {
        match self {
            Self::Subscriptions => ("Subscriptions", ""),
            Self::Deliveries => ("Deliveries", "/deliveries"),
            Self::Events => ("Events", "/events"),
            Self::Resends => ("Resends", "/replays"),
            Self::Catalog => ("Catalog", "/types"),
            Self::Failing => ("Failing", ""),
            Self::Search => ("Accounts", "/search"),
            Self::Holds => ("Holds", "/holds"),
            Self::Jobs => ("Jobs", "/jobs"),
        }
    }

    pub(crate) fn page(self, title: &str, main: Markup) -> Page {
        Page {
            section: Some(self),
            title: title.to_owned(),
            main: main.into_string(),
            is_changing: false,
            goes_on_at: None,
            secret: None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Page {
    pub(crate) section: Option<Section>,
    pub(crate) title: String,
    /// Markup.
    pub(crate) main: String,
    /// The script keeps such a page up to date, in place.
    pub(crate) is_changing: bool,
    /// Where a search that has found nothing yet goes on. The script follows it.
    pub(crate) goes_on_at: Option<String>,
    /// The signing secret that it shows, and whose that is. It is shown again only while that is the current one.
    #[serde(default)]
    pub(crate) secret: Option<(SubscriptionId, Secret)>,
}

impl Page {
    pub(crate) fn showing_secret(self, of: &SubscriptionId, secret: &Secret) -> Self {
        Self { secret: Some((of.clone(), secret.clone())), ..self }
    }

    pub(crate) fn changing(self, is_changing: bool) -> Self {
        Self { is_changing, ..self }
    }

    pub(crate) fn going_on_at(self, goes_on_at: Option<String>) -> Self {
        Self { goes_on_at, ..self }
    }

    pub(crate) fn with_status(self, status: u16) -> Response {
        (StatusCode::from_u16(status).expect("is a status"), Extension(self)).into_response()
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        self.with_status(200)
    }
}
