//! Reading and changing the operator's name, logo and colour.

use surehook_core::operator::branding::{Branding, BrandingChange, Logo};
use surehook_store::error::Error;
use surehook_store::repo;
use surehook_store::table::item::Stored;

use crate::cache::{Cache, NO_EXPIRY};
use crate::context::Context;
use crate::failure::Result;

/// Anyone may ask for the logo, so an instance reads it once for each of its versions.
struct KnownLogo(Cache<String, Logo>);

impl Default for KnownLogo {
    fn default() -> Self {
        Self(Cache::new(1, NO_EXPIRY))
    }
}

pub async fn get(cx: &Context) -> surehook_store::error::Result<Branding> {
    Ok(repo::branding::get(&cx.table).await?.map(Stored::into_inner).unwrap_or_default())
}

pub async fn logo_of(cx: &Context, branding: &Branding) -> Result<Option<Logo>> {
    let Some(version) = &branding.logo_version else { return Ok(None) };
    let cache = &cx.caches.of::<KnownLogo>().0;
    let _loading = cache.lock_for_loading().await;
    if let Some(logo) = cache.get(version, cx.now()) {
        return Ok(Some(logo));
    }
    let logo = repo::branding::logo(&cx.table).await?;
    if let Some(logo) = &logo {
        cache.insert(version.clone(), logo.clone(), cx.now());
    }
    Ok(logo)
}

pub async fn change(cx: &Context, change: &BrandingChange) -> Result<Branding> {
    // First, so that no page names a logo that is not there yet.
    if let Some(logo) = &change.logo {
        repo::branding::save_logo(&cx.table, logo.as_ref()).await?;
    }
    cx.table.insert(&Branding::default()).await?;
    let missing = || Error::new("change the branding", "it was removed meanwhile");
    let old = repo::branding::get(&cx.table).await?.ok_or_else(missing)?;
    Ok(cx.table.modify(&old, |branding| change.apply(branding)).await?.ok_or_else(missing)?.into_inner())
}
