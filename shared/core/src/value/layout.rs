//! Changes JSON's white space and nothing else. A parser would reorder names and round numbers.

/// Calls `each` with every character but the white space between tokens, and whether it is in a string.
fn walk(json: &str, mut each: impl FnMut(char, bool)) {
    let (mut in_string, mut escaped) = (false, false);
    for c in json.chars() {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        if in_string || !c.is_ascii_whitespace() {
            each(c, in_string);
        }
    }
}

pub fn compact(json: &str) -> String {
    let mut text = String::new();
    walk(json, |c, _| text.push(c));
    text
}

/// Levels past the tenth are indented no further, so that the text grows by a bounded factor.
pub fn indented(json: &str) -> String {
    let (mut text, mut depth, mut last) = (String::new(), 0usize, None);
    walk(json, |c, in_string| {
        let mark = Some(c).filter(|_| !in_string);
        let (opened, closes) = (matches!(last, Some('{' | '[')), matches!(mark, Some('}' | ']')));
        depth = (depth + usize::from(opened)).saturating_sub(closes.into());
        if opened != closes || last == Some(',') {
            text.extend(["\n", &"  ".repeat(depth.min(10))]);
        } else if last == Some(':') {
            text.push(' ');
        }
        text.push(c);
        last = mark;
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
