//! Trying a device's own conversion from float16. Vulkan and Metal let it flush subnormals to zero,
//! and the scales of quantized weights are often that small.

use wgpu::BufferUsages;

use super::connection::{Connection, Readback};
use super::{pipelines, pool};
use crate::Result;

const SHADER: &str = "
@group(0) @binding(1) var<storage, read_write> words: vec2<u32>;

@compute @workgroup_size(1)
fn main() {
  words = bitcast<vec2<u32>>(unpack2x16float(words.x));
}";

pub(super) fn keeps_float16_subnormals(gpu: &Connection) -> Result<bool> {
    let Connection { device, queue, .. } = gpu;
    let words = pool::create_storage(device, 8);
    let unused = pool::create(device, 16, BufferUsages::UNIFORM);
    let result = pool::create(device, 8, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    queue.write_buffer(&words, 0, &0x83ff_0001_u32.to_le_bytes());
    let layout = &pipelines::layout_with(device, &[true]);
    let entries = [(0, &unused), (1, &words)].map(|(binding, buffer)| wgpu::BindGroupEntry {
        binding,
        resource: buffer.as_entire_binding(),
    });
    let group = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipelines::compile(device, layout, "probe", SHADER, false)?);
    pass.set_bind_group(0, &device.create_bind_group(&group), &[0]);
    pass.dispatch_workgroups(1, 1, 1);
    drop(pass);
    encoder.copy_buffer_to_buffer(&words, 0, &result, 0, 8);
    queue.submit([encoder.finish()]);
    let readback = Readback::start(&result);
    gpu.wait_for(None)?;
    let expected = [1.0, -1023.0].map(|units: f32| (units / 16_777_216.0).to_le_bytes());
    readback.read(|bytes| bytes == expected.as_flattened())
}
