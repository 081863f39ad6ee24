//! Ids, times and other small values that everything else is made of.
//!
//! Most of these types validate themselves when they are parsed from input, and refuse it with an [`invalid::Invalid`].
//! Values that are read from the table skip those checks: see [`stored`].

pub mod brand;
pub mod channels;
pub mod document;
pub mod ids;
pub mod invalid;
pub mod ksuid;
pub mod layout;
pub mod metadata;
pub(crate) mod name_or_fields;
pub mod placement;
pub mod signature;
pub mod sizes;
pub mod stored;
pub(crate) mod template;
pub mod time;
pub mod trace;
pub(crate) mod unique_keys;
