//! Text to a [`Json`] tree. It bounds the depth, and skips what never affects results.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::json::Json;

/// The deepest nesting of JSON arrays and objects. A nested graph takes six levels, and a region two.
pub const MAX_JSON_DEPTH: usize = 1000;

/// Attributes that are large or frequent, and that nothing reads.
fn is_skipped(key: &str) -> bool {
    matches!(
        key,
        "guid" | "hash" | "orig_sdfg" | "transformation_hist" | "src_subset" | "dst_subset" | "volume" | "num_accesses"
    )
}

pub fn parse(text: &str) -> Result<Json<'_>, serde_json::Error> {
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.disable_recursion_limit();
    let mut scratch = Scratch::default();
    let json = Seed { depth: 0, attributes: false, scratch: &mut scratch }.deserialize(&mut reader)?;
    reader.end().map(|()| json)
}

/// Python writes `Infinity` and `NaN`, which are not JSON. This gives the text with them in quotes, if it has any.
pub fn with_quoted_specials(text: &str) -> Option<String> {
    let (mut out, mut copied, mut at, mut quoted) = (String::new(), 0, 0, false);
    let bytes = text.as_bytes();
    while at < bytes.len() {
        match bytes[at] {
            b'\\' if quoted => at += 1,
            b'"' => quoted = !quoted,
            b'I' | b'N' | b'-' if !quoted => {
                let spellings = [("Infinity", "\"inf\""), ("-Infinity", "\"-inf\""), ("NaN", "\"nan\"")];
                if let Some((word, text_form)) = spellings.iter().find(|(word, _)| text[at..].starts_with(word)) {
                    out.extend([&text[copied..at], text_form]);
                    copied = at + word.len();
                    at = copied - 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    (copied > 0).then(|| out + &text[copied..])
}

/// Children are collected here, so that each list is allocated once, at its exact size.
#[derive(Default)]
struct Scratch<'t> {
    items: Vec<Json<'t>>,
    members: Vec<(Cow<'t, str>, Json<'t>)>,
}

struct Seed<'s, 't> {
    depth: usize,
    /// Whether this is an element's `attributes`, whose keys are DaCe's and not the user's names.
    attributes: bool,
    scratch: &'s mut Scratch<'t>,
}

impl<'t> Seed<'_, 't> {
    fn child(&mut self, attributes: bool) -> Seed<'_, 't> {
        Seed { depth: self.depth + 1, attributes, scratch: self.scratch }
    }
}

impl<'t> DeserializeSeed<'t> for Seed<'_, 't> {
    type Value = Json<'t>;

    fn deserialize<D: de::Deserializer<'t>>(self, reader: D) -> Result<Json<'t>, D::Error> {
        if self.depth > MAX_JSON_DEPTH {
            return Err(de::Error::custom(format!("it is nested more than {MAX_JSON_DEPTH} levels deep")));
        }
        reader.deserialize_any(self)
    }
}

impl<'t> Visitor<'t> for Seed<'_, 't> {
    type Value = Json<'t>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json<'t>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'t>, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'t>, E> {
        Ok(Json::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'t>, E> {
        Ok(i64::try_from(value).map_or(Json::Large(value), Json::Int))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json<'t>, E> {
        Ok(Json::Float(value))
    }

    fn visit_borrowed_str<E>(self, text: &'t str) -> Result<Json<'t>, E> {
        Ok(Json::Text(Cow::Borrowed(text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json<'t>, E> {
        Ok(Json::Text(Cow::Owned(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'t>>(mut self, mut items: A) -> Result<Json<'t>, A::Error> {
        let first = self.scratch.items.len();
        while let Some(item) = items.next_element_seed(self.child(false))? {
            self.scratch.items.push(item);
        }
        Ok(Json::List(self.scratch.items.drain(first..).collect()))
    }

    fn visit_map<A: MapAccess<'t>>(mut self, mut members: A) -> Result<Json<'t>, A::Error> {
        let first = self.scratch.members.len();
        while let Some(Json::Text(key)) = members.next_key_seed(self.child(false))? {
            if self.attributes && is_skipped(&key) {
                members.next_value::<IgnoredAny>()?;
            } else {
                let value = members.next_value_seed(self.child(key == "attributes"))?;
                self.scratch.members.push((key, value));
            }
        }
        Ok(Json::Object(self.scratch.members.drain(first..).collect()))
    }
}
