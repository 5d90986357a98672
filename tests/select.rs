//! The rules of selection, on saved inventories.

use std::sync::Mutex;

use anydevice::{
    ComputeDevice, CpuDevice, CudaDevice, Device, DeviceType, ErrorKind, Inventory,
    NativeRuntimeBackendKind as Backend, ProcessorTarget, ReasonKind, Request, Result,
    SelectOptions, Selection,
};
use serde_json::json;

/// What `auto` gives where Vulkan alone has a GPU for our kernels.
const BEST_BUILTIN: &str = if cfg!(feature = "wgpu") { "vulkan:0" } else { "cpu" };

fn sample(name: &str) -> Inventory {
    Inventory::from_file(format!("tests/fixtures/inventories/{name}.json")).unwrap()
}

fn select(request: &str, inventory: &Inventory, options: &SelectOptions) -> Result<Selection> {
    anydevice::select(&request.parse()?, inventory, options)
}

fn chosen(request: &str, inventory: &Inventory, options: &SelectOptions) -> String {
    select(request, inventory, options).map_or_else(|e| e.to_string(), |s| s.device().to_string())
}

fn any() -> SelectOptions {
    SelectOptions::default()
}

fn kinds(selection: &Selection, candidate: usize) -> Vec<ReasonKind> {
    selection.candidates()[candidate].reasons().iter().map(|reason| reason.kind()).collect()
}

#[test]
fn each_kind_of_entry_finds_its_device() {
    let node = sample("four-gpu-node");
    for (request, device) in [
        ("auto", "cuda:1"),
        (" GPU ", "cuda:1"),
        ("blackwell", "cuda:1"),
        ("CUDA : 2", "cuda:2"),
        ("cpu:1", "cpu"),
        ("gpu-91C0", "cuda:2"),
        ("pci:00000000:3B:00.0", "cuda:1"),
        ("pci:db:00.0", "cuda:3"),
        ("cuda:7, rocm, intel-npu, cuda:1, cpu", "cuda:1"),
    ] {
        assert_eq!(chosen(request, &node, &any()), device, "{request}");
    }
}

#[test]
fn backends_limit_auto_and_gpu_but_not_named_hardware() {
    let desk = sample("mixed-workstation");
    assert_eq!(chosen("auto", &desk, &any()), BEST_BUILTIN);
    assert_eq!(chosen("auto", &desk, &any().backends(["cpu", "cuda"])), "cpu");
    let explanation = select("auto", &desk, &any()).unwrap().explain();
    assert!(explanation.contains("anydevice has no kernels for rocm"));
    for (request, device) in [("rocm", "hip:0"), ("rocm:0", "hip:0"), ("npu", "privateuseone:0")] {
        assert_eq!(chosen(request, &desk, &any()), device);
    }
    for (backend, device) in
        [("all", "hip:0"), ("vulkan", "vulkan:0"), ("intel-npu", "privateuseone:0")]
    {
        assert_eq!(chosen("auto", &desk, &any().backends(["cpu", backend])), device);
    }
}

#[test]
fn the_order_is_rank_then_discrete_then_memory_then_index() {
    let card = |device: &str, memory: u64, integrated: bool| {
        let backend = device.split(':').next();
        json!({ "device": device, "backend": backend, "target": "gpu", "name": "", "memory_total": memory, "integrated": integrated })
    };
    let mut cards = vec![
        card("xpu:0", 99, false),
        card("vulkan:0", 99, false),
        card("hip:0", 9, true),
        card("hip:1", 1, false),
        card("hip:3", 2, false),
        card("hip:2", 2, false),
    ];
    while let Some(best) = cards.last() {
        let inventory = serde_json::from_value(json!({ "devices": cards })).unwrap();
        assert_eq!(chosen("auto", &inventory, &any().backends(["all"])), best["device"]);
        cards.pop();
    }
}

#[test]
fn a_loser_gets_all_of_its_reasons() {
    let options = any().backends(["cpu"]).min_memory(30 << 30);
    let selection = select("auto", &sample("mixed-workstation"), &options).unwrap();
    assert_eq!(kinds(&selection, 0), []);
    assert_eq!(kinds(&selection, 1), [ReasonKind::Backend]);
    assert_eq!(kinds(&selection, 2), [ReasonKind::Backend, ReasonKind::Memory]);
    assert!(selection.explain().ends_with("its memory is unknown, and min_memory is 30GiB"));
}

