//! The numbers, strings and arrays that a GGUF header is made of.

use std::io::{self, BufReader, Read, Seek};

use super::MetadataValue;
use crate::error::bail;
use crate::weights::file::with_room;
use crate::{Error, ErrorKind, Result};

/// The largest vocabularies take about 16 MB, in 1.5 million values.
const MAX_HEADER_BYTES: u64 = 100_000_000;
const MAX_VALUES: u64 = 4_000_000;
/// The format's own limit.
const MAX_NAME_BYTES: u64 = 65_535;
pub(super) const MAX_NESTING: u32 = 16;

pub(super) const STRING: u32 = 8;
pub(super) const ARRAY: u32 = 9;

/// Checks each length against the file's size and our limits before anything is allocated for it.
pub(super) struct Reader<R> {
    source: BufReader<R>,
    size: u64,
    pub position: u64,
    values_left: u64,
}

fn read_failed(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, error.to_string()).caused_by(error)
}

impl<R: Read + Seek> Reader<R> {
    /// Starts at the beginning of a file of `size` bytes.
    pub fn new(mut source: R, size: u64) -> Result<Self> {
        source.rewind().map_err(read_failed)?;
        Ok(Self { source: BufReader::new(source), size, position: 0, values_left: MAX_VALUES })
    }

    /// Fails unless the header has room for `count` items of at least `bytes` each.
    pub fn expect(&self, count: u64, bytes: u64) -> Result<()> {
        let (at, needed) = (self.position, u128::from(count) * u128::from(bytes));
        let end = u128::from(at) + needed;
        if end > self.size.into() {
            bail!(
                Format,
                "the header needs {needed} more bytes at byte {at}, but the file has only {}; is it complete?",
                self.size
            );
        }
        if end > MAX_HEADER_BYTES.into() {
            bail!(Format, "the header is longer than the limit of {MAX_HEADER_BYTES} bytes");
        }
        Ok(())
    }

    fn advance(&mut self, bytes: u64) -> Result<()> {
        self.expect(bytes, 1)?;
        self.position += bytes;
        Ok(())
    }

    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.advance(N as u64)?;
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes).map_err(read_failed)?;
        Ok(bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn text(&mut self, length: u64) -> Result<Vec<u8>> {
        self.advance(length)?;
        let mut bytes = with_room(length)?;
        bytes.resize(length as usize, 0);
        self.source.read_exact(&mut bytes).map_err(read_failed)?;
        Ok(bytes)
    }

    /// A key, or the name of a tensor.
    pub fn name(&mut self) -> Result<String> {
        let (at, length) = (self.position, self.u64()?);
        if length > MAX_NAME_BYTES {
            bail!(
                Format,
                "the name at byte {at} has {length} bytes, and the limit is {MAX_NAME_BYTES}"
            );
        }
        String::from_utf8(self.text(length)?)
            .or_else(|_| bail!(Format, "the name at byte {at} is not UTF-8"))
    }

    /// A type's number, and then a value of that type. Unless `keep` is set, a string or an array
    /// is only checked, and comes back empty.
    pub fn value(&mut self, keep: bool) -> Result<MetadataValue> {
        let kind = self.u32()?;
        self.value_of(kind, keep, 0)
    }

    fn value_of(&mut self, kind: u32, keep: bool, nesting: u32) -> Result<MetadataValue> {
        use MetadataValue::{Bool, Bytes, Float, Integer};
        Ok(match kind {
            0 => Integer(u8::from_le_bytes(self.bytes()?).into()),
            1 => Integer(i8::from_le_bytes(self.bytes()?).into()),
            2 => Integer(u16::from_le_bytes(self.bytes()?).into()),
            3 => Integer(i16::from_le_bytes(self.bytes()?).into()),
            4 => Integer(self.u32()?.into()),
            5 => Integer(i32::from_le_bytes(self.bytes()?).into()),
            6 => Float(f32::from_le_bytes(self.bytes()?).into()),
            7 => Bool(self.bytes()? != [0]),
            STRING if keep => {
                let length = self.u64()?;
                String::from_utf8(self.text(length)?)
                    .map_or_else(|error| Bytes(error.into_bytes()), MetadataValue::String)
            }
            STRING => {
                let length = self.u64()?;
                self.advance(length)?;
                self.source.seek_relative(length as i64).map_err(read_failed)?;
                MetadataValue::String(String::new())
            }
            ARRAY => MetadataValue::Array(self.array(keep, nesting)?),
            10 => Integer(self.u64()?.into()),
            11 => Integer(i64::from_le_bytes(self.bytes()?).into()),
            12 => Float(f64::from_le_bytes(self.bytes()?)),
            _ => bail!(Format, "{kind} is not the number of a type of value"),
        })
    }

    fn array(&mut self, keep: bool, nesting: u32) -> Result<Vec<MetadataValue>> {
        let (kind, count) = (self.u32()?, self.u64()?);
        if nesting == MAX_NESTING {
            bail!(Format, "arrays are nested deeper than the limit of {MAX_NESTING}");
        }
        self.expect(count, 1)?;
        let Some(left) = self.values_left.checked_sub(count) else {
            bail!(Format, "an array of {count} passes the limit of {MAX_VALUES} values in all");
        };
        self.values_left = left;
        let mut values = with_room(if keep { count } else { 0 })?;
        for _ in 0..count {
            let value = self.value_of(kind, keep, nesting + 1)?;
            values.extend(keep.then_some(value));
        }
        Ok(values)
    }
}
