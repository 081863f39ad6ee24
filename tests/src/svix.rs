//! Svix's API, as a test uses it.

use std::ops::Deref;

use serde_json::{Value, json};

use crate::{Answer, Client, Endpoint, Reply, text};

/// It derefs to a client whose paths begin after `/api/v1/app/{id}`.
pub struct App {
    pub id: String,
    client: Client,
}

/// It derefs to what listens at its URL.
pub struct SvixEndpoint {
    pub id: String,
    /// Within its application.
    pub path: String,
    pub secret: String,
    listener: Endpoint,
}

impl Deref for App {
    type Target = Client;
    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Deref for SvixEndpoint {
    type Target = Endpoint;
    fn deref(&self) -> &Endpoint {
        &self.listener
    }
}

pub fn ids_of(items: &[Value]) -> Vec<String> {
    items.iter().map(|item| text(&item["id"]).to_owned()).collect()
}

impl Reply {
    /// Checks that it is an error in one of Svix's two forms, and holds `words`.
    #[track_caller]
    pub fn fails(self, status: u16, words: &str) {
        assert!(self.status == status && self.text.contains(words), "no {words:?} in {}: {}", self.status, self.text);
        let first = &self.json["detail"][0];
        let is_in_form = match status {
            422 => first["loc"][0].is_string() && first["msg"].is_string() && first["type"].is_string(),
            _ => self.json["code"].is_string() && self.json["detail"].is_string(),
        };
        assert!(is_in_form && self.header("content-type") == "application/json", "{}", self.text);
    }
}

impl Client {
    /// With paths that begin after `/api/v1`.
    pub fn svix(&self) -> Self {
        self.under("/api/v1")
    }

    fn under(&self, path: &str) -> Self {
        let mut client = self.clone();
        client.url += path;
        client
    }

    pub fn app(&self, id: &str) -> App {
        App { id: id.to_owned(), client: self.svix().under(&format!("/app/{id}")) }
    }

    pub async fn new_app(&self, uid: &str) -> App {
        self.app(text(&self.svix().post("/app", json!({"name": uid, "uid": uid})).await.expect(201)["id"]))
    }

    /// A client with a new token of `app`.
    pub async fn app_token(&self, app: &str, fields: Value) -> Self {
        self.with_key(text(
            &self.svix().post(&format!("/auth/app-portal-access/{app}"), fields).await.expect(200)["token"],
        ))
    }

    /// Every item of a list in Svix's form, over all its pages.
    pub async fn walk(&self, path: &str) -> Vec<Value> {
        let (mut items, mut iterator) = (Vec::new(), String::new());
        loop {
            let page = self.page(path, &iterator).await;
            items.extend_from_slice(page["data"].as_array().unwrap());
            if page["done"] == true {
                return items;
            }
            iterator = text(&page["iterator"]).to_owned();
        }
    }

    pub async fn page(&self, path: &str, iterator: &str) -> Value {
        let separator = if path.contains('?') { '&' } else { '?' };
        self.get(&format!("{path}{separator}iterator={iterator}")).await.expect(200)
    }
}

impl App {
    pub async fn endpoint(&self, answer: impl Into<Answer>, fields: Value) -> SvixEndpoint {
        self.endpoint_at(Endpoint::answering(answer).await, fields).await
    }

    pub(crate) async fn endpoint_at(&self, listener: Endpoint, mut fields: Value) -> SvixEndpoint {
        fields["url"] = listener.url().into();
        let id = text(&self.post("/endpoint", fields).await.expect(201)["id"]).to_owned();
        let path = format!("/endpoint/{id}");
        let secret = text(&self.get(&format!("{path}/secret")).await.expect(200)["key"]).to_owned();
        SvixEndpoint { id, path, secret, listener }
    }

    /// Creates one, with a type and a payload unless `fields` has them.
    pub async fn try_message(&self, mut fields: Value) -> Reply {
        let given = fields.as_object_mut().unwrap();
        given.entry("eventType").or_insert("order.paid".into());
        given.entry("payload").or_insert(json!({"n": 1}));
        self.post("/msg", fields).await
    }

    /// Returns its id, without waiting for its attempts.
    pub async fn message(&self, fields: Value) -> String {
        text(&self.try_message(fields).await.expect(202)["id"]).to_owned()
    }

    pub fn keyed(&self, key: &str) -> Self {
        Self { id: self.id.clone(), client: self.client.with("idempotency-key", key) }
    }
}
