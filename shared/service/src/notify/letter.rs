//! The emails to an account about one of its subscriptions.

use maud::{DOCTYPE, html};
use surehook_core::account::Account;
use surehook_core::operator::branding::Branding;
use surehook_core::subscription::Subscription;
use surehook_core::subscription::disabled_notice::{DisableCause, DisabledNotice};
use surehook_core::subscription::warning::WarningCause;

use crate::settings::generated::Settings;

pub(crate) struct Letter {
    pub subject: String,
    /// The body, as plain text.
    pub text: String,
}

fn name_of(account: &Account) -> String {
    account.name.as_ref().map_or(account.id.to_string(), |name| format!("{name} ({})", account.id))
}

pub(crate) fn of_warning(
    settings: &Settings,
    brand: &str,
    account: &Account,
    Subscription { id, url, failing, .. }: &Subscription,
    cause: WarningCause,
) -> Letter {
    let name = name_of(account);
    let page = settings.settings_url.as_ref().map(|page| page.for_account(&account.id));
    let link = page.map(|page| format!("\nYour webhook settings are at:\n{page}\n")).unwrap_or_default();
    match cause {
        WarningCause::Failing { since, turns_off_at } => Letter {
            subject: format!("{brand}: the webhook {id} keeps failing"),
            text: format!(
                "Attempts to reach the webhook subscription {id} of {name} keep failing.

  URL:            {url}
  Failing since:  {since}
  Last error:     {}

It is still on. Unless an attempt succeeds first, {brand} can turn it off from {turns_off_at} on.

Mend the endpoint. Deliveries that wait then arrive with their next retry, and you can resend those that have failed.
{link}",
                failing.as_ref().map_or("", |failing| &failing.last_error)
            ),
        },
        WarningCause::Certificate { expires_at } => Letter {
            subject: format!("{brand}: the client certificate of the webhook {id} needs renewing"),
            text: format!(
                "The client certificate of the webhook subscription {id} of {name} needs renewing.

  URL:          {url}
  Valid until:  {expires_at}

After that, the endpoint will probably refuse every attempt. Save a new certificate with its key on the subscription.
{link}"
            ),
        },
    }
}

pub(crate) fn of_turning_off(
    settings: &Settings,
    brand: &str,
    account: &Account,
    subscription: &Subscription,
    notice: &DisabledNotice,
) -> Letter {
    let DisabledNotice { url, at, failing, .. } = notice;
    let id = &subscription.id;
    let name = name_of(account);
    let why = match notice.cause {
        DisableCause::Failing => "attempts to reach it kept failing",
        DisableCause::Gone => "its endpoint answered 410 Gone",
    };
    let text = format!(
        "{brand} turned off the webhook subscription {id} of {name}, because {why}.

  URL:            {url}
  Failing since:  {}
  Turned off at:  {at}
  Last error:     {}

Nothing is sent to it while it is off, but your events are still recorded.

To recover:

1. Mend the endpoint.

{}",
        failing.since,
        failing.last_error,
        next_steps(settings, subscription)
    );
    Letter { subject: format!("{brand}: the webhook {id} was turned off"), text }
}

/// Returns steps 2 and 3 of the recovery: on the operator's settings page if there is one, or else through the API.
fn next_steps(settings: &Settings, Subscription { account, id, .. }: &Subscription) -> String {
    if let Some(page) = &settings.settings_url {
        return format!(
            "2. Open your webhook settings:
   {}

3. Turn the subscription on again there, and resend what is missing.
",
            page.for_account(account)
        );
    }

    let api = settings.public_url.as_ref().map_or("", |url| url.as_str().trim_end_matches('/'));
    format!(
        "2. Turn the subscription on again:
   PATCH {api}/v1/webhooks/{id}
   {{\"active\": true}}

3. Resend every event that is missing:
   POST {api}/v1/webhooks/{id}/recover
"
    )
}

/// Returns `text` as HTML, under the operator's logo and colour. Returns `None` if there is neither.
pub(crate) fn branded_html(settings: &Settings, branding: &Branding, text: &str) -> Option<String> {
    let name = branding.name_or(&settings.brand);
    let color = branding.color.as_ref();
    // The logo is linked, since mail programs show no image from a data URL.
    let logo = settings.public_url.as_ref().zip(branding.logo_path());
    let logo = logo.map(|(api, path)| format!("{}{path}", api.as_str().trim_end_matches('/')));
    if logo.is_none() && color.is_none() {
        return None;
    }

    let border = color.map(|color| format!("border-top: 4px solid {color}"));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            body style="font: 15px/1.5 system-ui, sans-serif" {
                div style={ "max-width: 40rem; padding-top: 1rem; " (border.unwrap_or_default()) } {
                    @if let Some(logo) = &logo { img src=(logo) alt=(name) height="32"; } @else { h2 { (name) } }
                    p style="white-space: pre-wrap" { (text) }
                }
            }
        }
    };
    Some(page.into_string())
}
