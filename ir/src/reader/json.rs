//! A compact JSON tree that borrows from the text, with accessors that say what is malformed.

use std::borrow::Cow;

use crate::{Diagnostic, Result};

#[derive(Debug, PartialEq)]
pub enum Json<'t> {
    Null,
    Bool(bool),
    Int(i64),
    /// An integer above the range of `Int`.
    Large(u64),
    Float(f64),
    Text(Cow<'t, str>),
    List(Box<[Json<'t>]>),
    Object(Box<[(Cow<'t, str>, Json<'t>)]>),
}

static NULL: Json<'static> = Json::Null;

impl<'t> Json<'t> {
    /// The member `key`; null if it is absent, or if this is no object.
    pub fn get(&self, key: &str) -> &Json<'t> {
        self.members().iter().find(|(name, _)| name == key).map_or(&NULL, |(_, value)| value)
    }

    /// The first of `keys` that is present.
    pub fn any(&self, keys: &[&str]) -> &Json<'t> {
        keys.iter().map(|key| self.get(key)).find(|value| !value.is_null()).unwrap_or(&NULL)
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Json::Null)
    }

    /// The result of `read`, unless this is null.
    pub fn optional<'j, T>(&'j self, read: impl FnOnce(&'j Self) -> Result<T>) -> Result<Option<T>> {
        if self.is_null() { Ok(None) } else { read(self).map(Some) }
    }

    fn members(&self) -> &[(Cow<'t, str>, Json<'t>)] {
        if let Json::Object(members) = self { members } else { &[] }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Json::Text(text) = self { Some(text) } else { None }
    }

    /// The items of a list of two.
    pub fn as_pair(&self) -> Option<&[Json<'t>; 2]> {
        if let Json::List(items) = self { items.as_array() } else { None }
    }

    /// A number that is not negative, written as a number or as a string.
    pub fn as_count(&self) -> Option<u32> {
        match self {
            Json::Int(value) => u32::try_from(*value).ok(),
            Json::Text(text) => text.parse().ok(),
            _ => None,
        }
    }

    /// The string `key`, which must be there.
    pub fn text(&self, key: &str) -> Result<&str> {
        self.get(key).as_str().ok_or_else(|| malformed(key, "a string"))
    }

    /// The list `key`; empty if it is absent.
    pub fn list(&self, key: &str) -> Result<&[Json<'t>]> {
        match self.get(key) {
            Json::List(items) => Ok(items),
            Json::Null => Ok(&[]),
            _ => Err(malformed(key, "a list")),
        }
    }

    /// The members of the object `key`, sorted so that the file's order does not matter; none if it is absent.
    pub fn entries(&self, key: &str) -> Result<Vec<(&str, &Json<'t>)>> {
        let object = self.get(key);
        if !matches!(object, Json::Object(_) | Json::Null) {
            return Err(malformed(key, "an object"));
        }
        let mut entries: Vec<_> = object.members().iter().map(|(name, value)| (name.as_ref(), value)).collect();
        entries.sort_by_key(|(name, _)| *name);
        Ok(entries)
    }

    /// The boolean `key`, or `default` if it is absent.
    pub fn flag_or(&self, key: &str, default: bool) -> Result<bool> {
        match self.get(key) {
            Json::Bool(value) => Ok(*value),
            Json::Null => Ok(default),
            _ => Err(malformed(key, "true or false")),
        }
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        self.flag_or(key, false)
    }

    pub fn to_value(&self) -> serde_json::Value {
        match self {
            Json::Null => serde_json::Value::Null,
            Json::Bool(value) => (*value).into(),
            Json::Int(value) => (*value).into(),
            Json::Large(value) => (*value).into(),
            Json::Float(value) => (*value).into(),
            Json::Text(text) => text.as_ref().into(),
            Json::List(items) => items.iter().map(Json::to_value).collect(),
            Json::Object(members) => members.iter().map(|(key, value)| (key.as_ref(), value.to_value())).collect(),
        }
    }
}

pub fn malformed(key: &str, expected: &str) -> Diagnostic {
    Diagnostic::new(format!("`{key}` is missing or is not {expected}")).help("save the graph again with DaCe")
}
