//! A GGUF header is refused in printable words, or gives tensors that lie apart within the file.
#![no_main]

libfuzzer_sys::fuzz_target!(|rest: &[u8]| {
    // The counts of tensors and keys would seldom be small by chance.
    let [tensors, keys, rest @ ..] = rest else { return };
    let counts = [tensors, keys].map(|count| u64::from(count % 4).to_le_bytes());
    let file = [b"GGUF\x03\0\0\0", &counts.concat()[..], rest].concat();
    match anydevice::gguf_ranges(&file) {
        Ok(ranges) => {
            let mut taken = 24;
            for (start, bytes) in ranges.into_iter().filter(|&(_, bytes)| bytes > 0) {
                assert!(start >= taken);
                taken = start + bytes as u64;
            }
            assert!(taken <= file.len() as u64);
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control)),
    }
});
