//! A config file that can be read can be stored, and comes back the same. The first byte picks the
//! file's format.
#![no_main]

use anydevice::DeviceConfig;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let extension = match bytes.first() {
        Some(b'{') => "json",
        Some(b'#') => "toml",
        _ => "yaml",
    };
    let name = format!("anydevice-fuzz-{}.{extension}", std::process::id());
    let path = std::env::temp_dir().join(name);
    std::fs::write(&path, bytes).unwrap();
    let read = DeviceConfig::from_file(&path);
    std::fs::remove_file(path).unwrap();
    if let Ok(config) = read {
        let stored = serde_json::to_string(&config).unwrap();
        assert_eq!(serde_json::from_str::<DeviceConfig>(&stored).unwrap(), config);
        for (name, placement) in config.device_map() {
            assert_eq!(config.device_for(name), Some(placement));
        }
    }
});
