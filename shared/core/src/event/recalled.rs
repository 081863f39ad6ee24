//! What a recall, an erasure or an expunge does to an event.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::event::Event;
use crate::value::ids::Tag;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecallState {
    /// Who recalled or erased it last. That one counts it, however often its slice is done.
    pub by: String,
    pub erased: bool,
    /// Whether only its content is gone. It is then still listed by Svix's API, under its channels.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expunged: bool,
    /// Of the erased data: enough to tell a repeat of its publish from other data, and too little to tell the data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data_check: Option<String>,
    /// The lists that it is still in, although it has lost its tags. An expunged event with channels stays in them,
    /// so that an erasure by tag finds it. An erased one stays in each until its entry there is gone, and in that of
    /// its job's tag until it has been counted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tag_digests: Vec<String>,
}

impl Event {
    pub fn is_recalled(&self) -> bool {
        self.recall.is_some()
    }

    pub fn is_erased(&self) -> bool {
        self.recall.as_ref().is_some_and(|mark| mark.erased)
    }

    pub fn is_expunged(&self) -> bool {
        self.recall.as_ref().is_some_and(|mark| mark.expunged)
    }

    pub fn was_recalled_by(&self, by: &str) -> bool {
        self.recall.as_ref().is_some_and(|mark| mark.by == by)
    }

    /// It does nothing if as much has been done already.
    pub fn recall(&mut self, by: &str, erase: bool) {
        if !self.is_recalled() || (erase && !self.is_erased()) || self.is_expunged() {
            self.mark(by, erase || self.is_erased(), false);
        }
        if self.is_erased() {
            self.channels = Default::default();
        }
        if let Some(mark) = self.recall.as_mut().filter(|_| erase) {
            mark.tag_digests.clear();
        }
    }

    /// Erases it, and leaves it listed unless it had been recalled.
    pub fn expunge(&mut self, by: &str) {
        match (self.is_erased(), self.is_recalled()) {
            // An earlier try may have died before it took the event out of its lists.
            (true, _) if self.is_expunged() && self.channels.is_empty() => {
                self.recall.iter_mut().for_each(|mark| mark.tag_digests.clear());
            }
            (true, _) => {}
            (false, true) => self.recall(by, true),
            (false, false) => self.mark(by, true, true),
        }
    }

    /// Whether the data that was erased from this event was `compressed`. False if that is not known.
    pub fn had_data(&self, compressed: &[u8]) -> bool {
        self.recall.as_ref().is_some_and(|mark| mark.data_check == Some(self.check_of(compressed)))
    }

    /// The digests of the tags in whose lists it stands.
    pub(crate) fn tag_lists(&self) -> Vec<String> {
        let kept = self.recall.iter().flat_map(|mark| mark.tag_digests.clone());
        self.tags.iter().map(Tag::digest).chain(kept).collect()
    }

    /// Erases it, and leaves it in the list with this digest if it is in that.
    pub fn erase_but_for_list(&mut self, by: &str, digest: &str) {
        let kept = self.tag_lists().into_iter().find(|list| list == digest);
        self.recall(by, true);
        self.recall.iter_mut().for_each(|mark| mark.tag_digests.extend(kept.clone()));
    }

    /// Applies `erase`, but it stays for now in the lists that this would take it out of. Returns their digests.
    pub fn staying_in_lists(&mut self, erase: impl FnOnce(&mut Self)) -> Vec<String> {
        let mut to_leave = self.tag_lists();
        erase(self);
        let kept = self.tag_lists();
        to_leave.retain(|list| !kept.contains(list));
        self.recall.iter_mut().for_each(|mark| mark.tag_digests.extend(to_leave.clone()));
        to_leave
    }

    pub fn leave_list(&mut self, digest: &str) {
        self.recall.iter_mut().for_each(|mark| mark.tag_digests.retain(|list| list != digest));
    }

    fn mark(&mut self, by: &str, erased: bool, expunged: bool) {
        let tag_digests = if erased && !self.channels.is_empty() { self.tag_lists() } else { Vec::new() };
        let mut data_check = self.recall.take().and_then(|mark| mark.data_check);
        if erased && !self.data.is_empty() {
            data_check = Some(self.check_of(&self.data));
        }
        if erased {
            self.remove_data();
            self.tags.clear();
        }
        self.recall = Some(RecallState { by: by.to_owned(), erased, expunged, data_check, tag_digests });
    }

    fn check_of(&self, data: &[u8]) -> String {
        hex::encode(&Sha256::new().chain_update(self.seq.as_str()).chain_update(data).finalize()[..3])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;
    use crate::value::ids::Seq;

    #[test]
    fn an_event_counts_for_whoever_last_changed_it() {
        let mut event = event(Seq::first_at(at(0)));
        for (by, erase, counts) in [("a", false, true), ("b", false, false), ("c", true, true), ("d", false, false)] {
            event.recall(by, erase);
            assert_eq!(event.was_recalled_by(by), counts, "{by}");
        }
        assert!(event.is_erased());
    }

    #[test]
    fn an_erased_event_still_tells_its_own_data_from_other_data() {
        let mut event = Event { data: b"wrong".to_vec(), ..event(Seq::first_at(at(0))) };
        event.expunge("a");
        event.recall("b", true);
        assert_eq!((event.data.len(), event.had_data(b"wrong"), event.had_data(b"right")), (0, true, false));
    }
}
