//! Forms from a page that no longer tells the truth. `tests/clients` has Back, reloads and two tabs in a browser.

use surehook_tests::*;

use super::missing::{SHOP, publish, shop};

#[tokio::test]
async fn the_question_before_a_deletion_shows_the_url_and_what_is_missing() {
    let (world, hook, browser) = shop(json!({"retryDelays": []}), 500).await;
    publish(&world, "e", 4).await;
    browser.get(&format!("{SHOP}/delete")).await.says(&hook.url()).says("4 events are missing");
}

#[tokio::test]
async fn no_form_of_a_deleted_subscription_acts_on_one_that_has_taken_its_id() {
    let (world, hook, browser) = shop(json!({"retryDelays": [], "revealSecrets": true}), 500).await;
    let event = publish(&world, "e", 1).await.remove(0);
    hook.call("rotate-secret", json!({})).await.expect(200);
    let mut forms = Vec::new();
    for (page, buttons) in [
        (SHOP, &["Send a ping", "Recover", "Dismiss", "Rotate", "Show the secret", "Stop using the old secret"][..]),
        (&format!("{SHOP}/delete"), &["Delete"]),
        (&format!("{SHOP}/pause"), &["Pause"]),
        (&format!("{SHOP}/edit"), &["Save"]),
        (&format!("{SHOP}/replay"), &["Resend 1 event"]),
        (&format!("/portal/events/{event}"), &["Resend"]),
    ] {
        let page = browser.get(page).await;
        forms.extend(buttons.iter().map(|button| page.form(button).expect(button)));
    }
    hook.set_active(false).await;
    forms.extend(browser.get(SHOP).await.form("Re-enable"));
    world.delete(&hook.path).await.expect(204);
    let namesake = world.hook_with(json!({"id": "shop"})).await;

    let before = world.items_with("credentials");
    for form in &forms {
        browser.send_form(form, &[("description", "new")]).await.shows(409, "an earlier shop");
    }
    world.advance(minutes(1)).await;
    assert_eq!((world.items_with("credentials"), namesake.count(), forms.len()), (before, 0, 12));
}

#[tokio::test]
async fn a_reload_shows_a_secret_again_only_while_it_is_the_current_one() {
    let (_world, hook, browser) = shop(json!({"revealSecrets": true}), 200).await;
    for button in ["Rotate", "Show the secret"] {
        let form = browser.get(SHOP).await.form(button).unwrap();
        let shown = browser.send_form(&form, &[]).await.says("whsec_").words();
        assert_eq!(browser.send_form(&form, &[]).await.words(), shown);
        hook.call("rotate-secret", json!({})).await.expect(200);
        browser.send_form(&form, &[]).await.says("has been replaced since").lacks("whsec_");
    }
}

#[tokio::test]
async fn a_panic_in_a_handler_is_a_500() {
    let world = World::new().await;
    let (hook, browser) = (world.subscribe(200).await, world.sign_in(ACCOUNT, json!({})).await);
    // No page can write a time past the year 9999.
    world.rewrite_items("credentials", |item| item["createdAt"] = json!({"N": "270000000000000"}));
    browser.get(&format!("/portal/webhooks/{}", hook.id)).await.shows(500, "Something went wrong on our side");
    browser.get("/portal/events").await.shows(200, "No events yet");
    assert_eq!(world.get(&hook.path).await.expect(500)["code"], "internal");
}
