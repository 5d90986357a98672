//! Every shader, compiled for GPUs that we cannot run it on.

use std::cell::RefCell;
use std::collections::HashSet;

use ash::vk;
use naga::back::{msl, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

use super::bridge::{ShaderText, shader_text, variants_for};
use super::command::{MOST_BINDINGS, Traits, Variant};
use crate::abi::Context;
use crate::bridge::RawNode;

/// The traits of a discrete card.
const TRAITS: Traits = Traits {
    binding_bytes: 1 << 30,
    work: 1 << 34,
    subgroup: 32,
    widest_subgroup: 64,
    float64: true,
    byte_dots: true,
    float16: true,
};
/// Those of one that needs the plain paths.
const PLAIN: Traits = Traits { byte_dots: false, float16: false, ..TRAITS };

thread_local! {
    /// The variants that this thread's nodes would have needed on wgpu, with and without the plain
    /// paths, while they are being gathered.
    static NEEDED: RefCell<Option<[HashSet<Variant>; 2]>> = const { RefCell::new(None) };
}

/// # Safety
///
/// The nodes are built-in ones, as for `backend::run`.
pub(crate) unsafe fn observe(context: &Context, nodes: &[RawNode]) {
    NEEDED.with_borrow_mut(|needed| {
        let Some(needed) = needed else { return };
        let mut found = [Variant::default(); 64];
        for (traits, needed) in [TRAITS, PLAIN].iter().zip(needed) {
            for node in nodes {
                // SAFETY: the caller's promise.
                let count = unsafe { variants_for(context, node, traits, &mut found) }.unwrap();
                needed.extend(&found[..count]);
            }
        }
    });
}

/// The shaders that the op table needs, which has every op on each of its dtypes.
fn all_shaders() -> Vec<ShaderText> {
    shaders_of(&["--no-huge"])
}

/// Those that `doctor` needs with these options.
fn shaders_of(options: &[&str]) -> Vec<ShaderText> {
    NEEDED.set(Some(Default::default()));
    let command = ["anydevice", "doctor", "--device=cpu"].iter().chain(options);
    assert_eq!(crate::cli::run(command.map(Into::into)), 0);
    // SAFETY: C++ has made the variants.
    let text = |variant, traits| unsafe { shader_text(variant, traits) }.unwrap();
    let [usual, plain] = NEEDED.take().unwrap();
    let mut shaders: Vec<_> = usual.iter().map(|variant| text(variant, &TRAITS)).collect();
    let others = plain.iter().map(|variant| text(variant, &PLAIN));
    shaders.extend(others.filter(|shader| shader.name.contains("quantize")));
    shaders.iter().for_each(|shader| println!("shader {}", shader.name));
    shaders
}

fn parse(shader: &ShaderText, capabilities: Capabilities) -> (naga::Module, ModuleInfo) {
    let ShaderText { name, source } = shader;
    let module = naga::front::wgsl::parse_str(source)
        .unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(source)));
    let info = Validator::new(ValidationFlags::all(), capabilities)
        .validate(&module)
        .unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(source)));
    (module, info)
}

fn uses_float64(shader: &ShaderText) -> bool {
    shader.name.contains("_f64")
}

#[test]
#[ignore = "takes a minute; tests/python/backends/test_shaders.py runs it"]
fn every_shader_but_those_of_float64_translates_to_metal_with_subgroups_alone() {
    for shader in all_shaders().iter().filter(|shader| !uses_float64(shader)) {
        let (module, info) = parse(shader, Capabilities::SUBGROUP);
        let options = msl::Options { lang_version: (2, 3), ..Default::default() };
        let (text, written) = msl::write_string(&module, &info, &options, &Default::default())
            .unwrap_or_else(|error| panic!("{}: {error}", shader.name));
        assert!(matches!(written.entry_point_names[..], [Ok(_)]), "{}", shader.name);
        assert!(text.contains("kernel void"), "{}", shader.name);
    }
}

/// A Vulkan device that only compiles. wgpu cannot open the one that RADV makes up.
struct Compiler {
    device: ash::Device,
    statistics: ash::khr::pipeline_executable_properties::Device,
    layout: vk::PipelineLayout,
    _loader: ash::Entry,
}

