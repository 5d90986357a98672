//! Other crates' ops. An extension compiles only their declaration, and the package's runtime calls them.

#[cfg(feature = "runtime")]
mod bodies;
#[cfg(feature = "runtime")]
pub(crate) mod call;
mod declare;
#[cfg(feature = "runtime")]
pub(crate) mod from_rust;
pub(crate) mod parameters;

/// What a [`custom_op!`](crate::custom_op)'s `check` gets for a tensor. It cannot keep it:
///
/// ```compile_fail,E0521
/// fn check(x: anydevice::ops::View<'_>) {
///     std::thread::spawn(move || x.numel());
/// }
/// ```
///
/// Nor can it read the elements without `unsafe`:
///
/// ```compile_fail,E0133
/// anydevice::custom_op! {
///     fn peek(x: &anydevice::Tensor);
///     check = |x: anydevice::ops::View| Ok([]).map(|none| (none, *x.data::<f32>()).0);
///     unsafe {}
/// }
/// ```
pub type View<'a> = &'a crate::abi::TensorView;

/// The type of a tensor in a [`custom_op!`](crate::custom_op)'s declaration. Only with the `runtime`
/// feature does it have values.
#[cfg(not(feature = "runtime"))]
#[derive(Debug)]
pub enum Tensor {}
