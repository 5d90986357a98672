//! Loading checkpoints as they are found in the wild.

use std::path::Path;
use std::sync::Mutex;

use anydevice::ops::{Operand, Out};
use anydevice::{DType, Device, DeviceType, ErrorKind, LoadOptions, load_safetensors};

/// Writes a file with one float32 vector, which starts one byte past an aligned address.
fn save_unpadded(path: &Path, name: &str, values: [f32; 2]) {
    let mut header = format!(r#"{{"{name}":{{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}}}"#);
    while header.len() % 8 != 1 {
        header.push(' ');
    }
    let length = (header.len() as u64).to_le_bytes();
    let data = values.map(f32::to_le_bytes).concat();
    std::fs::write(path, [&length, header.as_bytes(), &data].concat()).unwrap();
}

#[test]
fn a_mapped_weight_after_an_unpadded_header_can_be_written() {
    let file = tempfile::NamedTempFile::new().unwrap();
    save_unpadded(file.path(), "w", [1.0, 2.0]);
    // SAFETY: nothing else has the file.
    let options = unsafe { LoadOptions::default().mmap() };
    let mut weight = load_safetensors(file.path(), options).unwrap().remove("w").unwrap();
    Out::new(&mut weight).multiply(Operand::OUT, 3).unwrap();
    assert_eq!(weight.to_vec::<f32>().unwrap(), [3.0, 6.0]);
}

#[test]
fn the_options_scale_an_fp8_weight_and_refuse_what_cannot_be_met() {
    let header = r#"{"a.weight": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [0, 2]},
        "a.weight_scale": {"dtype": "F32", "shape": [], "data_offsets": [2, 6]}}"#;
    // The codes are 448 and -1.
    let (length, codes) = ((header.len() as u64).to_le_bytes(), [0x7e, 0xb8]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let bytes = [&length, header.as_bytes(), &codes, &256_f32.to_le_bytes()].concat();
    std::fs::write(&file, bytes).unwrap();
    let (load, any) = (|options| load_safetensors(&file, options), LoadOptions::default);

    let weights = load(any().dtype(DType::Float32).device(Device::CPU)).unwrap();
    assert_eq!(weights.keys().collect::<Vec<_>>(), ["a.weight"]);
    assert_eq!(weights["a.weight"].to_vec::<f32>().unwrap(), [114_688.0, -256.0]);
    for (options, kind) in [
        (any().dtype(DType::Float16), ErrorKind::Overflow),
        (any().only(["b"]), ErrorKind::InvalidArgument),
        (any().device(DeviceType::XLA.into()), ErrorKind::Unavailable),
    ] {
        assert_eq!(load(options).unwrap_err().kind(), kind);
    }
}

struct Records(Mutex<Vec<String>>);

impl log::Log for Records {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        self.0.lock().unwrap().push(format!("{} {}", record.level(), record.args()));
    }

    fn flush(&self) {}
}

#[test]
fn a_stale_entry_of_an_index_is_logged_and_the_rest_loads() {
    static RECORDS: Records = Records(Mutex::new(Vec::new()));
    log::set_logger(&RECORDS).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let folder = tempfile::tempdir().unwrap();
    save_unpadded(&folder.path().join("one"), "body", [1.0, 2.0]);
    let index = folder.path().join("model.safetensors.index.json");
    std::fs::write(&index, r#"{"weight_map": {"body": "one", "draft": "one"}}"#).unwrap();

    let weights = load_safetensors(&index, LoadOptions::default()).unwrap();
    assert_eq!(weights.keys().collect::<Vec<_>>(), ["body"]);
    let records = RECORDS.0.lock().unwrap().join("\n");
    assert!(records.starts_with("WARN") && records.contains("\"draft\" is listed in"), "{records}");
}
