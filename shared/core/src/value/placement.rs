//! How the 64-bit tail of a seq says where its items are stored, so that an id alone leads to its item.
//!
//! | bits, highest first | meaning |
//! |---|---|
//! | 8 | `LAYOUT_TAG`. Format 1 drew its tails from below half their range, so none of them has this tag |
//! | 48 | a count, which keeps the order within a millisecond |
//! | 3 | `SHARDED`, `IN_BLOCK`, and one that is free |
//! | 5 | the seq's index in its block |

use crate::value::ids::Seq;
use crate::value::time::Time;

/// The top byte of every tail that has this layout. An attempt's id adds up to 2^62 to its row's tail, to tell
/// subscriptions apart. This is the highest tag with which that sum cannot overflow.
const LAYOUT_TAG: u64 = 0xbf;
const TAG_SHIFT: u32 = 56;
const COUNT_MASK: u64 = (1 << 48) - 1;
const COUNT_SHIFT: u32 = 8;
/// The flag of a seq whose items are stored in a shard other than 0.
const SHARDED: u64 = 0x80;
/// The flag of a seq whose feed entry is part of a block.
const IN_BLOCK: u64 = 0x40;
const INDEX_MASK: u64 = 0x1f;

/// How many shards a sharded log or feed has besides shard 0. Stored ids depend on this number.
pub const SHARDS: u8 = 8;
/// The most events in one block of the feed.
pub const BLOCK_EVENTS: usize = 25;

impl Seq {
    /// A seq in shard 0 and in no block. The low 48 bits of `count` order it within its millisecond.
    pub fn counted(time: Time, count: u64) -> Self {
        Self::new(time, (LAYOUT_TAG << TAG_SHIFT) | ((count & COUNT_MASK) << COUNT_SHIFT))
    }

    /// This seq, flagged as sharded.
    pub fn sharded(&self) -> Self {
        Self::new(self.time(), self.tail() | SHARDED)
    }

    /// The seq at `index` in this seq's block. No other seq sorts between the seqs of one block.
    pub fn in_block(&self, index: u8) -> Self {
        Self::new(self.time(), (self.tail() & !INDEX_MASK) | IN_BLOCK | (u64::from(index) & INDEX_MASK))
    }

    /// The first seq of this seq's block, if it is in a block.
    pub fn block(&self) -> Option<Self> {
        self.has_flag(IN_BLOCK).then(|| self.in_block(0))
    }

    pub(crate) fn index_in_block(&self) -> u8 {
        (self.tail() & INDEX_MASK) as u8
    }

    pub fn is_sharded(&self) -> bool {
        self.has_flag(SHARDED)
    }

    /// The shard that stores this seq's items. Consecutive seqs of a sharded block go to consecutive shards.
    pub fn shard(&self) -> u8 {
        if !self.is_sharded() {
            return 0;
        }
        let count_low_byte = (self.tail() >> COUNT_SHIFT) as u8;
        1 + count_low_byte.wrapping_add(self.index_in_block()) % SHARDS
    }

    fn has_flag(&self, flag: u64) -> bool {
        self.tail() >> TAG_SHIFT == LAYOUT_TAG && self.tail() & flag != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn a_seq_of_format_1_is_in_shard_0_and_in_no_block_whatever_its_last_bits() {
        let old = Seq::new(at(0), u64::MAX >> 1);
        assert_eq!((old.shard(), old.block()), (0, None));
    }

    #[test]
    fn the_count_orders_seqs_whatever_their_flags_and_never_reaches_the_tag() {
        let [first, second] = [7, 8].map(|count| Seq::counted(at(0), count));
        assert!(first.sharded().in_block(24) < second);
        assert_eq!(Seq::counted(at(0), u64::MAX).sharded().shard(), SHARDS);
    }

    #[test]
    fn a_block_takes_the_shards_in_turn() {
        let seqs = (0..8).map(|index| Seq::counted(at(0), 6).sharded().in_block(index));
        assert!(seqs.clone().map(|seq| seq.shard()).eq([7, 8, 1, 2, 3, 4, 5, 6]));
        assert!(seqs.clone().all(|seq| seq.block() == seqs.clone().next()));
    }
}
