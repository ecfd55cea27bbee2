//! Lists come a page at a time. A cursor names the last item of the page before, so new items shift nothing.

use std::str::FromStr;

use checkpost_protocol::ErrorCode;
use schemars::JsonSchema;
use sea_orm::*;
use serde::Serialize;

use crate::error::{Result, refuse};

#[derive(Clone)]
pub(crate) struct Paging {
    pub(crate) cursor: Option<String>,
    pub(crate) limit: usize,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// Null on the last page.
    pub(crate) next_cursor: Option<String>,
}

impl<T> Page<T> {
    pub(crate) fn map<U>(self, line: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(line).collect(), next_cursor: self.next_cursor }
    }
}

impl Paging {
    pub(crate) const ALL: Self = Self::first(u32::MAX);

    pub(crate) const fn first(limit: u32) -> Self {
        Self { cursor: None, limit: limit as usize }
    }

    pub(crate) fn number<N: FromStr>(&self) -> Result<Option<N>> {
        let foreign =
            |_| refuse(ErrorCode::InvalidRequest, "this cursor is not from this list: start again without it");
        self.cursor.as_deref().map(str::parse).transpose().map_err(foreign)
    }

    /// `items` follow the cursor, and have one past the limit if there are more.
    pub(crate) fn cut<T>(&self, mut items: Vec<T>, cursor: impl Fn(&T) -> String) -> Page<T> {
        let has_more = items.len() > self.limit;
        items.truncate(self.limit);
        Page { next_cursor: items.last().filter(|_| has_more).map(cursor), items }
    }

    pub(crate) async fn newest<E: EntityTrait>(
        &self,
        db: &impl ConnectionTrait,
        rows: Select<E>,
        id_column: E::Column,
        id: impl Fn(&E::Model) -> String,
    ) -> Result<Page<E::Model>> {
        let rows = rows.apply_if(self.cursor.as_ref(), |rows, id| rows.filter(id_column.lt(id)));
        Ok(self.cut(rows.order_by_desc(id_column).limit(self.limit as u64 + 1).all(db).await?, id))
    }

    /// For a list that is short enough to be read whole.
    pub(crate) fn ascending<T>(&self, mut all: Vec<T>, key: impl Fn(&T) -> String) -> Page<T> {
        all.retain(|item| self.cursor.as_ref().is_none_or(|cursor| key(item) > *cursor));
        all.sort_by_cached_key(&key);
        self.cut(all, key)
    }

    pub(crate) fn descending<T>(&self, mut all: Vec<T>, key: impl Fn(&T) -> String) -> Page<T> {
        all.retain(|item| self.cursor.as_ref().is_none_or(|cursor| key(item) < *cursor));
        all.sort_by_cached_key(|item| std::cmp::Reverse(key(item)));
        self.cut(all, key)
    }
}
