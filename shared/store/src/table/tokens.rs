//! The OAuth2 token that a subscription's senders share.
