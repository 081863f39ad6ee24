//! Surehook's decisions, without I/O, clock or randomness: callers pass those in.
//!
//! The *operator* publishes an *event* for one of its *accounts*. Each matching *subscription*
//! gets a *delivery*, which makes *attempts* on the schedule of the account's policy.
//!
//! The `serde` form of a record is its stored form: see `docs/storage.md` before changing one.

mod accounts;
mod catalog;
mod deliveries;
mod imports;
mod jobs;
mod operator;
mod receiving;
mod released;
mod requests;
#[cfg(test)]
mod samples;
mod schemas;
mod subscriptions;
mod values;

// The folders only group the files. Every module is known by its own name.
pub use accounts::{account, policy, portal, retention, spread};
pub use catalog::{definition, openapi_in, openapi_out, schema, strictness};
use catalog::{schema_cost, standalone};
use deliveries::history;
pub use deliveries::{
    attempt, attempt_id, delivery, event, event_filter, feed, filing, health, marker, plan, standing, surplus, tags,
    tally,
};
pub use imports::{import_plan, import_row, row_account};
pub use jobs::{erasure, gate, migration, purge, receipt, replay, room, task, turns};
pub use operator::{
    branding, hold, operator_job, operator_key, operator_notice, recall, recall_mark, recall_rule, recall_sample,
    replay_for_all, restrictions,
};
use receiving::{feed_page, poll, request, signs_of_more, source, vendors};
pub use receiving::{inbound, polling, refusals, sources, verifying, work};
pub use released::trim;
pub use requests::{access, checking, format, headers, secret, signing, tls, token};
pub use subscriptions::{
    address, amending, condition, confidential, editing, gap, matching, missing, pacing, subscription, url_rules,
    widening,
};
use subscriptions::{failure_clock, notice, trim_request};
use values::invalid::checked_text;
pub use values::invalid::{Invalid, InvalidField, without_value};
use values::{brand, name_or_fields, stored, template, unique_keys};
pub use values::{channels, document, ids, ksuid, layout, metadata, placing, signature, time};
