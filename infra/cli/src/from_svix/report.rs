//! What was copied, and what there is to say about the rest.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use crate::output::{Output, plain, print};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Kind {
    EventTypes,
    Applications,
    Endpoints,
}

pub(crate) enum Outcome {
    /// With what had to be left out.
    Created(Vec<String>),
    /// With the fields that are stored otherwise.
    Existing(Vec<String>),
    /// It is there already, and still lacks these.
    StillIncomplete(Vec<String>),
    /// It was copied earlier, and has been deleted here since.
    Deleted,
    Refused(String),
}

#[derive(Clone, Copy, Default, Serialize)]
struct Counts {
    created: u64,
    /// Of those created.
    incomplete: u64,
    existing: u64,
    /// Of those existing.
    differing: u64,
    refused: u64,
}

#[derive(Default)]
pub(crate) struct Report {
    counts: RefCell<BTreeMap<Kind, Counts>>,
    notes: RefCell<BTreeMap<(Kind, String), String>>,
}

impl Report {
    pub(crate) fn add(&self, kind: Kind, name: &str, outcome: Outcome) {
        let mut all = self.counts.borrow_mut();
        let counts = all.entry(kind).or_default();
        let note = match outcome {
            Outcome::Created(gaps) => {
                (counts.created, counts.incomplete) =
                    (counts.created + 1, counts.incomplete + u64::from(!gaps.is_empty()));
                (!gaps.is_empty()).then(|| gaps.join("; "))
            }
            Outcome::Existing(fields) => {
                (counts.existing, counts.differing) =
                    (counts.existing + 1, counts.differing + u64::from(!fields.is_empty()));
                (!fields.is_empty())
                    .then(|| format!("it is there already, and is left as it is; it differs in {}", fields.join(", ")))
            }
            Outcome::StillIncomplete(gaps) => {
                counts.existing += 1;
                Some(gaps.join("; "))
            }
            Outcome::Deleted => Some(STAYS_DELETED.to_owned()),
            Outcome::Refused(why) => {
                counts.refused += 1;
                Some(format!("not copied: {why}"))
            }
        };
        self.notes.borrow_mut().extend(note.map(|note| ((kind, name.to_owned()), note)));
    }

    pub(crate) fn print_notes(&self) {
        for ((kind, name), note) in self.notes.borrow().iter() {
            eprintln!("{} {}: {}", kind.word(), plain(name), plain(note));
        }
    }

    pub(crate) fn finish(&self, dry_run: bool, output: Output) -> Result<()> {
        let counts = self.counts.borrow();
        let all = [Kind::EventTypes, Kind::Applications, Kind::Endpoints]
            .map(|kind| (kind, counts.get(&kind).copied().unwrap_or_default()));
        eprintln!("never copied: messages, attempts, waiting retries, old secrets, tokens, OAuth and mTLS settings");
        let copied = if dry_run { "would be copied" } else { "copied" };
        let lines = all.map(|(kind, Counts { created, incomplete, existing, refused, .. })| {
            format!(
                "{}s: {created} {copied} ({incomplete} in part), {existing} there already, {refused} refused",
                kind.word()
            )
        });
        let mut item = json!(BTreeMap::from(all));
        item["dryRun"] = dry_run.into();
        if output.json { output.record(&item) } else { print(lines.join("\n")) }?;
        ensure!(
            all.iter().all(|(_, counts)| counts.refused == 0),
            "some were not copied; mend what is named above, and run it again"
        );
        Ok(())
    }
}

impl Kind {
    fn word(self) -> &'static str {
        match self {
            Self::EventTypes => "event type",
            Self::Applications => "application",
            Self::Endpoints => "endpoint",
        }
    }
}

/// Each of `fields` says whether it is the same on both sides.
pub(crate) fn differing<'a>(fields: impl IntoIterator<Item = (&'a str, bool)>) -> Outcome {
    Outcome::Existing(fields.into_iter().filter(|(_, is_same)| !is_same).map(|(name, _)| name.to_owned()).collect())
}

pub(crate) const STAYS_DELETED: &str =
    "it was deleted after an earlier import, and stays so; --restore-deleted makes it again";
