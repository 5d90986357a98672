//! Config files as people write them, and configs inside other programs' structs.

use std::fs;

use anydevice::{Device, DeviceConfig, MemorySize, Placement, Result};
use serde::{Deserialize, Serialize};

fn read(extension: &str, text: impl AsRef<[u8]>) -> Result<DeviceConfig> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("devices.{extension}"));
    fs::write(&path, text).unwrap();
    DeviceConfig::from_file(path)
}

fn clean() -> DeviceConfig {
    DeviceConfig::from_file("tests/fixtures/v1/config.toml").unwrap()
}

fn modules(config: &DeviceConfig) -> Vec<&str> {
    config.device_map().map(|(name, _)| name).collect()
}

#[test]
fn untidy_files_give_the_clean_config_in_its_order() {
    let toml = "# devices\ndevice = [' CUDA ', 'Cpu']\nbackends = 'CUDA, cpu'\nmin_memory = '8 Gi'\nthreads = '4'\n\
        max_memory = { DISK = '1TB', ' cpu ' = '64 GB', '0' = '20gib', 'CUDA: 1' = '1234567' }\n\
        [device_map]\nencoder.layer.0 = '0' # first\nPooler = 'Disk'\nencoder.layer.10 = 'CUDA:1'\n'' = 'CPU'\n";
    let yaml = "---\ndevice: cuda, cpu  # either\nbackends: [cuda, cpu]\nmin_memory: 8589934592\nthreads: 4\n\
        max_memory:\n  0: 20GiB\n  cuda:1: 1234567\n  cpu: 64e9\n  disk: 1 TB\n\
        device_map:\n  encoder.layer.0: 0\n  Pooler: disk\n  encoder:\n    layer.10: cuda:1\n  '': cpu\n";
    let json = r#"{ // devices
        "device": "cuda,cpu", "backends": ["cuda", "cpu"], "min_memory": "8192MiB", "threads": 4.0, "version": "1", /* a comment */
        "max_memory": {"0": "20.0GiB", "cuda:1": 1234567, "cpu": "0.064TB", "disk": 1e12},
        "device_map": {"encoder.layer.0": 0, "Pooler": "disk", "encoder.layer.10": "cuda:1", "": "cpu"},
    } // end"#;
    for (extension, text) in [("toml", toml), ("YML", yaml), ("json", json)] {
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let config = read(extension, text).unwrap();
            assert_eq!(config, clean(), "{extension}");
            assert_eq!(modules(&config), ["encoder.layer.0", "Pooler", "encoder.layer.10", ""]);
        }
    }
}

#[test]
fn a_document_without_settings_is_the_default() {
    for (extension, text) in [
        ("toml", ""),
        ("json", " // none\n"),
        ("yaml", ""),
        ("yaml", "# none\n"),
        ("yaml", "threads:\ndevice_map:\n"),
    ] {
        assert_eq!(read(extension, text).unwrap(), DeviceConfig::default(), "{text:?}");
    }
}

#[test]
fn an_empty_file_is_no_json() {
    for text in ["", "\u{feff}", " \r\n"] {
        assert!(read("json", text).unwrap_err().to_string().contains("the file is empty"));
    }
}

#[test]
fn what_pasting_leaves_in_a_file_is_named() {
    let (fence, space) = (":1: this line is a Markdown fence", "line 2 has a no-break space");
    for (extension, text, cause) in [
        ("toml", "```toml\nthreads = 4\n```\n", fence),
        ("json", "```json\n{}\n```", fence),
        ("yaml", "```\nthreads: 4\n```\n", fence),
        ("toml", "threads = 4\ndevice\u{a0}= 'cpu'", space),
        ("json", "{\n\u{a0}\u{a0}\"threads\": 4}", space),
        ("yaml", "max_memory:\n\u{a0}\u{a0}cpu: 1GiB\n", space),
        ("yaml", "threads: 4\ndevice:\u{a0}cpu\n", space),
        ("toml", "device = \u{201c}cpu\u{201d}", "line 1 has a curly quote (U+201C)"),
    ] {
        let message = read(extension, text).unwrap_err().to_string();
        assert!(message.contains(cause), "{text:?}: {message}");
    }
    let unrelated = read("toml", "threads = 0 # a\u{a0}note").unwrap_err().to_string();
    assert!(unrelated.ends_with("the range is 1 to 1024"), "{unrelated}");
}

#[test]
fn a_nested_config_refuses_an_unknown_key_and_a_flattened_one_leaves_it_to_its_struct() {
    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Job {
        #[serde(rename = "devices")]
        _nested: Option<DeviceConfig>,
        #[serde(flatten)]
        _flattened: DeviceConfig,
    }
    let fault = |text| toml::from_str::<Job>(text).unwrap_err().to_string();
    assert!(fault("devices.max_memroy.cpu = 1").contains("did you mean \"max_memory\"?"));
    assert!(fault("max_memroy.cpu = 1").contains("unknown field `max_memroy`"));
    toml::from_str::<Job>("threads = 2\ndevices = { version = 1, threads = 2 }").unwrap();
}

