//! Hidden lines with which the loaders' rustdoc examples make their files.

/// Writes `path`, a file of this format whose one tensor, `head.weight`, is the float32s 1 and 2.
macro_rules! sample_file {
    (safetensors) => {
        sample_file!(
            "model.safetensors",
            r##"br#"{"head.weight":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}"#"##,
            "[&(header.len() as u64).to_le_bytes()[..], header, &data].concat()"
        )
    };
    (gguf) => {
        sample_file!(
            "model.gguf",
            r#"[&b"GGUF\x03\0\0\0"[..], &[1_u64, 1, 12].map(u64::to_le_bytes).concat(), b"general.name\x08\0\0\0",
 # &4_u64.to_le_bytes(), b"tiny", &11_u64.to_le_bytes(), b"head.weight\x01\0\0\0\x02", &[0; 19]].concat()"#,
            "[&header[..], &vec![0; header.len().wrapping_neg() % 32], &data].concat()"
        )
    };
    ($name:literal, $header:literal, $bytes:literal) => {
        concat!(
            " # let (folder, data) = (tempfile::tempdir().unwrap(), [1_f32, 2.0].map(f32::to_le_bytes).concat());\n",
            " # let (path, header) = (folder.path().join(\"", $name, "\"), ", $header, ");\n",
            " # std::fs::write(&path, ", $bytes, ").unwrap();"
        )
    };
}
