//! The macro that declares a custom op.

/// Declares an op whose bodies are C++, CUDA, WGSL or Rust, as a safe Rust function and a Python one.
/// `docs/custom-kernels.md` describes the bodies, and `examples/custom-kernel` is a whole crate.
///
/// ```
/// # #[cfg(feature = "runtime")] {
/// use anydevice::ops::{Context, Output, View};
/// use anydevice::{DType, Error, ErrorKind, Result, Tensor};
///
/// anydevice::custom_op! {
///     /// Multiplies a float32 vector by `factor`.
///     pub fn scale(x: &Tensor, factor: f32 = 1.0) -> (product);
///     check = check;
///     // SAFETY: each body steps once through two contiguous vectors of one length.
///     unsafe {
///         cpu: rust(scale_on_cpu),
///         // cuda: (scale_cuda, "kernels/scale.cu"),
///         // wgsl: ("kernels/scale.wgsl", product.numel().div_ceil(256)),
///     }
/// }
///
/// fn check(x: View, _factor: f32) -> Result<[Output; 1]> {
///     if x.ndim() != 1 || x.dtype() != DType::Float32 || !x.is_contiguous() {
///         return Err(Error::new(ErrorKind::Shape, format!("cannot take {x:?}")));
///     }
///     Ok([Output::new(x.shape(), x.dtype()).contiguous()])
/// }
///
/// unsafe fn scale_on_cpu(_: &Context, x: View, factor: f32, product: View) -> Result<()> {
///     for i in 0..x.numel() {
///         unsafe { product.data::<f32>().add(i).write(x.data::<f32>().add(i).read() * factor) };
///     }
///     Ok(())
/// }
///
/// let x = Tensor::new([1.0_f32, 2.0], "cpu")?;
/// assert_eq!(scale(&x, 3.0)?.to_vec::<f32>()?, [3.0, 6.0]);
/// assert!(scale(&x.i(0)?, 3.0).unwrap_err().to_string().starts_with("scale: cannot take float32 ()"));
/// # }
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// A parameter is `&Tensor`, `Option<&Tensor>`, `bool`, `i32`, `i64`, `f32`, `f64` or a reference to a
/// [`RustArgument`](crate::ops::RustArgument); or it is `&mut Tensor`, which is updated in place and must be
/// the one holder of its storage. `check` gets the arguments with each tensor as a
/// [`View`](crate::ops::View), and gives an [`Output`](crate::ops::Output) for each result. An op without
/// results has no `->`. Defaults are for Python, and each is a literal, `None` or a path that starts with
/// `crate::`.
///
/// | Body | Is |
/// |---|---|
/// | `cpu: name` | The C++ function that `ANYDEVICE_BODY(name)` exports |
/// | `cpu: rust(function)`, `cuda: rust(function)` | A Rust function, safe or not, or a closure. It gets the [`Context`](crate::ops::Context), what `check` got, and a view of each result. |
/// | `cuda: (body, "kernels/file.cu")` | Either of those, with the kernels that `Context::launch` starts. The name of a constant of PTX or fatbin bytes may take the path's place. |
/// | `wgsl: ("kernels/file.wgsl", groups)` | A shader, and its number of workgroups as an expression of the parameters and results |
///
/// The op's name is also a type's, so a module beside it needs another name.
///
/// | It defines | Which | Given |
/// |---|---|---|
/// | `scale(x, factor)` | Returns the result, or a tuple of several | The `runtime` feature |
/// | `scale::with_out(x, factor, product)` | Takes an `Out` for each result | The `runtime` feature |
/// | `scale::add_to(module)` | Adds the function to a PyO3 module | `python = true;` after `check`, and the `extension` or `python` feature |
///
/// anydevice sees that the tensors are on one device and are aligned, and that none which is written
/// shares memory with another. No body is called if it would write only empty tensors. One that fails
/// may have written some elements. A C++ exception or a panic is an error with the op's name.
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
            $(cpu: $cpu:ident $(($cpu_function:expr))? $(,)?)?
            $(cuda: $cuda:tt $(($cuda_function:expr))? $(,)?)?
            $(wgsl: ($shader:literal, $groups:expr) $(,)?)?
        }
    ) => {
        $crate::__custom_op! {
            define $visibility $name [$($parameter: $kind),*] [$($($result)+)?] $check,
            [$($cpu $(($cpu_function))?)?] [$($cuda $(($cuda_function))?)?] [$($shader, $groups)?]
        }
        $crate::__custom_op_in_rust! {
            [$($doc)*] $visibility $name [$($parameter: $kind),*] [$($($result)+)?]
        }
        $crate::__custom_op_in_python! {
            $($python)? [$($doc)*] $name [$($parameter: $kind $(= $default)?),*] [$($($result)+)?]
        }
    };
}

