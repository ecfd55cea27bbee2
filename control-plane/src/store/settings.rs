//! Facts about a database itself. No tenant's data goes here.

use sea_orm::sea_query::OnConflict;
use sea_orm::{ConnectionTrait, EntityTrait};

use self::setting::{ActiveModel, Column, Entity, Model};
use super::{Tx, table};
use crate::error::Result;

table!(setting = "settings" {
    #[sea_orm(primary_key, auto_increment = false)]
    pub name: String,
    pub value: String,
});

pub(crate) async fn get(db: &impl ConnectionTrait, name: &str) -> Result<Option<String>> {
    Ok(super::find(db, Column::Name, name).await?.map(|setting| setting.value))
}

pub(crate) async fn set(tx: &Tx, name: &str, value: &str) -> Result<()> {
    let replace = OnConflict::column(Column::Name).update_column(Column::Value).to_owned();
    let row = ActiveModel::from(Model { name: name.into(), value: value.into() });
    Entity::insert(row).on_conflict(replace).exec_without_returning(&**tx).await?;
    Ok(())
}

/// The stored value, which is `proposed` if there was none.
pub(crate) async fn get_or_set(tx: &Tx, name: &str, proposed: &str) -> Result<String> {
    tx.insert_if_new(ActiveModel::from(Model { name: name.into(), value: proposed.into() })).await?;
    Ok(get(&**tx, name).await?.unwrap_or_default())
}
