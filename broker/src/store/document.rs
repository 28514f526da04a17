//! How values that are more than a number or a name sit in a column.

use std::str::FromStr;

use eks_broker_catalog::read_whole;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sqlx::any::{AnyRow, AnyTypeInfo, AnyValueRef};
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::{Any, Database, Decode, Encode, Row, Type};

use super::{Result, StoreError};
use crate::model::{BindingId, ClusterId, InstanceId, OperationId};

/// Raised when an older release would misread a document; [`decode`] then upgrades older ones.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Document<T> {
    version: u32,
    value: T,
}

pub(super) fn encode<T: Serialize>(value: &T) -> Result<String> {
    serde_json::to_string(&Document { version: VERSION, value })
        .map_err(|error| sqlx::Error::Encode(error.into()).into())
}

fn unreadable(error: serde_json::Error) -> StoreError {
    StoreError::Unreadable(error.to_string())
}

fn value_in(text: &str) -> Result<&str> {
    let document: Document<&RawValue> = serde_json::from_str(text).map_err(unreadable)?;
    if document.version != VERSION {
        return Err(StoreError::Unreadable(format!(
            "a document of version {}; run the release that wrote it",
            document.version
        )));
    }
    Ok(document.value.get())
}

fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(value_in(text)?).map_err(unreadable)
}

pub(super) trait Columns {
    fn document<T: DeserializeOwned>(&self, column: &str) -> Result<T>;
    fn optional_document<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>>;
    /// For what decides how a cluster is to be, of which no field may be passed over.
    fn optional_whole<T: Serialize + DeserializeOwned>(&self, column: &str) -> Result<Option<T>>;
    fn word<T: FromStr>(&self, column: &str) -> Result<T>;
    fn optional_time(&self, column: &str) -> Result<Option<Timestamp>>;

    fn whole<T: Serialize + DeserializeOwned>(&self, column: &str) -> Result<T> {
        self.optional_whole(column)?.ok_or_else(|| StoreError::Unreadable(format!("no {column}")))
    }

    fn time(&self, column: &str) -> Result<Timestamp> {
        self.optional_time(column)?.ok_or_else(|| StoreError::Unreadable(format!("no {column}")))
    }

    fn has_time(&self, column: &str) -> Result<bool> {
        Ok(self.optional_time(column)?.is_some())
    }
}

impl Columns for AnyRow {
    fn document<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        decode(&self.try_get::<String, _>(column)?)
    }

    fn optional_document<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        self.try_get::<Option<String>, _>(column)?.as_deref().map(decode).transpose()
    }

    fn optional_whole<T: Serialize + DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        let text: Option<String> = self.try_get(column)?;
        text.map(|text| Ok(read_whole(value_in(&text)?)?)).transpose()
    }

    fn word<T: FromStr>(&self, column: &str) -> Result<T> {
        let word: String = self.try_get(column)?;
        word.parse().map_err(|_| StoreError::Unreadable(format!("the {column} {word:?}")))
    }

    fn optional_time(&self, column: &str) -> Result<Option<Timestamp>> {
        let time = self.try_get::<Option<i64>, _>(column)?;
        time.map(Timestamp::from_millisecond)
            .transpose()
            .map_err(|error| StoreError::Unreadable(error.to_string()))
    }
}

macro_rules! stored_as_text {
    ($($id:ty),*) => {$(
        impl Type<Any> for $id {
            fn type_info() -> AnyTypeInfo {
                <str as Type<Any>>::type_info()
            }
        }

        impl Encode<'_, Any> for $id {
            fn encode_by_ref(
                &self,
                buffer: &mut <Any as Database>::ArgumentBuffer,
            ) -> Result<IsNull, BoxDynError> {
                Encode::<Any>::encode(self.as_str(), buffer)
            }
        }

        impl Decode<'_, Any> for $id {
            fn decode(value: AnyValueRef<'_>) -> Result<Self, BoxDynError> {
                <String as Decode<Any>>::decode(value).map(Self::from)
            }
        }
    )*};
}

stored_as_text!(BindingId, ClusterId, InstanceId, OperationId);
