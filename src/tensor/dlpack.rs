//! DLPack 1.x, and the legacy struct before it.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::slice;

use super::layout::{Layout, MAX_DIMS, Tuple};
use super::{Access, DType, Storage, Tensor, Terms};
use crate::abi::Location;
use crate::error::{bail, named};
use crate::layout_checks::assert_layout;
use crate::runtime::{self, Stream};
use crate::types::Kind;
use crate::{Device, DeviceType, Result};

pub(crate) const VERSION: [u32; 2] = [1, 3];
const READ_ONLY: u64 = 1;
#[cfg(feature = "python")]
pub(crate) const IS_COPIED: u64 = 2;

pub(crate) const DLPACK_CUDA: i32 = 2;
pub(crate) const DLPACK_CUDA_MANAGED: i32 = 13;

/// DLPack's device numbers, which are not c10's. A type is exported as its first row.
const DEVICES: [(i32, DeviceType); 11] = [
    (1, DeviceType::CPU),
    (DLPACK_CUDA, DeviceType::CUDA),
    (3, DeviceType::CPU), // Pinned for CUDA
    (4, DeviceType::OPENCL),
    (7, DeviceType::Vulkan),
    (8, DeviceType::MPS),
    (10, DeviceType::HIP),
    (12, DeviceType::PrivateUse1),
    (DLPACK_CUDA_MANAGED, DeviceType::CUDA),
    (14, DeviceType::XPU),
    (17, DeviceType::MAIA),
];

/// The names of DLPack's type codes, from zero.
const TYPE_CODES: [&str; 7] = ["int", "uint", "float", "handle", "bfloat", "complex", "bool"];

fn type_code(dtype: DType) -> u8 {
    match (dtype, dtype.kind()) {
        (DType::BFloat16, _) => 4,
        (DType::Float8E4M3Fn, _) => 10,
        (_, Kind::Float8) => 12,
        (_, Kind::Signed) => 0,
        (_, Kind::Unsigned) => 1,
        (_, Kind::Float) => 2,
        (_, Kind::Bool) => 6,
    }
}

/// The type number and index that DLPack gives a tensor's device.
pub(crate) fn export_device(device: Device) -> (i32, i32) {
    let row = DEVICES.iter().find(|row| row.1 == device.device_type());
    (row.map_or(0, |row| row.0), device.index().map_or(0, |index| index as i32))
}

#[inline(always)]
pub(crate) fn import_device(number: i32, index: i32) -> Result<Device> {
    if number == DEVICES[0].0 { Ok(Device::CPU) } else { import_other_device(number, index) }
}

fn import_other_device(number: i32, index: i32) -> Result<Device> {
    match (DEVICES.iter().find(|row| row.0 == number), usize::try_from(index)) {
        (Some((_, DeviceType::CPU)), _) => Ok(Device::CPU),
        (Some(&(_, device_type)), Ok(index)) => runtime::open(Device::new(device_type, index)?),
        _ => bail!(Exchange, "unknown DLPack device: type {number}, index {index}"),
    }
}

/// Whether a tensor can be made on the memory of this DLPack device.
#[cfg(feature = "python-module")]
pub(crate) fn can_import_from(number: i32, index: i32) -> bool {
    import_device(number, index).and_then(check_shareable).is_ok()
}

