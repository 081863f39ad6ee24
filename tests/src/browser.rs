//! The dashboard, as a browser without a screen uses it.

use serde_json::Value;
use surehook_core::signing::hmac_sha256;

use crate::{Client, Reply, World, text};

/// It derefs to a client with the sign-in's cookie.
pub struct Browser {
    client: Client,
    pub link: String,
    pub form_token: String,
}

impl std::ops::Deref for Browser {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl World {
    pub async fn sign_in(&self, account: &str, fields: Value) -> Browser {
        self.follow(text(&self.post(&format!("/v1/accounts/{account}/portal"), fields).await.expect(201)["url"])).await
    }

    pub async fn sign_in_as_operator(&self, fields: Value) -> Browser {
        self.follow(text(&self.post("/v1/admin/portal", fields).await.expect(201)["url"])).await
    }

    pub async fn follow(&self, link: &str) -> Browser {
        let entered = Client::new(link).get("").await;
        let client = Client::new(&self.url).with("cookie", entered.header("set-cookie").split(';').next().unwrap());
        // A link that only reads is shown no form, but whoever holds it can work the token out.
        let form_token = hex::encode(hmac_sha256(link.split_once('=').unwrap().1.as_bytes(), &[b"form"]));
        Browser { client, link: link.to_owned(), form_token }
    }
}

/// A form as a page has it: where it goes, and its hidden fields.
#[derive(Clone)]
pub struct Form {
    action: String,
    fields: Vec<(String, String)>,
}

fn attribute(tag: &str, name: &str) -> String {
    let value = tag.split(&format!(" {name}=\"")).nth(1).unwrap_or_else(|| panic!("no {name} in {tag}"));
    value.split('"').next().unwrap().replace("&amp;", "&")
}

impl Reply {
    /// What a reader sees of the page, without its markup.
    pub fn words(&self) -> String {
        self.text.split('<').filter_map(|piece| Some(piece.split_once('>')?.1)).collect()
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.words().contains(words), "no {words:?} in {}: {}", self.status, self.words());
        self
    }

    #[track_caller]
    pub fn lacks(&self, words: &str) -> &Self {
        assert!(!self.words().contains(words), "{words:?} is in: {}", self.words());
        self
    }

    /// Where the first link with exactly these words leads.
    #[track_caller]
    pub fn link(&self, words: &str) -> String {
        let found = self.text.split("<a").find(|link| link.contains(&format!(">{words}</a>")));
        attribute(found.unwrap_or_else(|| panic!("no link {words:?} in: {}", self.words())), "href")
    }

    /// The first form with a button that has exactly these words.
    pub fn form(&self, button: &str) -> Option<Form> {
        let mut forms = self.text.split("<form").filter_map(|form| Some(form.split_once("</form>")?.0));
        let form = forms.find(|form| form.contains(&format!(">{button}</button>")))?;
        let hidden =
            form.split(r#"<input type="hidden""#).skip(1).map(|tag| (attribute(tag, "name"), attribute(tag, "value")));
        Some(Form { action: attribute(form, "action"), fields: hidden.collect() })
    }
}

impl Browser {
    /// Sends `form` with `typed`, and follows its redirect.
    pub async fn send_form(&self, form: &Form, typed: &[(&str, &str)]) -> Reply {
        let body =
            serde_urlencoded::to_string(&form.fields).unwrap() + "&" + &serde_urlencoded::to_string(typed).unwrap();
        let reply = self.send("POST", &form.action, body).await;
        if reply.status == 303 { self.get(reply.header("location")).await } else { reply }
    }

    pub async fn press(&self, page: &Reply, button: &str, typed: &[(&str, &str)]) -> Reply {
        self.send_form(&page.form(button).unwrap_or_else(|| panic!("no button {button:?} in: {}", page.words())), typed)
            .await
    }

    pub async fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let form = serde_urlencoded::to_string([fields, &[("formToken", &self.form_token)]].concat());
        self.send("POST", path, form.unwrap()).await
    }
}
