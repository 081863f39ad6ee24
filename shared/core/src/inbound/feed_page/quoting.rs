//! Quotes a feed's answer in an error, which is stored and logged.

use secrecy::ExposeSecret;

use crate::inbound::poll::Poll;
use crate::render::access::masking::Mask;

/// How much of an answer is looked at. The reason for an error comes near the start.
const MAX_READ_BYTES: usize = 16 * 1024;
const MAX_QUOTED_CHARS: usize = 500;
/// The shortest query value that is masked. A shorter value is a setting such as `limit=100`, which the error may well
/// be about.
const MIN_SECRET_BYTES: usize = 8;

impl Poll {
    /// The start of `body` as one line, without the credentials that the request had.
    pub fn quote(&self, body: &[u8]) -> String {
        let start = String::from_utf8_lossy(&body[..body.len().min(MAX_READ_BYTES)]);
        let text = if start.trim_start().starts_with('<') { without_tags(&start) } else { start.into_owned() };
        let text = self.mask().text(&text);
        let words: Vec<&str> =
            text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
        words.join(" ").chars().take(MAX_QUOTED_CHARS).collect()
    }

    /// A mask for everything in a request that may be a credential.
    fn mask(&self) -> Mask {
        let in_query = self.url.query_pairs().into_owned().filter(|(_, value)| value.len() >= MIN_SECRET_BYTES);
        let token = self.token.as_ref().map(|token| token.expose_secret().trim());
        let token_and_password =
            token.into_iter().chain(self.url.password()).map(|value| ("authorization".into(), value.into()));
        Mask::of_headers(self.headers.pairs().chain(in_query).chain(token_and_password))
    }
}

/// The text of HTML or XML, with a space for each tag.
fn without_tags(markup: &str) -> String {
    markup.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect::<Vec<_>>().join(" ")
}
