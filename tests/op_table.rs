//! The op table, on each instruction set that this machine has.

use std::process::{Command, Output};

fn doctor(instruction_set: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_anydevice"));
    command
        .args(["doctor", "--device", "cpu"])
        .env("ANYDEVICE_CPU_ISA", instruction_set)
        .output()
        .unwrap()
}

fn instruction_sets() -> Vec<&'static str> {
    #[cfg(target_arch = "x86_64")]
    let wider = [
        ("avx2", is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
        ("avx512", is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl")),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let wider = [];
    [("baseline", true)].into_iter().chain(wider).filter(|set| set.1).map(|set| set.0).collect()
}

#[test]
fn every_op_matches_the_float64_reference_on_every_instruction_set() {
    for name in instruction_sets() {
        let output = doctor(name);
        let report = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success(), "{report}");
        assert!(report.contains(&format!("on cpu: {name}\n")), "{report}");
        let (passed, _) = report.lines().last().unwrap().split_once(" passed, 0 failed").unwrap();
        assert!(passed.parse::<u32>().unwrap() > 20_000, "{report}");
    }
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
