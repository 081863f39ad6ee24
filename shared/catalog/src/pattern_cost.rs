//! What a schema's regular expression can cost.
//!
//! The regex engine builds a DFA in a cache as it searches. If every state fits the cache, each byte of the text costs
//! one look-up. Otherwise the engine steps, for each byte, through all the positions in the pattern at which a match
//! can stand at once. The number of those positions is the pattern's *width*.

use std::collections::{BTreeMap, BTreeSet};

use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};
use regex_syntax::hir::{Class, Hir, HirKind, Look};
use surehook_core::value::invalid::Invalid;

/// The size of the DFA cache of each pattern.
pub(crate) const PATTERN_CACHE_BYTES: usize = 64 * 1024;
/// The cost of one step of the engine, in checks. Without a DFA, each unit of width takes a step.
const CHECKS_PER_STEP: usize = 4;
/// How many steps may go into building all the DFAs of one event type. Each transition takes a step for each unit of
/// width.
const MAX_BUILD_STEPS: usize = 5_000_000;

/// Parses a JSON Schema pattern. Refuses look-arounds and back-references, which need backtracking.
pub(crate) fn parse(pattern: &str) -> Result<Hir, Invalid> {
    let parsed = jsonschema_regex::to_standard_regex(pattern).ok().and_then(|text| regex_syntax::parse(&text).ok());
    parsed.ok_or_else(|| {
        Invalid(format!("has the pattern {pattern}, which is malformed, or has a look-around or a back-reference"))
    })
}

/// Counts the character ranges in `pattern`, with its repetitions written out. The compiled pattern's memory grows with
/// this number.
pub(crate) fn ranges_in(pattern: &Hir) -> usize {
    expanded_length(pattern, |class| match class {
        Class::Unicode(class) => class.ranges().len(),
        Class::Bytes(class) => class.ranges().len(),
    })
}

/// Weighs the patterns in the schemas of one event type.
pub(crate) struct PatternWeigher {
    build_steps_left: usize,
    /// The weights that are already known, by pattern.
    weights: BTreeMap<String, usize>,
}

impl PatternWeigher {
    pub(crate) fn new() -> Self {
        Self { build_steps_left: MAX_BUILD_STEPS, weights: BTreeMap::new() }
    }

    /// A weigher for when the weight does not matter. It builds no DFA, and so overrates most patterns.
    pub(crate) fn rough() -> Self {
        Self { build_steps_left: 0, ..Self::new() }
    }

    /// The cost of matching `pattern` against one value, in checks.
    pub(crate) fn weigh(&mut self, pattern: &str, parsed: &Hir) -> usize {
        if let Some(checks) = self.weights.get(pattern) {
            return *checks;
        }

        let is_anchored = parsed.properties().look_set_prefix().contains(Look::Start);
        let width = width_of(parsed, is_anchored);
        // A pattern without `^` may be searched from its end.
        let directions: &[bool] = if is_anchored { &[false] } else { &[false, true] };
        let has_dfa = directions.iter().all(|is_reverse| self.build_dfa(parsed, *is_reverse, width).is_some());
        let checks = if has_dfa { CHECKS_PER_STEP } else { width.saturating_mul(CHECKS_PER_STEP) };
        self.weights.insert(pattern.to_owned(), checks);
        checks
    }

