//! Where a cluster lives: an account, by the name that the operator gave it, and a region.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::kinds::Text;
use crate::message::quoted;

/// The name of the account that the broker's own credentials are of. It is stored data.
pub const BROKER_ACCOUNT: &str = "broker";
const MAX_NAME: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    pub account: String,
    pub region: String,
}

impl Location {
    pub fn in_broker_account(region: &str) -> Self {
        Self { account: BROKER_ACCOUNT.to_owned(), region: region.to_owned() }
    }

    pub fn is_in_broker_account(&self) -> bool {
        self.account == BROKER_ACCOUNT
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_in_broker_account() {
            write!(f, "{} of the broker's own account", self.region)
        } else {
            write!(f, "{} of the account {}", self.region, self.account)
        }
    }
}

pub(crate) const ACCOUNT_NAME: Text<String> = Text {
    schema: || json!({"type": "string", "pattern": "^[a-z][a-z0-9]*(-[a-z0-9]+)*$", "maxLength": MAX_NAME}),
    allowed: || format!("a name in the broker's file of accounts, or {BROKER_ACCOUNT} for its own"),
    parse: |text| Ok(account_name(text)?),
};

pub(crate) const REGION_NAME: Text<String> = Text {
    schema: || json!({"type": "string", "pattern": "^[a-z]{2,4}(-[a-z]+){1,2}-[0-9]{1,2}$"}),
    allowed: || "a region of the plan's accounts, such as us-east-2".into(),
    parse: |text| Ok(region_name(text)?),
};

fn is_made_of(word: &str, fits: fn(&u8) -> bool) -> bool {
    !word.is_empty() && word.as_bytes().iter().all(fits)
}

pub fn account_name(text: &str) -> Result<String, String> {
    let is_word = |word| is_made_of(word, |b| b.is_ascii_lowercase() || b.is_ascii_digit());
    let starts_well = text.starts_with(|c: char| c.is_ascii_lowercase());
    if starts_well && text.len() <= MAX_NAME && text.split('-').all(is_word) {
        return Ok(text.to_owned());
    }
    Err(format!(
        "{} is no account's name, which has up to {MAX_NAME} lower-case letters, digits and inner \
         hyphens, and starts with a letter",
        quoted(text)
    ))
}

/// Only its form is checked, so that a new region needs no new release.
pub fn region_name(text: &str) -> Result<String, String> {
    let is_word = |word: &&str| is_made_of(word, u8::is_ascii_lowercase);
    match &text.split('-').collect::<Vec<_>>()[..] {
        [area, words @ .., number]
            if (2..=4).contains(&area.len())
                && is_word(area)
                && (1..=2).contains(&words.len())
                && words.iter().all(is_word)
                && number.len() <= 2
                && is_made_of(number, u8::is_ascii_digit) =>
        {
            Ok(text.to_owned())
        }
        _ => Err(format!("{} is not a region as AWS spells them", quoted(text))),
    }
}
