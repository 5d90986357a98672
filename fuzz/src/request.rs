//! A request prints as text that parses back to it, and selecting by it never panics.
#![no_main]

use std::sync::LazyLock;

use anydevice::{Inventory, NativeRuntimeBackendKind, Request, SelectOptions, select};

static NODE: LazyLock<Inventory> = LazyLock::new(|| {
    let text = include_str!("../../tests/fixtures/inventories/four-gpu-node.json");
    serde_json::from_str(text).unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    // What can be stored must come back the same, however it was made.
    let converted = Request::from(NativeRuntimeBackendKind::from(text));
    if let Ok(stored) = serde_json::to_value(&converted) {
        assert_eq!(serde_json::from_value::<Request>(stored).unwrap(), converted);
    }
    let outcome = text.parse().and_then(|request: Request| {
        assert_eq!(request.to_string().parse::<Request>().unwrap(), request);
        select(&request, &NODE, &SelectOptions::default().local_rank(text.len()))
    });
    let message = outcome.map_or_else(|error| error.to_string(), |choice| choice.explain());
    assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "{message:?}");
});
