//! The receiving side: verifying, polling, and the work message.

pub mod polling;
pub mod sources;
pub mod verifying;
pub mod work;