    /// Builds every state of the pattern's DFA. `None` if the states do not fit the cache, or take too many steps.
    fn build_dfa(&mut self, pattern: &Hir, is_reverse: bool, width: usize) -> Option<()> {
        self.build_steps_left = self.build_steps_left.checked_sub(width)?;
        let nfa_config = thompson::Config::new().reverse(is_reverse).which_captures(thompson::WhichCaptures::None);
        let nfa = thompson::Compiler::new().configure(nfa_config).build_from_hir(pattern).ok()?;
        let (match_kind, anchored) =
            if is_reverse { (MatchKind::All, Anchored::Yes) } else { (MatchKind::LeftmostFirst, Anchored::No) };
        // The engine keeps a little more in its cache than this search does.
        let config = DFA::config().cache_capacity(PATTERN_CACHE_BYTES * 7 / 8).minimum_cache_clear_count(Some(0));
        let dfa = DFA::builder().configure(config.match_kind(match_kind)).build_from_nfa(nfa).ok()?;

        let mut cache = dfa.create_cache();
        let first = dfa.start_state(&mut cache, &start::Config::new().anchored(anchored)).ok()?;
        let bytes: Vec<u8> = dfa.byte_classes().representatives(..).filter_map(|unit| unit.as_u8()).collect();
        let mut seen = BTreeSet::from([first]);
        let mut unexplored = vec![first];
        while let Some(state) = unexplored.pop() {
            self.build_steps_left = self.build_steps_left.checked_sub(width.saturating_mul(bytes.len()))?;
            for byte in &bytes {
                let next = dfa.next_state(&mut cache, state, *byte).ok()?;
                if seen.insert(next) {
                    unexplored.push(next);
                }
            }
        }
        Some(())
    }
}

/// An upper bound on the width of `pattern`. `starts_once` says that a match can enter `pattern` at only one place in
/// the text.
fn width_of(pattern: &Hir, mut starts_once: bool) -> usize {
    match pattern.kind() {
        HirKind::Look(_) => 0,
        HirKind::Literal(_) if starts_once => 1,
        HirKind::Repetition(repetition) if starts_once && has_fixed_length(&repetition.sub) => {
            width_of(&repetition.sub, true)
        }
        HirKind::Concat(parts) => parts.iter().fold(0, |width: usize, part| {
            let part_width = width_of(part, starts_once);
            starts_once &= has_fixed_length(part);
            width.saturating_add(part_width)
        }),
        HirKind::Capture(_) | HirKind::Alternation(_) => {
            pattern.kind().subs().iter().map(|part| width_of(part, starts_once)).fold(0, usize::saturating_add)
        }
        _ => expanded_length(pattern, |_| 1),
    }
}

/// Whether all matches of `pattern` are sure to have the same number of characters.
fn has_fixed_length(pattern: &Hir) -> bool {
    match pattern.kind() {
        HirKind::Alternation(_) => false,
        HirKind::Repetition(repetition) if repetition.max != Some(repetition.min) => false,
        kind => kind.subs().iter().all(has_fixed_length),
    }
}

/// The length of `pattern` with its repetitions written out. `class_length` says what one class counts for.
fn expanded_length(pattern: &Hir, class_length: fn(&Class) -> usize) -> usize {
    match pattern.kind() {
        HirKind::Literal(text) => text.0.len(),
        HirKind::Class(class) => class_length(class),
        HirKind::Repetition(repetition) => expanded_length(&repetition.sub, class_length)
            .saturating_mul(repetition.max.unwrap_or(repetition.min).max(1) as usize),
        kind => kind.subs().iter().map(|sub| expanded_length(sub, class_length)).fold(0, usize::saturating_add).max(1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checks(pattern: &str) -> usize {
        PatternWeigher::new().weigh(pattern, &parse(pattern).unwrap())
    }

    #[test]
    fn the_patterns_that_people_write_are_cheap_however_long() {
        for pattern in [
            "[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}",
            r"^\d{4}-\d{2}-\d{2}T\d{2}:\d{2}:\d{2}(\.\d{1,9})?(Z|[+-]\d{2}:\d{2})$",
            r"^[\w.+-]{1,64}@[a-z0-9.-]{1,255}$",
            "^.{1,1000}$",
            r"^\p{L}{1,15}$",
        ] {
            assert_eq!(checks(pattern), CHECKS_PER_STEP, "{pattern}");
        }
    }

    #[test]
    fn a_pattern_whose_states_outgrow_the_cache_in_either_direction_costs_its_width() {
        for pattern in ["[ab]*a[ab]{50}[cd]", "^[ab]{0,50}a[ab]{50}c", "[cd][ab]{50}a[ab]*$"] {
            assert!(checks(pattern) > 50 * CHECKS_PER_STEP, "{pattern}");
        }
    }
}
