//! Chooses a device when the command line names none.

use anydevice::{Device, Result, SelectOptions, select_device_with};

/// The best device that this build's kernels can run on.
pub fn best() -> Result<Device> {
    let options = SelectOptions::default().backends(["builtin"]);
    Ok(select_device_with(&"auto".parse()?, &options)?.device())
}
