//! Reading `SUREHOOK_*` variables.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use surehook_core::subscription::url_rules::trim_pasted;
use surehook_core::value::invalid::Invalid;

/// Looks up a variable by name.
#[derive(Clone, Copy)]
pub struct Environment<'a>(pub &'a (dyn Fn(&str) -> Option<String> + Sync));

impl Environment<'_> {
    pub const PROCESS: Environment<'static> = Environment(&|name| std::env::var(name).ok());

    /// An empty variable counts as unset, which is how a template leaves one out.
    pub fn optional<T: FromStr<Err: Display>>(self, name: &str) -> Result<Option<T>, Invalid> {
        let text = (self.0)(name).filter(|text| !trim_pasted(text).is_empty());
        let parse =
            |text: String| trim_pasted(&text).parse().map_err(|error| Invalid(format!("{name} is {text:?}: {error}")));
        text.map(parse).transpose()
    }

    pub fn required<T: FromStr<Err: Display>>(self, name: &str) -> Result<T, Invalid> {
        self.optional(name)?.ok_or_else(|| Invalid(format!("{name} is not set; the template sets it")))
    }

    /// `default` is read as the variable would be. If it is empty too, the value is the type's default.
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

    pub(crate) fn number(self, name: &str, default: u32, allowed: RangeInclusive<u32>) -> Result<u32, Invalid> {
        let value = self.optional(name)?.unwrap_or(default);
        let rule = format!("{name} is {value}: must be at least {} and at most {}", allowed.start(), allowed.end());
        Invalid::unless(allowed.contains(&value), rule).map(|()| value)
    }
}
