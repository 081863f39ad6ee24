//! The operator's name, logo and colour, on pages and in emails.

use surehook_tests::*;

/// One pixel.
const LOGO: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const ROUTE: &str = "/v1/admin/branding";

#[tokio::test]
async fn pages_carry_it_and_a_field_that_is_left_out_stays() {
    let world = World::new().await;
    let browser = world.sign_in(ACCOUNT, json!({})).await;
    world.put(ROUTE, json!({"name": "Initech", "logo": LOGO})).await.expect(200);
    let branding = world.put(ROUTE, json!({"color": "#FF0"})).await.expect(200);
    assert_eq!(branding, json!({"name": "Initech", "logo": LOGO, "color": "#FF0"}));
    let page = browser.get("/portal").await;
    for part in ["Subscriptions · Initech", "/portal/logo.png?v=", "/portal/colors/ffff00"] {
        page.shows(200, part);
    }
    assert_eq!(Client::new(&world.url).get("/portal/logo.png").await.header("content-type"), "image/png");

    world.put(ROUTE, json!({"name": null, "logo": null})).await.expect(200);
    assert_eq!(world.get(ROUTE).await.json, json!({"name": null, "logo": null, "color": "#FF0"}));
    assert!(!browser.get("/portal").await.says("Subscriptions · Surehook").text.contains("<img"));
    world.get("/portal/logo.png").await.refused(404, "no logo");
}

#[tokio::test]
async fn what_could_not_be_shown_is_refused() {
    let world = World::new().await;
    for (fields, words) in [
        (json!({"logo": "https://example.com/logo.png"}), "logo: must be data:image/png"),
        (json!({"logo": "data:image/png;base64,PHN2Zy8+"}), "is not a PNG"),
        (json!({"logo": &LOGO[..LOGO.len() - 12]}), "is cut off"),
        (json!({"color": "red; background: url(x)"}), "color: must be"),
        (json!({"name": "a\r\nBcc: b@example.com"}), "name: must be"),
    ] {
        world.put(ROUTE, fields).await.refused(422, words);
    }
}

#[tokio::test]
async fn the_email_carries_it_as_text() {
    let world = Setup::new(&[("SUREHOOK_PUBLIC_URL", "https://hooks.example.com")]).start().await;
    world.put(ROUTE, json!({"name": "<b>Initech", "logo": LOGO, "color": "#0b6e4f"})).await.expect(200);
    world.set_policy(json!({"disableOnGone": true})).await;
    let _hook = world.subscribe(410).await;
    world.publish("a").await;
    world.advance(minutes(1)).await;
    let email = world.emails().remove(0).replace("=3D", "=");
    let (plain, html) = email.split_once("text/html").unwrap();
    assert!(plain.contains("Subject: <b>Initech: the webhook") && plain.contains("<b>Initech turned off"), "{plain}");
    assert!(
        html.contains("#0b6e4f") && html.contains("/portal/logo.png?v=") && html.contains("&lt;b&gt;Initech"),
        "{html}"
    );
    assert!(!html.contains("<b>"));
}
