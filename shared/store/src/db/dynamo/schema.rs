//! The table's keys and index, for creating it where there is no CloudFormation.

use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, KeySchemaElement, KeyType, Projection, ProjectionType,
    ScalarAttributeType, TimeToLiveSpecification,
};

use crate::db::dynamo::connection::TableClient;
use crate::error::{Error, Result};

pub(crate) const DUE_INDEX: &str = "due";

fn key_schema(partition: &str, sort: &str) -> Option<Vec<KeySchemaElement>> {
    let key = |(name, kind)| KeySchemaElement::builder().attribute_name(name).key_type(kind).build().expect("is whole");
    Some([(partition, KeyType::Hash), (sort, KeyType::Range)].map(key).to_vec())
}

/// Creates the table unless it exists. A test checks that this schema matches the deployment templates.
pub(crate) async fn create_table(db: &TableClient, with_due_index: bool) -> Result<()> {
    use ScalarAttributeType::{N, S};
    let attribute = |(name, kind): (&str, ScalarAttributeType)| {
        AttributeDefinition::builder().attribute_name(name).attribute_type(kind).build().expect("is whole")
    };
    let mut attributes = Vec::from([("pk", S), ("sk", S)].map(attribute));
    if with_due_index {
        attributes.extend([("due", S), ("sweep", N)].map(attribute));
    }
    let index = GlobalSecondaryIndex::builder()
        .index_name(DUE_INDEX)
        .set_key_schema(key_schema("due", "sweep"))
        .projection(Projection::builder().projection_type(ProjectionType::KeysOnly).build());

    let created = (db.client.create_table().table_name(&db.table))
        .billing_mode(BillingMode::PayPerRequest)
        .set_attribute_definitions(Some(attributes))
        .set_key_schema(key_schema("pk", "sk"))
        .set_global_secondary_indexes(with_due_index.then(|| vec![index.build().expect("is whole")]))
        .send()
        .await;
    match created {
        Err(error) if error.as_service_error().is_some_and(|error| error.is_resource_in_use_exception()) => Ok(()),
        Err(error) => Err(Error::during("create the table")(error)),
        Ok(_) => {
            let ttl = TimeToLiveSpecification::builder().attribute_name("ttl").enabled(true).build().expect("is whole");
            let request = db.client.update_time_to_live().table_name(&db.table).time_to_live_specification(ttl);
            request.send().await.map(drop).map_err(Error::during("create the table"))
        }
    }
}
