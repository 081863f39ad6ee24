//! The dashboard, as a browser without a screen uses it.

use serde_json::Value;
use surehook_core::render::signing::hmac_sha256;

use crate::{Client, Reply, text};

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

impl Client {
    pub async fn sign_in(&self, account: &str, fields: Value) -> Browser {
        self.follow(text(&self.post(&format!("/v1/accounts/{account}/portal"), fields).await.expect(201)["url"])).await
    }

    pub async fn sign_in_as_operator(&self, fields: Value) -> Browser {
        self.follow(text(&self.post("/v1/admin/portal", fields).await.expect(201)["url"])).await
    }

    pub async fn follow(&self, link: &str) -> Browser {
        let entered = self.at(link).get("").await;
        let client = self.at(&self.url).with("cookie", entered.header("set-cookie").split(';').next().unwrap());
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
    /// Its other fields, as it shows them.
    shown: Vec<(String, String)>,
}

fn attribute(tag: &str, name: &str) -> String {
    let value = tag.split(&format!(" {name}=\"")).nth(1).unwrap_or_else(|| panic!("no {name} in {tag}"));
    unescaped(value.split('"').next().unwrap())
}

fn unescaped(markup: &str) -> String {
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&amp;", "&"), ("\0", "\u{fffd}")];
    entities.iter().fold(markup.to_owned(), |text, (entity, character)| text.replace(entity, character))
}

/// What a browser sends for the controls of `form` that are not hidden, if nobody touches them.
fn untouched(form: &str) -> Vec<(String, String)> {
    let (mut fields, mut select) = (Vec::<(String, String)>::new(), String::new());
    for piece in form.split('<') {
        let Some((tag, text)) = piece.split_once('>') else { continue };
        match tag.split(' ').next().unwrap() {
            "input" if tag.contains(r#"type="hidden""#) => {}
            "input" if tag.contains(r#"type="checkbox""#) && !tag.ends_with(" checked") => {}
            "input" => fields.push((attribute(tag, "name"), attribute(tag, "value").replace(['\r', '\n'], ""))),
            "textarea" => {
                let text = unescaped(text).replace("\r\n", "\n").replace('\r', "\n");
                fields.push((attribute(tag, "name"), text.strip_prefix('\n').unwrap_or(&text).replace('\n', "\r\n")));
            }
            "select" => select = attribute(tag, "name"),
            "option" if tag.ends_with(" selected") || fields.iter().all(|(name, _)| *name != select) => {
                fields.retain(|(name, _)| *name != select);
                fields.push((select.clone(), attribute(tag, "value")));
            }
            _ => {}
        }
    }
    fields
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

    pub fn links(&self) -> Vec<String> {
        self.text.split("<a").skip(1).map(|link| attribute(link, "href")).collect()
    }

    /// The first form with a button that has exactly these words.
    pub fn form(&self, button: &str) -> Option<Form> {
        let mut forms = self.text.split("<form").filter_map(|form| Some(form.split_once("</form>")?.0));
        let form = forms.find(|form| form.contains(&format!(">{button}</button>")))?;
        let hidden =
            form.split(r#"<input type="hidden""#).skip(1).map(|tag| (attribute(tag, "name"), attribute(tag, "value")));
        Some(Form { action: attribute(form, "action"), fields: hidden.collect(), shown: untouched(form) })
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

    pub async fn save(&self, page: &Reply, typed: &[(&str, &str)]) -> Reply {
        self.fill_in(page, "Save", typed).await
    }

    /// Presses `button`, with every field as the page shows it but for those that are `typed`.
    pub async fn fill_in(&self, page: &Reply, button: &str, typed: &[(&str, &str)]) -> Reply {
        let form = page.form(button).unwrap_or_else(|| panic!("no button {button:?} in: {}", page.words()));
        let shown = form.shown.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept = shown.filter(|(name, _)| typed.iter().all(|(own, _)| own != name));
        self.send_form(&form, &Vec::from_iter(kept.chain(typed.iter().copied()))).await
    }

    pub async fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let form = serde_urlencoded::to_string([fields, &[("formToken", &self.form_token)]].concat());
        self.send("POST", path, form.unwrap()).await
    }
}