#[test]
fn saving_never_erases_a_comment() {
    let folder = tempfile::tempdir().unwrap();
    for (extension, text, has_comments) in [
        ("toml", "# card 0 is faulty\ndevice = 'cuda:1'", true),
        ("toml", "device_map = { 'a#b' = 0 } # why", true),
        ("toml", "# not yet valid\ndevice =", true),
        ("yaml", "threads: 2 # why", true),
        ("json", "{} // why", true),
        ("json", "{ /* why */ }", true),
        ("toml", "device_map = { 'a#b' = 0 }", false),
        ("yaml", "device_map: {'a #b': 0}", false),
        ("json", r#"{"device_map": {"a//b/*#": 0,}}"#, false),
    ] {
        let path = folder.path().join("devices").with_extension(extension);
        fs::write(&path, text).unwrap();
        match clean().save(&path) {
            Ok(()) => assert!(!has_comments && DeviceConfig::from_file(path).unwrap() == clean()),
            Err(error) => {
                assert!(has_comments && error.to_string().contains("the file has comments"));
                assert_eq!(fs::read_to_string(path).unwrap(), text);
            }
        }
    }
}

#[test]
fn yaml_module_names_that_look_like_other_things_stay_as_typed() {
    let config = read("yaml", "device_map:\n  0.10: cpu\n  7: cpu\n  no: cpu\n").unwrap();
    assert_eq!(modules(&config), ["0.10", "7", "no"]);
}

#[test]
fn a_fault_gets_its_file_its_line_and_the_fix() {
    for (key, value, advice) in [
        (
            "min_memory",
            "\"10gb\"",
            "\"10gb\" could mean gigabytes or gigabits; write \"10GB\" or \"1.25GB\"",
        ),
        ("min_memory", "\"10G\"", "write \"10GB\" or \"10GiB\""),
        ("min_memory", "\"2,5GB\"", "write \"2.5GB\" or \"25GB\""),
        ("min_memory", "-1", "is negative"),
        ("min_memory", "1.5", "add a unit"),
        ("min_memory", "\"20000000TB\"", "too large"),
        ("devcie", "\"cpu\"", "did you mean \"device\"?"),
        ("max-memory", "1", "did you mean \"max_memory\"?"),
        ("threads", "0", "1 to 1024"),
        ("version", "4", "format version 4 is newer"),
        ("prefer", "\"fre\"", "write \"total\" or \"free\""),
        ("reserve", "0.15", "write \"15%\""),
        ("reserve", "\"101%\"", "from 0% to 100%"),
        ("max_memory", "{\"selectde\": 1}", "did you mean \"selected\"?"),
        ("max_memory", "{\"disk\": \"5%\"}", "give it a size"),
        ("max_memory", "{\"GPU-3f\": 1, \"gpu-3F\": 2}", "two keys for one device"),
        ("device_map", "{\"a\": \"npu:128\"}", "must be 0 to 127"),
        ("device", "\"cdua:0\"", "did you mean \"cuda:0\"?"),
        ("device_map", "\"balanecd\"", "did you mean \"balanced\"?"),
        (
            "device_map",
            "{\"a\": \"dsik\"}",
            "module \"a\": unknown device \"dsik\"; did you mean \"disk\"?",
        ),
        ("device_map", "{\"a\": 256}", "index 256 is out of range"),
        ("device_map", "{\"a.b\": 0, \"a\": {\"b\": 1}}", "lists \"a.b\" twice"),
        ("max_memory", "{\"0\": 1, \"cuda\": 2}", "two keys for one device, 0 and cuda"),
        ("max_memory", "{\"cpu\": 1, \"CPU\": 2}", "two keys for one device"),
    ] {
        for (extension, text) in [
            ("toml", format!("backends = 'cpu'\n{key} = {}\n", value.replace("\": ", "\" = "))),
            ("yaml", format!("backends: cpu\n{key}: {value}\n")),
            ("json", format!("{{\"backends\": \"cpu\",\n\"{key}\": {value}}}")),
        ] {
            let message = read(extension, text).unwrap_err().to_string();
            assert!(
                message.contains(&format!("devices.{extension}:2: ")) && message.contains(advice),
                "{message}"
            );
        }
    }
}

#[test]
fn a_newer_version_is_named_before_the_keys_that_it_brings() {
    let message = read("json", r#"{"affinity": [], "version": 4}"#).unwrap_err().to_string();
    assert!(message.contains("format version 4 is newer"), "{message}");
    assert!(
        bincode::deserialize::<DeviceConfig>(&[4, 0, 0, 0])
            .unwrap_err()
            .to_string()
            .contains("version 4")
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep =
        |open: &str, close: &str| format!("{}0{}", open.repeat(100_000), close.repeat(100_000));
    let dotted = format!("{{{}a=", "a.".repeat(78));
    let mut bomb = "device_map:\n  l0: &l0 {a: 0, b: 0}\n".to_owned();
    for n in 1..30 {
        bomb += &format!("  l{n}: &l{n} {{a: *l{0}, b: *l{0}}}\n", n - 1);
    }
    for (extension, text, limit) in [
        ("toml", "#".repeat((16 << 20) + 1), "16 MiB"),
        ("json", format!("{{\"device_map\": {}}}", deep("{\"a\":", "}")), "32 deep"),
        ("toml", format!("device_map = {}", deep("{a=", "}")), "recurs"),
        ("toml", format!("device_map{} = 0", ".a".repeat(100_000)), "recurs"),
        ("toml", format!("x = {}0{}", dotted.repeat(78), "}".repeat(78)), "unknown key"),
        ("toml", format!("device_map = {}0{}", dotted.repeat(78), "}".repeat(78)), "32 deep"),
        ("yaml", format!("device_map: {}", deep("{a: ", "}")), ""),
        ("yaml", bomb, "alias"),
        ("toml", format!("device_map.{} = 0", "a".repeat(1025)), "1024 bytes"),
    ] {
        let message = read(extension, text).unwrap_err().to_string();
        assert!(message.contains(limit) && message.len() < 600, "{limit}: {message:.600}");
    }
}

#[test]
fn sizes_are_exact() {
    for (text, bytes) in [
        ("16 GB", 16_000_000_000),
        ("1.5GiB", 3 << 29),
        ("16Gi", 16 << 30),
        ("1TB", 1_000_000_000_000),
        ("1024", 1024),
        ("0.1kB", 100),
        (".5 MiB", 1 << 19),
        ("8.2GB", 8_200_000_000),
        ("18446744073709551615B", u64::MAX),
    ] {
        assert_eq!(text.parse::<MemorySize>().unwrap().bytes(), bytes, "{text}");
    }
    for text in ["", "GB", ".", "1.2.3GB", "1é", "8b", "18446744073709551616", "1 000MB"] {
        assert!(text.parse::<MemorySize>().is_err(), "{text}");
    }
}

#[test]
fn the_longest_prefix_that_ends_at_a_dot_wins() {
    let config = read("toml", "[device_map]\n'layers.1' = 0\n'layers.1.mlp' = 'disk'").unwrap();
    assert_eq!(config.device_for("layers.1"), Some(Placement::Index(0)));
    assert_eq!(config.device_for("layers.1.mlp.weight"), Some(Placement::Disk));
    assert_eq!(config.device_for("layers.18.weight"), None);
    let whole = read("toml", "device_map = 'cpu'").unwrap();
    assert_eq!(whole, read("json", r#"{"device_map": {"": "cpu"}}"#).unwrap());
    assert_eq!(whole.device_for("anything.at.all"), Some(Device::CPU.into()));
}

#[test]
fn a_flattened_config_shares_its_table_and_takes_either_kind_of_key() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Job {
        version: u32,
        #[serde(flatten)]
        devices: DeviceConfig,
    }
    let mut job = Job { version: 7, devices: DeviceConfig::default() };
    job.devices.add_budget(Placement::Index(0), 1000).unwrap();
    assert_eq!(
        serde_json::to_string(&job).unwrap(),
        r#"{"version":7,"device":"auto","max_memory":{"0":"1KB"}}"#
    );
    assert_eq!(
        job,
        serde_json::from_str(r#"{"version": 7, "other": 1, "max_memory": {"0": 1000}}"#).unwrap()
    );
    assert_eq!(job, toml::from_str("version = 7\nmax_memory.0 = '1KB'").unwrap());
    for key in ["0", "'0'"] {
        assert_eq!(
            job,
            serde_saphyr::from_str(&format!("version: 7\nmax_memory: {{{key}: 1KB}}")).unwrap()
        );
    }
}

#[cfg(unix)]
#[test]
fn saving_replaces_the_file_behind_a_link_and_keeps_its_mode() {
    use std::io::Read;
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let (real, link) = (folder.path().join("real.toml"), folder.path().join("link.toml"));
    fs::write(&real, "old").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    let mut reader = fs::File::open(&real).unwrap();
    clean().save(&link).unwrap();

    let mut seen = String::new();
    reader.read_to_string(&mut seen).unwrap();
    assert_eq!(seen, "old");
    assert!(fs::read_to_string(&real).unwrap().starts_with("version = 3\n"));
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    assert!(clean().save(folder.path().join("absent/new.toml")).is_err());
}
