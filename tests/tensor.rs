//! The safe Rust face of tensors and ops. The op table checks their values.

use std::fmt::Debug;

use anydevice::ops::{self, Operand, Out, ReduceOptions, SoftmaxOptions, TakeOptions, TopKOptions};
use anydevice::{DType, Device, DeviceType, ErrorKind, Result, Tensor};

fn counting(shape: &[usize]) -> Tensor {
    let count: usize = shape.iter().product();
    Tensor::from_vec((0..count).map(|i| i as f32).collect(), shape).unwrap()
}

fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.to_vec().unwrap()
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, kind: ErrorKind, message: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().starts_with(message), "{error}");
    assert_eq!(error.kind(), kind, "{error}");
}

#[test]
fn every_device_type_without_a_back_end_is_refused_by_name() {
    for repr in (i8::MIN..=i8::MAX).filter(|repr| ![0, 1, 10, 13].contains(repr)) {
        let device_type = DeviceType { repr };
        assert_refused(
            Tensor::zeros([2], DType::Float32, device_type),
            ErrorKind::Unavailable,
            &format!(
                "zeros: {device_type} is not available: anydevice has no back end for {device_type}"
            ),
        );
    }
}

#[test]
fn an_indexed_cpu_is_the_cpu() {
    let tensor = Tensor::zeros([3], DType::Int8, "cpu:1").unwrap();
    assert_eq!(tensor.device(), Device::CPU);
    assert_eq!(tensor.to_vec::<i8>().unwrap(), [0, 0, 0]);
}

#[test]
fn sizes_that_do_not_fit_are_errors() {
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::Float32, Device::CPU);
    assert_refused(
        zeros(&[1 << 32, 1 << 32]),
        ErrorKind::Overflow,
        "zeros: shape (4294967296, 4294967296) is too large",
    );
    assert_refused(zeros(&[0, usize::MAX]), ErrorKind::Overflow, "zeros: shape (0, ");
    assert_refused(
        zeros(&[1 << 60]),
        ErrorKind::OutOfMemory,
        "zeros: float32 (1152921504606846976,): out of memory on cpu",
    );
    assert_refused(zeros(&[1; 17]), ErrorKind::Shape, "zeros: a shape of 17 axes");
    assert_refused(
        Tensor::from_vec(vec![1.0_f32], [10]),
        ErrorKind::Shape,
        "from_vec: shape (10,) needs 10 values, not 1",
    );
    assert_refused(
        Tensor::from_vec(Vec::<u8>::new(), [1 << 32, 1 << 32]),
        ErrorKind::Overflow,
        "from_vec",
    );
}

#[test]
fn views_show_the_elements_that_they_name() {
    let x = counting(&[2, 3]);
    assert_eq!(values(&x.permute([-1, 0]).unwrap()), [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]);
    assert_eq!(values(&x.slice(1, .., -2).unwrap()), [2.0, 0.0, 5.0, 3.0]);
    assert_eq!(values(&x.slice(1, 1..=2, isize::MIN).unwrap()), [2.0, 5.0]);
    assert_eq!(values(&x.at(0, -1).unwrap()), [3.0, 4.0, 5.0]);
    assert_eq!(x.reshape([-1, 2]).unwrap().shape(), [3, 2]);
    assert_refused(x.slice(1, 2..4, 1), ErrorKind::Index, "slice: 2..4 is out of range for axis 1");
    assert_refused(
        x.at(0, isize::MIN),
        ErrorKind::Index,
        "index -9223372036854775808 is out of range",
    );
    assert_refused(x.permute([0, 0]), ErrorKind::Shape, "permute: axes (0, 0) must name each axis");
    assert_refused(
        x.reshape([-1, 4]),
        ErrorKind::Shape,
        "reshape: cannot turn shape (2, 3) into (-1, 4)",
    );
    assert_refused(x.to_vec::<i32>(), ErrorKind::DType, "to_vec: the tensor is float32, not int32");
}

#[test]
fn an_output_must_hold_its_storage_alone() {
    let x = counting(&[3]);
    let mut out = counting(&[3]);
    let view = out.at(0, 1).unwrap();
    assert_refused(
        Out::new(&mut out).add(&x, 1),
        ErrorKind::InvalidArgument,
        "add: out shares its storage",
    );
    drop(view);
    Out::new(&mut out).multiply(Operand::OUT, &x).unwrap();
    assert_eq!(values(&out), [0.0, 1.0, 4.0]);
    assert_refused(ops::exp(Operand::OUT), ErrorKind::InvalidArgument, "exp: Operand::OUT needs");
}

