//! Reading the text files that users keep.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::text::Printable;
use crate::{Error, ErrorKind, Result};

/// The most that a config or an inventory has.
#[cfg(feature = "discover")]
pub(crate) const MAX_BYTES: u64 = 16 << 20;

/// `limit` is a whole number of mebibytes.
pub(crate) fn check_size(path: &Path, bytes: usize, limit: u64) -> Result<()> {
    if bytes as u64 > limit {
        let message = format!("the file is over the limit of {} MiB", limit >> 20);
        return Err(Error::new(ErrorKind::Format, message).in_file(path));
    }
    Ok(())
}

/// The text of a file of at most `limit` bytes: UTF-8, unless a byte-order mark says UTF-16.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::io(path, error))?;
    check_size(path, bytes.len(), limit)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => {
            Err(Error::new(ErrorKind::Format, "the file is not UTF-8 text; save it as that")
                .in_file(path))
        }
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