/// The pieces of [`custom_op!`] that need no runtime.
#[doc(hidden)]
#[macro_export]
macro_rules! __custom_op {
    (
        define $visibility:vis $name:ident [$($parameter:ident: $kind:ty),*] [$($result:ident)*]
        $check:expr, $cpu:tt $cuda:tt [$($shader:literal, $groups:expr)?]
    ) => {
        #[doc = concat!("The other forms of the op `", stringify!($name), "`.")]
        #[allow(non_camel_case_types)]
        #[derive(Debug)]
        $visibility enum $name {}

        // The author's check is in a safe function, and cannot choose its lifetime and so keep a view.
        #[allow(dead_code, unused_mut, unused_unsafe, unused_variables, clippy::redundant_closure_call)]
        #[allow(clippy::extra_unused_lifetimes, clippy::let_and_return, clippy::too_many_arguments)]
        impl $name {
            const PARAMETERS: usize = <[&str]>::len(&[$(stringify!($parameter)),*]);
            const RESULTS: usize = <[&str]>::len(&[$(stringify!($result)),*]);

            #[inline]
            fn definition() -> &'static $crate::__private::Definition {
                static DEFINITION: $crate::__private::Definition = $crate::__private::Definition {
                    name: $crate::__private::Text::new(stringify!($name)),
                    operands: $crate::__private::List::new(&const { [
                        $($crate::__custom_op!(operand $parameter $kind),)*
                        $($crate::__custom_op!(operand $result &mut $crate::Tensor),)*
                    ] }),
                    results: $name::RESULTS,
                    check: $name::check_words,
                    cpu: $crate::__custom_op!(body $name::on_cpu, $cpu),
                    cuda: $crate::__custom_op!(body $name::on_cuda, $cuda),
                    cuda_image: $crate::__private::List::new($crate::__custom_op!(image $cuda)),
                    wgsl: $crate::__custom_op!(option $(&const {
                        let text = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $shader));
                        $crate::__private::Text::new(text)
                    })?),
                    groups: $name::count_groups,
                };
                &DEFINITION
            }

            fn run_check<'a>(
                $($parameter: <$kind as $crate::__private::Parameter>::Seen<'a>),*
            ) -> $crate::Result<[$crate::ops::Output; $name::RESULTS]> {
                $check($($parameter),*)
            }

            fn groups_for<'a>(
                $($parameter: <$kind as $crate::__private::Parameter>::Seen<'a>,)*
                $($result: $crate::ops::View<'a>),*
            ) -> usize {
                let groups = 0;
                $(let groups: usize = $groups;)?
                groups
            }

            unsafe extern "C" fn check_words<'a>(
                words: *const u64,
                outputs: *mut $crate::ops::Output,
                reporter: &'a $crate::__private::Reporter,
            ) {
                $crate::__custom_op!(read 'a words [$($parameter: $kind),*] []);
                reporter.guard("its check", || {
                    let found = Self::run_check($($parameter),*)?;
                    // SAFETY: the runtime has room for an output for each result.
                    unsafe { outputs.cast::<[_; $name::RESULTS]>().write(found) };
                    Ok(())
                });
            }

            unsafe extern "C" fn count_groups<'a>(
                words: *const u64,
                groups: &mut usize,
                reporter: &'a $crate::__private::Reporter,
            ) {
                $crate::__custom_op!(read 'a words [$($parameter: $kind),*] [$($result)*]);
                reporter.guard("its count of workgroups", || {
                    *groups = Self::groups_for($($parameter,)* $($result),*);
                    Ok(())
                });
            }

            $crate::__custom_op!(rust on_cpu [$($parameter: $kind),*] [$($result)*] $cpu);
            $crate::__custom_op!(rust on_cuda [$($parameter: $kind),*] [$($result)*] $cuda);
        }
    };

    (read $lifetime:lifetime $words:ident [$($parameter:ident: $kind:ty),*] [$($result:ident)*]) => {
        let count = Self::PARAMETERS + <[&str]>::len(&[$(stringify!($result)),*]);
        // SAFETY: the runtime passes a word of the declared kind for each of these, for this call.
        let ($($parameter,)* $($result,)*) = unsafe {
            let mut words = $crate::__private::Words::<$lifetime>::new($words, count);
            ($(words.read::<$kind>(),)* $(words.read::<&$crate::__custom_op!(tensor $result)>(),)*)
        };
    };

    (rust $on:ident $parameters:tt $results:tt [(rust($function:expr), $($image:tt)+)]) => {
        $crate::__custom_op!(rust $on $parameters $results [rust($function)]);
    };
    (rust $on:ident [$($parameter:ident: $kind:ty),*] [$($result:ident)*] [rust($function:expr)]) => {
        unsafe extern "C" fn $on<'a>(
            context: &'a $crate::ops::Context,
            words: *const u64,
            reporter: &$crate::__private::Reporter,
        ) {
            $crate::__custom_op!(read 'a words [$($parameter: $kind),*] [$($result)*]);
            let body: unsafe fn(
                &'a $crate::ops::Context,
                $(<$kind as $crate::__private::Parameter>::Seen<'a>,)*
                $($crate::__custom_op!(view 'a $result),)*
            ) -> $crate::Result<()> = $function;
            // SAFETY: `check` has accepted the arguments, and the op's author vouches for the body.
            reporter.guard("its body", || unsafe { body(context, $($parameter,)* $($result,)*) });
        }
    };
    (rust $($cpp_or_none:tt)*) => {};

    (body $on:path, []) => {
        None
    };
    (body $on:path, [($body:ident $(($function:expr))?, $($image:tt)+)]) => {
        $crate::__custom_op!(body $on, [$body $(($function))?])
    };
    (body $on:path, [rust($function:expr)]) => {
        Some(&$crate::__private::Body { function: $on, letters: ::std::ptr::null() })
    };
    (body $on:path, [$function:ident]) => {{
        unsafe extern "C" {
            #[link_name = concat!(
                env!("ANYDEVICE_PREFIX", "a C++ body needs anydevice_build::compile in build.rs"),
                stringify!($function)
            )]
            static BODY: $crate::__private::Body;
        }
        // SAFETY: `ANYDEVICE_BODY` defines a constant of this name and type.
        Some(unsafe { &BODY })
    }};

    (image [($body:ident $(($function:expr))?, $path:literal)]) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $path, ".ptx"))
    };
    (image [($body:ident $(($function:expr))?, $bytes:expr)]) => {
        $bytes
    };
    (image $none:tt) => {
        &[]
    };

    (free_in_python py) => {
        compile_error!("an op for Python cannot have a parameter named py");
    };
    (free_in_python $parameter:ident) => {};
    (free_beside_results out) => {
        compile_error!("an op for Python takes its results as out=, so no parameter can have that name");
    };
    (free_beside_results $parameter:ident) => {};

    (operand $name:ident $kind:ty) => {
        $crate::__private::Operand(
            $crate::__private::Text::new(stringify!($name)),
            <$kind as $crate::__private::Parameter>::KIND,
        )
    };
    (tensor $result:ident) => {
        $crate::Tensor
    };
    (view $lifetime:lifetime $result:ident) => {
        $crate::ops::View<$lifetime>
    };
    (option) => {
        None
    };
    (option $value:expr) => {
        Some($value)
    };
}

/// Without the `runtime` feature, an op has no Rust function.
#[cfg(not(feature = "runtime"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __custom_op_in_rust {
    ($($declaration:tt)*) => {};
}

/// Without the `python` feature, an op has no Python function.
#[cfg(not(feature = "python"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __custom_op_in_python {
    ($($declaration:tt)*) => {};
}