#[test]
fn a_bad_index_leaves_the_output_as_it_was() {
    let indices = Tensor::from_vec(vec![2_i64, 1, 3], [3]).unwrap();
    let mut out = counting(&[3]);
    assert_refused(
        Out::new(&mut out).take(&counting(&[3]), &indices, TakeOptions::default()),
        ErrorKind::Index,
        "take: index 3 is out of range for axis 0, whose size is 3",
    );
    assert_eq!(values(&out), [0.0, 1.0, 2.0]);
}

#[test]
fn a_tensor_can_be_shared_between_threads() {
    let x = counting(&[1000, 1000]).astype(DType::Int32).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let total = ops::sum(&x, ReduceOptions::default()).unwrap();
                assert_eq!(total.to_vec::<i64>().unwrap(), [499_999_500_000]);
            });
        }
    });
}

#[test]
fn a_dlpack_export_outlives_its_tensor() {
    let x = counting(&[2, 3]).slice(1, .., -1).unwrap();
    // SAFETY: nothing writes the memory, and the export is handed over once.
    let copy = unsafe {
        let managed = x.to_dlpack().unwrap();
        drop(x);
        Tensor::from_dlpack(managed).unwrap()
    };
    assert_eq!(values(&copy), [2.0, 1.0, 0.0, 5.0, 4.0, 3.0]);
}

#[test]
fn a_tensor_prints_its_values_and_abridges_many() {
    assert_eq!(
        counting(&[2, 2]).to_string(),
        "Tensor([[0.0, 1.0],\n        [2.0, 3.0]], shape=(2, 2), dtype=float32, device=cpu)"
    );
    assert!(
        counting(&[1000])
            .to_string()
            .starts_with("Tensor([0.0, 1.0, 2.0, ..., 997.0, 998.0, 999.0]")
    );
}

#[test]
fn no_argument_however_extreme_makes_a_chain_of_calls_panic() {
    const EXTREMES: [isize; 8] =
        [isize::MIN, isize::MIN + 1, isize::MAX, 1 << 62, 1 << 32, 1 << 31, 17, -17];
    let random = &mut fastrand::Rng::with_seed(8);
    let number = |random: &mut fastrand::Rng| match random.u8(..6) {
        0 => EXTREMES[random.usize(..EXTREMES.len())],
        _ => random.isize(-2..4),
    };
    let (mut x, mut outcomes) = (counting(&[]), [0, 0]);
    for turn in 0..100_000 {
        let [a, b, c, d] = [(); 4].map(|()| number(random));
        let list: Vec<_> = (0..random.usize(..5)).map(|_| number(random)).collect();
        if turn % 16 == 0 {
            // Only an empty tensor can have huge axes without the memory for them.
            let empty: Vec<_> = list.iter().map(|size| size.unsigned_abs()).chain([0]).collect();
            let empty = Tensor::zeros(&empty, DType::Float32, Device::CPU).ok();
            x = empty.filter(|_| turn % 32 == 0).unwrap_or_else(|| counting(&[2, 3, 2, 3]));
        }
        let result = match random.u8(..9) {
            0 | 1 => x.slice(a, b as usize..=c as usize, d),
            2 => x.at(a, b),
            3 => x.permute(&list),
            4 => x.reshape(&list),
            5 => ops::max(&x, ReduceOptions::default().axes(&list)),
            6 => ops::softmax(&x, SoftmaxOptions::default().axis(a)),
            7 => ops::top_k(&x, b as usize, TopKOptions::default().axis(a)).map(|best| best.0),
            _ => Tensor::from_vec(vec![b as i64], [])
                .and_then(|index| ops::take(&x, &index, TakeOptions::default().axis(a))),
        };
        outcomes[usize::from(result.is_ok())] += 1;
        x = result.unwrap_or(x);
        // Every one of these calls keeps values within the range that the first tensor had.
        assert!(values(&x).iter().all(|value| (0.0..36.0).contains(value)), "{x}");
    }
    assert!(outcomes.iter().all(|&count| count > 10_000), "{outcomes:?}");
}
