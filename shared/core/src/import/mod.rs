//! Creating accounts and subscriptions from the rows of a file, so that a repeated import creates nothing twice.
//!
//! Here a [`row`] is one line of that file, and not a delivery. It describes a subscription, and in [`row_account`] its
//! account. The [`plan`] matches an account's rows with the subscriptions that exist. Each imported row leaves a
//! [`row_record`], which keeps a later import from bringing back a subscription that was deleted.

pub mod plan;
pub mod row;
pub mod row_account;
pub mod row_record;
