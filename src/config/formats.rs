//! Config files: JSON, TOML and YAML.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::thread;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use super::DeviceConfig;
use super::device_map::DeviceMap;
use super::stored::{Document, NEWEST};
use crate::files::{self, Fault};
use crate::hardware::discover::version::Versioned;
use crate::text::to_json;
use crate::{Error, ErrorKind, Result};

/// The most YAML events that aliases may repeat, and the most tables within tables.
const MAX_ALIAS_EVENTS: usize = 100_000;
const MAX_YAML_DEPTH: usize = 64;
/// TOML's limits on dotted keys and on inline tables multiply, to over 6,000 levels, and its parser
/// recurses through them. That is more than the caller's stack may hold.
const STACK_BYTES: usize = 32 << 20;
const SHALLOW_LEVELS: usize = 128;

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum Format {
    Json,
    Toml,
    Yaml,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("json" | "jsonc") => Ok(Self::Json),
            Some("toml") => Ok(Self::Toml),
            Some("yaml" | "yml") => Ok(Self::Yaml),
            _ => {
                let problem = "the format is not known; end the name with .json, .toml or .yaml";
                Err(Error::new(ErrorKind::InvalidArgument, problem).in_file(path))
            }
        }
    }

    /// `None` for a file with nothing in it but comments.
    fn parse<T: DeserializeOwned>(self, text: &str) -> Result<Option<T>, Fault> {
        match self {
            Self::Json if text.trim().is_empty() => Ok(None),
            Self::Json => Ok(serde_json::from_str(text)?),
            Self::Toml => toml::from_str(text).map(Some).map_err(|error| Fault {
                line: error
                    .span()
                    .map(|span| text.bytes().take(span.start).filter(|&b| b == b'\n').count() + 1),
                message: error.message().to_owned(),
            }),
            Self::Yaml => {
                serde_saphyr::from_str_with_options(text, yaml_options()).map_err(|error| {
                    let (line, text) =
                        (error.location().map(|at| at.line() as usize), error.to_string());
                    let message =
                        text.rsplit_once(" at line ").map_or(&*text, |(message, _)| message);
                    Fault { line: line.filter(|&line| line > 0), message: message.to_owned() }
                })
            }
        }
    }

    pub fn read(self, text: &str) -> Result<DeviceConfig, Fault> {
        match self {
            Self::Json => files::plain_json(text).and_then(|plain| self.read_plain(&plain)),
            _ => self.read_plain(text),
        }
    }

    /// Reads the text of the file at `path`, which may be nested to any depth.
    fn read_file(self, path: &Path, text: &str) -> Result<DeviceConfig> {
        let may_be_deep = self == Self::Toml
            && text.contains('{')
            && text.matches(['{', '[', '.']).count() > SHALLOW_LEVELS;
        let read = if may_be_deep {
            let reader = thread::Builder::new().stack_size(STACK_BYTES);
            thread::scope(|scope| reader.spawn_scoped(scope, || self.read(text)).map(|t| t.join()))
                .map_err(|error| Error::io(path, error))?
                .unwrap_or_else(|_| Err(Fault { line: None, message: "the parser failed".into() }))
        } else {
            self.read(text)
        };
        read.map_err(|fault| fault.or_pasted(text).in_file(path))
    }

    /// Whether a file has comments: more of the marks that start one than its settings account for.
    fn has_comments(self, path: &Path, text: &str) -> bool {
        let marks: &[&str] = if self == Self::Json { &["#", "//", "/*"] } else { &["#"] };
        let count = |text: &str| marks.iter().map(|mark| text.matches(mark).count()).sum::<usize>();
        let settings = || self.read_file(path, text).and_then(|config| self.write(&config));
        count(text) > 0 && count(text) > settings().map_or(0, |settings| count(&settings))
    }

    fn read_plain(self, text: &str) -> Result<DeviceConfig, Fault> {
        let mut config = match self.parse::<Document<DeviceConfig>>(text) {
            Ok(document) => document.map(|document| document.0).unwrap_or_default(),
            Err(fault) => {
                let newer = self
                    .parse::<Versioned<NEWEST>>(text)
                    .err()
                    .filter(|own| own.message.contains("format version"));
                return Err(newer.unwrap_or(fault));
            }
        };
        if let (Self::Toml, DeviceMap::Modules(modules)) = (self, &mut config.device_map) {
            // TOML's tables have no order, and its dotted keys are grouped by prefix.
            let mut positions = HashMap::new();
            if let Some(map) =
                DeTable::parse(text).iter().find_map(|root| root.get_ref().get("device_map"))
            {
                find_positions(map, String::new(), &mut positions);
            }
            modules.sort_by_cached_key(|name, _| positions.get(name).copied());
        }
        Ok(config)
    }

    pub fn write(self, config: &DeviceConfig) -> Result<String> {
        let document = Document(config);
        match self {
            Self::Json => Ok(to_json(&document) + "\n"),
            Self::Toml => toml::to_string(&document).map(escape_modules).map_err(|e| e.to_string()),
            Self::Yaml => serde_saphyr::to_string(&document).map_err(|e| e.to_string()),
        }
        .map_err(|message| Error::new(ErrorKind::InvalidArgument, message))
    }
}

