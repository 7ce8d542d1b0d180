//! Reads an export's messages one at a time. Most of each is metadata that is dropped, so they are never all held.

use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::Session;
use crate::import::error::ReadError;
use crate::import::values::check_values;

/// The export and its list of messages.
const MESSAGE_DEPTH: usize = 2;

#[derive(Deserialize)]
struct Head {
    info: Session,
}

/// Also checks that the export is within the limits.
pub(super) fn read_session(json: &[u8]) -> Result<Session, ReadError> {
    check_values(json, MESSAGE_DEPTH)?;
    serde_json::from_slice(json).map(|Head { info }| info).map_err(ReadError::WrongShape)
}

/// Stops at the first error.
pub(super) fn for_each_message<M: DeserializeOwned>(
    json: &[u8],
    mut take: impl FnMut(M) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let mut refusal = None;
    let messages = Messages(|message| take(message).map_err(|error| refusal = Some(error)).is_ok(), PhantomData);
    let read = serde_json::Deserializer::from_slice(json).deserialize_map(Export(messages));
    read.map_err(|error| refusal.unwrap_or(ReadError::WrongShape(error)))
}

struct Export<M, F>(Messages<M, F>);

/// The function says whether to go on.
struct Messages<M, F>(F, PhantomData<M>);

impl<'de, M: DeserializeOwned, F: FnMut(M) -> bool> Visitor<'de> for Export<M, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an export")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            if name == "messages" {
                fields.next_value_seed(&mut self.0)?;
            } else {
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

impl<'de, M: DeserializeOwned, F: FnMut(M) -> bool> DeserializeSeed<'de> for &mut Messages<M, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, M: DeserializeOwned, F: FnMut(M) -> bool> Visitor<'de> for &mut Messages<M, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of messages")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut messages: A) -> Result<(), A::Error> {
        while let Some(message) = messages.next_element()? {
            if !(self.0)(message) {
                return Err(serde::de::Error::custom("the message is refused"));
            }
        }
        Ok(())
    }
}
