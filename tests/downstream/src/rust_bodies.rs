//! Ops whose bodies are Rust, some of which call this crate's own bridge.

use std::fmt::Debug;

use anydevice::ops::{Context, Out, Output, View};
use anydevice::{DType, Error, ErrorKind, Result, Tensor, custom_op};

use crate::ffi;

const NO_PTX: &[u8] = b"this is not PTX";

fn positions_of(x: View, how: &str, _: bool) -> Result<[Output; 1]> {
    match (x.shape(), how) {
        (_, "panic in check") => panic!("the check of {x:?}"),
        (_, "too many axes") => Ok([Output::new([1; 17], DType::Int64)]),
        ([_], _) => Ok([Output::new(x.shape(), DType::Int64)]),
        _ => Err(Error::new(ErrorKind::Shape, "needs a vector")),
    }
}

fn in_cpp(context: &Context, _: View, how: &str, in_parallel: bool, out: View) -> Result<()> {
    Ok(ffi::count(context, out, how, in_parallel)?)
}

custom_op! {
    fn count(x: &Tensor, how: &str, in_parallel: bool) -> (out);
    check = positions_of;
    // SAFETY: the result is a vector of int64, and `count` writes exactly its elements or fails.
    unsafe { cpu: rust(in_cpp), cuda: (rust(in_cpp), NO_PTX) }
}

unsafe fn in_rust(
    context: &Context,
    _: View,
    how: &str,
    in_parallel: bool,
    out: View,
) -> Result<()> {
    match how {
        "scratch" => _ = context.scratch::<f64>(usize::MAX)?,
        "error" => return Err(Error::new(ErrorKind::Overflow, "a reason\x1b")),
        _ => assert!(in_parallel || how != "panic", "at once"),
    }
    let positions = context.scratch::<i64>(out.numel())?.expose_provenance();
    context.parallel_for(out.numel(), 7, |range| {
        assert!(how != "panic" || range.start != 70, "in a task");
        for i in range {
            let position = std::ptr::with_exposed_provenance_mut::<i64>(positions).wrapping_add(i);
            // SAFETY: the scratch memory and the result each have an element `i`, which is this task's.
            unsafe {
                position.write(i as i64);
                out.data::<i64>().offset(i as isize * out.strides()[0]).write(position.read());
            }
        }
    });
    Ok(())
}

custom_op! {
    fn count_in_rust(x: &Tensor, how: &str, in_parallel: bool) -> (out);
    check = positions_of;
    // SAFETY: the result is a vector of int64, and the body writes exactly its elements or fails.
    unsafe { cpu: rust(in_rust) }
}

custom_op! {
    fn only_on_cuda(x: &Tensor, how: &str, in_parallel: bool) -> (out);
    check = positions_of;
    // SAFETY: the result is a vector of int64, and `count` writes exactly its elements or fails.
    unsafe { cuda: rust(in_cpp) }
}

custom_op! {
    fn refuse(x: &Tensor, message: &str);
    check = |_, _| Ok([]);
    // SAFETY: the body touches no memory.
    unsafe { cpu: rust(|_, _, message| Err(Error::new(ErrorKind::Format, message))) }
}

fn vector(length: usize, device: &str) -> Tensor {
    anydevice::set_num_threads(4).unwrap();
    Tensor::zeros(length, DType::Bool, device).unwrap()
}

#[track_caller]
fn assert_refused(result: Result<impl Debug>, kind: ErrorKind, message: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().starts_with(message), "{error}");
    assert_eq!(error.kind(), kind);
}

#[test]
fn whatever_a_kernel_throws_is_an_error_and_the_pool_lives_on() -> Result<()> {
    for in_parallel in [false, true] {
        let count = |how| count(&vector(1000, "cpu"), how, in_parallel);
        assert_refused(count("int"), ErrorKind::Kernel, "count: the kernel threw something that");
        assert_refused(count("exception"), ErrorKind::Kernel, "count: a reason");
        assert_refused(count("fail"), ErrorKind::Index, "count: position 9");
        assert_refused(count("scratch"), ErrorKind::OutOfMemory, "count: cannot allocate");
        assert_refused(count("launch"), ErrorKind::Kernel, "count: cannot launch count");
        assert!(count("")?.to_vec::<i64>()?.into_iter().eq(0..1000));
    }
    Ok(())
}

#[test]
fn a_panic_is_an_error_and_the_pool_lives_on() -> Result<()> {
    let count = |how, in_parallel| count_in_rust(&vector(1000, "cpu"), how, in_parallel);
    for (how, in_parallel, kind, message) in [
        ("panic", false, ErrorKind::Kernel, "its body panicked: at once"),
        ("panic", true, ErrorKind::Kernel, "its body panicked: in a task"),
        (
            "panic in check",
            true,
            ErrorKind::Kernel,
            "its check panicked: the check of bool (1000,)",
        ),
        ("error", true, ErrorKind::Overflow, "a reason\\u{1b}"),
        ("scratch", true, ErrorKind::OutOfMemory, "cannot allocate"),
        ("too many axes", true, ErrorKind::Shape, "a shape of 17 axes is over the limit"),
    ] {
        assert_refused(count(how, in_parallel), kind, &format!("count_in_rust: {message}"));
    }
    let mut out = Tensor::full([1000, 2], -1, DType::Int64, "cpu")?;
    count_in_rust::with_out(&vector(1000, "cpu"), "", true, Out::new(&mut out).i((.., 1))?)?;
    assert!(out.to_nested::<Vec<[i64; 2]>>()?.into_iter().eq((0..1000).map(|i| [-1, i])));
    Ok(())
}

#[test]
fn a_body_that_writes_nothing_still_runs_and_its_message_is_cut_between_characters() {
    let message = |text: &str| refuse(&vector(1, "cpu"), text).unwrap_err().to_string();
    assert_eq!(message("a\0b"), r"refuse: a\u{0}b");
    assert_eq!(message(&"é".repeat(600)), format!("refuse: {}", "é".repeat(511)));
}

#[test]
fn a_failed_check_and_a_missing_body_name_the_op() -> Result<()> {
    let x = vector(1, "cpu");
    assert_refused(count(&x.i(0)?, "", false), ErrorKind::Shape, "count: needs a vector");
    let no_body = "only_on_cuda: it has no body for cpu, only for cuda; move the tensors with to";
    assert_refused(only_on_cuda(&x, "", false), ErrorKind::Unavailable, no_body);
    Ok(())
}

#[test]
#[ignore = "needs a CUDA driver; test_custom.py runs it on the stand-in"]
fn invalid_ptx_names_the_op() {
    let refusal = "count: CUDA could not load the PTX";
    assert_refused(count(&vector(1, "cuda"), "launch", false), ErrorKind::Kernel, refusal);
}

#[test]
fn an_op_with_a_rust_argument_cannot_be_recorded() {
    let recorded = anydevice::record(|[x]| count(x, "", false));
    let error = recorded.call([&Tensor::new([1], "cpu").unwrap()]).unwrap_err().to_string();
    assert!(error.contains("count: it cannot be recorded, since how is a Rust value"), "{error}");
}
