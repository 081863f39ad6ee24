//! All that is wrong with a subscription's fields. Saving stops at the first mistake, and a form must name them all.

use surehook_core::render::signing::Credentials;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::amendment::Amendment;
use surehook_core::subscription::change::SubscriptionChange;
use surehook_core::subscription::confidential::Confidential;
use surehook_core::value::ids::SubscriptionId;
use surehook_store::fresh;

use crate::caller::Caller;
use crate::failure::{Failure, Result};
use crate::{alias, catalog, subscription};

/// Whose fields they are.
#[derive(Clone, Copy)]
pub enum Edited<'a> {
    New(Option<&'a SubscriptionId>),
    Stored(&'a Subscription),
}

/// `is_known` tells the fields whose mistakes the caller has already. A check of a URL counts towards a limit.
pub async fn find(
    caller: &Caller,
    edited: Edited<'_>,
    change: &SubscriptionChange,
    amendment: &Amendment,
    is_known: impl Fn(&str) -> bool,
) -> Result<Vec<Failure>> {
    let stored = if let Edited::Stored(stored) = edited { Some(stored) } else { None };
    let mut found: Vec<Failure> = Vec::new();
    let token_url = change.token_url().or(amendment.token_url());
    for (field, url) in [("url", change.url.as_deref()), ("auth.tokenUrl", token_url)] {
        if let Some(url) = url.filter(|_| !is_known(field)) {
            found.extend(subscription::check_url(caller, field, url).await.err());
        }
    }
    if let Some(Some(events)) = &change.events {
        found.extend(catalog::check::check_patterns(caller, events, stored.map(|stored| &stored.events)).await.err());
    }
    if let Edited::New(Some(id)) = edited
        && alias::find_subscription(caller, id.as_str()).await?.is_some()
    {
        found.push(Failure::SubscriptionIdInUse(id.clone()));
    }

    let confidential = match stored {
        Some(stored) => caller.keyring.confidential(stored).await?,
        None => Confidential {
            credentials: Credentials { secret: fresh::secret(), retired: Vec::new(), headers: Default::default() },
            access: Default::default(),
        },
    };
    let amended = match amendment.applied(change, &confidential) {
        Ok(amended) => amended,
        Err(mistake) => return Ok(found.into_iter().chain([mistake.into()]).collect()),
    };
    let format = amended.change.format.clone().unwrap_or(stored.and_then(|stored| stored.format.clone()));
    let mut mistakes = amended.change.mistakes(&caller.cx.settings.brand);
    mistakes.extend(amended.change.check_beside(&confidential, caller.format_for(format.as_ref())).err());
    mistakes.extend(
        stored.into_iter().flat_map(|stored| amended.beyond_reach(stored, &confidential, subscription::reach(caller))),
    );
    Ok(found.into_iter().chain(mistakes.into_iter().map(Failure::from)).collect())
}
