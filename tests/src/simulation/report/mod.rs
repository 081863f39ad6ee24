//! What a run leaves behind: a hash of all its calls and answers, and on request a timeline.

pub(super) mod describe;
pub(super) mod digest;
pub(super) mod journal;
pub(super) mod timeline;
