//! Whom a key or a link is for.

use serde_json::{Value, json};

#[derive(clap::Args)]
pub(crate) struct Holder {
    /// Whose hourly limits it uses
    #[arg(long)]
    user: Option<String>,
    /// Allow only reading
    #[arg(long)]
    read_only: bool,
}

impl Holder {
    pub(crate) fn fields(&self) -> Value {
        json!({"user": self.user, "scope": self.read_only.then_some("read")})
    }
}
