//! Reading the text files that users keep, and replacing files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::text::Brief;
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

/// Replaces a file in one step with what `write` writes, keeping its permissions and any link to it. After
/// an error the old file is as it was.
#[cfg(any(feature = "config", feature = "runtime"))]
pub(crate) fn replace(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    use std::fs;

    let io = |error| Error::io(path, error);
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(io)?;
    let existing = fs::metadata(&target).ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return Err(
            Error::new(ErrorKind::Io, "this is no plain file, so it is not replaced").in_file(path)
        );
    }
    let create = |name: &Path| File::options().write(true).create_new(true).open(name);
    let mut file =
        tempfile::Builder::new().make_in(target.parent().unwrap_or(&target), create).map_err(io)?;
    if let Some(existing) = existing {
        file.as_file().set_permissions(existing.permissions()).map_err(io)?;
    }
    write(file.as_file_mut())?;
    file.as_file().sync_all().map_err(io)?;
    file.persist(&target).map(drop).map_err(|failure| io(failure.error))
}

/// JSON with spaces in place of its comments and trailing commas.
#[cfg(feature = "discover")]
pub(crate) fn plain_json(text: &str) -> Result<String, Fault> {
    let refuse = |message: &str| Fault { line: None, message: message.into() };
    if text.trim().is_empty() {
        return Err(refuse("the file is empty, which is not JSON; was it written whole?"));
    }
    // A line comment at the very end needs its line break.
    let mut plain = format!("{text}\n");
    json_strip_comments::strip(&mut plain)
        .map_err(|_| refuse("a comment is malformed or never ends"))?;
    Ok(plain)
}

/// What a parser found wrong, and on which line.
pub(crate) struct Fault {
    pub line: Option<usize>,
    pub message: String,
}

impl Fault {
    pub fn in_file(self, path: &Path) -> Error {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let message = format!("{}{line}: {}", Brief(&path.to_string_lossy()), Brief(&self.message));
        Error::new(ErrorKind::Format, message)
    }

    /// The fault as what a web page or a chat window has left in `text`, if that may be its cause. A
    /// parser cannot name these, and some cannot be seen.
    #[cfg(feature = "discover")]
    pub fn or_pasted(self, text: &str) -> Self {
        let mut lines = (1..).zip(text.lines());
        let is_fence = |line: &str| line.trim_start().starts_with("```");
        if let Some((number, _)) = lines.clone().find(|(_, line)| is_fence(line)) {
            let message = "this line is a Markdown fence (```); keep only the text between the two";
            return Self { line: Some(number), message: message.into() };
        }
        let stray = |c| match c {
            '\u{a0}' | '\u{2007}' | '\u{202f}' => Some((c, "a no-break space", "an ordinary one")),
            '\u{200b}' | '\u{2060}' | '\u{feff}' => {
                Some((c, "a zero-width space", "nothing there"))
            }
            '\u{2018}'..='\u{201f}' => Some((c, "a curly quote", "a straight one")),
            _ => None,
        };
        // A parser may notice a line late, but no comment is to blame.
        let found = lines.find_map(|(number, line)| {
            let is_near = self.line.is_none_or(|at| (number..=number + 1).contains(&at));
            let code = line.split('#').next()?.split("//").next()?;
            Some((number, code.chars().find_map(stray).filter(|_| is_near)?))
        });
        let Some((number, (c, name, instead))) = found else { return self };
        let (cause, code) = (self.message, u32::from(c));
        let message =
            format!("{cause}; line {number} has {name} (U+{code:04X}), so type {instead}");
        Self { line: self.line, message }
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
