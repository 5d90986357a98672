//! Queuing the commands that C++ has made of a list of nodes.

use super::bridge;
use super::command::{Action, Command};
use super::gpu::{self, Gpu};
use super::kept::Wanted;
use super::pipelines::Key;
use crate::{Device, Result};

#[cxx::bridge(namespace = "anydevice::wgpu")]
mod ffi {
    extern "Rust" {
        fn enqueue(
            device: Device,
            commands: &[Command],
            params: &[u8],
            kind: &mut u8,
        ) -> Result<()>;
    }

    extern "C++" {
        include!("backend/wgpu/bridge.h");

        #[namespace = "anydevice"]
        type Device = crate::Device;
        type Command = crate::backend::wgpu::command::Command;
    }
}

/// An error crosses to C++ as text alone, so its `ErrorKind` goes in `kind`.
fn enqueue(device: Device, commands: &[Command], params: &[u8], kind: &mut u8) -> Result<()> {
    gpu::with(device, |gpu| commands.iter().try_for_each(|command| run(gpu, command, params)))
        .inspect_err(|error| *kind = error.code())
}

fn run(gpu: &Gpu, command: &Command, params: &[u8]) -> Result<()> {
    let bindings = &command.bindings[..command.binding_count.into()];
    match command.action {
        Action::Dispatch => {
            let params = &params[command.params_start..][..command.params_bytes as usize];
            let text = || {
                // SAFETY: C++ has made the command.
                let text = unsafe { bridge::shader_text(&command.variant, &gpu.traits) }?;
                Ok((text.name, text.source))
            };
            let key = Key::Builtin(command.variant);
            gpu.dispatch(&key, text, bindings, params, command.groups, command.work)
        }
        Action::Clear => gpu.state().add(gpu, Wanted::Clear { buffer: bindings[0].buffer }),
    }
}
