//! YAML with nothing decided yet: each value keeps its line, and each number its spelling.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// Where it is written. For a field, that is the line of its name.
    pub(crate) line: u64,
    /// Where an alias or a merge key brought it in, or else where it is written.
    pub(crate) used_on: u64,
    pub(crate) content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Null,
    Text(String),
    /// What YAML takes for a number or a boolean, though its author may have meant text.
    Plain {
        spelling: String,
        value: Value,
    },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    pub(crate) fn new(parsed: Spanned<Parsed>, text: &str) -> Self {
        let content = match parsed.value {
            Parsed::Null => Content::Null,
            Parsed::Text(text) => Content::Text(text),
            Parsed::Plain(value) => {
                let span = parsed.defined.span();
                let range = span.byte_offset().zip(span.byte_len());
                let spelling =
                    range.and_then(|(at, length)| text.get(at as usize..(at + length) as usize));
                Content::Plain { spelling: spelling.unwrap_or_default().trim().into(), value }
            }
            Parsed::List(items) => {
                Content::List(items.into_iter().map(|one| Self::new(one, text)).collect())
            }
            Parsed::Map(entries) => {
                let entries = entries.into_iter().map(|(key, value)| {
                    let line = key.defined.line();
                    let node = Self::new(value, text);
                    (key.value, Self { line, ..node })
                });
                Content::Map(entries.collect())
            }
        };
        Self { line: parsed.defined.line(), used_on: parsed.referenced.line(), content }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Something else, in the same place.
    pub(crate) fn holding(&self, content: Content) -> Self {
        Self { line: self.line, used_on: self.used_on, content }
    }
}

pub(crate) enum Parsed {
    Null,
    Text(String),
    /// Null for a number that JSON cannot hold.
    Plain(Value),
    List(Vec<Spanned<Parsed>>),
    Map(Vec<(Spanned<String>, Spanned<Parsed>)>),
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ParsedVisitor)
    }
}

struct ParsedVisitor;

impl<'de> Visitor<'de> for ParsedVisitor {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Parsed, E> {
        Ok(Parsed::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Parsed, E> {
        Ok(Parsed::Text(text.into()))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Parsed, E> {
        Ok(Parsed::Plain(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Parsed, E> {
        Ok(Parsed::Plain(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Parsed, E> {
        Ok(Parsed::Plain(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Parsed, E> {
        Ok(Parsed::Plain(value.into()))
    }

    fn visit_i128<E>(self, _: i128) -> Result<Parsed, E> {
        Ok(Parsed::Plain(Value::Null))
    }

    fn visit_u128<E>(self, _: u128) -> Result<Parsed, E> {
        Ok(Parsed::Plain(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Parsed, A::Error> {
        let items = std::iter::from_fn(|| seq.next_element().transpose());
        items.collect::<Result<_, _>>().map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Parsed, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Parsed::Map)
    }
}
