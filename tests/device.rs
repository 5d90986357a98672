//! Naming, printing and storing devices.

use anydevice::{
    CpuDevice, CudaDevice, Device, DeviceId, DeviceParseError, DeviceType,
    NativeRuntimeBackendKind as Backend, ProcessorTarget, RuntimeDevice,
};

fn every_type() -> impl Iterator<Item = DeviceType> {
    (i8::MIN..=i8::MAX).map(|repr| DeviceType { repr })
}

fn refusal(text: &str) -> DeviceParseError {
    text.parse::<Device>().unwrap_err()
}

#[test]
fn a_name_parses_to_its_type_and_index() {
    let parts = |text: &str| {
        let device = Device::try_from(text).unwrap();
        (device.device_type().repr, device.index())
    };
    assert_eq!(parts("cpu"), (0, None));
    assert_eq!(parts("cpu:1"), (0, Some(1)));
    assert_eq!(parts("cuda:0"), (1, Some(0)));
    assert_eq!(parts("metal"), (11, None));
    assert_eq!(parts("privateuseone:127"), (20, Some(127)));
    assert_ne!(Device::try_from("cuda"), Device::try_from("cuda:0"));
}

#[test]
fn each_fault_has_its_own_variant() {
    for text in ["asdf:4", "CUDA", "gpu"] {
        assert_eq!(refusal(text), DeviceParseError::InvalidDeviceType(text.into()));
    }
    for text in ["cuda:128", "cuda:255", "cuda:256", "cuda:99999999999999999999999"] {
        assert_eq!(refusal(text), DeviceParseError::InvalidDeviceIndex(text.into()));
    }
    for text in [
        "",
        "cuda:01",
        "cuda:",
        ":0",
        "cuda:-1",
        "cuda:+1",
        " cpu",
        "cuda:2 cuda:3",
        "cuda:١",
        "unknown(21)",
    ] {
        assert_eq!(refusal(text), DeviceParseError::ParserFailure(text.into()));
    }
}

#[test]
fn a_near_miss_gets_the_right_spelling() {
    for (typed, meant) in [
        ("cdua:1", "cuda:1"),
        ("CUDA", "cuda"),
        (" cpu ", "cpu"),
        ("cuda:01", "cuda:1"),
        ("cuda0", "cuda:0"),
        ("rocm:1", "hip:1"),
        ("gpu", "cuda"),
    ] {
        let message = refusal(typed).to_string();
        assert!(message.ends_with(&format!("did you mean \"{meant}\"?")), "{message}");
    }
    let message = "cuda:0".parse::<DeviceType>().unwrap_err().to_string();
    assert!(message.ends_with("a device type has no index"), "{message}");
}

#[test]
fn a_message_neither_repeats_a_huge_name_nor_passes_on_escapes() {
    assert!(refusal(&"x".repeat(1 << 20)).to_string().len() < 400);
    assert!(!refusal("\x1b[2J").to_string().contains('\x1b'));
}

#[test]
fn only_named_types_parse_back_from_what_they_print() {
    for device_type in every_type() {
        let printed = device_type.to_string();
        if (0..21).contains(&device_type.repr) {
            assert_eq!(printed.parse(), Ok(device_type));
        } else {
            assert_eq!(printed, format!("unknown({})", device_type.repr));
            assert_eq!(format!("{device_type:?}"), printed);
            assert!(printed.parse::<DeviceType>().is_err());
        }
    }
}

#[test]
fn every_repr_is_stored_as_text_and_as_c10s_bytes() {
    for device_type in every_type() {
        let byte = device_type.repr as u8;
        let json = serde_json::to_string(&device_type).unwrap();
        assert_eq!(json, format!("\"{device_type}\""));
        assert_eq!(serde_json::from_str::<DeviceType>(&json).unwrap(), device_type);
        assert_eq!(bincode::serialize(&device_type).unwrap(), [byte]);
        assert_eq!(postcard::from_bytes(&[byte]), Ok(device_type));

        for (device, index) in
            [(device_type.into(), 255), (Device::new(device_type, 127).unwrap(), 127)]
        {
            let json = serde_json::to_string(&device).unwrap();
            assert_eq!(serde_json::from_str::<Device>(&json).unwrap(), device);
            assert_eq!(postcard::to_stdvec(&device).unwrap(), [byte, index]);
            assert_eq!(bincode::serialize(&device).unwrap(), [byte, index]);
            assert_eq!(bincode::deserialize::<Device>(&[byte, index]).unwrap(), device);
        }
    }
}

#[test]
fn monarchs_forms_are_read() {
    let read = |index: i32| {
        serde_json::from_str::<Device>(&format!(
            r#"{{"device_type":{{"repr":1}},"index":{index}}}"#
        ))
    };
    assert_eq!(read(0).unwrap().to_string(), "cuda:0");
    assert_eq!(read(-1).unwrap().to_string(), "cuda");
    for index in [-2, 128, 256] {
        assert!(read(index).unwrap_err().to_string().contains("0 to 127"));
    }
    assert_eq!(serde_json::from_str::<DeviceType>(r#"{"repr":1}"#).unwrap(), DeviceType::CUDA);
    assert_eq!(bincode::serialize(&read(0).unwrap()).unwrap(), [0x01, 0x00]);
    assert!(bincode::deserialize::<Device>(&[0x01, 0xfe]).is_err());
}

#[test]
fn back_ends_have_mesh_llms_names_and_ranks() {
    for (text, name, rank) in [
        (" CUDA ", "cuda", 650),
        ("cuda-blackwell", "cuda", 650),
        ("Metal", "metal", 600),
        ("hip", "rocm", 600),
        ("vulkan", "vulkan", 350),
        ("cpu", "cpu", 100),
        (" Intel-NPU", "intel-npu", 0),
    ] {
        let backend: Backend = text.parse().unwrap();
        assert_eq!((backend.as_str(), backend.default_rank()), (name, rank));
        assert_eq!(serde_json::to_value(&backend).unwrap(), name);
    }
    assert!(" ".parse::<Backend>().is_err());
    assert!(Backend::Cpu < Backend::Metal && Backend::Cuda < Backend::Vulkan);
}

#[test]
fn typed_devices_and_ids_convert_without_wrapping() {
    assert_eq!(CpuDevice::new().to_id(), DeviceId { type_id: 0, index_id: 0 });
    assert_eq!(
        CudaDevice::from_id(DeviceId { type_id: 9, index_id: 300 }).to_id(),
        DeviceId { type_id: 1, index_id: 300 }
    );
    assert_eq!(Device::try_from(CudaDevice::new(127)).unwrap().to_string(), "cuda:127");
    assert!(Device::try_from(CudaDevice::new(256)).is_err());
    assert!(Device::try_from(DeviceId { type_id: 257, index_id: 0 }).is_err());
    assert_eq!(CudaDevice::try_from(Device::from(DeviceType::CUDA)).unwrap().index(), 0);
    assert!(CudaDevice::try_from(Device::CPU).is_err());
    assert_eq!(" NPU".parse::<ProcessorTarget>().unwrap(), ProcessorTarget::Npu);
}
