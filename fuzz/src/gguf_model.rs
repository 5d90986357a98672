//! A GGUF file that loads can be saved, and then gives the same bytes when it is saved once more.
#![no_main]

use std::fs;

use anydevice::{Gguf, Weight, load_gguf, save_gguf};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("model.gguf");
    let saved_again = || {
        let Gguf { tensors, metadata, .. } = load_gguf(path, Default::default())?;
        for weight in tensors.values() {
            if let Weight::Quantized(weight) = weight {
                assert_eq!(weight.dequantize()?.shape(), weight.shape());
            }
        }
        save_gguf(path, &tensors, &metadata).map(|()| fs::read(path).unwrap())
    };
    fs::write(path, bytes).unwrap();
    match saved_again() {
        Ok(first) => assert_eq!(saved_again().unwrap(), first),
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
});
