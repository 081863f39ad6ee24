//! A seq in the form of Svix's ids, which are KSUIDs: 27 digits of base 62 that sort by time, also among the ids that
//! Svix made.
//!
//! The digits encode 20 bytes: 4 of seconds, 2 of milliseconds, the 8 of the seq's tail, and 6 spare bytes.

use std::fmt::Debug;
use std::str::FromStr;

use num_bigint::BigUint;

use crate::value::ids::Seq;
use crate::value::time::Time;

const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const LENGTH: usize = 27;
/// The Unix time from which a KSUID counts its seconds, in 32 bits.
const START_UNIX_SECONDS: u64 = 1_400_000_000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ksuid {
    pub seq: Seq,
    /// The last 6 of the 20 bytes, which the seq does not need. An attempt's id keeps its own data there.
    pub spare: [u8; 6],
}

impl Ksuid {
    /// An id of the type `Id`, made of `prefix` and the digits of `seq`. Panics if `Id` does not accept such text.
    pub fn id<Id: FromStr<Err: Debug>>(prefix: &str, seq: &Seq) -> Id {
        Self { seq: seq.clone(), spare: [0; 6] }.encode(prefix).parse().expect("letters and digits are an id")
    }

    /// The KSUID as text, after `prefix`.
    pub(crate) fn encode(&self, prefix: &str) -> String {
        let time = self.seq.time();
        let seconds = u32::try_from(time.unix_seconds().saturating_sub(START_UNIX_SECONDS)).unwrap_or(u32::MAX);
        let millis = (time.millis() % 1000) as u16;
        let bytes = [&seconds.to_be_bytes()[..], &millis.to_be_bytes(), &self.seq.tail().to_be_bytes(), &self.spare];

        let digits = BigUint::from_bytes_be(&bytes.concat()).to_radix_be(62);
        let digits: String = digits.into_iter().map(|digit| char::from(DIGITS[usize::from(digit)])).collect();
        format!("{prefix}{digits:0>LENGTH$}")
    }

    /// Parses `text`, which must be `prefix` and a KSUID.
    pub fn parse(prefix: &str, text: &str) -> Option<Self> {
        let digits = text.strip_prefix(prefix).filter(|digits| digits.len() == LENGTH)?.bytes();
        let digits: Vec<u8> =
            digits.map(|digit| Some(DIGITS.binary_search(&digit).ok()? as u8)).collect::<Option<_>>()?;
        let number = BigUint::from_radix_be(&digits, 62)?;

        let seconds = u32::try_from(&number >> 128).ok()?;
        let rest = u128::try_from(number & BigUint::from(u128::MAX)).ok()?;
        let millis = (rest >> 112) as u64 % 1000;
        let tail = (rest >> 48) as u64;
        let spare = *rest.to_be_bytes().last_chunk()?;

        let time = Time::from_millis((START_UNIX_SECONDS + u64::from(seconds)) * 1000 + millis);
        Some(Self { seq: Seq::new(time, tail), spare })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn ids_are_read_back_and_sort_as_their_seqs_do() {
        let one = || (START_UNIX_SECONDS * 1000..4_000_000_000_000, any::<u64>(), any::<[u8; 6]>());
        let ksuid = |(millis, tail, spare)| Ksuid { seq: Seq::new(Time::from_millis(millis), tail), spare };
        let checked = TestRunner::deterministic().run(&(one(), one()), |(a, b)| {
            let (a, b) = (ksuid(a), ksuid(b));
            prop_assert_eq!(a.encode("x_").cmp(&b.encode("x_")), a.cmp(&b));
            prop_assert_eq!(Ksuid::parse("x_", &a.encode("x_")), Some(a));
            Ok(())
        });
        checked.unwrap();
    }

    #[test]
    fn only_27_digits_that_fit_20_bytes_are_an_id() {
        assert_eq!(Ksuid::parse("", &"0".repeat(27)).unwrap().seq.time().unix_seconds(), START_UNIX_SECONDS);
        for text in ["0".repeat(26), "z".repeat(27), "-".repeat(27)] {
            assert_eq!(Ksuid::parse("", &text), None);
        }
    }
}
