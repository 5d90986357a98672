//! Every stored type through every format, and the files of each format, which must always open.

use std::fmt::Debug;
use std::fs;

use anydevice::{
    Device, DeviceConfig, DeviceType, ErrorKind, Inventory, MemorySize, NativeRuntimeBackendKind,
    Placement, Prefer, ProcessorTarget, ReasonKind, Request, SelectOptions, Selection,
};
use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Nested<T> {
    before: u8,
    value: T,
    after: u8,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Flat {
    name: u8,
    #[serde(flatten)]
    config: DeviceConfig,
}

fn through_text<T: Debug + PartialEq + Serialize + DeserializeOwned>(value: &T) {
    assert_eq!(&serde_json::from_str::<T>(&serde_json::to_string(value).unwrap()).unwrap(), value);
    assert_eq!(&toml::from_str::<T>(&toml::to_string(value).unwrap()).unwrap(), value);
    assert_eq!(
        &serde_saphyr::from_str::<T>(&serde_saphyr::to_string(value).unwrap()).unwrap(),
        value
    );
}

fn through_all<T: Debug + PartialEq + Serialize + DeserializeOwned>(value: T) {
    let value = Nested { before: 1, value, after: 2 };
    through_text(&value);
    assert_eq!(value, bincode::deserialize(&bincode::serialize(&value).unwrap()).unwrap());
    assert_eq!(value, postcard::from_bytes(&postcard::to_stdvec(&value).unwrap()).unwrap());
    assert_eq!(value, rmp_serde::from_slice(&rmp_serde::to_vec(&value).unwrap()).unwrap());
    assert_eq!(value, rmp_serde::from_slice(&rmp_serde::to_vec_named(&value).unwrap()).unwrap());
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn device(random: &mut Rng, repr: i8) -> Device {
    Device::new(DeviceType { repr }, random.usize(..200)).unwrap_or(DeviceType { repr }.into())
}

fn size(random: &mut Rng) -> MemorySize {
    (random.u64(..) >> random.u32(..64))
        .saturating_mul([1, 1000, 1 << 20, 1 << 30][random.usize(..4)])
        .into()
}

fn placement(random: &mut Rng) -> Placement {
    match random.i8(-8..21) {
        ..-3 => Placement::Index(random.u8(..128)),
        -3..0 => Placement::Disk,
        20 if random.bool() => pick(random, &["npu:1", "mlu", "musa:127"]).parse().unwrap(),
        repr => device(random, if repr == 11 { 13 } else { repr }).into(),
    }
}

fn request(random: &mut Rng) -> Request {
    let entries = [
        "auto",
        "gpu",
        "npu",
        "hip",
        "rocm",
        "metal",
        "cuda:3",
        "GPU-3f2a",
        "pci:3b:00.0",
        "no",
        "null",
        "1e3",
    ];
    (0..random.usize(1..4))
        .map(|_| pick(random, &entries))
        .collect::<Vec<_>>()
        .join(",")
        .parse()
        .unwrap()
}

/// Text that one format or another would take for syntax.
fn awkward(random: &mut Rng) -> String {
    let pieces = [
        "a", "B", ".", "0", "10", " ", "\"", "'", "#", ": ", "\n", "é", "\\", "null", "~", "<<",
        "*", "//", "\x1b", "=", "-", "true", "\u{feff}", "\u{85}",
    ];
    (0..random.usize(..4)).map(|_| pick(random, &pieces)).collect()
}

fn config(random: &mut Rng) -> DeviceConfig {
    let mut config: DeviceConfig = match random.u8(..8) {
        0 => serde_json::from_value(json!({ "device_map": "balanced_low_0" })).unwrap(),
        _ => DeviceConfig::default(),
    };
    config.set_device(request(random));
    if random.bool() {
        config.set_backends(["all", "cuda", "xpu"].into_iter().take(random.usize(..4))).unwrap();
        config.set_threads(random.usize(1..=1024)).unwrap();
        config.set_min_memory(size(random));
    }
    let quantities = ["0%", "12.5%", "0.0001%", "100%", "3GiB", "0"];
    match random.u8(..6) {
        0 => config.set_prefer(Prefer::Free),
        1 => config.set_reserve(pick(random, &quantities)).unwrap(),
        2 => {
            let key = pick(random, &["selected", "GPU-3f2a", "MIG-1e3", "cpu", "3"]);
            config.add_budget_str(key, pick(random, &quantities)).unwrap();
        }
        3 => config.set_reserve_per_block(size(random)),
        _ => {}
    }
    for _ in 0..random.usize(..6) {
        // A repeat is refused, and changes nothing.
        let _ = config.add_budget(placement(random), size(random));
        let _ = config.add_module(&awkward(random), placement(random));
    }
    config
}

fn inventory(random: &mut Rng) -> Inventory {
    let devices: Vec<_> = (0..random.i8(..4))
        .map(|repr| {
            json!({
                "device": device(random, repr), "backend": "rocm", "target": "gpu", "name": awkward(random),
                "memory_total": random.bool().then(|| random.u64(..1 << 50)), "integrated": random.bool(),
                "uuid": random.bool().then(|| awkward(random)),
            })
        })
        .collect();
    serde_json::from_value(json!({ "devices": devices, "notes": { "cuda": awkward(random) } }))
        .unwrap()
}

#[test]
fn every_stored_type_comes_back_from_every_format() {
    let random = &mut Rng::with_seed(4);
    for repr in i8::MIN..=i8::MAX {
        through_all(DeviceType { repr });
        through_all(device(random, repr));
        through_all(size(random));
        through_all(placement(random));
        through_all(request(random));
        through_all(inventory(random));
        through_all(config(random));
        through_text(&Flat { name: 1, config: config(random) });
        through_all(NativeRuntimeBackendKind::from(pick(
            random,
            &["cpu", "hip", "no", "intel-npu"],
        )));
        through_all(
            pick(random, &["cpu", "gpu", "tpu", "npu", "auto"]).parse::<ProcessorTarget>().unwrap(),
        );
    }
}

#[test]
fn a_request_that_would_read_back_as_another_is_not_stored() {
    for name in ["mig-", "cuda,cpu", "cuda:1"] {
        let request = Request::from(NativeRuntimeBackendKind::from(name));
        let message = serde_json::to_string(&request).unwrap_err().to_string();
        assert_eq!(message, format!("{name:?} is not a back end's name"));
    }
}

#[test]
fn a_saved_config_reads_back_whole_and_in_order() {
    let (random, folder) = (&mut Rng::with_seed(5), tempfile::tempdir().unwrap());
    for extension in ["json", "toml", "yaml"].repeat(150) {
        let (saved, path) =
            (config(random), folder.path().join("config").with_extension(extension));
        saved.save(&path).unwrap();
        let read = DeviceConfig::from_file(&path).unwrap();
        assert_eq!(read, saved, "{extension}");
        assert!(read.device_map().eq(saved.device_map()));
    }
}

fn fixture(format: &str, extension: &str) -> String {
    format!("tests/fixtures/{format}/config.{extension}")
}

/// A format's config as each kind of file has it.
fn stored_configs(format: &str) -> [DeviceConfig; 6] {
    let bytes = |extension| fs::read(fixture(format, extension)).unwrap();
    let text = |extension| DeviceConfig::from_file(fixture(format, extension)).unwrap();
    [
        text("toml"),
        text("json"),
        text("yaml"),
        bincode::deserialize(&bytes("bincode")).unwrap(),
        postcard::from_bytes(&bytes("postcard")).unwrap(),
        rmp_serde::from_slice(&bytes("msgpack")).unwrap(),
    ]
}

#[test]
fn any_config_is_written_in_the_newest_format() {
    let ([config, ..], folder) = (stored_configs("v3"), tempfile::tempdir().unwrap());
    let saved = |extension| {
        let path = folder.path().join("config").with_extension(extension);
        config.save(&path).unwrap();
        (extension, fs::read(path).unwrap())
    };
    let binary = [
        ("bincode", bincode::serialize(&config).unwrap()),
        ("postcard", postcard::to_stdvec(&config).unwrap()),
        ("msgpack", rmp_serde::to_vec(&config).unwrap()),
    ];
    for (extension, bytes) in ["toml", "json", "yaml"].map(saved).into_iter().chain(binary) {
        assert_eq!(bytes, fs::read(fixture("v3", extension)).unwrap(), "{extension}");
    }
    assert_eq!(postcard::to_stdvec(&DeviceConfig::default()).unwrap()[0], 3);
}

#[test]
fn configs_of_format_3_open() {
    let [mut expected, ..] = stored_configs("v2");
    assert_eq!(expected.reserve_per_block(), None);
    expected.set_reserve_per_block(48 << 20);
    assert!(stored_configs("v3").iter().all(|config| *config == expected));
}

#[test]
fn configs_of_format_2_open() {
    let node = Inventory::from_file("tests/fixtures/inventories/four-gpu-node.json").unwrap();
    for config in stored_configs("v2") {
        assert_eq!(config.prefer(), Prefer::Free);
        assert_eq!(serde_json::to_value(&config).unwrap()["reserve"], "12.5%");
        let budgets = config.max_memory_on(&node).unwrap().into_iter();
        let budgets: Vec<_> = budgets.map(|(key, size)| format!("{key}={size}")).collect();
        assert_eq!(
            budgets,
            ["cuda:0=20GiB", "cpu=256GiB", "disk=1000GB", "cuda:2=8GiB", "cuda:1=72GiB"]
        );
        let map: Vec<_> =
            config.device_map().map(|(name, place)| format!("{name}={place}")).collect();
        assert_eq!(map, ["encoder=npu:1", "=cpu"]);
    }
}

#[cfg(feature = "runtime")]
#[test]
fn a_plan_goes_through_every_format() {
    let text = fs::read_to_string("tests/fixtures/v2/plan.json").unwrap();
    let plan: anydevice::Plan = serde_json::from_str(&text).unwrap();
    assert_eq!(plan.to_json(), text.trim_end());
    assert_eq!(plan.bytes().last(), Some((Placement::Disk, 5000)));
    through_all(plan);
}

#[test]
fn configs_of_format_1_open() {
    for config in stored_configs("v1") {
        assert_eq!(config.device().to_string(), "cuda,cpu");
        assert_eq!(config.backends().unwrap(), ["cuda".into(), "cpu".into()]);
        assert_eq!((config.min_memory(), config.threads()), (Some((8 << 30).into()), Some(4)));
        assert_eq!(
            json!(config)["max_memory"],
            json!({"0": "20GiB", "cpu": "64GB", "cuda:1": 1234567, "disk": "1000GB"})
        );
        let map: Vec<_> =
            config.device_map().map(|(name, place)| format!("{name}={place}")).collect();
        assert_eq!(map, ["encoder.layer.0=0", "Pooler=disk", "encoder.layer.10=cuda:1", "=cpu"]);
    }
}

#[test]
fn an_inventory_of_format_1_opens_whole() {
    let path = "tests/fixtures/v1/inventory.json";
    let stored: serde_json::Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let bytes = |extension| fs::read(path.replace("json", extension)).unwrap();
    for inventory in [
        Inventory::from_file(path).unwrap(),
        bincode::deserialize(&bytes("bincode")).unwrap(),
        postcard::from_bytes(&bytes("postcard")).unwrap(),
        rmp_serde::from_slice(&bytes("msgpack")).unwrap(),
    ] {
        assert_eq!(serde_json::to_value(inventory).unwrap(), stored);
    }
}

fn selection() -> Selection {
    let inventory =
        Inventory::from_file("tests/fixtures/inventories/mixed-workstation.json").unwrap();
    let options = SelectOptions::default().local_rank(0);
    anydevice::select(&"cuda:9,auto".parse().unwrap(), &inventory, &options).unwrap()
}

#[test]
fn a_selection_and_the_kinds_go_through_every_format() {
    let chosen = selection();
    assert!(chosen.candidates().iter().any(|candidate| !candidate.reasons().is_empty()));
    assert_eq!(chosen.to_string(), chosen.explain());
    through_all(ErrorKind::DType);
    through_all(ReasonKind::SameCard);
    through_all(chosen);
    assert_eq!(
        json!([ErrorKind::OutOfMemory, ReasonKind::NotRequested]),
        json!(["out_of_memory", "not_requested"])
    );
    assert_eq!(format!("{} {}", ErrorKind::DType, ReasonKind::SameCard), "dtype same_card");
}

#[test]
fn a_stored_selection_that_contradicts_itself_is_refused() {
    for (key, value, text) in [
        ("device", json!("xpu:7"), "the chosen device, xpu:7, is not listed"),
        ("reasons", json!([]), "but 0 lists of reasons"),
        ("reasons", json!([[{"kind": "slow", "text": ""}]]), "unknown kind \"slow\""),
        ("version", json!(99), "format version 99 is newer"),
    ] {
        let mut stored = json!(selection());
        stored[key] = value;
        let error = serde_json::from_value::<Selection>(stored).unwrap_err().to_string();
        assert!(error.contains(text), "{error}");
    }
}