#[inline]
fn check_shareable(device: Device) -> Result<()> {
    if !runtime::has_addresses(device)? {
        bail!(
            Exchange,
            "memory on {device} has no addresses to share with another library or Python \
             extension; copy the array to the CPU"
        );
    }
    Ok(())
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct DLTensor {
    data: *mut u8,
    device_type: i32,
    device_index: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

assert_layout!(DLTensor = "DLTensor", size 48, {
    data = "data" at 0,
    device_type = "device.device_type" at 8,
    device_index = "device.device_id" at 12,
    ndim = "ndim" at 16,
    code = "dtype.code" at 20,
    bits = "dtype.bits" at 21,
    lanes = "dtype.lanes" at 22,
    shape = "shape" at 24,
    strides = "strides" at 32,
    byte_offset = "byte_offset" at 40,
});

impl DLTensor {
    #[inline]
    pub fn device(&self) -> Result<Device> {
        import_device(self.device_type, self.device_index)
    }

    /// The tensor that this describes. `device` is its own.
    ///
    /// # Safety
    ///
    /// It is valid by DLPack's rules, and its elements stay so until `owner` is dropped.
    #[inline]
    pub unsafe fn borrow(
        &self,
        device: Device,
        terms: Terms,
        owner: impl Send + Sync + 'static,
    ) -> Result<Tensor> {
        check_shareable(device)?;
        // SAFETY: the caller's promise.
        unsafe {
            let (layout, location, dtype) = self.parts()?;
            Ok(Tensor::from_parts(Storage::borrowed(location, device, terms, owner), layout, dtype))
        }
    }

    /// Its layout, the place of its element at index zero, and its dtype.
    ///
    /// # Safety
    ///
    /// Its shape and strides are valid by DLPack's rules.
    #[inline(always)]
    pub unsafe fn parts(&self) -> Result<(Layout, Location, DType)> {
        let dtype = self.dtype()?;
        // SAFETY: the caller's promise.
        let layout = unsafe { self.layout(dtype.itemsize()) }?;
        let address = self.data.addr().checked_add(self.byte_offset as usize);
        let location = match address.filter(|&address| isize::try_from(address).is_ok()) {
            _ if layout.numel() == 0 => Location::EMPTY,
            Some(address) if !self.data.is_null() => Location::at(self.data.with_addr(address)),
            _ => {
                bail!(Exchange, "the array has shape {} but no valid address", Tuple(&layout.shape))
            }
        };
        Ok((layout, location, dtype))
    }

    #[inline]
    fn dtype(&self) -> Result<DType> {
        let Self { code, bits, lanes, .. } = *self;
        let same =
            |dtype: &DType| type_code(*dtype) == code && dtype.itemsize() * 8 == usize::from(bits);
        if let (Some(dtype), 1) = (DType::ALL.into_iter().find(same), lanes) {
            return Ok(dtype);
        }
        let name = match (TYPE_CODES.get(usize::from(code)), lanes) {
            (Some(name), 1) => format!("{name}{bits}"),
            _ => format!("(code {code}, {bits} bits, {lanes} lanes)"),
        };
        bail!(DType, "dtype {name} is not supported; the dtypes are {}", DType::listing());
    }

    /// # Safety
    ///
    /// `shape`, and `strides` unless it is null, point to `ndim` values.
    #[inline(always)]
    unsafe fn layout(&self, itemsize: usize) -> Result<Layout> {
        let ndim = match usize::try_from(self.ndim) {
            Ok(0) => return Layout::contiguous(&[], itemsize),
            Ok(ndim @ ..=MAX_DIMS) if !self.shape.is_null() => ndim,
            Ok(..=MAX_DIMS) => bail!(Exchange, "the array has no shape"),
            _ => bail!(Shape, "the array has {} axes; the limit is {MAX_DIMS}", self.ndim),
        };
        // SAFETY: the caller's promise.
        let sizes = unsafe { slice::from_raw_parts(self.shape, ndim) };
        if sizes.iter().any(|&size| size < 0) {
            bail!(Shape, "shape {} has a negative size", Tuple(sizes));
        }
        // SAFETY: none is negative, and `usize` is `u64` on every target of the runtime.
        let shape = unsafe { slice::from_raw_parts(self.shape.cast(), ndim) };
        if self.strides.is_null() {
            return Layout::contiguous(shape, itemsize);
        }
        // SAFETY: the caller's promise; `isize` is `i64` on every target of the runtime.
        let strides = unsafe { slice::from_raw_parts(self.strides.cast(), ndim) };
        Layout::strided(shape, strides, itemsize)
    }
}

type Deleter<M> = Option<unsafe extern "C" fn(*mut M)>;

#[repr(C)]
pub(crate) struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Deleter<Self>,
    flags: u64,
    tensor: DLTensor,
}

assert_layout!(Versioned = "DLManagedTensorVersioned", size 80, {
    version = "version" at 0,
    context = "manager_ctx" at 8,
    deleter = "deleter" at 16,
    flags = "flags" at 24,
    tensor = "dl_tensor" at 32,
});

/// `DLManagedTensorVersioned` or `DLManagedTensor`.
pub(crate) trait Managed: Sized + 'static {
    fn new(tensor: DLTensor, access: Access, flags: u64, deleter: Deleter<Self>) -> Result<Self>;

    /// # Safety
    ///
    /// `this` points to a live struct, though perhaps of another major version.
    unsafe fn deleter(this: *const Self) -> Deleter<Self>;

    /// The tensor and its flags.
    ///
    /// # Safety
    ///
    /// As for `deleter`.
    unsafe fn contents(this: *const Self) -> Result<(DLTensor, u64)>;
}