impl Compiler {
    fn new() -> Self {
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let extensions = [ash::khr::pipeline_executable_properties::NAME.as_ptr()];
        let features =
            vk::PhysicalDeviceFeatures::default().shader_float64(true).shader_int64(true);
        let mut with_statistics =
            vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default()
                .pipeline_executable_info(true);
        let request = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .enabled_features(&features)
            .push_next(&mut with_statistics);
        let binding = |number| {
            let kind = if number == 0 {
                vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC
            } else {
                vk::DescriptorType::STORAGE_BUFFER
            };
            vk::DescriptorSetLayoutBinding::default()
                .binding(number)
                .descriptor_type(kind)
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE)
        };
        let bindings: Vec<_> = (0..=MOST_BINDINGS as u32).map(binding).collect();
        // SAFETY: the requests are complete, and nothing is destroyed before the process ends.
        unsafe {
            let loader = ash::Entry::load().unwrap();
            let instance = loader
                .create_instance(
                    &vk::InstanceCreateInfo::default().application_info(&application),
                    None,
                )
                .unwrap();
            let card = instance.enumerate_physical_devices().unwrap()[0];
            assert_eq!(
                instance.get_physical_device_properties(card).vendor_id,
                0x1002,
                "not AMD's"
            );
            let device = instance.create_device(card, &request, None).unwrap();
            let set = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let sets = [device.create_descriptor_set_layout(&set, None).unwrap()];
            let layout = vk::PipelineLayoutCreateInfo::default().set_layouts(&sets);
            let layout = device.create_pipeline_layout(&layout, None).unwrap();
            let statistics =
                ash::khr::pipeline_executable_properties::Device::new(&instance, &device);
            Self { device, statistics, layout, _loader: loader }
        }
    }

    fn compile(
        &self,
        shader: &ShaderText,
        kept: vk::PipelineCreateFlags,
    ) -> vk::PipelineExecutableInfoKHR<'_> {
        let (mut module, _) = parse(shader, Capabilities::all());
        naga::compact::compact(&mut module, naga::compact::KeepUnused::No);
        let info =
            Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).unwrap();
        let options = spv::Options {
            lang_version: (1, 3),
            force_loop_bounding: false,
            zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
            ..Default::default()
        };
        let words = spv::write_vec(&module, &info, &options, None).unwrap();
        // SAFETY: the code is valid and fits the layout.
        unsafe {
            let code = vk::ShaderModuleCreateInfo::default().code(&words);
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(self.device.create_shader_module(&code, None).unwrap())
                .name(c"main");
            let request = vk::ComputePipelineCreateInfo::default()
                .flags(kept)
                .stage(stage)
                .layout(self.layout);
            let pipelines =
                self.device.create_compute_pipelines(vk::PipelineCache::null(), &[request], None);
            vk::PipelineExecutableInfoKHR::default().pipeline(pipelines.unwrap()[0])
        }
    }

    /// The compiler's figures for a shader, by name.
    fn statistics_of(&self, shader: &ShaderText) -> Vec<(String, u64)> {
        let executable = self.compile(shader, vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR);
        let name = |figure: &vk::PipelineExecutableStatisticKHR<'_>| {
            figure.name_as_c_str().unwrap().to_string_lossy().into_owned()
        };
        // SAFETY: the pipeline has kept its figures, and each is read as the integer that RADV gives.
        unsafe {
            let figures = self.statistics.get_pipeline_executable_statistics(&executable).unwrap();
            figures.iter().map(|figure| (name(figure), figure.value.u64)).collect()
        }
    }

    /// The shader's machine code, as text.
    fn listing_of(&self, shader: &ShaderText) -> String {
        let kept = vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
        let executable = self.compile(shader, kept);
        // The last of RADV's three forms is the machine code.
        let mut forms = [vk::PipelineExecutableInternalRepresentationKHR::default(); 3];
        let mut text = vec![0_u8; 1 << 22];
        (forms[2].data_size, forms[2].p_data) = (text.len(), text.as_mut_ptr().cast());
        let read = self.statistics.fp().get_pipeline_executable_internal_representations_khr;
        // SAFETY: the pipeline has kept its forms, and only the last one has a buffer, of that size.
        unsafe { read(self.device.handle(), &raw const executable, &mut 3, forms.as_mut_ptr()) }
            .result()
            .unwrap();
        std::ffi::CStr::from_bytes_until_nul(&text).unwrap().to_string_lossy().into_owned()
    }
}

#[test]
#[ignore = "needs RADV_FORCE_FAMILY; benches/gpu_counts.py sets it, and counts the instructions"]
fn amds_listing_of_a_one_row_product_has_8_bit_dots() {
    let is_it = |name: &str| {
        name.starts_with("quantized_vector") && name.contains("Q4_K") && !name.contains("16")
    };
    let shaders = shaders_of(&["--quick", "--op=linear_quantized"]);
    let listing =
        Compiler::new().listing_of(shaders.iter().find(|shader| is_it(&shader.name)).unwrap());
    println!("{listing}");
    assert!(listing.contains("v_dot4"));
}

#[test]
#[ignore = "needs RADV_FORCE_FAMILY; tests/python/backends/test_shaders.py sets it"]
fn amds_compiler_takes_every_shader_without_spills() {
    let compiler = Compiler::new();
    let (mut faults, mut most_registers) = (Vec::new(), (0, String::new()));
    for shader in all_shaders() {
        let figures = compiler.statistics_of(&shader);
        let figure = |wanted| figures.iter().find(|(name, _)| name == wanted).unwrap().1;
        for name in ["Spilled VGPRs", "Spilled SGPRs", "Scratch size"] {
            faults.extend(
                (figure(name) > 0).then(|| format!("{}: {name} is {}", shader.name, figure(name))),
            );
        }
        most_registers = most_registers.max((figure("VGPRs"), shader.name));
    }
    println!("most vector registers: {most_registers:?}");
    assert!(faults.is_empty(), "{faults:#?}");
}
