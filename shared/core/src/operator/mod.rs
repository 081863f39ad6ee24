//! The *operator* is the company that deploys Surehook and publishes events.
//!
//! It may have [keys](key) that allow less than the admin key, and a [`branding`] for pages and emails. It learns what
//! happens in its accounts through [notices](notice).

pub mod branding;
pub mod key;
pub mod notice;