impl Managed for Versioned {
    fn new(tensor: DLTensor, access: Access, flags: u64, deleter: Deleter<Self>) -> Result<Self> {
        let flags = flags | if access == Access::Writable { 0 } else { READ_ONLY };
        Ok(Self { version: VERSION, context: std::ptr::null_mut(), deleter, flags, tensor })
    }

    unsafe fn deleter(this: *const Self) -> Deleter<Self> {
        // SAFETY: every major version keeps the fields up to the deleter.
        unsafe { (*this).deleter }
    }

    unsafe fn contents(this: *const Self) -> Result<(DLTensor, u64)> {
        // SAFETY: every major version starts with its number.
        let [major, minor] = unsafe { (*this).version };
        if major != VERSION[0] {
            bail!(Exchange, "the array is DLPack {major}.{minor}, and only 1.x can be read");
        }
        // SAFETY: the version is ours.
        Ok(unsafe { ((*this).tensor, (*this).flags) })
    }
}

#[cfg(feature = "python")]
#[repr(C)]
pub(crate) struct Legacy {
    tensor: DLTensor,
    context: *mut c_void,
    deleter: Deleter<Self>,
}

#[cfg(feature = "python")]
assert_layout!(Legacy = "DLManagedTensor", size 64, {
    tensor = "dl_tensor" at 0,
    context = "manager_ctx" at 48,
    deleter = "deleter" at 56,
});

#[cfg(feature = "python")]
impl Managed for Legacy {
    fn new(tensor: DLTensor, access: Access, _: u64, deleter: Deleter<Self>) -> Result<Self> {
        if access == Access::ReadOnly {
            bail!(Exchange, "the tensor is read-only, which DLPack before 1.0 cannot say");
        }
        Ok(Self { tensor, context: std::ptr::null_mut(), deleter })
    }

    unsafe fn deleter(this: *const Self) -> Deleter<Self> {
        // SAFETY: the caller's promise.
        unsafe { (*this).deleter }
    }

    unsafe fn contents(this: *const Self) -> Result<(DLTensor, u64)> {
        // SAFETY: the caller's promise.
        Ok((unsafe { (*this).tensor }, 0))
    }
}

/// Ownership of a managed tensor, whose deleter runs when this is dropped.
pub(crate) struct Owned<M: Managed>(NonNull<M>);

// SAFETY: DLPack lets a deleter run on any thread.
unsafe impl<M: Managed> Send for Owned<M> {}
// SAFETY: a shared reference gives access to nothing.
unsafe impl<M: Managed> Sync for Owned<M> {}

impl<M: Managed> Drop for Owned<M> {
    fn drop(&mut self) {
        // SAFETY: we own the struct, and this is its last use.
        unsafe {
            if let Some(deleter) = M::deleter(self.0.as_ptr()) {
                deleter(self.0.as_ptr());
            }
        }
    }
}

/// What an exported pointer points to. The shape and strides are the tensor's own.
#[repr(C)]
struct Export<M> {
    managed: M,
    tensor: Tensor,
}

unsafe extern "C" fn delete_export<M>(managed: *mut M) {
    // SAFETY: this is the deleter of a boxed `Export` alone, whose first field `managed` is.
    release(unsafe { Box::from_raw(managed.cast::<Export<M>>()) }.tensor);
}

/// Drops an exported tensor. Its memory may be an import of another export, and so on for as many
/// round trips as a program has made, so those are dropped in turn rather than by recursion.
pub(crate) fn release(tensor: Tensor) {
    thread_local! {
        /// Present while this thread is inside `release`.
        static WAITING: RefCell<Option<Vec<Tensor>>> = const { RefCell::new(None) };
    }
    // On a thread that is ending, the closure and its tensor are simply dropped.
    let _ = WAITING.try_with(|waiting| {
        if let Some(others) = &mut *waiting.borrow_mut() {
            return others.push(tensor);
        }
        waiting.replace(Some(Vec::new()));
        let next = || waiting.borrow_mut().as_mut()?.pop();
        [tensor].into_iter().chain(std::iter::from_fn(next)).for_each(drop);
        waiting.replace(None);
    });
}

