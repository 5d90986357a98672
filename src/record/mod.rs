//! Recording a function's ops once, and replaying them.
//!
//! The first two calls with each set of shapes run the function, and `graph::trace` writes down its
//! steps. If the two traces agree, the second is simplified, fused and given memory: a `Program`. Each
//! thread that replays it at one time has an `Instance`, with the temporaries and the devices' own forms.

mod compare;
mod function;
mod fuse;
mod instance;
mod memory;
mod order;
mod program;
mod recorder;
mod recording;
mod simplify;
mod state;

pub use self::function::{Recorded, Results, record};
#[cfg(feature = "python-module")]
pub(crate) use self::{recorder::Recorder, recording::Outcome};
