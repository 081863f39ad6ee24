//! Reading and changing the operator's name, logo and colour.

use surehook_core::branding::{Branding, BrandingChange, Logo};
use surehook_store::Error;
use surehook_store::table::Stored;

use crate::{Result, Services};

impl Services {
    pub async fn branding(&self) -> surehook_store::Result<Branding> {
        Ok(self.table.branding().await?.map(Stored::into_inner).unwrap_or_default())
    }

    pub async fn logo_of(&self, branding: &Branding) -> Result<Option<Logo>> {
        let Some(version) = &branding.logo_version else { return Ok(None) };
        Ok(self.table.logo_at(version).await?)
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
