//! Takes credentials out of an endpoint's answer. Some servers repeat what they were sent, and the answer is kept
//! in the log, where a key that may only read can see it.

use base64::Engine;

use crate::delivery::attempt::{AttemptOutcome, MAX_RESPONSE_BYTES};
use crate::render::signing::Credentials;
use crate::value::signature::BASE64;

/// The shortest value that is masked. A shorter value is a setting such as a version, and masking it would garble the
/// answer.
const MIN_MASKED_BYTES: usize = 4;
/// The shortest value that is masked wherever it appears. A shorter value is masked only as a whole word.
const MIN_DISTINCT_BYTES: usize = 8;
/// The start of a credential is masked even without the rest, once this many bytes match.
const MIN_PREFIX_BYTES: usize = 16;
/// How many parts of one header's value are looked for. This bounds the work that a header can cause.
const MAX_PARTS_PER_HEADER: usize = 10;
/// How far to look for the `;` that ends an HTML entity.
const MAX_ENTITY_BYTES: usize = 10;

/// The credentials of one request, which are to be hidden in its answer.
pub struct Mask(Vec<String>);

impl Mask {
    /// The mask for an attempt: its custom headers, its signing secrets, and `authorization`, the header value that the
    /// subscription's `auth` gave it.
    pub fn new(credentials: &Credentials, authorization: Option<&str>) -> Self {
        let from_auth = authorization.map(|value| ("authorization".to_owned(), value.to_owned()));
        let Self(mut values) = Self::of_headers(credentials.headers.pairs().chain(from_auth));
        // The endpoint has the signing secrets too, and a careless error page shows them.
        let secrets = [&credentials.secret].into_iter().chain(credentials.retired.iter().map(|(old, _)| old));
        let secrets = secrets.map(|secret| secret.expose().trim_start_matches("whsec_"));
        values.extend(secrets.filter(|secret| secret.len() >= MIN_MASKED_BYTES).map(str::to_owned));
        Self(values)
    }

    /// The mask for the values of `headers`, which are pairs of a name and a value.
    pub(crate) fn of_headers(headers: impl Iterator<Item = (String, String)>) -> Self {
        let mut values = Vec::new();
        for (name, value) in headers {
            if name.eq_ignore_ascii_case("authorization") {
                values.extend(credentials_in_authorization(&value));
            } else {
                values.push(value.trim().to_owned());
            }
            values.extend(parts_of(&value));
        }
        values.retain(|value| value.len() >= MIN_MASKED_BYTES);
        Self(values)
    }

    /// Masks the answer's body and a redirect's target. A redirect whose masked target is no longer a URL becomes a
    /// plain answer.
    pub fn apply(&self, outcome: AttemptOutcome) -> AttemptOutcome {
        match outcome {
            AttemptOutcome::Answered { status, body, retry_after } => {
                AttemptOutcome::Answered { status, body: self.text(&body), retry_after }
            }
            AttemptOutcome::Redirected { status, body, target } => {
                let body = self.text(&body);
                let start = &target.as_str()[..target.as_str().floor_char_boundary(MAX_RESPONSE_BYTES)];
                match self.text(start).parse() {
                    Ok(target) => AttemptOutcome::Redirected { status, body, target },
                    Err(_) => AttemptOutcome::Answered { status, body, retry_after: None },
                }
            }
            unanswered => unanswered,
        }
    }

    /// Returns `text` with `*` in place of each credential.
    pub(crate) fn text(&self, text: &str) -> String {
        let was_cut = text.len() + char::MAX.len_utf8() > MAX_RESPONSE_BYTES;
        let mut masked = String::new();
        let mut rest = text;
        while let Some((next, after_next)) = split_first_char(rest) {
            let starts_word = !masked.ends_with(char::is_alphanumeric) || masked.ends_with("%20");
            let after_matches = self.0.iter().filter_map(|value| strip_credential(value, rest, starts_word, was_cut));
            // The longest match wins.
            let (shown, after) =
                after_matches.min_by_key(|after| after.len()).map_or((next, after_next), |after| ('*', after));
            masked.push(shown);
            rest = after;
        }
        masked
    }
}

/// The credentials in an `Authorization` value: the text after the scheme, and for Basic also the decoded password. If
/// the password is too short to be the secret, the user name is taken for a key.
fn credentials_in_authorization(value: &str) -> Vec<String> {
    let is_scheme = |word: &str| word.bytes().all(|b| b.is_ascii_alphabetic());
    let credential = match value.trim().split_once(' ') {
        Some((scheme, credential)) if is_scheme(scheme) => credential.trim(),
        _ => value.trim(),
    };
    let decoded = BASE64.decode(credential).ok().and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
    let (user, password) = decoded.split_once(':').unwrap_or_default();
    let secret = if password.len() < MIN_MASKED_BYTES { user } else { password };
    vec![credential.to_owned(), secret.to_owned()]
}

/// The values within a header such as `Token abc` or `a=1; session=abc`, which a server may repeat alone.
fn parts_of(value: &str) -> impl Iterator<Item = String> {
    let parts = value.split([' ', ';', ',']).map(|part| {
        let unpadded = part.trim_end_matches('=');
        unpadded.split_once('=').map_or(unpadded, |(_, value)| value).trim_matches('"')
    });
    parts.filter(|part| part.len() >= MIN_DISTINCT_BYTES).take(MAX_PARTS_PER_HEADER).map(str::to_owned)
}