#[test]
fn one_card_behind_two_back_ends_is_known_as_one() {
    let inventory = serde_json::from_value(json!({ "devices": [
        { "device": "vulkan:0", "backend": "vulkan", "target": "gpu", "name": "A", "uuid": "3f2a" },
        { "device": "vulkan:1", "backend": "vulkan", "target": "gpu", "name": "B", "pci": "0000:02:00.0" },
        { "device": "cuda:0", "backend": "cuda", "target": "gpu", "name": "A", "uuid": "GPU-3f2a" },
    ] }))
    .unwrap();
    let selection = select("gpu", &inventory, &any().backends(["all"])).unwrap();
    assert_eq!(kinds(&selection, 0), [ReasonKind::Outranked, ReasonKind::SameCard]);
    assert_eq!(kinds(&selection, 1), [ReasonKind::Outranked]);
    assert!(inventory.to_string().ends_with("same card as vulkan:0"));
}

#[test]
fn ranks_spread_over_the_cards_and_never_drift_from_a_full_one() {
    let node = sample("four-gpu-node");
    let ranks = |request| {
        (0..6).map(|rank| chosen(request, &node, &any().local_rank(rank))).collect::<Vec<_>>()
    };
    assert_eq!(ranks("auto"), ["cuda:0", "cuda:1", "cuda:2", "cuda:3", "cuda:0", "cuda:1"]);
    assert_eq!(ranks("cuda:2"), ["cuda:2"; 6]);

    let needy = any().min_memory(8 << 30);
    assert_eq!(chosen("cuda", &node, &needy), "cuda:1");
    assert_eq!(chosen("auto,cpu", &node, &needy.clone().local_rank(0)), "cpu");
    assert!(chosen("auto", &node, &needy.clone().local_rank(0)).starts_with("auto is not"));
    assert!(
        chosen("cuda", &node, &needy.local_rank(0))
            .starts_with("cuda is not available: cuda:0: 2.0 GiB is free")
    );
}

#[test]
fn a_refusal_says_what_was_found_and_what_hid_the_rest() {
    let inventory = serde_json::from_value(json!({
        "devices": [{ "device": "cuda:0", "backend": "cuda", "target": "gpu", "name": "A" }],
        "notes": { "cuda": "CUDA_VISIBLE_DEVICES=4 leaves 1 of 8 devices", "rocm": "unrelated" },
    }))
    .unwrap();
    let error = select("cuda:2", &inventory, &any()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert_eq!(
        error.to_string(),
        "cuda:2 is not available: CUDA_VISIBLE_DEVICES=4 leaves 1 of 8 devices (found cuda:0)"
    );
}

#[test]
fn a_mistake_is_an_error_even_in_a_list_that_could_fall_back() {
    let node = sample("four-gpu-node");
    for (request, advice) in [
        ("cdua,cpu", "did you mean \"cuda\"?"),
        ("cpu,cdua:1", "did you mean \"cuda:1\"?"),
        ("cuda1,cpu", "did you mean \"cuda:1\"?"),
        ("atuo", "did you mean \"auto\"?"),
        ("cuda:0,1", "as in \"cuda:1\""),
        ("cuda:256,cpu", "0 to 127"),
        ("cuda:2 cuda:3", "is not a device name"),
        ("GPU-3f2,cpu", "matches both cuda:0 and cuda:1"),
        ("cuda,,cpu", "empty entry"),
        ("pci:3b", "not a PCI address"),
    ] {
        let error = select(request, &node, &any()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.to_string().contains(advice), "{error}");
    }
    assert!(chosen("auto", &node, &any().backends(["rcom"])).contains("did you mean \"rocm\"?"));
}

#[test]
fn an_inventory_can_bring_its_own_back_end_but_not_escape_codes() {
    let device = json!({ "device": "privateuseone:0", "backend": "Musa", "target": "gpu", "name": "\x1b[2J" });
    let inventory = serde_json::from_value(json!({ "devices": [device] })).unwrap();
    let selection = select("musa", &inventory, &any()).unwrap();
    assert!(!format!("{inventory}{}", selection.explain()).contains('\x1b'));
}

#[test]
fn a_stored_device_is_one_that_discovery_could_have_found() {
    let read = |device: &str, target: &str| {
        let device = json!({ "device": device, "backend": "cuda", "target": target, "name": "" });
        let inventory = serde_json::from_value::<Inventory>(json!({ "devices": [device] }));
        inventory.map_or_else(|e| e.to_string(), |read| read.devices()[0].device().to_string())
    };
    assert_eq!(read("cuda", "gpu"), "cuda:0");
    assert!(read("cuda:0", "auto").starts_with("cuda:0 has the target auto"));
    assert!(read("unknown(33):0", "gpu").contains("not of a known device type"));
}

#[test]
fn a_newer_inventory_is_refused_by_its_version() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, r#"{"devices": {"in": "a new shape"}, "version": 2}"#).unwrap();
    let message = Inventory::from_file(&file).unwrap_err().to_string();
    assert!(message.contains(":1: format version 2 is newer"), "{message}");
}

