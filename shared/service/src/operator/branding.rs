//! Reading and changing the operator's name, logo and colour.

use surehook_core::operator::branding::{Branding, BrandingChange, Logo};
use surehook_store::error::Error;
use surehook_store::table::item::Stored;

use crate::cache::{Cache, NO_EXPIRY};
use crate::failure::Result;
use crate::services::Services;

/// Anyone may ask for the logo, so an instance reads it once for each of its versions.
struct KnownLogo(Cache<String, Logo>);

impl Default for KnownLogo {
    fn default() -> Self {
        Self(Cache::new(1, NO_EXPIRY))
    }
}

impl Services {
    pub async fn branding(&self) -> surehook_store::error::Result<Branding> {
        Ok(self.table.branding().await?.map(Stored::into_inner).unwrap_or_default())
    }

    pub async fn logo_of(&self, branding: &Branding) -> Result<Option<Logo>> {
        let Some(version) = &branding.logo_version else { return Ok(None) };
        let cache = &self.caches.of::<KnownLogo>().0;
        let _loading = cache.lock_for_loading().await;
        if let Some(logo) = cache.get(version, self.now()) {
            return Ok(Some(logo));
        }
        let logo = self.table.logo().await?;
        if let Some(logo) = &logo {
            cache.insert(version.clone(), logo.clone(), self.now());
        }
        Ok(logo)
    }

    pub async fn change_branding(&self, change: &BrandingChange) -> Result<Branding> {
        // First, so that no page names a logo that is not there yet.
        if let Some(logo) = &change.logo {
            self.table.save_logo(logo.as_ref()).await?;
        }
        self.table.insert(&Branding::default()).await?;
        let missing = || Error::new("change the branding", "it was removed meanwhile");
        let old = self.table.branding().await?.ok_or_else(missing)?;
        Ok(self.table.modify(&old, |branding| change.apply(branding)).await?.ok_or_else(missing)?.into_inner())
    }
}
