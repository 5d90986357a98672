//! A config that can be read can be stored, and comes back the same.
#![no_main]

use anydevice::DeviceConfig;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(config) = serde_json::from_str::<DeviceConfig>(text) {
        let stored = serde_json::to_string(&config).unwrap();
        assert_eq!(serde_json::from_str::<DeviceConfig>(&stored).unwrap(), config);
        for (name, placement) in config.device_map() {
            assert_eq!(config.device_for(name), Some(placement));
        }
    }
});