#[test]
fn every_value_type_converts_into_a_request() {
    let requests: [Request; 7] = [
        ComputeDevice::Gpu.into(),
        ProcessorTarget::Auto.into(),
        Backend::Rocm.into(),
        CpuDevice::new().into(),
        CudaDevice::new(3).try_into().unwrap(),
        DeviceType::MPS.into(),
        Device::new(DeviceType::Metal, 0).unwrap().into(),
    ];
    for (request, text) in
        requests.iter().zip(["gpu", "auto", "rocm", "cpu", "cuda:3", "mps", "mps:0"])
    {
        assert_eq!(*request, text.parse().unwrap());
        assert_eq!(request.to_string(), text);
    }
}

#[test]
fn the_default_device_is_a_gpu_exactly_when_one_can_be_selected() {
    let has_gpu = anydevice::select_device("gpu").is_ok();
    assert_eq!(ComputeDevice::default_device() == ComputeDevice::Gpu, has_gpu);
}

#[test]
fn the_explanation_is_logged() {
    struct Logger(Mutex<Vec<String>>);
    impl log::Log for Logger {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, record: &log::Record<'_>) {
            self.0.lock().unwrap().push(record.args().to_string());
        }
        fn flush(&self) {}
    }
    static LOGGER: Logger = Logger(Mutex::new(Vec::new()));
    log::set_logger(&LOGGER).unwrap();
    log::set_max_level(log::LevelFilter::Info);
    let selection = select("hip,cpu", &sample("cpu-only"), &any()).unwrap();
    assert!(LOGGER.0.lock().unwrap().contains(&selection.explain()));
}

#[test]
fn builtin_admits_what_this_build_has_kernels_for_and_nothing_too_old_for_them() {
    let inventory: Inventory = serde_json::from_str(
        r#"{"version": 1, "devices": [
            {"device": "cpu", "backend": "cpu", "target": "cpu", "name": "host"},
            {"device": "cuda:0", "backend": "cuda", "target": "gpu", "name": "old", "unsupported": "it is sm_61"},
            {"device": "hip:0", "backend": "rocm", "target": "gpu", "name": "AMD"},
            {"device": "vulkan:0", "backend": "vulkan", "target": "gpu", "name": "old"}
        ]}"#,
    )
    .unwrap();
    let choice = |options| select("auto", &inventory, &options).unwrap().device().to_string();
    let with =
        |backends: &[&str]| choice(SelectOptions::default().backends(backends.iter().copied()));
    assert_eq!([choice(any()), with(&["builtin"])], [BEST_BUILTIN; 2]);
    assert_eq!(with(&["builtin", "rocm"]), "hip:0");
    assert_eq!(with(&["builtin", "cuda"]), "cuda:0");
}

