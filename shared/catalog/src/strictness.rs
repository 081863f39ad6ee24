//! What is refused for not being in the catalog.

use std::str::FromStr;

use surehook_core::subscription::matching::TypePattern;
use surehook_core::value::ids::EventType;
use surehook_core::value::invalid::Invalid;

use crate::definition::{Summary, Viewer};

/// The types that Surehook publishes itself. They can be subscribed to without being registered.
const BUILT_IN_TYPES: [&str; 9] = [
    "delivery.failed",
    "job.finished",
    "ping",
    "webhook.created",
    "webhook.deleted",
    "webhook.disabled",
    "webhook.failing",
    "webhook.recovered",
    "webhook.updated",
];

/// How much of the catalog is enforced.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Strictness {
    /// Any type may be published or subscribed to.
    #[default]
    Open,
    /// A type must be registered, to be published or subscribed to.
    Known,
    /// A type must be registered, and an event's data must fit the type's schema.
    Valid,
}

impl FromStr for Strictness {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text {
            "open" => Ok(Self::Open),
            "known" => Ok(Self::Known),
            "valid" => Ok(Self::Valid),
            _ => Err(Invalid::new("must be open, known or valid")),
        }
    }
}

/// The registered types that one viewer sees, including the archived ones.
pub struct RegisteredTypes(Vec<Summary>);

impl RegisteredTypes {
    pub fn new(mut summaries: Vec<Summary>, viewer: &Viewer) -> Self {
        summaries.retain(|summary| viewer.sees(&summary.feature_flags));
        Self(summaries)
    }

    /// The names of the types that are not archived.
    fn live(&self) -> impl Iterator<Item = &EventType> {
        self.0.iter().filter(|summary| !summary.archived).map(|summary| &summary.name)
    }

    /// Fails unless `pattern` matches a live or built-in type. A prefix passes if any such type starts with it.
    pub fn check_pattern(&self, pattern: &TypePattern) -> Result<(), Invalid> {
        let is_built_in = || BUILT_IN_TYPES.iter().flat_map(|name| name.parse()).any(|kind| pattern.matches(&kind));
        let passes = self.live().any(|kind| pattern.matches(kind)) || is_built_in();
        if passes { Ok(()) } else { Err(self.refusal(pattern.as_str())) }
    }

    /// The error for a `name` that is not a live type. It says that the type is archived, or suggests the nearest name.
    pub fn refusal(&self, name: &str) -> Invalid {
        if self.0.iter().any(|summary| summary.name.as_str() == name) {
            return Invalid(format!("the event type {name} is archived"));
        }
        let lower = name.to_lowercase();
        let nearest = self.live().min_by_key(|known| strsim::osa_distance(&lower, &known.as_str().to_lowercase()));
        let hint = nearest.map_or("none is registered yet".into(), |known| format!("the nearest is {known}"));
        Invalid(format!("{name} is no registered event type; {hint}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(pattern: &str) -> Result<(), String> {
        let summary = |(name, archived, flag): (&str, bool, &str)| Summary {
            name: name.parse().unwrap(),
            archived,
            feature_flags: flag.parse().into_iter().collect(),
            bytes: 0,
        };
        let summaries =
            [("invoice.paid", false, ""), ("order.paid", false, ""), ("old", true, ""), ("beta.one", false, "beta")];
        let registered = RegisteredTypes::new(summaries.map(summary).into(), &Viewer::Account(Vec::new()));
        registered.check_pattern(&pattern.parse().unwrap()).map_err(|why| why.0)
    }

    #[test]
    fn a_pattern_passes_if_it_takes_in_a_live_or_built_in_type() {
        for pattern in ["*", "invoice.paid", "invoice.*", "webhook.disabled"] {
            assert_eq!(check(pattern), Ok(()));
        }
        assert!(check("old").unwrap_err().ends_with("is archived"));
    }

    #[test]
    fn a_refusal_names_the_nearest_type_that_the_viewer_sees() {
        assert!(check("Invoice.payed").unwrap_err().ends_with("the nearest is invoice.paid"));
        assert!(check("ordre.*").unwrap_err().ends_with("the nearest is order.paid"));
        assert!(!check("beta.on").unwrap_err().contains("beta.one") && check("beta.one").is_err());
    }
}
