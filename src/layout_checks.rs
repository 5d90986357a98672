//! Checks of the struct layouts that unsafe code shares with C and C++.

/// Fails the build unless a struct has this size, and each field this offset. The quoted names are
/// those of the C or C++ twin: tests/python/builds/test_layouts.py reads each use of this macro, and
/// checks the same numbers against the real header. Leave the size out if the twin is only the
/// struct's leading fields.
macro_rules! assert_layout {
    ($rust:ty = $twin:literal, $(size $size:literal,)? { $($field:ident = $name:literal at $offset:literal,)* }) => {
        const _: () = {
            $(assert!(size_of::<$rust>() == $size);)?
            $(assert!(std::mem::offset_of!($rust, $field) == $offset);)*
        };
    };
}

pub(crate) use assert_layout;
