//! What all pages share: signing in, forms, the frame around a page, and common pieces of markup.
//!
//! - A *link* is a sign-in URL with a token. A *session* is one request that has been signed in by a link.
//! - A *path* is relative to the session's pages, such as `/deliveries`. An *address* has the link and the time zone
//!   before the path.
//! - A *refusal* is an error in the pages' own words. *Mistakes* are the refusals that are collected from one form.
//!
//! `sign_in` builds the session, `once` deduplicates forms, the handler returns a `page`, and `frame` renders that as a
//! whole document.

pub(crate) mod assets;
pub(crate) mod fields;
pub(crate) mod form;
mod frame;
pub(crate) mod once;
pub(crate) mod page;
mod palette;
pub(crate) mod parts;
pub(crate) mod paths;
pub(crate) mod refusal;
pub(crate) mod session;
pub(crate) mod sign_in;
pub(crate) mod zone;
