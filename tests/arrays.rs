//! Everyday array work from Rust: making tensors, writing into them and borrowing their elements.

use anydevice::ops::{
    self, ClipOptions, ConcatOptions, Operand, Out, PutOptions, SortOptions, StackOptions,
};
use anydevice::{DType, Device, ErrorKind, Result, Tensor};

fn counting(shape: &[usize]) -> Tensor {
    let count = shape.iter().product::<usize>() as i64;
    Tensor::arange(0, count, 1, DType::Int32, Device::CPU).unwrap().reshape(shape).unwrap()
}

fn values(tensor: Result<Tensor>) -> Vec<i32> {
    tensor.unwrap().to_vec().unwrap()
}

#[track_caller]
fn refused<T>(result: Result<T>, kind: ErrorKind, text: &str) {
    let error = result.err().expect("it is refused");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(text), "{error}");
}

#[test]
fn a_cache_is_written_in_parts_and_read_between_the_writes() -> Result<()> {
    let mut cache = Tensor::zeros([2, 2, 3], DType::Int32, Device::CPU)?;
    for position in 0..2 {
        let newest = ops::add(counting(&[2, 1]), 10 * (position as i32 + 1))?;
        Out::new(&mut cache).at(0, -1)?.slice(1, position..=position, 1)?.assign(&newest)?;
        assert_eq!(
            cache.at(0, 1)?.at(0, 0)?.at(0, position as isize)?.item::<i32>()?,
            10 + 10 * position as i32
        );
    }
    Out::new(&mut cache).at(2, 0)?.add(Operand::OUT, 100)?;
    assert_eq!(values(Ok(cache)), [100, 0, 0, 100, 0, 0, 110, 20, 0, 111, 21, 0]);
    Ok(())
}

