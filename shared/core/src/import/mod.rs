//! Making accounts and subscriptions from the rows of a file, so that a repeat makes nothing twice.

pub mod plan;
pub mod row;
pub mod row_account;
pub mod row_record;
