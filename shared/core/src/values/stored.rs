//! Reading stored records. Limits apply to input, never to what was stored: a limit may have been
//! another when it was written.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

/// A value that checks itself as input.
pub(crate) trait Unchecked {
    type Raw: DeserializeOwned;

    fn unchecked(raw: Self::Raw) -> Self;
}

impl<T: Unchecked> Unchecked for Option<T> {
    type Raw = Option<T::Raw>;

    fn unchecked(raw: Self::Raw) -> Self {
        raw.map(T::unchecked)
    }
}

impl<T: Unchecked> Unchecked for Vec<T> {
    type Raw = Vec<T::Raw>;

    fn unchecked(raw: Self::Raw) -> Self {
        raw.into_iter().map(T::unchecked).collect()
    }
}

/// For `deserialize_with`, on each such field of a stored record.
pub(crate) fn as_stored<'de, T: Unchecked, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    T::Raw::deserialize(from).map(T::unchecked)
}
