//! What all pages share: signing in, forms, the frame around a page, and how things are shown.

pub(crate) mod assets;
pub(crate) mod fields;
pub(crate) mod form;
mod frame;
pub(crate) mod once;
pub(crate) mod page;
mod palette;
pub(crate) mod parts;
pub(crate) mod refusal;
pub(crate) mod session;
pub(crate) mod sign_in;
mod zone;
