//! [`record`], for Rust.

use std::cell::RefCell;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use super::recorder::Recorder;
use crate::error::bail;
use crate::runtime::Observer;
use crate::{Result, Tensor};

type Function<'f, const N: usize, R> = dyn FnMut([&Tensor; N]) -> Result<R> + Send + 'f;

/// A function of `N` tensors that [`record`] has wrapped. Threads may call it at once, and dropping it frees
/// its memory.
///
/// ```
/// use anydevice::{Recorded, Tensor};
///
/// struct Model {
///     step: Recorded<'static, 1, Tensor>,
/// }
///
/// let weight = Tensor::new([[0.0_f32, 1.0], [2.0, 0.0]], "cpu")?;
/// let model = Model { step: anydevice::record(move |[x]| x.linear(&weight, ())?.relu()) };
/// let y = model.step.call([&Tensor::new([3.0_f32, -4.0], "cpu")?])?;
/// assert_eq!(y.to_vec::<f32>()?, [0.0, 6.0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
pub struct Recorded<'f, const N: usize, R = Tensor> {
    recorder: Recorder,
    function: Mutex<Box<Function<'f, N, R>>>,
}

/// Wraps a function so that its ops are recorded, and later calls replay them without running it.
///
/// For each set of its arguments' shapes, dtypes and devices, the first two calls run the function, and
/// must make the same ops. So whatever changes from call to call is an argument, or is written in place to
/// a tensor that the function holds. The manual's page on recording has the rules.
///
/// ```
/// use anydevice::ops::Out;
/// use anydevice::{DType, Tensor};
///
/// let mut cache = Tensor::zeros(5, DType::Float32, "cpu")?;
/// let step = anydevice::record(|[value, position]| {
///     Out::new(&mut cache).put_along_axis(position, value, 0)?;
///     cache.sum(0)
/// });
/// for (position, total) in (0..).zip([2.0, 4.0, 6.0, 8.0]) {
///     let sum = step.call([&Tensor::new(2.0_f32, "cpu")?, &Tensor::new([position], "cpu")?])?;
///     assert_eq!(sum.item::<f32>()?, total);
/// }
/// # Ok::<(), anydevice::Error>(())
/// ```
pub fn record<'f, const N: usize, R: Results>(
    function: impl FnMut([&Tensor; N]) -> Result<R> + Send + 'f,
) -> Recorded<'f, N, R> {
    Recorded { recorder: Recorder::default(), function: Mutex::new(Box::new(function)) }
}

thread_local! {
    /// The address of each function whose lock this thread has.
    static RUNNING: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

struct Running;

impl Running {
    fn new(address: usize) -> Self {
        RUNNING.with_borrow_mut(|running| running.push(address));
        Self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.with_borrow_mut(Vec::pop);
    }
}

impl<const N: usize, R: Results> Recorded<'_, N, R> {
    /// The function's results, as new tensors that no later call changes.
    ///
    /// # Errors
    ///
    /// If the function or one of its ops fails, it reads a tensor's values or stores one that it made, or its
    /// second call makes other ops than its first.
    pub fn call(&self, arguments: [&Tensor; N]) -> Result<R> {
        if RUNNING.with_borrow(|running| running.contains(&std::ptr::from_ref(self).addr())) {
            bail!(InvalidArgument, "record: a recorded function cannot call itself");
        }
        let run = |arguments: [&Tensor; N]| {
            let _running = Running::new(std::ptr::from_ref(self).addr());
            self.function.lock().unwrap_or_else(PoisonError::into_inner)(arguments)
        };
        // Inside another recorded function, the ops become part of that one.
        if Observer::Recorder.is_active() {
            return run(arguments);
        }
        let traced = |copies: &[Tensor]| {
            Ok::<_, crate::Error>((run(std::array::from_fn(|at| &copies[at]))?.into_tensors(), 0))
        };
        let outcome = match self.recorder.find("", &arguments) {
            Some(mut replay) => replay.run(&arguments)?,
            None => self.recorder.run("", &arguments, traced, || ())?,
        };
        Ok(R::from_tensors(outcome.results))
    }
}

impl<const N: usize, R> fmt::Debug for Recorded<'_, N, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorded").field("arguments", &N).finish_non_exhaustive()
    }
}

/// What a recorded function returns: a [`Tensor`], an array or a vector of them, or `()`.
///
/// ```
/// let extremes = anydevice::record(|[x]| Ok([x.min(0)?, x.max(0)?]));
/// let [low, high] = extremes.call([&anydevice::Tensor::new([3, 1, 2], "cpu")?])?;
/// assert_eq!((low.item::<i32>()?, high.item::<i32>()?), (1, 3));
/// # Ok::<(), anydevice::Error>(())
/// ```
pub trait Results: sealed::Sealed {}

mod sealed {
    use crate::Tensor;

    pub trait Sealed {
        fn into_tensors(self) -> Vec<Tensor>;
        /// There are as many as a value of this type gave.
        fn from_tensors(tensors: Vec<Tensor>) -> Self;
    }
}

macro_rules! results {
    ($([$($generics:tt)*] $type:ty, $into:expr, $from:expr;)*) => {$(
        impl<$($generics)*> Results for $type {}

        impl<$($generics)*> sealed::Sealed for $type {
            fn into_tensors(self) -> Vec<Tensor> {
                $into(self)
            }

            fn from_tensors(tensors: Vec<Tensor>) -> Self {
                $from(tensors)
            }
        }
    )*};
}

results! {
    [] (), |()| Vec::new(), drop;
    [] Tensor, |only| vec![only], |mut all: Vec<_>| all.swap_remove(0);
    [] Vec<Tensor>, |all| all, |all| all;
    [const M: usize] [Tensor; M], Vec::from, |all: Vec<Tensor>| std::array::from_fn(|at| all[at].clone());
}
