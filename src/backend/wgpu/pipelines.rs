//! Compiled shaders, which are made on first use and kept.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wgpu::{BindGroupLayout, BufferBindingType, ComputePipeline};

use super::adapter::ready;
use super::command::{MOST_BINDINGS, Variant};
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
    },
}

pub(super) struct Pipelines {
    /// Indexed by the number of storage bindings, which follow that of the parameters.
    layouts: Vec<BindGroupLayout>,
    /// Each with its shader's name.
    compiled: FxHashMap<Key, (String, ComputePipeline)>,
}

fn layout_with(device: &wgpu::Device, bindings: usize) -> BindGroupLayout {
    let entry = |binding| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: if binding == 0 {
                BufferBindingType::Uniform
            } else {
                BufferBindingType::Storage { read_only: false }
            },
            has_dynamic_offset: binding == 0,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = (0..=bindings as u32).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    })
}

impl Pipelines {
    pub fn new(device: &wgpu::Device) -> Self {
        let layouts = (0..=MOST_BINDINGS).map(|bindings| layout_with(device, bindings)).collect();
        Self { layouts, compiled: FxHashMap::default() }
    }

    pub fn layout(&self, bindings: usize) -> &BindGroupLayout {
        &self.layouts[bindings]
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
