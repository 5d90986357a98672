//! [`Element`], the Rust types that are dtypes.

use half::{bf16, f16};

use super::DType;

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that is also a dtype. The 8-bit floats have none: reach them with
/// [`Tensor::astype`](crate::Tensor::astype) or [`Tensor::to_bytes`](crate::Tensor::to_bytes).
///
/// ```
/// use anydevice::{DType, Element, Tensor, bf16};
///
/// let x = Tensor::new([1.5, 256.5], "cpu")?.astype(bf16::DTYPE)?;
/// assert_eq!(x.dtype(), DType::BFloat16);
/// assert_eq!(x.to_vec::<bf16>()?, [1.5, 256.0].map(bf16::from_f32));
/// # Ok::<(), anydevice::Error>(())
/// ```
pub trait Element: sealed::Sealed + Copy + Send + Sync + 'static {
    /// The dtype of a tensor of these.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements! {
    bool => Bool, f16 => Float16, bf16 => BFloat16, f32 => Float32, f64 => Float64,
    u8 => UInt8, u16 => UInt16, u32 => UInt32, u64 => UInt64,
    i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64
}
