//! What the targets share.

use std::io::Write;

use tempfile::NamedTempFile;

/// A safetensors file with this header, and `size` bytes of data.
pub fn safetensors(header: &[u8], size: usize) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(".safetensors").unwrap();
    let length = (header.len() as u64).to_le_bytes();
    file.write_all(&[&length, header, &vec![0; size]].concat()).unwrap();
    file
}
