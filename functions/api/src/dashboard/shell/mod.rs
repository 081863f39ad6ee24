//! What all pages share: signing in, forms, the frame around a page, and how things are shown.

pub mod assets;
pub mod fields;
pub mod form;
pub mod frame;
pub mod once;
pub mod page;
pub mod palette;
pub mod parts;
pub mod refusal;
pub mod session;
pub mod site;
pub mod zone;
