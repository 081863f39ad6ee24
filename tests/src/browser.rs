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
        let link =
            text(&self.post(&format!("/v1/accounts/{account}/portal"), fields).await.expect(201)["url"]).to_owned();
        let entered = Client::new(&link).get("").await;
        let client = Client::new(&self.url).with("cookie", entered.header("set-cookie").split(';').next().unwrap());
        // A link that only reads is shown no form, but whoever holds it can work the token out.
        let form_token = hex::encode(hmac_sha256(link.split_once('=').unwrap().1.as_bytes(), &[b"form"]));
        Browser { client, link, form_token }
    }
}

impl Browser {
    pub async fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let form = serde_urlencoded::to_string([fields, &[("formToken", &self.form_token)]].concat());
        self.send("POST", path, form.unwrap()).await
    }
}
