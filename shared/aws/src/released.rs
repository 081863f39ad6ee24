//! What was released under this crate's name, and now lives in another. Surehook itself uses none of it.

pub use surehook_http::{client as http_client, parsing, problem};
pub use surehook_service::{Services, inbox, publish, settings};
pub use surehook_store::{
    Error, Result, clock, fresh, guard, keyring, mail, metrics, payload, queue, secret_source, table, wake,
};

pub mod redeliver {
    pub use surehook_core::replay::History;
}

/// Publishing, with problem documents for errors.
pub mod intake {
    use serde::Deserialize;
    use surehook_http::problem::Problem;
    pub use surehook_service::intake::Accepted;
    use surehook_service::{Services, intake};
    use utoipa::ToSchema;

    #[derive(Deserialize, ToSchema)]
    #[serde(transparent)]
    pub struct NewEvent(#[schema(inline)] intake::NewEvent);

    impl NewEvent {
        /// `key` stands in for a missing `id`.
        pub fn checked(self, key: Option<&[u8]>) -> Result<Self, Problem> {
            Ok(Self(self.0.checked(key)?))
        }
    }

    /// A result for each of `events`, in order. Those that are already refused stay so.
    pub async fn publish_all(
        services: &Services,
        events: Vec<Result<NewEvent, Problem>>,
    ) -> Vec<Result<Accepted, Problem>> {
        services.accept_all(events.into_iter().map(|event| event.map(|event| event.0)).collect()).await
    }
}
