//! Reading `SUREHOOK_*` variables.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use surehook_core::subscription::url_rules::trim_pasted;
use surehook_core::value::invalid::Invalid;

/// A source of environment variables: a function that looks up a variable by name.
#[derive(Clone, Copy)]
pub struct Environment<'a>(pub &'a (dyn Fn(&str) -> Option<String> + Sync));

impl Environment<'_> {
    /// The variables of this process.
    pub const PROCESS: Environment<'static> = Environment(&|name| std::env::var(name).ok());

    /// Parses the variable `name`, or returns `None` if it is unset.
    ///
    /// An empty variable counts as unset, because that is how a template leaves a variable out.
    pub fn optional<T: FromStr<Err: Display>>(self, name: &str) -> Result<Option<T>, Invalid> {
        let Some(text) = (self.0)(name) else { return Ok(None) };
        let trimmed = trim_pasted(&text);
        if trimmed.is_empty() {
            return Ok(None);
        }
        trimmed.parse().map(Some).map_err(|error| Invalid(format!("{name} is {text:?}: {error}")))
    }

    /// Parses the variable `name`, and fails if it is unset.
    pub fn required<T: FromStr<Err: Display>>(self, name: &str) -> Result<T, Invalid> {
        self.optional(name)?.ok_or_else(|| Invalid(format!("{name} is not set; the template sets it")))
    }

    /// Parses the variable `name`, or else the text `default`. If both are empty, returns the type's default.
    pub(crate) fn or_default<T: FromStr<Err: Display> + Default>(
        self,
        name: &str,
        default: &str,
    ) -> Result<T, Invalid> {
        match self.optional(name)? {
            Some(value) => Ok(value),
            None => Ok(Environment(&|_| Some(default.to_owned())).optional(name)?.unwrap_or_default()),
        }
    }

    /// Returns the number in the variable `name`, or `default` if it is unset. Fails if the number is outside
    /// `allowed`.
    pub(crate) fn number(self, name: &str, default: u32, allowed: RangeInclusive<u32>) -> Result<u32, Invalid> {
        let value = self.optional(name)?.unwrap_or(default);
        let rule = format!("{name} is {value}: must be at least {} and at most {}", allowed.start(), allowed.end());
        Invalid::unless(allowed.contains(&value), rule).map(|()| value)
    }
}
