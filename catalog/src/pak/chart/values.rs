//! Whether Helm could read a `values.yaml`.

use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScanError};

use crate::message::problem::{Problem, problem};

/// Reads only the syntax of the first document, so that keys, tags and size are left to Helm.
pub(super) fn check(bytes: &[u8]) -> Result<(), Problem> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut is_mapping = None;
    for event in Parser::new_from_str(&text) {
        match event {
            Ok((Event::DocumentEnd { .. }, _)) => break,
            Ok((Event::MappingStart { .. }, _)) => is_mapping = is_mapping.or(Some(true)),
            Ok((Event::SequenceStart { .. }, _)) => is_mapping = is_mapping.or(Some(false)),
            Ok((Event::Scalar { value, .. }, _)) => {
                // Helm takes a null for an empty mapping.
                let is_null = ["", "~", "null", "Null", "NULL"].contains(&&*value);
                is_mapping = is_mapping.or(Some(is_null));
            }
            Err(error) if helm_refuses_too(&error, &text) => {
                let line = error.marker().line();
                return Err(problem!("cannot be read (line {line}: {:.200})", error.info()));
            }
            Err(_) => break,
            Ok(_) => {}
        }
    }
    if is_mapping == Some(false) {
        return Err("cannot be read: it must be a mapping".into());
    }
    Ok(())
}

/// Helm's parser is laxer than the standard about spaces, tabs and indentation.
fn helm_refuses_too(error: &ScanError, text: &str) -> bool {
    let place = error.marker().index();
    match error.kind() {
        // For Helm, a colon ends the name of an alias.
        ErrorKind::UnknownAnchor => {
            text.chars().skip(place).take_while(|c| !c.is_whitespace()).all(|c| c != ':')
        }
        // It takes an alias as a key, and a block of text that starts a line.
        ErrorKind::SimpleKeyExpected => {
            !text.lines().any(|line| line.trim_start().starts_with(['*', '|', '>']))
        }
        // Between brackets it takes tabs, and a value that ends in a colon.
        ErrorKind::TabInBlockIndentation => {
            let count =
                |marks: &str| text.chars().take(place).filter(|c| marks.contains(*c)).count();
            count("[{") <= count("]}")
        }
        ErrorKind::ExpectedFlowMappingSeparator => !text.contains(":}") && !text.contains(":,"),
        ErrorKind::UnclosedFlowCollection { .. }
        | ErrorKind::MismatchedFlowCollectionEnd { .. }
        | ErrorKind::UnclosedQuotedScalar
        | ErrorKind::UnexpectedCharacter { .. }
        | ErrorKind::ExpectedBlockMappingKey
        | ErrorKind::ExpectedBlockSequenceEntry
        | ErrorKind::ExpectedFlowSequenceSeparator
        | ErrorKind::BlockEntryInFlowCollection
        | ErrorKind::InvalidColonPlacement
        | ErrorKind::MappingValueNotAllowed
        | ErrorKind::BlockSequenceEntryNotAllowed
        | ErrorKind::TabAtBlockScalarStart
        | ErrorKind::TabInPlainScalar => true,
        _ => false,
    }
}
