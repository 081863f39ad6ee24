//! Feature flags, which decide what event types a sign-in sees.

use crate::checked_text;
use crate::value::ids;
use crate::value::invalid::InvalidField;

const MAX_FLAGS: usize = 20;

checked_text!(
    /// An event type that has feature flags is shown only to the operator, and to a sign-in with one of those flags.
    FeatureFlag, ids::is_second_name, crate::value::ids::SECOND_NAME_RULE
);

pub fn check_flags(flags: &[FeatureFlag]) -> Result<(), InvalidField> {
    if flags.len() > MAX_FLAGS {
        return Err(InvalidField::new("featureFlags", format!("may list at most {MAX_FLAGS}")));
    }
    Ok(())
}
