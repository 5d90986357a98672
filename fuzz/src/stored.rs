//! An inventory, selection or plan that can be read comes back the same, and can be shown and used.
#![no_main]

use std::fmt::{Debug, Display};

use anydevice::{Inventory, Plan, SelectOptions, Selection, select};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn read<T: Serialize + DeserializeOwned + PartialEq + Debug + Display>(text: &str) -> Option<T> {
    let value: T = serde_json::from_str(text).ok()?;
    assert_eq!(serde_json::from_str::<T>(&serde_json::to_string(&value).unwrap()).unwrap(), value);
    assert!(!value.to_string().contains(|c: char| c.is_control() && c != '\n'));
    Some(value)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    read::<Plan>(text);
    read::<Selection>(text);
    let Some(inventory) = read::<Inventory>(text) else { return };
    if let Ok(choice) = select(&"auto".parse().unwrap(), &inventory, &SelectOptions::default()) {
        assert_eq!(read(&serde_json::to_string(&choice).unwrap()), Some(choice));
    }
});
