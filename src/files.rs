//! Reading the text files that users keep.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use crate::error::bail;
use crate::text::Printable;
use crate::{Error, ErrorKind, Result};

const MAX_BYTES: u64 = 16 << 20;

/// The text of a file of at most 16 MiB: UTF-8, unless a byte-order mark says UTF-16.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::io(path, error))?;
    let shown = Printable(&path.to_string_lossy()).to_string();
    if bytes.len() as u64 > MAX_BYTES {
        bail!(Format, "{shown}: the file is over the limit of 16 MiB");
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => bail!(Format, "{shown}: the file is not UTF-8 text; save it as that"),
    }
}

/// What a parser found wrong, and on which line.
pub(crate) struct Fault {
    pub line: Option<usize>,
    pub message: String,
}

impl Fault {
    pub fn in_file(self, path: &Path) -> Error {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let message = format!("{}{line}: {}", path.display(), self.message);
        Error::new(ErrorKind::Format, Printable(&message).to_string())
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        let text = error.to_string();
        let position = format!(" at line {} column {}", error.line(), error.column());
        let message = text.strip_suffix(&position).unwrap_or(&text).to_owned();
        Self { line: Some(error.line()).filter(|&line| line > 0), message }
    }
}

/// The format version of configs and inventories. Reading a newer one fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub(crate) struct Version(u32);

impl Version {
    pub const CURRENT: Self = Self(1);
}

impl Default for Version {
    fn default() -> Self {
        Self::CURRENT
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            1 => Ok(Self::CURRENT),
            0 => Err(D::Error::custom("there is no format version 0; write 1")),
            newer => Err(D::Error::custom(format!(
                "format version {newer} is newer than anydevice {} reads, which is 1; upgrade anydevice",
                env!("CARGO_PKG_VERSION")
            ))),
        }
    }
}

/// A file's version alone. It is read first, since it explains whatever else is unreadable.
#[derive(Default, Deserialize)]
#[serde(expecting = "a table of settings")]
pub(crate) struct Versioned {
    #[serde(default, rename = "version")]
    _version: Option<Version>,
}
