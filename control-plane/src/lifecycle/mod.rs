//! What is kept, and for how long.

pub(crate) mod offboarding;
mod registry;

use sea_orm::ConnectionTrait;
use sea_orm::sea_query::{Asterisk, Expr, ExprTrait, Query};
use serde_json::{Value, json};

pub use self::registry::{CLASSES, DataClass, Owner};
use crate::access::credentials;
use crate::app::App;
use crate::error::Result;
use crate::runners::nonces;

/// Deletes what has outlived its fixed lifetime.
pub(crate) async fn sweep(app: &App) -> Result<()> {
    let tx = app.write().await?;
    nonces::delete_expired(&tx).await?;
    credentials::delete_ended(&tx).await?;
    crate::github::inbox::delete_expired(&tx).await?;
    tx.commit().await
}

/// How many rows of each class a tenant has.
pub(crate) async fn inventory(app: &App, tenant_id: &str) -> Result<Vec<Value>> {
    let mut lines = Vec::new();
    for class in CLASSES {
        let Owner::Tenant { column } = class.owner else { continue };
        let mut rows = 0;
        for table in class.tables {
            let count = Query::select()
                .expr(Expr::col(Asterisk).count())
                .from(*table)
                .and_where(Expr::col(column).eq(tenant_id))
                .to_owned();
            rows += app.store.reader.query_one(&count).await?.map_or(Ok(0), |row| row.try_get_by_index::<i64>(0))?;
        }
        lines.push(json!({"class": class.name, "rows": rows, "lifetime": class.lifetime}));
    }
    Ok(lines)
}