/// TOML in which no module's name has a raw control character. The writer lets those from U+0080
/// stand, even in the kind of string that has no escapes.
fn escape_modules(mut text: String) -> String {
    let mut names = Vec::new();
    if let Ok(root) = DeTable::parse(&text)
        && let Some(DeValue::Table(map)) = root.get_ref().get("device_map").map(|map| map.get_ref())
    {
        let raw = map.keys().filter(|name| text[name.span()].contains(char::is_control));
        // A JSON string is a TOML string too.
        names.extend(raw.map(|name| (name.span(), to_json(name.get_ref()))));
    }
    names.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
    names.into_iter().for_each(|(span, name)| text.replace_range(span, &name));
    text
}

fn yaml_options() -> serde_saphyr::Options {
    let mut budget = serde_saphyr::Budget::default();
    // The file's size limits these well enough.
    (budget.max_nodes, budget.max_events) = (usize::MAX, usize::MAX);
    budget.max_depth = MAX_YAML_DEPTH;
    budget.enforce_alias_anchor_ratio = false;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = MAX_ALIAS_EVENTS;
    options.with_snippet = false;
    options
}

/// Records where in the text each module under `value` is placed.
fn find_positions(
    value: &toml::Spanned<DeValue<'_>>,
    name: String,
    positions: &mut HashMap<String, usize>,
) {
    match value.get_ref() {
        DeValue::Table(table) => {
            for (key, inner) in table {
                find_positions(inner, super::device_map::join(&name, key.get_ref()), positions);
            }
        }
        _ => drop(positions.insert(name, value.span().start)),
    }
}

impl DeviceConfig {
    /// Reads a `.json`, `.toml` or `.yaml` file of at most 16 MiB.
    ///
    /// # Errors
    ///
    /// With the file, the line and the fix: for an unknown key, an ambiguous or bad value, two keys
    /// for one device, or a newer `version`.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = files::read_text(path, files::MAX_BYTES)?;
        Format::of(path)?.read_file(path, &text)
    }

    /// Writes the config, with the newest format version, in the format that the name ends with. A
    /// reader sees the old file or the new one, never part of either.
    ///
    /// # Errors
    ///
    /// If the file has comments, which would be lost; if it cannot be written; or if it would be too
    /// large to read back.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, format) = (path.as_ref(), Format::of(path.as_ref())?);
        if path.is_file() && format.has_comments(path, &files::read_text(path, files::MAX_BYTES)?) {
            let problem = "the file has comments, which saving would erase; edit it by hand, \
                           delete it first or save under another name";
            return Err(Error::new(ErrorKind::InvalidArgument, problem).in_file(path));
        }
        let text = format.write(self)?;
        files::check_size(path, text.len(), files::MAX_BYTES)?;
        files::replace(path, |file| {
            file.write_all(text.as_bytes()).map_err(|error| Error::io(path, error))
        })
    }
}
