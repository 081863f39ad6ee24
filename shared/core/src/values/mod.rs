//! Ids, times and other small values that everything else is made of.

pub(crate) mod brand;
pub mod channels;
pub mod document;
pub mod ids;
pub(crate) mod invalid;
pub mod ksuid;
pub mod layout;
pub mod metadata;
pub(crate) mod name_or_fields;
pub mod placing;
pub mod signature;
pub(crate) mod stored;
pub(crate) mod template;
pub mod time;
pub(crate) mod unique_keys;
