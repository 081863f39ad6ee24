//! Notices: messages to the operator, or to an account, about something that happened.
//!
//! A notice for the operator is put into the *outbox* of the item that it is about, so that one write stores both the
//! change and its notice ([`outbox`]). The sweeper later *flushes* the outbox: it publishes each notice as an event of
//! the operator's *notice account*, and then clears the outbox ([`flush`]).
//!
//! An account is notified when the server turns one of its subscriptions off ([`disabled`]). [`letter`] has the text of
//! that email.

pub(crate) mod disabled;
pub(crate) mod flush;
mod letter;
mod mail;
pub(crate) mod outbox;
pub(crate) mod warning;
