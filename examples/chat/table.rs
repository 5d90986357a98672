//! Keys and values from a JSON file or a GGUF header, with errors that name the key.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anydevice::MetadataValue;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokenizers::{Error, Result};

pub const UNSUPPORTED: &str = "this example does not run that";

pub fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

fn to_json(value: MetadataValue) -> Value {
    match value {
        MetadataValue::Bool(value) => value.into(),
        MetadataValue::Integer(value) => {
            i64::try_from(value).map_or((value as f64).into(), Value::from)
        }
        // JSON would turn these floats into null, which counts as absent.
        MetadataValue::Float(value) if !value.is_finite() => value.to_string().into(),
        MetadataValue::Float(value) => value.into(),
        MetadataValue::String(text) => text.into(),
        MetadataValue::Bytes(bytes) => bytes.into(),
        MetadataValue::Array(values) => values.into_iter().map(to_json).collect(),
        other => format!("{other:?}").into(),
    }
}

/// A key whose value is null counts as absent.
pub struct Table {
    /// Starts each message.
    pub origin: String,
    pub values: Map<String, Value>,
}

impl Table {
    pub fn new(origin: impl Into<String>, mut values: Map<String, Value>) -> Self {
        values.retain(|_, value| !value.is_null());
        Self { origin: origin.into(), values }
    }

    pub fn of_gguf(path: &Path, metadata: BTreeMap<String, MetadataValue>) -> Self {
        let values = metadata.into_iter().map(|(key, value)| (key, to_json(value)));
        Self::new(file_name(path), values.collect())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let values = serde_json::from_str(&read_text(path)?);
        let values = values.map_err(|error| format!("{}: {error}", path.display()))?;
        Ok(Self::new(file_name(path), values))
    }

    pub fn read_if_present(path: &Path) -> Result<Option<Self>> {
        path.exists().then(|| Self::read(path)).transpose()
    }

    pub fn has(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    pub fn refusal(&self, key: &str, reason: &str) -> Error {
        match self.values.get(key).map(Value::to_string) {
            Some(value) => format!("{} sets {key} to {value:.200}, but {reason}", self.origin),
            None => format!("{} has no {key}", self.origin),
        }
        .into()
    }

    pub fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Result<Option<T>> {
        let value = self.values.get(key).map(T::deserialize).transpose();
        value.map_err(|_| self.refusal(key, "that is the wrong type of value"))
    }

    pub fn text(&self, key: &str) -> Result<Option<&str>> {
        self.get(key)
    }

    pub fn count(&self, key: &str, default: Option<usize>) -> Result<usize> {
        let count = match self.get::<u32>(key) {
            Ok(Some(count)) if count > 0 => Some(count as usize),
            Ok(None) => default,
            _ => None,
        };
        count.ok_or_else(|| self.refusal(key, "it must be a positive integer"))
    }

    pub fn real(&self, key: &str, default: Option<f64>) -> Result<f64> {
        let real = self.values.get(key).map_or(default, Value::as_f64).filter(|real| *real > 0.0);
        real.ok_or_else(|| self.refusal(key, "it must be a positive number"))
    }

    /// The value may be one token's number or a list of them.
    pub fn tokens(&self, key: &str) -> Result<Vec<u32>> {
        let one = self.get::<u32>(key).map(Vec::from_iter);
        let tokens = one.or_else(|_| self.get(key).map(Option::unwrap_or_default));
        tokens.map_err(|_| self.refusal(key, "it must be a token's number"))
    }

    /// Refuses each key of the object `neutral` that has another value here.
    pub fn require(&self, neutral: &Value) -> Result<()> {
        for (key, wanted) in neutral.as_object().into_iter().flatten() {
            let found = self.values.get(key).unwrap_or(wanted);
            if found != wanted && !(found.is_number() && found.as_f64() == wanted.as_f64()) {
                return Err(self.refusal(key, UNSUPPORTED));
            }
        }
        Ok(())
    }
}
