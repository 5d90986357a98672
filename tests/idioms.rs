//! The ways in which Rust spells a model: operators, methods, shapes, keys and nested data.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use anydevice::ops::{self, KeepDims, Out};
use anydevice::{
    DType, Device, DeviceType, ErrorKind, QuantizedFormat, Result, Tensor, Weight, bf16, f16,
};

fn grid() -> Tensor {
    Tensor::new([[1, 2, 3], [4, 5, 6]], "cpu").unwrap()
}

fn values(result: Result<Tensor>) -> Vec<f64> {
    result.unwrap().astype(DType::Float64).unwrap().to_vec().unwrap()
}

#[track_caller]
fn assert_refused(result: Result<impl Debug>, kind: ErrorKind, text: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(text), "{error}");
    assert_eq!(error.kind(), kind);
}

#[test]
fn each_form_of_an_operator_keeps_its_sides() -> Result<()> {
    let (a, b) = (Tensor::new([8.0_f32], "cpu")?, Tensor::new([2.0_f32], "cpu")?);
    let forms = [
        &a - &b,
        a.clone() - &b,
        &a - b.clone(),
        &a - b.copy(),
        a.copy() - &b,
        a.copy() - b.clone(),
    ];
    assert_eq!(forms.map(values), [[6.0]; 6]);
    let numbers =
        [&a - 2, &a - 2_usize, &a - 2.0_f32, &a - bf16::from_f32(2.0), 8 - &b, 8.0 - b.clone()];
    assert_eq!(numbers.map(values), [[6.0]; 6]);
    assert_eq!(
        [&a + &b, &a * &b, &a / &b, 1.0 / &b, -&a].map(values),
        [[10.0], [16.0], [4.0], [0.5], [-8.0]]
    );
    assert_eq!(values(((0.5 * &a)? + &b + &b)?.relu()), [8.0]);

    let (p, q) =
        (Tensor::new([true, true, false], "cpu")?, Tensor::new([true, false, false], "cpu")?);
    assert_eq!(
        [&p & &q, &p | &q, !&p].map(values),
        [[1.0, 0.0, 0.0], [1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    );
    Ok(())
}

#[test]
fn an_error_passes_through_a_chain_of_operators() {
    let (x, ones) = (grid(), Tensor::new([1, 1], "cpu").unwrap());
    assert_refused(&x + &ones + &x, ErrorKind::Shape, "add: cannot broadcast (2, 3) with (2,)");
    assert_refused(&x * (&x & (&x / 2)), ErrorKind::DType, "bitwise_and: ");
    assert_refused(&x + u64::MAX, ErrorKind::Overflow, "out of range for int32");
}

#[test]
fn an_owned_operand_that_shares_its_memory_is_left_as_it_was() -> Result<()> {
    let x = grid();
    assert_eq!(values(x.clone() + x.i(0)?), [2.0, 4.0, 6.0, 5.0, 7.0, 9.0]);
    assert_eq!(x.to_vec::<i32>()?, [1, 2, 3, 4, 5, 6]);
    Ok(())
}

#[test]
fn reshape_takes_each_spelling_of_a_shape() -> Result<()> {
    let (x, rows, signed) = (grid(), 3_usize, vec![3_isize, -1]);
    let other = x.t()?;
    for reshaped in [
        x.reshape([3, -1]),
        x.reshape((rows, -1)),
        x.reshape([rows, 2]),
        x.reshape(other.shape()),
        x.reshape(other.dims::<2>()?),
        x.reshape(&signed),
        x.reshape(vec![3_i64, 2]),
    ] {
        assert_eq!(reshaped?.to_nested::<[[i32; 2]; 3]>()?, [[1, 2], [3, 4], [5, 6]]);
    }
    assert_eq!((x.i((0, ..1))?.reshape([])?.ndim(), x.i((0, ..1))?.reshape(())?.ndim()), (0, 0));
    // As an isize, the largest usize would be -1.
    assert_refused(x.reshape([usize::MAX, 2]), ErrorKind::Overflow, "too large to address");
    assert_refused(x.reshape((-2, 3)), ErrorKind::Shape, "cannot turn shape (2, 3) into (-2, 3)");
    assert_refused(x.reshape(i64::MIN), ErrorKind::Overflow, "too large to address");
    assert_refused(x.dims::<3>(), ErrorKind::Shape, "shape (2, 3) does not have 3 axes");
    Ok(())
}

#[test]
fn a_key_picks_what_numpys_does_and_never_wraps() -> Result<()> {
    let x = Tensor::arange(0, 24, 1, DType::Int32, "cpu")?.reshape((2, 3, 4))?;
    assert_eq!(values(x.i((1, .., -1))), [15.0, 19.0, 23.0]);
    assert_eq!(values(x.i((..1, 1..=2, 2))), [6.0, 10.0]);
    assert_eq!((x.i((.., 3..))?.shape(), x.i((2.., 1))?.shape()), (&[2, 0, 4][..], &[0, 4][..]));
    assert_refused(x.i((0, 0, 0, 0)), ErrorKind::Index, "shape (2, 3, 4) has fewer than 4 axes");
    assert_refused(
        x.i((0, ..4)),
        ErrorKind::Index,
        "0..4 is out of range for axis 1 of shape (2, 3, 4)",
    );
    assert_refused(x.i(usize::MAX), ErrorKind::Index, "index 18446744073709551615 is out of range");
    assert_refused(x.i(-3), ErrorKind::Index, "index -3 is out of range");
    assert_refused(x.narrow(0, 1, usize::MAX), ErrorKind::Index, "narrow: 1..");

    let mut y = grid();
    Out::new(&mut y).narrow(1, 1, 2)?.i(0)?.assign(0)?;
    assert_eq!(y.to_vec::<i32>()?, [1, 0, 0, 4, 5, 6]);
    Ok(())
}

#[test]
fn a_bare_option_means_what_its_builder_does() -> Result<()> {
    let x = grid();
    assert_eq!(
        [x.sum(..), x.sum([0, 1]), x.sum((1, 0)), x.sum(&[0, -1][..])].map(values),
        [[21.0]; 4]
    );
    assert_eq!(x.sum(KeepDims(..))?.shape(), [1, 1]);
    assert_eq!(x.sum([])?.shape(), [2, 3]);
    assert_eq!(values(x.clip(3..)), [3.0, 3.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(values(x.clip(&x.i(1)?..=&x.full_like(5)?)), [4.0, 5.0, 5.0, 4.0, 5.0, 5.0]);
    assert_eq!(Tensor::concat(vec![x.clone(), x.clone()], -1)?.shape(), [2, 6]);
    assert_eq!(ops::stack([&&x, &&x], Default::default())?.shape(), [2, 2, 3]);
    Ok(())
}

#[test]
fn nested_data_keeps_its_shape_when_empty_and_is_refused_when_ragged() -> Result<()> {
    assert_eq!(Tensor::new(Vec::<[f32; 3]>::new(), "cpu")?.shape(), [0, 3]);
    assert_eq!(Tensor::new(vec![Vec::<Vec<u8>>::new(); 2], "cpu")?.shape(), [2, 0, 0]);
    assert_eq!(Tensor::new(true, "cpu")?.to_nested::<bool>().ok(), Some(true));
    for ragged in [vec![vec![1, 2], vec![3], vec![4, 5, 6]], vec![vec![], vec![1]]] {
        assert_refused(
            Tensor::new(&ragged, "cpu"),
            ErrorKind::Shape,
            "new: lists at one depth have",
        );
    }
    assert_refused(grid().to_nested::<Vec<i32>>(), ErrorKind::Shape, "shape (2, 3) does not fit");
    assert_refused(
        grid().to_nested::<[[i32; 2]; 3]>(),
        ErrorKind::Shape,
        "does not fit [[i32; 2]; 3]",
    );
    assert_refused(grid().to_nested::<Vec<Vec<i64>>>(), ErrorKind::DType, "int32, not int64");
    let endless = Tensor::zeros([1 << 60, 0], DType::UInt8, "cpu")?;
    assert_refused(endless.to_nested::<Vec<Vec<u8>>>(), ErrorKind::OutOfMemory, "to_nested: ");
    Ok(())
}

#[test]
fn halves_and_bytes_come_out_in_row_major_order() -> Result<()> {
    let x =
        Tensor::new([[1.0, -2.0], [0.5, 65504.0]].map(|row| row.map(f16::from_f32)), "cpu")?.t()?;
    assert_eq!(x.to_bytes()?, [0x00, 0x3c, 0x00, 0x38, 0x00, 0xc0, 0xff, 0x7b]);
    assert_eq!(x.astype(DType::BFloat16)?.i((1, 1))?.item::<bf16>()?.to_f32(), 65536.0);
    let codes = Tensor::from_bytes(&[0x7e, 0xb8], 2, DType::Float8E4M3Fn)?;
    assert_eq!(codes.slice(0, .., -1)?.to_bytes()?, [0xb8, 0x7e]);
    assert!(x.i(..0)?.to_bytes()?.is_empty());
    Ok(())
}

#[test]
fn linear_and_take_read_any_weight() -> Result<()> {
    let dense = Tensor::new([[-1.0_f32; 32], [2.0; 32]], "cpu")?;
    let blocks = dense.quantize(QuantizedFormat::Q4_0)?;
    let (x, last) = (Tensor::full(32, 127, DType::Float32, "cpu")?, Tensor::new([-1], "cpu")?);
    for weight in [Weight::from(dense), Weight::from(blocks.clone())] {
        assert_eq!(values(weight.take(&last, 0)), [2.0; 32]);
        assert_eq!(values(x.linear(&Arc::new(weight), ())), [-4064.0, 8128.0]);
    }
    assert_refused(blocks.take(&last, 1), ErrorKind::InvalidArgument, "only rows can be taken");
    Ok(())
}

#[test]
fn devices_are_named_by_text_and_sort_by_type_and_index() {
    let names = ["mps:0", "cuda:10", "cpu", "cuda:2", "cuda"];
    let sorted = BTreeSet::from(names.map(|name| name.parse::<Device>().unwrap()));
    assert!(sorted.iter().map(Device::to_string).eq(["cpu", "cuda", "cuda:2", "cuda:10", "mps:0"]));
    assert!(Device::cuda(128).is_err());
    assert_eq!(grid().to(DeviceType::CPU).unwrap().device(), Device::CPU);
    assert_refused(grid().to("cuda:256"), ErrorKind::InvalidArgument, "to: the device index in");
    #[cfg(not(feature = "wgpu"))]
    assert_refused(grid().to("vulkan:0"), ErrorKind::Unavailable, "lacks anydevice's wgpu feature");
}

#[test]
#[cfg(feature = "discover")]
fn a_size_that_is_text_is_read_or_refused_by_selection() {
    let select = |size: &str| anydevice::SelectOptions::default().min_memory(size).select("cpu");
    assert_eq!(select("1 KiB").unwrap().device(), Device::CPU);
    assert_refused(select("9PiB"), ErrorKind::Unavailable, "min_memory is");
    assert_refused(select("8G"), ErrorKind::InvalidArgument, "min_memory: \"8G\" could be decimal");
}

#[test]
#[cfg(feature = "ndarray")]
fn ndarrays_of_any_layout_come_in_and_go_out() -> Result<()> {
    use ndarray::{Array2, Array3, ArrayD, arr0, array, s};

    let a = array![[1, 2, 3], [4, 5, 6], [7, 8, 9]];
    let layouts = [
        a.clone(),
        a.clone().reversed_axes(),
        a.clone().slice_move(s![1..2, ..]),
        a.clone().slice_move(s![..;-1, 1..]),
        a.clone().slice_move(s![..0, ..]),
    ];
    for array in layouts {
        let expected = array.clone();
        assert_eq!(Array2::<i32>::try_from(Tensor::try_from(array.view())?)?, expected);
        assert_eq!(ArrayD::<i32>::try_from(Tensor::try_from(array)?)?, expected.into_dyn());
    }
    let address = a.as_ptr();
    assert_eq!(Tensor::try_from(a)?.as_slice::<i32>()?.as_ptr(), address);
    assert_refused(Array3::<i32>::try_from(grid()), ErrorKind::Shape, "does not have 3 axes");
    let one = arr0(1_u8);
    assert_refused(
        Tensor::try_from(one.broadcast(1 << 60).unwrap()),
        ErrorKind::OutOfMemory,
        "cpu",
    );
    Ok(())
}
