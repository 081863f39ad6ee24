//! Quotes a feed's answer in an error, which is stored and logged.

use secrecy::ExposeSecret;

use crate::inbound::poll::Poll;
use crate::render::access::masking::Mask;

/// How much of an answer is looked at. A reason comes early.
const READ_BYTES: usize = 16 * 1024;
const QUOTED_CHARACTERS: usize = 500;
/// A shorter value in the query is a setting such as `limit=100`, which the reason may well be about.
const SHORTEST_SECRET: usize = 8;

fn without_tags(markup: &str) -> String {
    markup.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect::<Vec<_>>().join(" ")
}

impl Poll {
    /// The start of `body` as one line, without the credentials that the request had.
    pub fn quote(&self, body: &[u8]) -> String {
        let start = String::from_utf8_lossy(&body[..body.len().min(READ_BYTES)]);
        let text = if start.trim_start().starts_with('<') { without_tags(&start) } else { start.into_owned() };
        let text = self.mask().text(&text);
        let words: Vec<&str> =
            text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
        words.join(" ").chars().take(QUOTED_CHARACTERS).collect()
    }

    fn mask(&self) -> Mask {
        let in_query = self.url.query_pairs().into_owned().filter(|(_, value)| value.len() >= SHORTEST_SECRET);
        let token = self.token.as_ref().map(|token| token.expose_secret().trim());
        let bare = token.into_iter().chain(self.url.password()).map(|value| ("authorization".into(), value.into()));
        Mask::of_headers(self.headers.pairs().chain(in_query).chain(bare))
    }
}
