//! Queuing the commands that C++ has made of a list of nodes.

use super::command::{Action, Command};
use super::gpu::{self, Gpu};
use super::pipelines::Key;
use super::{bridge, transfer};
use crate::error::bail;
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
                let text = unsafe { bridge::shader_text(&command.variant, gpu.traits.subgroup) }?;
                Ok((text.name, text.source))
            };
            let key = Key::Builtin(command.variant);
            gpu.dispatch(&key, text, bindings, params, command.groups, command.work)
        }
        Action::Clear => gpu.state().clear(gpu, bindings[0].buffer),
        Action::RequireGoodIndices => {
            let mut flag = [0_u8; 4];
            // SAFETY: the array has room for the bytes.
            unsafe {
                transfer::download(gpu, flag.as_mut_ptr(), bindings[0].buffer, 0, flag.len())
            }?;
            if flag != [0; 4] {
                bail!(Index, "an index is out of range");
            }
            Ok(())
        }
    }
}
