//! The op table's small cases, with Rust's overflow checks on. tests/python/backends/test_cpu.py
//! runs the whole table on a release build.

use std::process::{Command, Output};

fn doctor(instruction_set: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_anydevice"));
    command
        .args(["doctor", "--quick", "--device", "cpu"])
        .env("ANYDEVICE_CPU_ISA", instruction_set)
        .output()
        .unwrap()
}

#[test]
fn every_op_dtype_and_layout_matches_the_float64_reference() {
    // An empty name leaves the choice to the library.
    let output = doctor("");
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{report}");
    assert!(report.ends_with(" passed, 0 failed\n") && report.contains("cases  ok"), "{report}");
}

#[test]
fn an_instruction_set_that_the_cpu_lacks_is_an_error() {
    let output = doctor("altivec");
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        message.contains("ANYDEVICE_CPU_ISA=altivec") && message.contains("baseline"),
        "{message}"
    );
}
