//! The flags that say whom a key or a sign-in link is for, and what its holder may do.

use serde_json::{Value, json};

#[derive(clap::Args)]
pub(crate) struct HolderFlags {
    /// Whose hourly limits it uses
    #[arg(long)]
    user: Option<String>,
    /// Allow only reading
    #[arg(long)]
    read_only: bool,
}

impl HolderFlags {
    /// The flags as the fields of a request's body.
    pub(crate) fn fields(&self) -> Value {
        json!({"user": self.user, "scope": self.read_only.then_some("read")})
    }
}
