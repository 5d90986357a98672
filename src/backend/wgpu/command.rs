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
}

assert_layout!(Traits = "anydevice::wgpu::Traits", size 32, {
    binding_bytes = "binding_bytes" at 0,
    work = "work" at 8,
    subgroup = "subgroup" at 16,
    widest_subgroup = "widest_subgroup" at 20,
    float64 = "float64" at 24,
});

/// Only C++ reads its fields.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(test, derive(Default))]
#[repr(C)]
pub(super) struct Variant {
    shader: usize,
    op: u8,
    dtypes: [u8; MOST_BINDINGS - 1],
}

assert_layout!(Variant = "anydevice::wgpu::Variant", size 16, {
    shader = "shader" at 0,
    op = "op" at 8,
    dtypes = "dtypes" at 9,
});

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub(super) struct Binding {
    pub buffer: usize,
    pub offset: u64,
}

assert_layout!(Binding = "anydevice::wgpu::Binding", size 16, {
    buffer = "buffer" at 0,
    offset = "offset" at 8,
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

assert_layout!(Command = "anydevice::wgpu::Command", size 176, {
    variant = "variant" at 0,
    bindings = "bindings" at 16,
    work = "work" at 144,
    params_start = "params_start" at 152,
    params_bytes = "params_bytes" at 160,
    groups = "groups" at 164,
    binding_count = "binding_count" at 168,
    action = "action" at 169,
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
