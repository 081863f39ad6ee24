//! What every handler works with.

use std::sync::Arc;

use surehook_aws::lambda::Lambda;
use surehook_core::accounts::account::Account;
use surehook_core::values::invalid::Invalid;
use surehook_service::access::limits::Meter;
use surehook_service::caller::Caller;
use surehook_service::services::Services;
use surehook_store::guard::Guard;
use surehook_store::keyring::Keyring;
use surehook_store::secret_source::KeyList;

pub struct Api {
    pub services: Services,
    pub guard: Guard,
    pub keyring: Keyring,
    pub admin_keys: KeyList,
    pub publish_keys: KeyList,
}

impl Api {
    pub fn on(lambda: &Lambda<'_>) -> Result<Self, Invalid> {
        Ok(Self {
            services: lambda.services()?,
            guard: lambda.guard()?,
            keyring: lambda.keyring()?,
            admin_keys: KeyList(lambda.secret("SUREHOOK_ADMIN_KEY_SECRET")?),
            publish_keys: KeyList(lambda.secret("SUREHOOK_PUBLISH_KEY_SECRET")?),
        })
    }

    pub(crate) fn caller(&self, services: Services, account: Arc<Account>, meter: Option<Meter>) -> Caller {
        Caller::new(services, self.guard.clone(), self.keyring.clone(), account, meter)
    }
}
