//! Turns what is stored into JSON, and refuses whatever could not be read back.

use std::io::{self, Write};
use std::sync::Arc;

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::StoreError;
use crate::limits::{MAX_EVENT_BYTES, MAX_EVENT_DEPTH};

pub(crate) fn encode(value: &impl Serialize) -> Result<String, StoreError> {
    let mut json = Vec::with_capacity(512);
    match value.serialize(&mut Serializer::with_formatter(&mut json, Depth(0))) {
        // Memory takes every write, so only `Depth` can have refused one.
        Err(error) if error.is_io() => Err(StoreError::TooDeep),
        Err(error) => Err(StoreError::BadAppend(Arc::new(error))),
        Ok(()) if json.len() > MAX_EVENT_BYTES => Err(StoreError::TooLarge { bytes: json.len() }),
        Ok(()) => String::from_utf8(json).map_err(|error| StoreError::BadAppend(Arc::new(error))),
    }
}

/// Writes compact JSON, and counts its open brackets.
struct Depth(usize);

impl Depth {
    fn open<W: ?Sized + Write>(&mut self, writer: &mut W, bracket: u8) -> io::Result<()> {
        self.0 += 1;
        if self.0 > MAX_EVENT_DEPTH { Err(io::ErrorKind::InvalidData.into()) } else { writer.write_all(&[bracket]) }
    }

    fn close<W: ?Sized + Write>(&mut self, writer: &mut W, bracket: u8) -> io::Result<()> {
        self.0 -= 1;
        writer.write_all(&[bracket])
    }
}

impl Formatter for Depth {
    fn begin_array<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.open(writer, b'[')
    }

    fn end_array<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.close(writer, b']')
    }

    fn begin_object<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.open(writer, b'{')
    }

    fn end_object<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.close(writer, b'}')
    }
}
