//! Feature flags, which decide what event types a sign-in sees.

use crate::checked_text;
use crate::value::ids;
use crate::value::invalid::InvalidField;

const MAX_FLAGS: usize = 20;

checked_text!(
    /// A type that has some is shown only to the operator, and to a sign-in that has one of them.
    FeatureFlag, ids::is_second_name, crate::value::ids::SECOND_NAME_RULE
);

pub fn check_flags(flags: &[FeatureFlag]) -> Result<(), InvalidField> {
    let why = || InvalidField::new("featureFlags", format!("may list at most {MAX_FLAGS}"));
    (flags.len() <= MAX_FLAGS).then_some(()).ok_or_else(why)
}
