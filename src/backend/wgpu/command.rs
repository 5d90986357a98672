//! What `cpp/backend/wgpu` makes of a list of nodes. `command.h` there describes each struct.

use cxx::{ExternType, kind, type_id};

use crate::layout_checks::assert_layout;

/// `kMaxBindings`.
pub(super) const MOST_BINDINGS: usize = 8;
/// What a shader sees of the parameters' buffer.
pub(super) const PARAMS_BYTES: u64 = 1024;

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Traits {
    pub binding_bytes: i64,
    pub work: i64,
    pub subgroup: i32,
    pub widest_subgroup: i32,
    pub float64: bool,
    pub byte_dots: bool,
    pub float16: bool,
}

assert_layout!(Traits = "anydevice::wgpu::Traits", size 32, {
    binding_bytes = "binding_bytes" at 0,
    work = "work" at 8,
    subgroup = "subgroup" at 16,
    widest_subgroup = "widest_subgroup" at 20,
    float64 = "float64" at 24,
    byte_dots = "byte_dots" at 25,
    float16 = "float16" at 26,
});

/// Only C++ reads its fields.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(test, derive(Default))]
#[repr(C)]
pub(super) struct Variant {
    shader: usize,
    op: u8,
    dtypes: [u8; MOST_BINDINGS - 1],
    owners: [u8; MOST_BINDINGS - 1],
    format: u8,
}

assert_layout!(Variant = "anydevice::wgpu::Variant", size 24, {
    shader = "shader" at 0,
    op = "op" at 8,
    dtypes = "dtypes" at 9,
    owners = "owners" at 16,
    format = "format" at 23,
});

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub(super) struct Binding {
    pub buffer: usize,
    pub offset: u64,
    pub is_written: bool,
}

assert_layout!(Binding = "anydevice::wgpu::Binding", size 24, {
    buffer = "buffer" at 0,
    offset = "offset" at 8,
    is_written = "is_written" at 16,
});

#[derive(Clone, Copy)]
#[repr(u8)]
#[allow(dead_code, reason = "only C++ makes these")]
pub(super) enum Action {
    Dispatch,
    Clear,
}

#[repr(C)]
pub(super) struct Command {
    pub variant: Variant,
    pub bindings: [Binding; MOST_BINDINGS],
    pub work: i64,
    pub params_start: usize,
    pub params_bytes: u32,
    pub groups: u32,
    pub binding_count: u8,
    pub action: Action,
}

assert_layout!(Command = "anydevice::wgpu::Command", size 248, {
    variant = "variant" at 0,
    bindings = "bindings" at 24,
    work = "work" at 216,
    params_start = "params_start" at 224,
    params_bytes = "params_bytes" at 232,
    groups = "groups" at 236,
    binding_count = "binding_count" at 240,
    action = "action" at 241,
});

// SAFETY: `Traits` has the layout of its twin, as asserted above.
unsafe impl ExternType for Traits {
    type Id = type_id!("anydevice::wgpu::Traits");
    type Kind = kind::Trivial;
}

// SAFETY: `Variant` has the layout of its twin, and any bits are a valid one.
unsafe impl ExternType for Variant {
    type Id = type_id!("anydevice::wgpu::Variant");
    type Kind = kind::Trivial;
}

// SAFETY: `Command` has the layout of its twin, and C++ gives each one of the actions.
unsafe impl ExternType for Command {
    type Id = type_id!("anydevice::wgpu::Command");
    type Kind = kind::Trivial;
}
