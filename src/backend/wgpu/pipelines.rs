//! Compiled shaders, which are made on first use and kept.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wgpu::{BindGroupLayout, BufferBindingType, ComputePipeline};

use super::adapter::ready;
use super::command::{Binding, MOST_BINDINGS, Variant};
use crate::error::bail;
use crate::{DType, Result};

/// All that the text of a shader depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Builtin(Variant),
    Custom {
        /// A number that no other op has.
        op: usize,
        /// For each operand that is a tensor, its dtype and its number of axes.
        tensors: SmallVec<[Option<(DType, u8)>; 16]>,
        /// For each tensor, the number of its binding.
        bindings: SmallVec<[u8; MOST_BINDINGS]>,
    },
}

#[derive(Default)]
pub(super) struct Pipelines {
    /// By whether each storage binding is written. Those follow the binding of the parameters.
    layouts: FxHashMap<SmallVec<[bool; MOST_BINDINGS]>, BindGroupLayout>,
    /// Each with its shader's name.
    compiled: FxHashMap<Key, (String, ComputePipeline)>,
}

pub(super) fn layout_with(device: &wgpu::Device, written: &[bool]) -> BindGroupLayout {
    let entry = |binding| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: if binding == 0 {
                BufferBindingType::Uniform
            } else {
                BufferBindingType::Storage { read_only: !written[binding as usize - 1] }
            },
            has_dynamic_offset: binding == 0,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = (0..=written.len() as u32).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    })
}

impl Pipelines {
    pub fn layout(&mut self, device: &wgpu::Device, bindings: &[Binding]) -> BindGroupLayout {
        let written = bindings.iter().map(|binding| binding.is_written).collect();
        self.layouts.entry(written).or_insert_with_key(|key| layout_with(device, key)).clone()
    }

    pub fn get(&self, key: &Key) -> Option<&ComputePipeline> {
        self.compiled.get(key).map(|(_, pipeline)| pipeline)
    }

    pub fn insert(&mut self, key: Key, name: String, pipeline: ComputePipeline) {
        self.compiled.insert(key, (name, pipeline));
    }

    #[cfg(feature = "cli")]
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.compiled.values().map(|(name, _)| name)
    }
}

/// A shader that does not compile is an error of its op alone, and leaves the device usable.
pub(super) fn compile(
    device: &wgpu::Device,
    layout: &BindGroupLayout,
    name: &str,
    source: &str,
    is_custom: bool,
) -> Result<ComputePipeline> {
    let filters = [wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::Internal];
    let [outer, inner] = filters.map(|filter| device.push_error_scope(filter));
    let text = wgpu::ShaderModuleDescriptor {
        label: Some(name),
        source: wgpu::ShaderSource::Wgsl(source.into()),
    };
    // Counting every loop's turns would keep compilers from unrolling them.
    let checks = wgpu::ShaderRuntimeChecks {
        force_loop_bounding: false,
        ..wgpu::ShaderRuntimeChecks::checked()
    };
    // SAFETY: each loop of our own shaders ends at a size that the host has bounded, whatever values
    // the tensors hold. The author of a custom op promises that its shader ends.
    let module = unsafe { device.create_shader_module_trusted(text, checks) };
    let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label: None,
        bind_group_layouts: &[Some(layout)],
        immediate_size: 0,
    });
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some(name),
        layout: Some(&layout),
        module: &module,
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            // WGSL promises zeros, which our own shaders do not need.
            zero_initialize_workgroup_memory: is_custom,
        },
        cache: None,
    });
    let (internal, invalid) = (ready(inner.pop())?, ready(outer.pop())?);
    match invalid.or(internal) {
        None => Ok(pipeline),
        Some(error) => {
            let messages = ready(module.get_compilation_info())?.messages;
            let cause =
                messages.into_iter().next().map_or(error.to_string(), |first| first.message);
            bail!(Kernel, "cannot compile {name}: {cause}")
        }
    }
}