/// Returns the rest of `text` if `text` begins with the credential `value`, or with enough of it to need masking. Case
/// and escapes are ignored.
///
/// `starts_word` says that a word begins at `text`. `was_cut` says that the answer may have been cut short, perhaps
/// within a credential.
fn strip_credential<'a>(value: &str, text: &'a str, starts_word: bool, was_cut: bool) -> Option<&'a str> {
    let mut matched = 0;
    let mut rest = text;
    for wanted in value.chars() {
        let is_wanted = |(found, _): &(char, &str)| found.eq_ignore_ascii_case(&wanted);
        let Some((_, after)) = split_escaped_char(rest).filter(is_wanted).or(split_first_char(rest).filter(is_wanted))
        else {
            break;
        };
        matched += wanted.len_utf8();
        rest = after;
    }

    let is_word = starts_word && !rest.starts_with(char::is_alphanumeric);
    let is_whole = matched == value.len() && (matched >= MIN_DISTINCT_BYTES || is_word);
    let runs_into_cut = was_cut && rest.is_empty() && matched >= MIN_MASKED_BYTES;
    (is_whole || runs_into_cut || matched >= MIN_PREFIX_BYTES).then_some(rest)
}

fn split_first_char(text: &str) -> Option<(char, &str)> {
    let mut chars = text.chars();
    Some((chars.next()?, chars.as_str()))
}

/// Decodes the JSON, URL or HTML escape at the start of `text`, and returns its character and the rest. `None` if
/// `text` does not start with an escape.
fn split_escaped_char(text: &str) -> Option<(char, &str)> {
    let char_from_digits = |digits: &str, radix: u32| char::from_u32(u32::from_str_radix(digits, radix).ok()?);
    let (digits, after) = match split_first_char(text)? {
        ('+', rest) => return Some((' ', rest)),
        ('%', rest) => rest.split_at_checked(2)?,
        ('\\', rest) if rest.starts_with('u') => rest[1..].split_at_checked(4)?,
        ('\\', rest) => return split_first_char(rest),
        ('&', rest) => {
            let end = rest.bytes().take(MAX_ENTITY_BYTES).position(|b| b == b';')?;
            let found = match &rest[..end] {
                "amp" => '&',
                "apos" => '\'',
                "gt" => '>',
                "lt" => '<',
                "quot" => '"',
                name => match name.strip_prefix('#').and_then(split_first_char)? {
                    ('x' | 'X', digits) => char_from_digits(digits, 16)?,
                    _ => char_from_digits(&name[1..], 10)?,
                },
            };
            return Some((found, &rest[end + 1..]));
        }
        _ => return None,
    };
    Some((char_from_digits(digits, 16)?, after))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::render::access::basic;
    use crate::render::secret::Secret;

    fn mask(headers: Value, authorization: Option<&str>) -> Mask {
        let secret = Secret::from_random([7; 32]);
        Mask::new(&Credentials { secret, retired: Vec::new(), headers: from_value(headers).unwrap() }, authorization)
    }

    #[test]
    fn a_credential_is_masked_even_if_the_answer_has_only_its_start() {
        let token = "eyJhbGciOiJIUzI1NiJ9.payload.signature";
        let mask = mask(json!({}), Some(&format!("Bearer {token}")));
        let body = format!("é {token} is bad; you sent Bearer {}", &token[..25]);
        assert_eq!(mask.text(&body), "é * is bad; you sent Bearer *");
        assert_eq!(mask.text("eyJhbG"), "eyJhbG");
        let padding = ".".repeat(MAX_RESPONSE_BYTES - 12);
        assert_eq!(mask.text(&format!("{padding}{}", &token[..12])), format!("{padding}*"));
    }

    #[test]
    fn a_credential_is_masked_however_it_was_escaped() {
        let mask = mask(json!({"X-Key": "a/b+c &d="}), None);
        for echo in [r"a\/b\u002Bc \u0026d=", "a%2Fb%2bc+%26d%3D", "a&#x2F;b&#43;c &amp;d=", "A/B+C &D="] {
            assert_eq!(mask.text(&format!("[{echo}]")), "[*]", "{echo}");
        }
        let broken = r"%é &#; &é; \ué \";
        assert_eq!(mask.text(broken), broken);
    }

    #[test]
    fn the_parts_of_a_credential_are_masked_too() {
        let headers = json!({"Cookie": "theme=dark; session=0a1b2c3d4e", "X-Auth": "Token 9z8y7x6w5v"});
        let mask = mask(headers, Some(&basic("ana", "open sesame")));
        assert_eq!(mask.text("dark, 0a1b2c3d4e, 9z8y7x6w5v, ana:open sesame"), "dark, *, *, ana:*");
        assert_eq!(mask.text(Secret::from_random([7; 32]).expose()), "whsec_*");
    }

    #[test]
    fn a_short_value_does_not_garble_the_answer() {
        let mask = mask(json!({"X-Version": "2", "X-Pin": "4711"}), None);
        assert_eq!(mask.text("2 errors in order 147110: pin 4711"), "2 errors in order 147110: pin *");
    }
}
