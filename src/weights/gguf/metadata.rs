//! The values of a GGUF file's metadata.

/// One value of a GGUF file's metadata. Numbers keep their values, but not their widths.
///
/// ```
/// let layers = anydevice::MetadataValue::Integer(30);
/// assert_eq!((layers.as_usize(), layers.as_str()), (Some(30), None));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum MetadataValue {
    /// True or false.
    Bool(bool),
    /// Of up to 64 bits, signed or not.
    Integer(i128),
    /// A float32 or a float64.
    Float(f64),
    /// Text.
    String(String),
    /// A string that is not UTF-8, as the tokens of some vocabularies are.
    Bytes(Vec<u8>),
    /// Values that were all of one type.
    Array(Vec<MetadataValue>),
}

impl MetadataValue {
    /// The value, if it is an integer that fits.
    pub fn as_usize(&self) -> Option<usize> {
        if let Self::Integer(value) = *self { value.try_into().ok() } else { None }
    }

    /// The value, if it is a float or an integer.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Float(value) => Some(value),
            Self::Integer(value) => Some(value as f64),
            _ => None,
        }
    }

    /// The value, if it is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }
}