/// The CPU, and a GPU with each of these names and further fields.
fn with_gpus<const N: usize>(gpus: [(&str, serde_json::Value); N]) -> Inventory {
    let cpu = json!({ "device": "cpu", "backend": "cpu", "target": "cpu", "name": "", "memory_free": 999 });
    let gpus = gpus.map(|(device, mut gpu)| {
        let backend = device.split(':').next();
        (gpu["device"], gpu["backend"]) = (json!(device), json!(backend));
        (gpu["target"], gpu["name"]) = (json!("gpu"), json!(""));
        gpu
    });
    serde_json::from_value(json!({ "devices": ([&[cpu][..], &gpus].concat()) })).unwrap()
}

#[test]
fn a_nearly_full_card_counts_with_what_is_free() {
    let card = |free: u64, total: u64| json!({ "memory_free": free, "memory_total": total });
    for (first, second, best) in [
        (card(15, 80), card(80, 80), "cuda:1"),
        (card(16, 80), card(80, 80), "cuda:0"),
        (card(15, 80), card(24, 24), "cuda:1"),
        (card(15, 80), card(8, 8), "cuda:0"),
        (card(1, 80), card(2, 80), "cuda:1"),
    ] {
        let inventory = with_gpus([("cuda:0", first), ("cuda:1", second)]);
        assert_eq!(chosen("auto", &inventory, &any()), best);
    }
}

#[test]
fn a_card_is_as_crowded_as_any_of_its_names_finds_it() {
    let card = |free: u64, bus: u8| json!({ "memory_free": free, "memory_total": 24, "pci": format!("0000:0{bus}:00.0") });
    let inventory =
        with_gpus([("hip:0", card(2, 1)), ("vulkan:0", card(23, 1)), ("vulkan:1", card(23, 2))]);
    assert_eq!(chosen("auto", &inventory, &any().backends(["vulkan"])), "vulkan:1");
}

#[test]
fn ranks_share_out_the_discrete_cards_and_leave_an_integrated_one() {
    let integrated = json!({ "integrated": true });
    let inventory =
        with_gpus([("vulkan:0", integrated), ("vulkan:1", json!({})), ("vulkan:2", json!({}))]);
    let choice = |rank| chosen("auto", &inventory, &any().backends(["vulkan"]).local_rank(rank));
    assert_eq!([0, 1, 2].map(choice), ["vulkan:1", "vulkan:2", "vulkan:1"]);
}

#[test]
fn a_full_card_is_not_chosen_under_another_name_and_its_rank_takes_nothing_else() {
    let inventory = with_gpus([
        ("cuda:0", json!({ "memory_free": 1, "pci": "0000:01:00.0" })),
        ("vulkan:0", json!({ "memory_total": 80, "pci": "0000:01:00.0" })),
        ("vulkan:1", json!({ "memory_total": 80, "integrated": true })),
    ]);
    let needy = any().backends(["all"]).min_memory(8);
    assert_eq!(chosen("auto", &inventory, &needy), "vulkan:1");
    let refusal = chosen("auto", &inventory, &needy.local_rank(1));
    assert!(
        refusal.contains("vulkan:1: local_rank=1 has cuda:0, and falls back only"),
        "{refusal}"
    );
}

#[test]
fn a_rank_whose_card_is_too_old_takes_it_by_vulkan_or_fails() {
    let old = || ("cuda:0", json!({ "unsupported": "it is sm_61" }));
    let rank = any().backends(["builtin", "vulkan"]).local_rank(0);
    assert_eq!(chosen("auto", &with_gpus([old(), ("vulkan:0", json!({}))]), &rank), "vulkan:0");
    assert!(chosen("auto", &with_gpus([old()]), &rank).contains("cuda:0: it is sm_61"));
    assert_eq!(chosen("auto", &with_gpus([old()]), &rank.backends(["cpu"])), "cpu");
}

#[test]
fn an_inventory_may_have_comments_and_trailing_commas() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let clean = sample("four-gpu-node");
    let text = format!("// the big node\n{} /* end */", clean.to_json().replace("\n  ]", ",\n  ]"));
    std::fs::write(&file, text).unwrap();
    assert_eq!(Inventory::from_file(&file).unwrap(), clean);
    std::fs::write(&file, format!("```json\n{}\n```", clean.to_json())).unwrap();
    assert!(Inventory::from_file(&file).unwrap_err().to_string().contains("Markdown fence"));
}
