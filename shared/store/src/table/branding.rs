//! The operator's branding, and its logo.

use serde::{Deserialize, Serialize};
use surehook_core::branding::{Branding, Logo};

use super::item::Key;
use super::operator::operator_partition;
use super::{Item, Stored, Table};
use crate::Result;

/// The logo as this instance last read it, with its version.
pub(super) type KnownLogo = tokio::sync::Mutex<Option<(String, Logo)>>;

fn key(name: &str) -> Key {
    Key { pk: operator_partition(), sk: name.into() }
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredLogo {
    #[serde(with = "serde_bytes")]
    png: Vec<u8>,
}

impl Item for Branding {
    fn key(&self) -> Key {
        key("branding")
    }
}

impl Item for StoredLogo {
    fn key(&self) -> Key {
        key("logo")
    }
}

impl Table {
    pub async fn branding(&self) -> Result<Option<Stored<Branding>>> {
        self.get(&key("branding")).await
    }

    async fn logo(&self) -> Result<Option<Logo>> {
        Ok(self.get::<StoredLogo>(&key("logo")).await?.map(|stored| Logo(stored.item.png)))
    }

    /// Anyone may ask for the logo, so an instance reads it once for each `version` in the branding.
    pub async fn logo_at(&self, version: &str) -> Result<Option<Logo>> {
        let mut known = self.known_logo.lock().await;
        if known.as_ref().is_none_or(|(known, _)| known != version) {
            *known = self.logo().await?.map(|logo| (version.to_owned(), logo));
        }
        Ok(known.as_ref().map(|(_, logo)| logo.clone()))
    }

    pub async fn save_logo(&self, logo: Option<&Logo>) -> Result<()> {
        match logo {
            Some(logo) => self.put(&StoredLogo { png: logo.0.clone() }).await,
            None => self.delete_at(&key("logo")).await,
        }
    }
}