#[test]
fn a_part_cannot_be_written_while_anything_else_holds_the_storage() -> Result<()> {
    let mut cache = counting(&[2, 2]);
    let other_row = cache.at(0, 1)?;
    refused(
        Out::new(&mut cache).at(0, 0)?.assign(7),
        ErrorKind::InvalidArgument,
        "shares its storage",
    );
    drop(other_row);
    refused(Out::new(&mut cache).slice(0, 1..3, 1), ErrorKind::Index, "1..3 is out of range");
    let mut repeated = counting(&[2]).broadcast_to([3, 2])?;
    refused(Out::new(&mut repeated).assign(7), ErrorKind::InvalidArgument, "overlaps itself");
    assert_eq!(values(Ok(cache)), [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn put_writes_the_last_value_of_each_index() -> Result<()> {
    let (mut x, indices) = (counting(&[2, 3]), Tensor::from_slice(&[2_u32, 0, 2], [3])?);
    let row = Tensor::from_slice(&[7.9_f32, 8.0, 9.0], [3])?;
    Out::new(&mut x).put(&indices, &row, PutOptions::default().axis(1))?;
    refused(
        Out::new(&mut x).put(&indices, 0, PutOptions::default()),
        ErrorKind::Index,
        "put: index 2",
    );
    assert_eq!(values(Ok(x)), [8, 1, 9, 8, 4, 9]);
    Ok(())
}

#[test]
fn a_slice_is_the_tensors_own_memory() -> Result<()> {
    let elements = vec![1_u32, 2, 3, u32::MAX];
    let address = elements.as_ptr();
    let x = Tensor::from_vec(elements, [2, 2])?;
    assert_eq!(x.as_slice::<u32>()?.as_ptr(), address);
    assert_eq!(*ops::greater(&x, 2_u32)?.as_slice::<bool>()?, [false, false, true, true]);
    assert!(x.slice(0, ..0, 1)?.as_slice::<u32>()?.is_empty());
    refused(x.as_slice::<i32>(), ErrorKind::DType, "is uint32, not int32");
    refused(x.transpose(0, 1)?.as_slice::<u32>(), ErrorKind::InvalidArgument, "not contiguous");
    let flags = Tensor::from_bytes(&[0, 2], [2], DType::Bool)?;
    refused(flags.as_slice::<bool>(), ErrorKind::InvalidArgument, "true but not 1");
    assert_eq!(flags.to_vec::<bool>()?, [false, true]);
    Ok(())
}

#[test]
fn memory_is_never_both_borrowed_and_shared_with_another_library() -> Result<()> {
    let x = counting(&[4]);
    let (view, borrowed) = (x.slice(0, 1.., 1)?, x.as_slice::<i32>()?);
    // SAFETY: nothing writes the memory, and the one export is imported once.
    unsafe {
        refused(view.to_dlpack(), ErrorKind::Exchange, "borrowed by as_slice");
        drop(borrowed);
        let imported = Tensor::from_dlpack(view.to_dlpack()?)?;
        for shared in [&x, &imported] {
            refused(shared.as_slice::<i32>(), ErrorKind::InvalidArgument, "has been shared");
        }
    }
    assert_eq!(*x.copy()?.as_slice::<i32>()?, [0, 1, 2, 3]);
    Ok(())
}

#[test]
fn bytes_become_a_tensor_of_any_dtype() -> Result<()> {
    let x = Tensor::from_bytes(&[0x80, 0x3f, 0x20, 0xc0], [2], DType::BFloat16)?;
    assert_eq!(x.astype(DType::Float32)?.to_vec::<f32>()?, [1.0, -2.5]);
    refused(
        Tensor::from_bytes(&[0; 3], [2], DType::Int16),
        ErrorKind::Shape,
        "needs 4 bytes, not 3",
    );
    refused(Tensor::from_slice(&[0; 3], [2]), ErrorKind::Shape, "needs 2 values, not 3");
    Ok(())
}

#[test]
fn views_report_their_layout() -> Result<()> {
    let x = counting(&[2, 1, 3]).squeeze([1])?.transpose(-2, -1)?.expand_dims(0)?;
    assert_eq!((x.ndim(), x.numel(), x.nbytes(), &x.strides()[1..]), (3, 6, 24, &[1, 3][..]));
    assert_eq!(values(x.reshape(counting(&[6]).shape())), [0, 3, 1, 4, 2, 5]);
    refused(x.reshape([4]), ErrorKind::Shape, "cannot turn shape (1, 3, 2) into (4,)");
    refused(x.item::<i32>(), ErrorKind::Shape, "needs one element");
    Ok(())
}

#[test]
fn the_ops_with_arguments_of_their_own() -> Result<()> {
    let (x, ones) = (counting(&[2]), counting(&[2]).ones_like()?);
    assert_eq!(values(ops::concat([&x, &x.full_like(5)?], ConcatOptions::default())), [0, 1, 5, 5]);
    let list = vec![x.clone(), ones];
    assert_eq!(values(ops::stack(&list, StackOptions::default().axis(-1))), [0, 1, 1, 1]);
    assert_eq!(
        values(ops::clip(counting(&[4]), ClipOptions::default().min(1).max(2))),
        [1, 1, 2, 2]
    );
    let falling = SortOptions::default().descending(true);
    assert_eq!(ops::argsort(&x, falling)?.to_vec::<i64>()?, [1, 0]);
    let mut y = x.copy()?;
    Out::new(&mut y).r#where(&ops::equal(&x, 0)?, 9, Operand::OUT)?;
    assert_eq!(values(Ok(y)), [9, 1]);
    refused(x.full_like(Operand::OUT), ErrorKind::InvalidArgument, "needs an op on an Out");
    Ok(())
}

#[test]
fn a_dtype_is_stored_by_its_name_in_every_format() {
    assert_eq!(serde_json::to_string(&DType::Float8E4M3Fn).unwrap(), r#""float8_e4m3fn""#);
    assert_eq!(postcard::to_stdvec(&DType::UInt16).unwrap(), b"\x06uint16");
    assert_eq!(postcard::from_bytes(b"\x08bfloat16"), Ok(DType::BFloat16));
    assert!(
        serde_json::from_str::<DType>(r#""half""#)
            .unwrap_err()
            .to_string()
            .contains("unknown dtype")
    );
}

#[test]
fn a_float_must_fit_the_integers_that_it_is_written_to() -> Result<()> {
    let mut x = counting(&[2]);
    for value in [f64::NAN, f64::NEG_INFINITY, 2_147_483_648.0] {
        refused(Out::new(&mut x).assign(value), ErrorKind::Overflow, "out of range for int32");
        refused(x.full_like(value), ErrorKind::Overflow, "out of range for int32");
    }
    Out::new(&mut x).at(0, 0)?.assign(-2_147_483_648.9)?;
    assert_eq!(values(Ok(x)), [i32::MIN, 1]);
    Ok(())
}

#[test]
fn a_row_of_a_broadcast_cannot_be_written() -> Result<()> {
    let mut repeated = counting(&[3]).broadcast_to([2, 3])?;
    let write = Out::new(&mut repeated).at(0, 0)?.assign(9);
    refused(write, ErrorKind::InvalidArgument, "part of a broadcast tensor");
    assert_eq!(values(Ok(repeated)), [0, 1, 2, 0, 1, 2]);
    Ok(())
}

#[test]
fn ops_on_integers_alone_give_integers() -> Result<()> {
    assert_eq!(ops::negative((1_i64 << 53) + 1)?.item::<i64>()?, -(1 << 53) - 1);
    assert_eq!(ops::maximum(u64::MAX, 1)?.item::<u64>()?, u64::MAX);
    Ok(())
}
