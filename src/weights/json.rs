//! Reading a JSON object of any size, one member at a time.

use std::fmt;

use serde::de::{self, DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::bail;
use crate::files::Fault;
use crate::text::{Brief, Quoted};
use crate::{Error, ErrorKind, Result};

/// Far more than a tensor's description or a shard's name has. Parsed JSON can take many times the
/// room of its text, so a longer one is refused unread.
const MAX_VALUE_BYTES: usize = 4096;

fn malformed(error: serde_json::Error) -> Error {
    Error::new(ErrorKind::Format, Brief(&error.to_string()).to_string())
}

/// A member's value.
pub(super) fn parse<T: DeserializeOwned>(name: &str, value: &RawValue) -> Result<T> {
    if value.get().len() > MAX_VALUE_BYTES {
        bail!(Format, "the entry of {} is over the limit of {MAX_VALUE_BYTES} bytes", Quoted(name));
    }
    match serde_json::from_str(value.get()) {
        Ok(parsed) => Ok(parsed),
        Err(error) => bail!(Format, "{}: {}", Quoted(name), Brief(&Fault::from(error).message)),
    }
}

/// Calls `each` with the name and the text of each member of `object`.
pub(super) fn for_each_member<'a>(
    object: &'a [u8],
    each: impl FnMut(String, &'a RawValue) -> Result<()>,
) -> Result<()> {
    if !object.trim_ascii_start().starts_with(b"{") {
        bail!(Format, "expected a JSON object");
    }
    let (mut reader, mut failure) = (serde_json::Deserializer::from_slice(object), None);
    let read = reader.deserialize_map(Members { each, failure: &mut failure });
    read.and_then(|()| reader.end()).map_err(|error| failure.unwrap_or_else(|| malformed(error)))
}

struct Members<'f, F> {
    each: F,
    /// The error of `each`, which serde's own would reduce to text.
    failure: &'f mut Option<Error>,
}

impl<'a, F: FnMut(String, &'a RawValue) -> Result<()>> Visitor<'a> for Members<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((name, value)) = members.next_entry()? {
            if let Err(error) = (self.each)(name, value) {
                *self.failure = Some(error);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
