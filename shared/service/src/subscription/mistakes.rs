//! Finds all that is wrong with a subscription's fields. Saving stops at the first mistake, but a form must name every
//! mistake.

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

/// The subscription whose fields are checked.
#[derive(Clone, Copy)]
pub enum Edited<'a> {
    /// A subscription that is yet to be created, with the id that was entered for it, if any.
    New(Option<&'a SubscriptionId>),
    Stored(&'a Subscription),
}

/// Returns every mistake that saving `change` and `amendment` would meet. It saves nothing.
///
/// `has_known_mistake` says whether a field is already known to be wrong. The URL in such a field is not checked again,
/// because each check of a URL counts towards a rate limit.
pub async fn find(
    caller: &Caller,
    edited: Edited<'_>,
    change: &SubscriptionChange,
    amendment: &Amendment,
    has_known_mistake: impl Fn(&str) -> bool,
) -> Result<Vec<Failure>> {
    let stored = match edited {
        Edited::Stored(stored) => Some(stored),
        Edited::New(_) => None,
    };

    let mut failures: Vec<Failure> = Vec::new();
    let token_url = change.token_url().or(amendment.token_url());
    for (field, url) in [("url", change.url.as_deref()), ("auth.tokenUrl", token_url)] {
        if let Some(url) = url
            && !has_known_mistake(field)
        {
            failures.extend(subscription::check_url(caller, field, url).await.err());
        }
    }
    if let Some(Some(events)) = &change.events {
        let stored_events = stored.map(|stored| &stored.events);
        failures.extend(catalog::check::check_patterns(caller, events, stored_events).await.err());
    }
    if let Edited::New(Some(id)) = edited
        && alias::find_subscription(caller, id.as_str()).await?.is_some()
    {
        failures.push(Failure::SubscriptionIdInUse(id.clone()));
    }

    let confidential = match stored {
        Some(stored) => caller.keyring.confidential(stored).await?,
        None => Confidential {
            credentials: Credentials { secret: fresh::secret(), retired: Vec::new(), headers: Default::default() },
            access: Default::default(),
        },
    };
    let amended = match amendment.merge(change, &confidential) {
        Ok(amended) => amended,
        Err(mistake) => {
            failures.push(mistake.into());
            return Ok(failures);
        }
    };

    let format = amended.change.format.clone().unwrap_or(stored.and_then(|stored| stored.format.clone()));
    let mut mistakes = amended.change.mistakes(&caller.cx.settings.brand);
    mistakes.extend(amended.change.check_header_conflicts(&confidential, caller.format_for(format.as_ref())).err());
    if let Some(stored) = stored {
        mistakes.extend(amended.credential_leaks(stored, &confidential, subscription::reach(caller)));
    }
    failures.extend(mistakes.into_iter().map(Failure::from));
    Ok(failures)
}