impl<M: Managed> Owned<M> {
    /// # Safety
    ///
    /// `managed` is valid by DLPack's rules, and the caller gives up its ownership.
    pub unsafe fn new(managed: NonNull<M>) -> Self {
        Self(managed)
    }

    pub fn into_raw(self) -> NonNull<M> {
        std::mem::ManuallyDrop::new(self).0
    }

    /// `consumer` is made to wait for our work on the tensor. Without one, the consumer must do that.
    pub fn export(tensor: &Tensor, flags: u64, consumer: Option<Stream>) -> Result<Self> {
        runtime::check_can_read()?;
        check_shareable(tensor.device())?;
        tensor.storage().check_present()?;
        if let Some((streams, consumer)) = tensor.storage().streams().zip(consumer) {
            streams.share_with(runtime::open(tensor.device())?, consumer)?;
        }
        let (device_type, device_index) = export_device(tensor.device());
        let described = DLTensor {
            // The offset goes into the address, since some consumers ignore `byte_offset`.
            data: match tensor.numel() {
                0 => std::ptr::null_mut(),
                _ => tensor.location().address(),
            },
            device_type,
            device_index,
            ndim: tensor.ndim() as i32,
            code: type_code(tensor.dtype()),
            bits: tensor.dtype().itemsize() as u8 * 8,
            lanes: 1,
            shape: tensor.shape().as_ptr().cast(),
            strides: tensor.strides().as_ptr().cast(),
            byte_offset: 0,
        };
        let access = match tensor.storage().access() {
            Access::Writable if tensor.is_broadcast() => Access::Immutable,
            access => access,
        };
        let managed = M::new(described, access, flags, Some(delete_export))?;
        Ok(Self(
            NonNull::from(Box::leak(Box::new(Export { managed, tensor: tensor.clone() }))).cast(),
        ))
    }

    #[cfg(feature = "python")]
    pub fn device(&self) -> Result<Device> {
        // SAFETY: the struct is valid for as long as we own it.
        let (described, _) = unsafe { M::contents(self.0.as_ptr()) }?;
        described.device()
    }

    /// The array, on `terms`, unless its own flags make it read-only.
    pub fn import(self, mut terms: Terms) -> Result<Tensor> {
        // SAFETY: the struct is valid for as long as we own it.
        let (described, flags) = unsafe { M::contents(self.0.as_ptr()) }?;
        if flags & READ_ONLY != 0 {
            terms.access = Access::ReadOnly;
        }
        // SAFETY: the producer vouches for what it describes, until the deleter runs.
        unsafe { described.borrow(described.device()?, terms, self) }
    }
}

impl Tensor {
    /// Takes over a `DLManagedTensorVersioned`, without copying. Its deleter runs when the last
    /// view is dropped, or before an error is returned. On CUDA the array must be ready on the legacy
    /// default stream, and the deleter waits for our work on it.
    ///
    /// # Safety
    ///
    /// `managed` is valid by DLPack's rules and is the caller's to give. Nothing else writes the
    /// memory during an op that uses it, nor reads it during an op that writes it.
    ///
    /// # Errors
    ///
    /// For a version, dtype, device or number of axes that is not supported.
    pub unsafe fn from_dlpack(managed: NonNull<c_void>) -> Result<Self> {
        named("from_dlpack", || {
            // SAFETY: the caller's promise.
            unsafe { Owned::<Versioned>::new(managed.cast()) }.import(Terms::default())
        })
    }

    /// A `DLManagedTensorVersioned` that shares this tensor's memory until its deleter is called.
    /// On CUDA it is ready on the legacy default stream.
    ///
    /// # Safety
    ///
    /// The consumer does not write the memory during an op that uses it, nor at all if it is
    /// flagged read-only.
    ///
    /// # Errors
    ///
    /// If earlier work on the device failed, or a result of [`as_slice`](Self::as_slice) is alive.
    pub unsafe fn to_dlpack(&self) -> Result<NonNull<c_void>> {
        named("to_dlpack", || {
            self.storage().expose()?;
            Ok(Owned::<Versioned>::export(self, 0, Some(Stream::DEFAULT))?.into_raw().cast())
        })
    }
}
