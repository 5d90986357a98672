//! A size is its number times a unit, and prints exactly. A refusal is short.
#![no_main]

use anydevice::MemorySize;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.parse::<MemorySize>() {
        Ok(size) => {
            assert_eq!(size.to_string().parse::<MemorySize>().unwrap(), size);
            let digits = text.trim().trim_end_matches(char::is_alphabetic).trim();
            let (number, bytes) = (digits.parse::<f64>().unwrap(), size.bytes() as f64);
            let mut units = (0..6).flat_map(|power| [1000_f64.powi(power), 1024_f64.powi(power)]);
            assert!(units.any(|unit| (number * unit - bytes).abs() <= 1.0 + bytes * 1e-15));
        }
        Err(error) => {
            let message = error.to_string();
            assert!(message.len() < 3000 && !message.contains(char::is_control), "{message}");
        }
    }
});
