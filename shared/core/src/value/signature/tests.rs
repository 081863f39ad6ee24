use serde_json::{Value, from_value, json};

use super::*;

const CONTENT: Content<'static> =
    Content { body: b"want for nothing?", timestamp: "2026-01-01T00:00:00.5Z", id: "do", url: "ya" };

fn described(fields: Value) -> Signature {
    from_value(fields).unwrap()
}

/// The second test case of RFC 2202 and RFC 4231, whose message is "what do ya want for nothing?".
#[test]
fn each_algorithm_gives_the_published_mac_of_the_filled_content() {
    for (algorithm, mac) in
        [("sha1", "effcdf6ae5eb2fa2"), ("sha256", "5bdcc146bf60754e"), ("sha512", "164b7a7bfcf819e2")]
    {
        let signature = described(json!({"header": "S", "content": "what {id} {url} {body}", "algorithm": algorithm}));
        assert!(signature.sign(b"Jefe", &CONTENT)[0].1.starts_with(mac), "{algorithm}");
    }
}

#[test]
fn what_it_signs_it_reads_back_and_it_is_stored_as_it_is() {
    let forms = [
        "{signature}",
        "HMAC {signature}",
        "{timestamp}.{signature}",
        "{signature}:{timestamp}",
        r#"s="{signature}"; {}s={timestamp}"#,
    ];
    for (value, encoding) in forms.into_iter().flat_map(|value| [(value, "hex"), (value, "base64")]) {
        let signature = described(json!({"header": "S", "value": value, "encoding": encoding}));
        let signed = signature.sign(b"key", &CONTENT);
        let offered = signature.read(&signed[0].1);
        assert_eq!(offered.signatures, [signature.mac(b"key", &CONTENT)], "{value}");
        assert_eq!(
            offered.timestamps,
            Vec::from_iter(value.contains("{timestamp}").then_some("2026-01-01T00:00:00.5Z"))
        );
        assert_eq!(described(json!(signature)), signature);
    }
}

#[test]
fn fields_may_repeat_be_unknown_or_come_in_any_order() {
    let (stripe, [a, b]) = (described(json!("stripe")), ["aa", "bb"].map(|byte| byte.repeat(32)));
    let offered = stripe.read(&format!("v1={a}, v0={a},t=17,v1={},v1=00", b.to_uppercase())).signatures;
    assert_eq!(offered, [[0xaa; 32], [0xbb; 32]]);
    assert_eq!(described(json!("github")).read(&a), OfferedSignatures::default());
}

#[test]
fn a_mistake_names_its_field_and_the_fix() {
    for (fields, words) in [
        (json!({}), "missing field `header`"),
        (json!({"header": "X-Sig:"}), "without a colon"),
        (json!({"header": "S", "content": "{timestamp}"}), "`content` must hold {body} once"),
        (
            json!({"header": "S", "content": "{time}.{body}"}),
            "cannot hold {time}; it may hold {timestamp}, {id}, {url}",
        ),
        (json!({"header": "S", "content": "{timestamp}.{body}"}), "set `timestampHeader`"),
        (json!({"header": "S", "value": "sha256="}), "`value` must hold {signature} once"),
        (json!({"header": "S", "value": "{timestamp}{signature}"}), "some text between"),
        (json!({"header": "S", "value": "{signature}\r\nX: y"}), "printable"),
        (json!({"header": "S", "algorithm": "md5"}), "expected one of `sha256`, `sha1`, `sha512`"),
        (json!("paddle"), "expected one of `github`"),
    ] {
        let error = from_value::<Signature>(fields).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn in_a_rotation_a_list_of_fields_has_each_key_and_any_other_form_the_oldest() {
    for (value, expected) in [
        ("t={timestamp},v1={signature}", "t=T,v1=NEW,v1=OLD"),
        ("h1={signature}; ts={timestamp}", "h1=NEW; h1=OLD; ts=T"),
        ("sha256={signature}", "sha256=OLD"),
        ("v1,{signature}", "v1,OLD"),
        ("HMAC id=1,sig={signature}", "HMAC id=1,sig=OLD"),
    ] {
        let signature = described(json!({"header": "S", "value": value}));
        let signed = signature.sign_with_each(&[b"new", b"old"], &CONTENT).remove(0).1;
        let shown = signed.replace(&signature.text(b"new", &CONTENT), "NEW").replace(CONTENT.timestamp, "T");
        assert_eq!(shown.replace(&signature.text(b"old", &CONTENT), "OLD"), expected);
    }
}
