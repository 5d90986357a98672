//! A device has one spelling, and any advice about another one parses.
#![no_main]

use anydevice::{Device, DeviceType};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.parse::<Device>() {
        Ok(device) => assert_eq!(device.to_string(), text),
        Err(error) => {
            let message = error.to_string();
            assert!(message.len() < 2000 && !message.contains(char::is_control));
            let advice = message.strip_suffix("\"?").and_then(|rest| rest.rsplit_once('"'));
            assert!(advice.is_none_or(|(_, meant)| meant.parse::<Device>().is_ok()), "{message}");
        }
    }
    if let Ok(device_type) = text.parse::<DeviceType>() {
        assert_eq!(device_type.to_string(), text);
    }
    if let Ok(device) = serde_json::from_value::<Device>(text.into()) {
        assert_eq!(serde_json::from_value::<Device>(device.to_string().into()).unwrap(), device);
    }
});
