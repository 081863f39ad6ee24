//! Copies the event types, through the API that has a field for all that Svix says of them.

use anyhow::Result;
use serde_json::Value;
use surehook_catalog::definition::{Definition, NewDefinition};
use surehook_catalog::exact_json::ExactJson;
use surehook_core::value::ids::EventType;

use crate::client::unless_refused;
use crate::from_svix::Copy;
use crate::from_svix::report::{Kind, Outcome, differing};

const PATH: &str = "/api/v1/event-type";

impl Copy {
    pub(crate) async fn event_types(&self) -> Result<()> {
        let all = [("include_archived", "true"), ("with_content", "true")];
        for one in self.source.list::<ExactJson>("/event-type", &all).await? {
            let name = one["name"].as_str().unwrap_or_default().to_owned();
            let outcome = match name.parse() {
                Ok(name) => self.event_type(name, one).await?,
                Err(why) => Outcome::Refused(format!("its name {why}")),
            };
            self.report.add(Kind::EventTypes, &name, outcome);
        }
        Ok(())
    }

    async fn event_type(&self, name: EventType, mut fields: ExactJson) -> Result<Outcome> {
        let mut gaps = Vec::new();
        // Svix takes any schema, since it checks no payload. The type is worth having without it.
        if let Some(schemas) = serde_json::from_str(&fields["schemas"].to_string())?
            && let Err(refusal) = (Definition { schemas, ..NewDefinition::default().named(name.clone()) }).check()
        {
            gaps.push(format!("its schemas are left out: {refusal}"));
            fields.as_object_mut().map(|fields| fields.shift_remove("schemas"));
        }
        if let Some(stored) = self.stored(&format!("{PATH}/{name}")).await? {
            let fields = fields.to_value()?;
            let is_same = |field| stored[field] == fields[field] || fields[field].is_null();
            return Ok(differing(
                ["description", "schemas", "archived", "deprecated"].map(|field| (field, is_same(field))),
            ));
        }
        self.awaited_types.borrow_mut().extend(self.dry_run.then(|| name.to_string()));
        let created = if self.dry_run { Ok(Value::Null) } else { self.api.post_once(PATH, &fields).await };
        Ok(unless_refused(created)?.map_or_else(Outcome::Refused, |_| Outcome::Created(gaps)))
    }
}
