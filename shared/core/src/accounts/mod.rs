//! Accounts, and the policies that rule them.

pub mod account;
pub mod policy;
pub mod portal;
pub mod retention;
pub mod spread;
