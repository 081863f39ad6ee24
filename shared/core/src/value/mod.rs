//! Ids, times and other small values that everything else is made of.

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
pub mod stored;
mod template;
pub mod time;
pub(crate) mod unique_keys;
