//! The macro that declares a custom op.

/// Declares an op whose bodies are C++, CUDA and WGSL, as a safe Rust function and a Python one.
/// `docs/custom-kernels.md` describes the bodies, and `examples/custom-kernel` is a whole crate.
///
/// ```
/// use anydevice::ops::{Output, View};
/// use anydevice::{Error, ErrorKind, Result, Tensor};
///
/// anydevice::custom_op! {
///     /// Adds `x` times `factor` to `total`, and gives the product.
///     pub fn accumulate(x: &Tensor, total: &mut Tensor, factor: f32 = 1.0) -> (product);
///     check = check;
///     python = true;
///     // SAFETY: there is no body yet.
///     unsafe {
///         // cpu: accumulate_cpu,
///         // cuda: (accumulate_cuda, "kernels/accumulate.cu"),
///         // wgsl: ("kernels/accumulate.wgsl", product.numel().div_ceil(256)),
///     }
/// }
///
/// fn check(x: View, total: View, _factor: f32) -> Result<[Output; 1]> {
///     if x.shape() != total.shape() || !x.is_contiguous() || !total.is_contiguous() {
///         return Err(Error::new(ErrorKind::Shape, format!("cannot add {x:?} to {total:?}")));
///     }
///     Ok([Output::new(x.shape(), x.dtype()).contiguous()])
/// }
///
/// let (x, mut total) = (Tensor::from_slice(&[1.0_f32], &[1])?, Tensor::from_vec(vec![0.0_f32], &[])?);
/// let error = accumulate(&x, &mut total, 2.0).unwrap_err();
/// assert!(error.to_string().starts_with("accumulate: cannot add float32 (1,)"));
/// # Ok::<(), Error>(())
/// ```
///
/// A parameter is `&Tensor`, `Option<&Tensor>`, `bool`, `i32`, `i64`, `f32` or `f64`; or it is
/// `&mut Tensor`, which is updated in place and must be the one holder of its storage. `check` gets
/// the arguments with each tensor as a [`View`](crate::ops::View), and gives an
/// [`Output`](crate::ops::Output) for each result. An op without results has no `->`. Defaults are for
/// Python, and each is a literal, `None` or a path that starts with `crate::`.
///
/// The op's name is also a type's, so a module beside it needs another name.
///
/// | It defines | Which |
/// |---|---|
/// | `accumulate(x, total, factor)` | Returns the result, or a tuple of several |
/// | `accumulate::with_out(x, total, factor, product)` | Takes an [`Out`](crate::ops::Out) for each result |
/// | `accumulate::add_to(module)` | Adds the function to a PyO3 module, given `python = true` and the `python` feature |
///
/// anydevice sees that the tensors are on one device and are aligned, and that none which is written
/// shares memory with another. No body is called if all that it would write is empty. One that fails
/// may have written some elements.
///
/// # Safety
///
/// For any arguments that `check` accepts, whatever their values, each body reads only its tensors'
/// elements. It writes only those of `&mut` parameters and of results, and all of the latter unless it
/// fails. It keeps no pointer, starts GPU work only on the context's stream, and as a shader it ends.
#[macro_export]
macro_rules! custom_op {
    (
        $(#[doc = $doc:tt])*
        $visibility:vis fn $name:ident($($parameter:ident: $kind:ty $(= $default:expr)?),* $(,)?)
            $(-> ($($result:ident),+ $(,)?))?;
        check = $check:expr;
        $(python = $python:tt;)?
        unsafe {
            $(cpu: $cpu:ident $(,)?)?
            $(cuda: ($cuda:ident, $image:literal) $(,)?)?
            $(wgsl: ($shader:literal, $groups:expr) $(,)?)?
        }
    ) => {
        $(#[doc = $doc])*
        #[allow(unused_parens, clippy::too_many_arguments)]
        $visibility fn $name(
            $($parameter: $kind),*
        ) -> $crate::Result<($($($crate::__custom_op!(tensor $result)),+)?)> {
            $(let $parameter = $crate::__custom_op!(hold $name $parameter);)*
            let [$($($result),+)?] =
                $name::checked($($crate::__private::Show::show(&$parameter),)* |call| call.run())??;
            Ok(($($($result),+)?))
        }

        #[doc = concat!("The other forms of [`", stringify!($name), "()`].")]
        #[allow(non_camel_case_types)]
        #[derive(Debug)]
        $visibility enum $name {}

        #[allow(dead_code, clippy::too_many_arguments)]
        impl $name {
            /// Writes the results to these tensors.
            pub fn with_out(
                $($parameter: $kind,)* $($($result: $crate::ops::Out<'_>),+)?
            ) -> $crate::Result<()> {
                use $crate::__private::Show;
                $(let $parameter = $crate::__custom_op!(hold $name $parameter);)*
                $($(
                    let $result = $crate::__private::hold_result($result, stringify!($result));
                    let $result = Self::definition().named($result)?;
                )+)?
                Self::checked($(Show::show(&$parameter),)* |call| {
                    // SAFETY: `hold_result` has seen that nothing else holds them.
                    unsafe { call.run_to(&[$($(Show::show(&$result)),+)?]) }
                })?
            }

            #[inline]
            fn definition() -> &'static $crate::__private::Definition {
                static DEFINITION: $crate::__private::Definition = $crate::__private::Definition {
                    name: stringify!($name),
                    parameters: &[$(
                        (stringify!($parameter), <$kind as $crate::__private::Parameter>::KIND)
                    ),*],
                    results: &[$($(stringify!($result)),+)?],
                    cpu: $crate::__custom_op!(option $($crate::__custom_op!(body $cpu))?),
                    cuda: $crate::__custom_op!(option $((
                        $crate::__custom_op!(body $cuda),
                        include_bytes!(concat!(env!("OUT_DIR"), "/", $image, ".ptx")),
                    ))?),
                    wgsl: $crate::__custom_op!(option $(
                        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $shader))
                    )?),
                };
                &DEFINITION
            }

            /// Runs `check`, and passes the call on.
            #[inline]
            #[allow(unused_variables)]
            fn checked<'a, T>(
                $($parameter: <$kind as $crate::__private::Parameter>::Seen<'a>,)*
                then: impl FnOnce($crate::__private::Call<'_>) -> T,
            ) -> $crate::Result<T> {
                let op = Self::definition();
                let outputs: [_; <[&str]>::len(&[$($(stringify!($result)),+)?])] =
                    op.named($check($($parameter),*))?;
                let groups = |results: &[$crate::ops::View<'_>]| {
                    let &[$($($result),+)?] = results else { return 0 };
                    let groups = 0;
                    $(let groups: usize = $groups;)?
                    groups
                };
                let arguments = [$($crate::__private::Argument::from($parameter)),*];
                // SAFETY: the arguments have the declared types, `check` has accepted them, and the
                // op's author vouches for the bodies.
                Ok(then(unsafe { $crate::__private::Call::new(op, &arguments, &outputs, &groups) }))
            }
        }

        $crate::__custom_op_in_python! {
            $($python)? [$($doc)*] $name [$($parameter: $kind $(= $default)?),*] [$($($result)+)?]
        }
    };
}

/// Small pieces of [`custom_op!`].
#[doc(hidden)]
#[macro_export]
macro_rules! __custom_op {
    (tensor $result:ident) => {
        $crate::Tensor
    };
    (option) => {
        None
    };
    (option $value:expr) => {
        Some($value)
    };
    (hold $name:ident $parameter:ident) => {
        $name::definition()
            .named($crate::__private::Parameter::hold($parameter, stringify!($parameter)))?
    };
    (body $function:ident) => {{
        unsafe extern "C" {
            #[link_name = concat!(
                env!("ANYDEVICE_PREFIX", "a C++ body needs anydevice_build::compile in build.rs"),
                stringify!($function)
            )]
            static BODY: $crate::__private::CppBody;
        }
        // SAFETY: `ANYDEVICE_BODY` defines a constant of this name and type.
        unsafe { &BODY }
    }};
}

/// Without the `python` feature, an op has no Python function.
#[cfg(not(feature = "python"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __custom_op_in_python {
    ($($declaration:tt)*) => {};
}
