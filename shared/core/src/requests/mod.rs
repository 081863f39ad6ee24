//! What an attempt looks like to its endpoint: its body, its signatures and its credentials.

pub mod access;
pub mod checking;
pub mod format;
pub mod headers;
pub mod payload;
pub mod secret;
pub mod signing;
pub mod tls;
pub mod token;
