//! `surehook holds`: lists, creates and lifts the holds that keep attempts from starting.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::HoldId;

use crate::client::{ApiClient, without_nulls};

const PATH: &str = "/v1/admin/holds";

#[derive(clap::Subcommand)]
pub(crate) enum Holds {
    /// List the holds that are on
    List,
    /// Keep attempts from starting, within 5 seconds. Publishing goes on
    Create {
        /// For every account, and not only for --account
        #[arg(long)]
        all_accounts: bool,
        /// Only this event type or prefix
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<TypePattern>,
    },
    /// Lift a hold. Its deliveries start within 3 minutes
    Lift { id: HoldId },
}

impl Holds {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        match self {
            Self::List => api.output.table(&api.list(PATH).await?, &["id", "account", "type", "createdAt"]),
            Self::Create { all_accounts, kind } => {
                let fields = without_nulls(json!({"account": api.account_or_all(all_accounts)?, "type": kind}));
                api.output.record(&api.post_idempotent(PATH, &fields).await?)
            }
            Self::Lift { id } => {
                api.call(Method::DELETE, &format!("{PATH}/{id}"), json!({})).await?;
                // Running `create` twice makes two holds, so another may still cover the same deliveries.
                let left = api.list(PATH).await?.len();
                let words = format!("lifted {id}; holds that are still on: {left}");
                api.output.line(&words, &json!({"lifted": id, "left": left}))
            }
        }
    }
}
