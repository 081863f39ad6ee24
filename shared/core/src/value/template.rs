//! Text with named slots, such as `t={timestamp},v1={signature}`.

use crate::value::invalid::Invalid;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Piece<'a> {
    Text(&'a str),
    Slot(&'a str),
}

#[derive(Clone, Copy)]
pub(crate) struct Template<'a>(pub &'a str);

impl<'a> Template<'a> {
    /// A slot is a word in braces. Any other brace is text.
    fn pieces(self) -> Vec<Piece<'a>> {
        let (mut pieces, mut done) = (Vec::new(), 0);
        for (open, _) in self.0.match_indices('{') {
            let is_word =
                |name: &&str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            if let Some(name) = self.0[open + 1..].split_once('}').map(|(name, _)| name).filter(is_word) {
                pieces.extend([Piece::Text(&self.0[done..open]), Piece::Slot(name)]);
                done = open + name.len() + 2;
            }
        }
        pieces.push(Piece::Text(&self.0[done..]));
        pieces.retain(|piece| *piece != Piece::Text(""));
        pieces
    }

    pub(crate) fn holds(self, slot: &str) -> bool {
        self.pieces().contains(&Piece::Slot(slot))
    }

    /// It must hold `needed` once, and may hold the `optional` slots.
    pub(crate) fn check(self, needed: &str, optional: &[&str]) -> Result<(), Invalid> {
        let pieces = self.pieces();
        Invalid::unless(self.0.len() <= 256, "may be at most 256 bytes")?;
        let count = pieces.iter().filter(|piece| **piece == Piece::Slot(needed)).count();
        Invalid::unless(count == 1, format!("must hold {{{needed}}} once"))?;
        let is_unknown =
            |piece: &&Piece<'_>| matches!(piece, Piece::Slot(name) if *name != needed && !optional.contains(name));
        match pieces.iter().find(is_unknown) {
            Some(Piece::Slot(name)) => {
                Err(Invalid(format!("cannot hold {{{name}}}; it may hold {{{}}}", optional.join("}, {"))))
            }
            _ => Ok(()),
        }
    }

    /// Whether [`read`](Self::read) can tell its slots apart.
    pub(crate) fn is_readable(self) -> bool {
        !self.pieces().windows(2).any(|pair| matches!(pair, [Piece::Slot(_), Piece::Slot(_)]))
    }

    /// Its parts in order, without copying any.
    pub(crate) fn fill<'v: 'a>(self, value_of: impl Fn(&str) -> &'v [u8]) -> Vec<&'a [u8]> {
        let part = |piece: Piece<'a>| match piece {
            Piece::Text(text) => text.as_bytes(),
            Piece::Slot(name) => value_of(name),
        };
        self.pieces().into_iter().map(part).collect()
    }

    /// Each slot's name with what `text` has there, or `None` if `text` has another form.
    /// Only the slot `greedy` may hold the text that follows it.
    pub(crate) fn read<'t>(self, mut text: &'t str, greedy: &str) -> Option<Vec<(&'a str, &'t str)>> {
        let (pieces, mut found) = (self.pieces(), Vec::new());
        for (index, piece) in pieces.iter().enumerate() {
            text = match (*piece, pieces.get(index + 1)) {
                (Piece::Text(fixed), _) => text.strip_prefix(fixed)?,
                (Piece::Slot(name), next) => {
                    let end = match next {
                        Some(Piece::Text(fixed)) if name == greedy => text.rfind(fixed)?,
                        Some(Piece::Text(fixed)) => text.find(fixed)?,
                        _ => text.len(),
                    };
                    found.push((name, &text[..end]));
                    &text[end..]
                }
            };
        }
        text.is_empty().then_some(found)
    }
}
