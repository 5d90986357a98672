//! A safetensors file is refused in printable words, or gives tensors that hold all of its data, whether
//! it is read or mapped. The first byte is the size of the data, and the rest is the header.
#![no_main]

use anydevice::{DType, LoadOptions, load_safetensors};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [size, header @ ..] = bytes else { return };
    let size = usize::from(*size);
    let file = anydevice_fuzz::safetensors(header, size);
    // A cast pairs weights with their scales, by names and shapes.
    if let Err(error) = load_safetensors(file.path(), LoadOptions::default().dtype(DType::Float16))
    {
        assert!(!error.to_string().contains(char::is_control));
    }
    // SAFETY: nothing else knows the file.
    for options in [LoadOptions::default(), unsafe { LoadOptions::default().mmap() }] {
        match load_safetensors(file.path(), options) {
            Ok(tensors) => {
                assert_eq!(tensors.values().map(|own| own.nbytes()).sum::<usize>(), size)
            }
            Err(error) => assert!(!error.to_string().contains(char::is_control)),
        }
    }
});
