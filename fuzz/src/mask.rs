//! A mask leaves distinct devices that exist, and the shortcut for an empty one agrees.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let uuids = [Some("GPU-3f2a"), Some("GPU-3f90"), None, Some("MIG-91c0")];
    let mask = anydevice::Mask::new("MASK", text.to_owned());
    let visible = mask.visible(&uuids);
    for (position, index) in visible.iter().enumerate() {
        assert!(*index < uuids.len() && !visible[..position].contains(index));
    }
    assert!(visible.len() <= text.split(',').count());
    assert!(visible.is_empty() || !mask.hides_all());
    assert!(!mask.describe(visible.len(), uuids.len()).contains(char::is_control));
});
