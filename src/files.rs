//! Reading the text files that users keep.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::text::Printable;
use crate::{Error, ErrorKind, Result};

pub(crate) const MAX_BYTES: u64 = 16 << 20;

pub(crate) fn check_size(path: &Path, bytes: usize) -> Result<()> {
    match bytes as u64 {
        ..=MAX_BYTES => Ok(()),
        _ => {
            Err(Error::new(ErrorKind::Format, "the file is over the limit of 16 MiB").in_file(path))
        }
    }
}

/// The text of a file of at most 16 MiB: UTF-8, unless a byte-order mark says UTF-16.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::io(path, error))?;
    check_size(path, bytes.len())?;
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
