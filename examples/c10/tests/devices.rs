//! Our devices against the real libc10.

use anydevice::{Device, DeviceType};
use c10_devices::{is_valid, name_of, next_of, parse};

fn device(name: &str) -> Device {
    name.parse().unwrap()
}

#[test]
fn libc10_knows_exactly_the_types_that_have_names() {
    for device_type in (i8::MIN..=i8::MAX).map(DeviceType::from) {
        let name = device_type.to_string();
        assert_eq!(is_valid(device_type), !name.starts_with("unknown"), "{name}");
        assert_eq!(name_of(device_type.into()).ok(), is_valid(device_type).then_some(name));
    }
}

#[test]
fn devices_cross_both_ways() {
    for name in ["cpu", "cpu:0", "cuda", "cuda:0", "cuda:127", "mps:0", "privateuseone:3"] {
        assert_eq!(parse(name).unwrap(), device(name));
        assert_eq!(name_of(device(name)).unwrap(), name);
    }
    assert_eq!(next_of(device("xpu:126")).unwrap(), device("xpu:127"));
}

#[test]
fn an_index_that_either_side_cannot_hold_is_an_error() {
    let refusal = |result: Result<Device, cxx::Exception>| result.unwrap_err().to_string();
    assert!(refusal(next_of(device("cuda:127"))).contains("index 128 is out of range"));
    assert!(refusal(next_of(device("cpu:3"))).contains("c10 cannot hold cpu:3"));
    // libc10 wraps this index to -56.
    assert!(refusal(parse("cuda:200")).contains("index -56 is out of range"));
    assert!(refusal(parse("cdua")).contains("cdua"));
}
