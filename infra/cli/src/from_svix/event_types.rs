//! Copies the event types. It writes through the Svix-compatible API, which has a field for all that Svix says of them.

use anyhow::Result;
use serde_json::Value;
use surehook_catalog::definition::{Definition, NewDefinition};
use surehook_catalog::exact_json::ExactJson;
use surehook_core::value::ids::EventType;

use crate::client::split_refusal;
use crate::from_svix::SvixImport;
use crate::from_svix::report::{CopyOutcome, ItemKind, compare_existing};

const PATH: &str = "/api/v1/event-type";

impl SvixImport {
    pub(crate) async fn copy_event_types(&self) -> Result<()> {
        let query = [("include_archived", "true"), ("with_content", "true")];
        for fields in self.source.list::<ExactJson>("/event-type", &query).await? {
            let name = fields["name"].as_str().unwrap_or_default().to_owned();
            let outcome = match name.parse() {
                Ok(name) => self.copy_event_type(name, fields).await?,
                Err(why) => CopyOutcome::Refused(format!("its name {why}")),
            };
            self.report.add(ItemKind::EventTypes, &name, outcome);
        }
        Ok(())
    }

    /// Registers an event type. If it is registered already, only compares the two.
    async fn copy_event_type(&self, name: EventType, mut fields: ExactJson) -> Result<CopyOutcome> {
        let mut omissions = Vec::new();
        // Svix takes any schema, since it checks no payload. A type is worth copying even without its schemas.
        if let Some(schemas) = serde_json::from_str(&fields["schemas"].to_string())?
            && let Err(refusal) =
                (Definition { schemas, ..NewDefinition::default().to_definition(name.clone()) }).check()
        {
            omissions.push(format!("its schemas are left out: {refusal}"));
            if let Some(fields) = fields.as_object_mut() {
                fields.shift_remove("schemas");
            }
        }

        if let Some(stored) = self.stored(&format!("{PATH}/{name}")).await? {
            let fields = fields.to_value()?;
            let is_same = |field| stored[field] == fields[field] || fields[field].is_null();
            return Ok(compare_existing(
                ["description", "schemas", "archived", "deprecated"].map(|field| (field, is_same(field))),
            ));
        }

        let created = if self.dry_run {
            self.unregistered_types.borrow_mut().insert(name.to_string());
            Ok(Value::Null)
        } else {
            self.api.post_idempotent(PATH, &fields).await
        };
        Ok(split_refusal(created)?.map_or_else(CopyOutcome::Refused, |_| CopyOutcome::Created(omissions)))
    }
}
