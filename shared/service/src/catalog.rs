//! Reading and changing the catalog of event types.

use surehook_core::definition::{Definition, NewDefinition, Viewer, has_room};
use surehook_core::ids::EventType;
use surehook_store::Error;

use crate::paging::{Listed, Turn};
use crate::{Failure, Result, Services};

/// What a change expects to find under its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Expecting {
    Anything,
    /// Or an archived type.
    Nothing,
    TheType,
}

pub struct SavedType {
    pub definition: Definition,
    pub is_new: bool,
}

impl Services {
    /// Archived ones too.
    pub async fn event_type(&self, name: &EventType, viewer: &Viewer) -> Result<Definition> {
        let found = self.table.definition(name).await?.filter(|one| viewer.sees(&one.feature_flags));
        found.map(|one| one.into_inner()).ok_or_else(|| Failure::NoEventType(name.clone()))
    }

    pub async fn event_types(
        &self,
        turn: &Turn<EventType>,
        viewer: &Viewer,
        with_archived: bool,
    ) -> Result<Listed<Definition, EventType>> {
        let mut walk = self.table.definitions(turn.past.as_ref(), turn.descending).in_pages_of(turn.limit + 1);
        let mut found = Vec::new();
        while found.len() <= turn.limit
            && let Some(one) = walk.next().await?
        {
            let is_shown = viewer.sees(&one.feature_flags) && (with_archived || !one.archived);
            found.extend(is_shown.then(|| one.into_inner()));
        }
        Ok(Listed::of(found, turn.limit))
    }

    /// It revives an archived type.
    pub async fn put_event_type(&self, name: &EventType, new: &NewDefinition) -> Result<SavedType> {
        self.save_event_type(name, Expecting::Anything, |definition| new.apply(definition)).await
    }

    pub async fn archive_event_type(&self, name: &EventType) -> Result<()> {
        self.save_event_type(name, Expecting::TheType, |definition| definition.archived = true).await.map(drop)
    }

    /// Removes it for good, which also frees its room in the catalog.
    pub async fn remove_event_type(&self, name: &EventType) -> Result<()> {
        self.event_type(name, &Viewer::Operator).await?;
        Ok(self.table.delete_definition(name).await?)
    }

    pub async fn save_event_type(
        &self,
        name: &EventType,
        expecting: Expecting,
        change: impl Fn(&mut Definition),
    ) -> Result<SavedType> {
        let call = self.new_ids().seq;
        for _ in 0..20 {
            let old = self.table.definition(name).await?;
            match (old.as_deref(), expecting) {
                (None, Expecting::TheType) => return Err(Failure::NoEventType(name.clone())),
                (Some(old), Expecting::Nothing) if !old.archived && old.saved_by != call => {
                    return Err(Failure::EventTypeExists(name.clone()));
                }
                _ => {}
            }
            let mut new = old.as_deref().cloned().unwrap_or_else(|| Definition::new(name.clone(), call.clone()));
            change(&mut new);
            if old.as_deref() == Some(&new) {
                return Ok(SavedType { definition: new, is_new: false });
            }
            // Limits may have been others when it was stored, and must not keep it from being archived.
            if old.as_deref().is_none_or(|old| new != Definition { archived: true, ..old.clone() }) {
                new.check()?;
                if !has_room(&self.table.summaries().await?, &new.summary()) {
                    return Err(Failure::CatalogFull);
                }
            }
            new.saved_by = call.clone();
            if self.table.save_definition(old.as_ref(), &new).await? {
                return Ok(SavedType { definition: new, is_new: old.is_none() });
            }
        }
        Err(Error::new("save an event type", "other calls kept changing it").into())
    }
}
