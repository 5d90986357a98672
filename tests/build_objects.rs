//! The build script compiles again just the C++ files that an edit touches.

#[path = "../build/objects.rs"]
mod objects;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use objects::Snapshot;

/// Which of the folder's sources get a new object, when each is compiled with `define`.
fn rebuilt(folder: &Path, define: &str) -> Vec<&'static str> {
    const NAMES: [&str; 3] = ["a", "b", "c"];
    const MARK: &[u8] = b"from an earlier build";
    let sources = NAMES.map(|name| folder.join(name).with_extension("cpp"));
    let target = "x86_64-unknown-linux-gnu";
    let mut build = cc::Build::new();
    build.cpp(true).compiler("c++").target(target).host(target).opt_level(0).debug(false);
    // Each run has another environment, as each shell has.
    build
        .cargo_metadata(false)
        .define(define, None)
        .env("UNRELATED", format!("{:?}", Instant::now()));
    let (out, system) = (folder.join("out"), folder.join("system.h"));
    let objects: Vec<PathBuf> =
        Snapshot::of(sources.clone()).compile(build, &out, &sources, Some(&system)).unwrap();
    let is_new = |(_, object): &(_, PathBuf)| {
        let found = fs::read(object).unwrap();
        fs::write(object, MARK).unwrap();
        found != MARK
    };
    NAMES.into_iter().zip(objects).filter(is_new).map(|(name, _)| name).collect()
}

#[test]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), ignore = "it names its target")]
fn an_edit_rebuilds_only_the_files_that_it_touches() {
    let folder = tempfile::Builder::new().prefix("with a space").tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("system.h", "#include <cstdint>\n");
    write("inner.h", "const int kValue = 1;\n");
    write("outer.h", "#include \"inner.h\"\n");
    write("a.cpp", "#include \"outer.h\"\nint a() { return kValue; }\n");
    write("b.cpp", "#include \"inner.h\"\nint b() { return kValue; }\n");
    write("c.cpp", "int c() { return 3; }\n");
    assert_eq!(rebuilt(folder.path(), "FIRST"), ["a", "b", "c"]);
    assert!(folder.path().join("out/precompiled.h.gch").exists());
    for (name, text, expected) in [
        ("c.cpp", "int c() { return 3; }\n", &[][..]),
        ("c.cpp", "int c() { return 4; }\n", &["c"]),
        ("inner.h", "const int kValue = 2;\n", &["a", "b"]),
        ("outer.h", "const int kValue = 3;\n", &["a"]),
        ("inner.h", "const int kValue = 4;\n", &["b"]),
        ("system.h", "#include <cstddef>\n", &["a", "b", "c"]),
    ] {
        write(name, text);
        assert_eq!(rebuilt(folder.path(), "FIRST"), expected, "after writing {name}");
    }
    assert_eq!(rebuilt(folder.path(), "SECOND"), ["a", "b", "c"]);
}
