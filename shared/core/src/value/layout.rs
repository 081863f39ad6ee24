//! Changes JSON's white space and nothing else. A parser would reorder names and round numbers.

/// Deeper levels are indented no further, so that the text grows by a bounded factor.
const MAX_INDENT_LEVELS: usize = 10;

/// Calls `visit` with each character of `json` but the white space between tokens, and with whether the character is in
/// a string.
fn for_each_significant_char(json: &str, mut visit: impl FnMut(char, bool)) {
    let mut in_string = false;
    let mut is_escaped = false;
    for c in json.chars() {
        if c == '"' && !is_escaped {
            in_string = !in_string;
        }
        is_escaped = c == '\\' && !is_escaped;
        if in_string || !c.is_ascii_whitespace() {
            visit(c, in_string);
        }
    }
}

/// `json` without white space between its tokens.
pub fn compact(json: &str) -> String {
    let mut text = String::new();
    for_each_significant_char(json, |c, _| text.push(c));
    text
}

/// `json` with one value on each line, indented by two spaces for each level.
pub fn indented(json: &str) -> String {
    let mut text = String::new();
    let mut depth = 0usize;
    // `previous` and `current` are `None` within a string, where punctuation means nothing.
    let mut previous = None;
    for_each_significant_char(json, |c, in_string| {
        let current = if in_string { None } else { Some(c) };
        let follows_opening = matches!(previous, Some('{' | '['));
        let is_closing = matches!(current, Some('}' | ']'));
        depth = (depth + usize::from(follows_opening)).saturating_sub(is_closing.into());

        // An empty object or list, where both hold, stays on one line.
        if follows_opening != is_closing || previous == Some(',') {
            text.push('\n');
            text.push_str(&"  ".repeat(depth.min(MAX_INDENT_LEVELS)));
        } else if previous == Some(':') {
            text.push(' ');
        }
        text.push(c);
        previous = current;
    });
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_white_space_between_tokens_changes() {
        let json = r#"{"z":[1.10,{}],"a":"x, \" {\\"}"#;
        let indented = super::indented(json);
        assert_eq!(indented, "{\n  \"z\": [\n    1.10,\n    {}\n  ],\n  \"a\": \"x, \\\" {\\\\\"\n}");
        assert_eq!(super::compact(&indented), json);
    }
}
