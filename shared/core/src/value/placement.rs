//! What the tail of a seq says about where its items are stored. An id alone then leads to its item.
//!
//! | bits | |
//! |---|---|
//! | 8 | `MARK`. Format 1 drew its tails from below half their range, so none of those has it |
//! | 48 | a count, which keeps the order within a millisecond |
//! | 3 | `SHARDED`, `PAGED`, and one that is free |
//! | 5 | its index in its page |

use crate::value::ids::Seq;
use crate::value::time::Time;

/// The highest that still leaves room for what an attempt's id adds to a tail.
const MARK: u64 = 0xbf;
const SHARDED: u64 = 0x80;
const PAGED: u64 = 0x40;
const INDEX: u64 = 0x1f;

/// How many shards a spread log or feed has besides shard 0. Stored ids depend on it.
pub const SHARDS: u8 = 8;
/// The most events that share an item of the feed.
pub const BLOCK_EVENTS: usize = 25;

impl Seq {
    /// One in shard 0, and in no page.
    pub fn counted(time: Time, count: u64) -> Self {
        Self::new(time, MARK << 56 | count << 16 >> 8)
    }

    pub fn sharded(&self) -> Self {
        Self::new(self.time(), self.tail() | SHARDED)
    }

    /// No other seq lies between those of one page.
    pub fn in_block(&self, index: u8) -> Self {
        Self::new(self.time(), self.tail() & !INDEX | PAGED | u64::from(index) & INDEX)
    }

    /// The first place of its page, if it is in one.
    pub fn block(&self) -> Option<Self> {
        self.has(PAGED).then(|| self.in_block(0))
    }

    pub(crate) fn index_in_block(&self) -> u8 {
        (self.tail() & INDEX) as u8
    }

    pub fn is_sharded(&self) -> bool {
        self.has(SHARDED)
    }

    /// The seqs of a page take the shards in turn.
    pub fn shard(&self) -> u8 {
        let turn = ((self.tail() >> 8) as u8).wrapping_add(self.index_in_block());
        if self.is_sharded() { 1 + turn % SHARDS } else { 0 }
    }

    fn has(&self, flag: u64) -> bool {
        self.tail() >> 56 == MARK && self.tail() & flag != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn a_seq_of_format_1_is_in_shard_0_and_in_no_page_whatever_its_last_bits() {
        let old = Seq::new(at(0), u64::MAX >> 1);
        assert_eq!((old.shard(), old.block()), (0, None));
    }

    #[test]
    fn the_count_orders_seqs_whatever_their_flags_and_never_reaches_the_mark() {
        let [first, second] = [7, 8].map(|count| Seq::counted(at(0), count));
        assert!(first.sharded().in_block(24) < second);
        assert_eq!(Seq::counted(at(0), u64::MAX).sharded().shard(), SHARDS);
    }

    #[test]
    fn a_page_takes_the_shards_in_turn() {
        let seqs = (0..8).map(|index| Seq::counted(at(0), 6).sharded().in_block(index));
        assert!(seqs.clone().map(|seq| seq.shard()).eq([7, 8, 1, 2, 3, 4, 5, 6]));
        assert!(seqs.clone().all(|seq| seq.block() == seqs.clone().next()));
    }
}
