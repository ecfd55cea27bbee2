//! An object is a row of sealed parts, each written whole. So memory stays flat, and a write that is cut off leaves no
//! unfinished multipart upload that a deletion would miss.

use axum::body::Bytes;
use checkpost_protocol::ErrorCode;
use futures_util::{Stream, StreamExt, stream};

use super::{Locator, Objects};
use crate::error::{Result, refuse};
use crate::sealing::SealingKey;

const PART_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub(crate) struct Blob {
    pub(crate) objects: Objects,
    pub(crate) key: SealingKey,
    pub(crate) locator: Locator,
}

pub(crate) struct BlobWriter {
    blob: Blob,
    buffer: Vec<u8>,
    pub(crate) size: u64,
    stored_bytes: u64,
    parts: u64,
}

impl Blob {
    pub(crate) fn writer(self) -> BlobWriter {
        BlobWriter { blob: self, buffer: Vec::new(), size: 0, stored_bytes: 0, parts: 0 }
    }

    /// A part's path, which is also what it is sealed to.
    fn place(&self, part: u64) -> String {
        format!("{}/{part}", self.locator)
    }

    /// `None` unless the store has exactly what was recorded.
    pub(crate) async fn read(
        self,
        size: i64,
        stored_bytes: i64,
    ) -> Result<Option<impl Stream<Item = Result<Bytes>> + Send + use<>>> {
        if self.objects.stored_bytes(&self.locator).await? != Some(stored_bytes as u64) {
            tracing::error!(object = %self.locator, "an object is missing, or does not have its recorded size");
            return Ok(None);
        }
        Ok(Some(
            stream::iter(0..(size as u64).div_ceil(PART_BYTES as u64)).then(move |part| self.clone().read_part(part)),
        ))
    }

    async fn read_part(self, part: u64) -> Result<Bytes> {
        let place = self.place(part);
        let sealed = self.objects.get_part(&place).await?;
        // Unlike a store that does not answer, this is for good.
        self.key
            .open_bytes(&place, sealed.into())
            .map(Into::into)
            .map_err(|_| refuse(ErrorCode::NotFound, format!("the object {place} is damaged")))
    }
}

impl BlobWriter {
    pub(crate) async fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        while let Some(filling) = bytes.split_off(..PART_BYTES - self.buffer.len()) {
            self.buffer.extend_from_slice(filling);
            self.put_buffer().await?;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    async fn put_buffer(&mut self) -> Result<()> {
        let place = self.blob.place(self.parts);
        let sealed = self.blob.key.seal_bytes(&place, &self.buffer);
        self.buffer.clear();
        (self.parts, self.stored_bytes) = (self.parts + 1, self.stored_bytes + sealed.len() as u64);
        Ok(self.blob.objects.put_part(&place, sealed).await?)
    }

    /// Returns how many bytes the store holds.
    pub(crate) async fn finish(mut self) -> Result<i64> {
        if !self.buffer.is_empty() || self.parts == 0 {
            self.put_buffer().await?;
        }
        Ok(self.stored_bytes as i64)
    }
}
