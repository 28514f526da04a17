//! Whether Helm could read a `values.yaml`.
//!
//! Helm's parser is a port of libyaml, which departs from the standard on spaces, tabs and
//! indentation. So this reads with another port of it, unlike a pak's own files.

use std::fmt;

use serde::de::{EnumAccess, Error, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::message::problem::{Problem, problem};

/// libyaml's time grows with the square of the depth.
const MAX_OPEN_BRACKETS: usize = 1_000;

pub(super) fn check(bytes: &[u8]) -> Result<(), Problem> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut depth = 0_usize;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' if depth == MAX_OPEN_BRACKETS => {
                return Err(problem!("has over {MAX_OPEN_BRACKETS} brackets open at once"));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    let mut line = 0;
    // Helm cuts the text into documents before it parses any.
    for part in format!("\n{text}").split("\n---") {
        let (after_hyphens, document) = part.split_once('\n').unwrap_or((part, ""));
        if after_hyphens.trim().starts_with(|first| first != '#') {
            return Err(problem!("cannot be read (text follows --- at line {line})"));
        }
        // Once more in its place, so that the error names the file's own line.
        if let Err(error) =
            check_document(document).or_else(|_| check_document(&("\n".repeat(line) + document)))
        {
            return Err(problem!("cannot be read ({:.200})", error.to_string()));
        }
        line += part.matches('\n').count() + 1;
    }
    Ok(())
}

fn check_document(document: &str) -> Result<(), yaml_serde::Error> {
    // Only Helm's port takes the escape \' and a value that ends in a colon between brackets.
    let document =
        document.replace("\\'", "_'").replace(":}", "_}").replace(":]", "_]").replace(":,", "_,");
    match yaml_serde::Deserializer::from_str(&document).next().map(Node::deserialize).transpose()? {
        None | Some(Node::Null | Node::Mapping) => Ok(()),
        Some(_) => Err(Error::custom("it must be a mapping")),
    }
}

/// As much of a value as decides where it may stand. Helm turns each into JSON.
#[derive(PartialEq)]
enum Node {
    Null,
    Scalar,
    MergeKey,
    Mapping,
    ListOfMappings,
    OtherList,
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Node, E> {
        Ok(Node::Scalar)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Node, E> {
        Ok(Node::Scalar)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Node, E> {
        Ok(Node::Scalar)
    }

    fn visit_i128<E>(self, _: i128) -> Result<Node, E> {
        Ok(Node::Scalar)
    }

    fn visit_u128<E>(self, _: u128) -> Result<Node, E> {
        Ok(Node::Scalar)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Node, E> {
        if number.is_finite() {
            Ok(Node::Scalar)
        } else {
            Err(E::custom("a number must be finite"))
        }
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(if text == "<<" { Node::MergeKey } else { Node::Scalar })
    }

    /// Helm ignores a tag that it does not know.
    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<Node, A::Error> {
        let (IgnoredAny, value) = tagged.variant()?;
        value.newtype_variant()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut list = Node::ListOfMappings;
        while let Some(item) = items.next_element::<Node>()? {
            if item != Node::Mapping {
                list = Node::OtherList;
            }
        }
        Ok(list)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            match entry {
                (Node::Scalar, _) | (Node::MergeKey, Node::Mapping | Node::ListOfMappings) => {}
                (Node::MergeKey, _) => return Err(Error::custom("<< must merge mappings")),
                _ => return Err(Error::custom("a key must be text, so put any {{ }} in quotes")),
            }
        }
        Ok(Node::Mapping)
    }
}
