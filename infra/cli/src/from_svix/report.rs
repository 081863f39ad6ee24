//! Counts what was copied from Svix, and keeps a note on all that was not copied in full.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;

use crate::output::{Output, print, printable};

pub(crate) const STAYS_DELETED: &str =
    "it was deleted after an earlier import, and stays so; --restore-deleted makes it again";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ItemKind {
    EventTypes,
    Applications,
    Endpoints,
}

/// What became of one event type, application or endpoint.
pub(crate) enum CopyOutcome {
    /// Copied, except for these omissions.
    Created(Vec<String>),
    /// Already in Surehook, with other values in these fields.
    Existing(Vec<String>),
    /// Already in Surehook, and still with these omissions.
    StillIncomplete(Vec<String>),
    /// Copied by an earlier import, and deleted from Surehook since.
    Deleted,
    /// Not copied, for this reason.
    Refused(String),
}

#[derive(Clone, Copy, Default, Serialize)]
struct CopyCounts {
    created: u64,
    /// How many of the created have omissions.
    incomplete: u64,
    existing: u64,
    /// How many of the existing differ from what Svix has.
    differing: u64,
    refused: u64,
}

#[derive(Default)]
pub(crate) struct CopyReport {
    counts: RefCell<BTreeMap<ItemKind, CopyCounts>>,
    /// The note on each item that needs one, by the item's kind and name.
    notes: RefCell<BTreeMap<(ItemKind, String), String>>,
}

impl CopyReport {
    pub(crate) fn add(&self, kind: ItemKind, name: &str, outcome: CopyOutcome) {
        let mut by_kind = self.counts.borrow_mut();
        let counts = by_kind.entry(kind).or_default();
        let note = match outcome {
            CopyOutcome::Created(omissions) => {
                counts.created += 1;
                counts.incomplete += u64::from(!omissions.is_empty());
                (!omissions.is_empty()).then(|| omissions.join("; "))
            }
            CopyOutcome::Existing(fields) => {
                counts.existing += 1;
                counts.differing += u64::from(!fields.is_empty());
                (!fields.is_empty())
                    .then(|| format!("it is there already, and is left as it is; it differs in {}", fields.join(", ")))
            }
            CopyOutcome::StillIncomplete(omissions) => {
                counts.existing += 1;
                Some(omissions.join("; "))
            }
            CopyOutcome::Deleted => Some(STAYS_DELETED.to_owned()),
            CopyOutcome::Refused(why) => {
                counts.refused += 1;
                Some(format!("not copied: {why}"))
            }
        };
        if let Some(note) = note {
            self.notes.borrow_mut().insert((kind, name.to_owned()), note);
        }
    }

    pub(crate) fn print_notes(&self) {
        for ((kind, name), note) in self.notes.borrow().iter() {
            eprintln!("{} {}: {}", kind.noun(), printable(name), printable(note));
        }
    }

    /// Prints the totals, and fails if anything was refused.
    pub(crate) fn finish(&self, dry_run: bool, output: Output) -> Result<()> {
        let counts = self.counts.borrow();
        let by_kind = [ItemKind::EventTypes, ItemKind::Applications, ItemKind::Endpoints]
            .map(|kind| (kind, counts.get(&kind).copied().unwrap_or_default()));

        eprintln!("never copied: messages, attempts, waiting retries, old secrets, tokens, OAuth and mTLS settings");
        let copied = if dry_run { "would be copied" } else { "copied" };
        let lines = by_kind.map(|(kind, CopyCounts { created, incomplete, existing, refused, .. })| {
            format!(
                "{}s: {created} {copied} ({incomplete} in part), {existing} there already, {refused} refused",
                kind.noun()
            )
        });
        let mut item = json!(BTreeMap::from(by_kind));
        item["dryRun"] = dry_run.into();
        if output.json {
            output.record(&item)?;
        } else {
            print(lines.join("\n"))?;
        }

        ensure!(
            by_kind.iter().all(|(_, counts)| counts.refused == 0),
            "some were not copied; mend what is named above, and run it again"
        );
        Ok(())
    }
}

impl ItemKind {
    fn noun(self) -> &'static str {
        match self {
            Self::EventTypes => "event type",
            Self::Applications => "application",
            Self::Endpoints => "endpoint",
        }
    }
}

/// The outcome for an item that exists already. `fields` gives each field's name, and whether it is the same in Svix
/// and in Surehook.
pub(crate) fn compare_existing<'a>(fields: impl IntoIterator<Item = (&'a str, bool)>) -> CopyOutcome {
    CopyOutcome::Existing(fields.into_iter().filter(|(_, is_same)| !is_same).map(|(name, _)| name.to_owned()).collect())
}
