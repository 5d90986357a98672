//! Builds the C++ runtime, and its CPU kernels once per instruction set. Without the `runtime` feature, it
//! builds at most the code behind the public headers.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(custom_ops, sanitized, fuzzing)");
    if cfg!(any(feature = "runtime", feature = "extension")) {
        println!("cargo::rustc-cfg=custom_ops");
    }
    let root = std::env::var_os("CARGO_MANIFEST_DIR").expect("Cargo sets CARGO_MANIFEST_DIR");
    let include = std::path::Path::new(&root).join("include");
    // The path is absolute, so Cargo also runs this again when the crate has moved.
    println!("cargo::rerun-if-changed={}", include.display());
    // anydevice-build reads this as DEP_ANYDEVICE_INCLUDE.
    println!("cargo::metadata=include={}", include.display());
    // Each call of `bridges` tells other crates' cxx-build where the headers are.
    #[cfg(feature = "cxx")]
    cxx_build::CFG.exported_header_dirs.push(&include);
    #[cfg(all(feature = "cxx", not(feature = "runtime")))]
    drop(cxx_build::bridges([""; 0]));
    #[cfg(all(feature = "extension", not(feature = "runtime")))]
    build_api();
    #[cfg(feature = "runtime")]
    runtime::build();
    if std::env::var("DEBUG").is_ok_and(|debug| debug == "false") {
        strip_by_linker();
    }
}

/// macOS 27 may refuse to load what rustc itself has stripped (rust-lang/rust#157750).
fn strip_by_linker() {
    let is_apple = std::env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor == "apple");
    let flag = if is_apple { "-Wl,-S,-x" } else { "-s" };
    println!("cargo::rustc-link-arg-bins={flag}");
    if cfg!(feature = "python-module") {
        println!("cargo::rustc-link-arg={flag}");
    }
}

#[cfg(all(feature = "extension", not(feature = "runtime")))]
fn build_api() {
    println!("cargo::rerun-if-changed=cpp");
    let mut build = cc::Build::new();
    build.cpp(true).std("c++17").includes(["include", "cpp"]).flag("-fvisibility=hidden");
    build.files(["cpp/api/context.cpp", "cpp/api/error.cpp"]).compile("anydevice");
}

#[cfg(feature = "runtime")]
#[path = "build/objects.rs"]
mod objects;

#[cfg(feature = "runtime")]
mod runtime {
    use std::io::Write;
    use std::path::{Path, PathBuf};
    use std::{env, fs, thread};

    use lzma_rust2::{LzmaOptions, LzmaWriter};

    use crate::objects::{Snapshot, hash_of};

    const AVX2: &[&str] = &["-mavx2", "-mfma", "-mf16c"];
    const AVX512: &[&str] = &["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"];

    /// Instructions that only one file of kernels gains from; see cpp/backend/cpu/host/dots.h.
    struct Extension {
        name: &'static str,
        architecture: &'static str,
        base: &'static [&'static [&'static str]],
        flag: &'static str,
        source: &'static str,
    }

    const INT8_DOTS: &str = "cpp/backend/cpu/int8_dots.cpp";
    const EXTENSIONS: [Extension; 5] = [
        Extension {
            name: "avxvnni",
            architecture: "x86_64",
            base: &[AVX2],
            flag: "-mavxvnni",
            source: INT8_DOTS,
        },
        Extension {
            name: "avx512vnni",
            architecture: "x86_64",
            base: &[AVX2, AVX512],
            flag: "-mavx512vnni",
            source: INT8_DOTS,
        },
        Extension {
            name: "avx512bf16",
            architecture: "x86_64",
            base: &[AVX2, AVX512],
            flag: "-mavx512bf16",
            source: "cpp/backend/cpu/bfloat16_dots.cpp",
        },
        Extension {
            name: "dotprod",
            architecture: "aarch64",
            base: &[],
            flag: "-march=armv8.2-a+dotprod",
            source: INT8_DOTS,
        },
        Extension {
            name: "i8mm",
            architecture: "aarch64",
            base: &[],
            flag: "-march=armv8.2-a+dotprod+i8mm",
            source: INT8_DOTS,
        },
    ];

    /// The files directly in this folder are compiled once per instruction set, and the rest of
    /// `cpp` once.
    const CPU_KERNELS: &str = "cpp/backend/cpu";
    const INTRINSICS: &str = "cpp/backend/cpu/intrinsics.h";

    const BRIDGE: &str = "src/bridge/mod.rs";
    const WGPU_BRIDGES: [&str; 2] = ["src/backend/wgpu/bridge.rs", "src/backend/wgpu/queue.rs"];

    /// A value for `-fsanitize=`. The program must then link or preload those runtimes.
    const SANITIZE: &str = "ANYDEVICE_SANITIZE";
    /// The instruction sets whose kernels get that, with commas. Unless it is set, all do.
    const SANITIZE_ISAS: &str = "ANYDEVICE_SANITIZE_ISAS";

    fn variable(name: &str) -> String {
        env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
    }

    /// The files under `folder`, at any depth, that have this extension.
    fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
        let mut found = Vec::new();
        for path in entries.map(|entry| entry.expect("the folder is readable").path()) {
            if path.is_dir() {
                found.extend(files(&path, extension));
            } else if path.extension().is_some_and(|found| found == extension) {
                found.push(path);
            }
        }
        found.sort();
        found
    }

    fn is_built(path: &Path) -> bool {
        cfg!(feature = "wgpu") || !path.starts_with("cpp/backend/wgpu")
    }

    fn sources() -> impl Iterator<Item = PathBuf> {
        files(Path::new("cpp"), "cpp").into_iter().filter(|path| is_built(path))
    }

    fn is_cpu_kernel(source: &Path) -> bool {
        source.parent() == Some(Path::new(CPU_KERNELS))
    }

    fn read(path: impl AsRef<Path>) -> String {
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{:?}: {error}", path.as_ref()))
    }

    fn generate(name: &str, text: &str) -> PathBuf {
        let path = Path::new(&variable("OUT_DIR")).join(name);
        fs::write(&path, text).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        path
    }

    /// Makes NAME.rs, whose macro gives the rows of cpp/ops/NAME.def to another macro.
    fn generate_macro(name: &str) {
        let rows = read(format!("cpp/ops/{name}.def"));
        let rule = format!("($then:ident) => {{ $then! {{\n{rows}}} }}");
        generate(
            &format!("{name}.rs"),
            &format!("macro_rules! with_declared_{name} {{ {rule} }}\n"),
        );
    }

    fn plain_literal(text: &str) -> String {
        format!("R\"embedded({text})embedded\"")
    }

    fn compressed_literal(text: &str) -> String {
        let options = LzmaOptions { dict_size: 1 << 20, pb: 0, ..LzmaOptions::with_preset(6) };
        let compress = || {
            let mut writer =
                LzmaWriter::new_use_header(Vec::new(), &options, Some(text.len() as u64))?;
            writer.write_all(text.as_bytes())?;
            writer.finish()
        };
        let bytes = compress().expect("writing to a vector succeeds");
        format!("\"{}\"", String::from_iter(bytes.iter().map(|byte| format!("\\{byte:03o}"))))
    }

    /// Makes the definition of one array of cpp/runtime/embedded.h, unless it is current.
    fn embed(array: &str, extension: &str, literal: fn(&str) -> String) -> PathBuf {
        let paths = files(Path::new("cpp"), extension).into_iter().filter(|path| is_built(path));
        let texts = Vec::from_iter(paths.map(|path| (read(&path), path)));
        let (name, stamp) =
            (format!("{extension}.cpp"), hash_of((&texts, include_str!("build.rs"))));
        let (path, end) = (Path::new(&variable("OUT_DIR")).join(&name), format!("// {stamp}\n"));
        if fs::read_to_string(&path).is_ok_and(|code| code.ends_with(&end)) {
            return path;
        }
        let mut code = format!(
            "#include \"runtime/embedded.h\"\nusing namespace std::literals;\n\
            const anydevice::EmbeddedFile anydevice::{array}[] = {{\n"
        );
        for (text, path) in &texts {
            let name = path.file_stem().unwrap_or_default().display();
            code += &format!("{{\"{name}\", {}sv}},\n", literal(text));
        }
        generate(&name, &(code + "{nullptr, {}}};\n" + &end))
    }

    fn configure(build: &mut cc::Build, may_sanitize: bool) -> &mut cc::Build {
        // Unoptimised kernels are a hundred times slower, so the profile has no say.
        build.cpp(true).std("c++17").opt_level(2).debug(false).includes(["include", "cpp"]);
        // Fused multiply-adds are written out, so that results don't depend on the optimiser.
        build.flags(["-fvisibility=hidden", "-ffp-contract=off", "-fno-math-errno"]);
        // A `switch` over ops or families has no default, so one that lacks a case must not build.
        build.flag("-Werror=switch");
        if !is_windows() {
            // Some frames are tens of kilobytes, and would step over a small stack's guard page.
            build.flag_if_supported("-fstack-clash-protection");
        } else if build.get_compiler().is_like_gnu() {
            // GCC spills wide vectors to a stack that it has not aligned for them (its bug 54412).
            build.flag("-Wa,-muse-unaligned-vector-move");
        }
        if env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_none() {
            build.define("NDEBUG", None);
        }
        if let (Ok(sanitizers), true) = (env::var(SANITIZE), may_sanitize) {
            build
                .flag(format!("-fsanitize={sanitizers}"))
                .flags(["-fno-sanitize-recover=all", "-g1"]);
            build.opt_level(1).define("ANYDEVICE_SANITIZED", None);
        }
        build
    }

    /// Files that are compiled with the same flags.
    struct Group {
        name: &'static str,
        build: cc::Build,
        sources: Vec<PathBuf>,
        precompiled: Option<&'static Path>,
    }

    fn kernels(name: &'static str, flags: &[&str], sources: &[PathBuf]) -> Group {
        let mut build = cc::Build::new();
        let left_out =
            env::var(SANITIZE_ISAS).is_ok_and(|list| !list.split(',').any(|n| n == name));
        configure(&mut build, !left_out)
            .define("ANYDEVICE_ISA", name)
            .define("NDEBUG", None)
            .flags(flags)
            .flag("-ftree-vectorize")
            .flag_if_supported("-fvect-cost-model=dynamic")
            // GCC 12 warns of the deliberately undefined vectors in its own AVX-512 intrinsics.
            .flag("-Wno-uninitialized")
            .flag_if_supported("-Wno-maybe-uninitialized");
        Group { name, build, sources: sources.into(), precompiled: Some(Path::new(INTRINSICS)) }
    }

    /// The objects of all the groups, of which only the stale ones are compiled.
    fn compile(groups: Vec<Group>) -> Vec<PathBuf> {
        let ours = |extension| ["cpp", "include"].map(|folder| files(Path::new(folder), extension));
        let snapshot = &Snapshot::of(["cpp", "h", "def"].map(ours).concat().concat());
        let compile = move |Group { name, build, sources, precompiled }| {
            let folder = Path::new(&variable("OUT_DIR")).join(name);
            let objects = snapshot.compile(build, &folder, &sources, precompiled);
            objects.unwrap_or_else(|error| panic!("{folder:?}: {error}"))
        };
        // `cc` takes a job slot from Cargo for each file, so the groups share the cores.
        thread::scope(|scope| {
            let running =
                Vec::from_iter(groups.into_iter().map(|group| scope.spawn(move || compile(group))));
            running.into_iter().flat_map(|group| group.join().expect("it compiles")).collect()
        })
    }

    fn is_windows() -> bool {
        variable("CARGO_CFG_TARGET_OS") == "windows"
    }

    /// What the target lacks, if the kernels cannot be built for it.
    fn unmet_need() -> Option<&'static str> {
        if variable("CARGO_CFG_TARGET_ENV") == "msvc" {
            return Some(
                "GCC's vector extensions, which MSVC lacks. Install MinGW-w64 (in MSYS2: \
                 `pacman -S mingw-w64-x86_64-gcc`), put it on the PATH, run `rustup target add \
                 x86_64-pc-windows-gnu`, and build with `--target x86_64-pc-windows-gnu`",
            );
        }
        let usable = (is_windows() || env::var_os("CARGO_CFG_UNIX").is_some())
            && variable("CARGO_CFG_TARGET_POINTER_WIDTH") == "64"
            && variable("CARGO_CFG_TARGET_ENDIAN") == "little";
        (!usable).then_some("a 64-bit little-endian target, on Unix or Windows")
    }

    pub fn build() {
        for path in ["cpp", BRIDGE].into_iter().chain(WGPU_BRIDGES) {
            println!("cargo::rerun-if-changed={path}");
        }
        for name in [SANITIZE, SANITIZE_ISAS] {
            println!("cargo::rerun-if-env-changed={name}");
        }
        if env::var(SANITIZE).is_ok() {
            println!("cargo::rustc-cfg=sanitized");
        }
        ["ops", "families", "formats"].into_iter().for_each(generate_macro);
        if let Some(needed) = unmet_need() {
            println!(
                "cargo::error=the `runtime` feature needs {needed}. The rest of anydevice builds \
                 with `default-features = false`."
            );
            return;
        }

        let all: Vec<_> = sources().filter(|path| is_cpu_kernel(path)).collect();
        let architecture = variable("CARGO_CFG_TARGET_ARCH");
        let mut groups = vec![kernels("baseline", &[], &all)];
        if architecture == "x86_64" {
            groups.push(kernels("avx2", AVX2, &all));
            groups.push(kernels("avx512", &[AVX2, AVX512].concat(), &all));
        }

        let wgpu = WGPU_BRIDGES.into_iter().filter(|_| cfg!(feature = "wgpu"));
        let bridges = cxx_build::bridges([BRIDGE].into_iter().chain(wgpu));
        // The files that are compiled once need the folders of the bridges' headers.
        let mut build = cc::Build::new();
        for pair in bridges.get_compiler().args().windows(2).filter(|pair| pair[0] == "-I") {
            build.include(&pair[1]);
        }
        if cfg!(feature = "wgpu") {
            build.define("ANYDEVICE_WGPU", None);
        }
        for Extension { name, base, flag, source, .. } in
            EXTENSIONS.iter().filter(|extension| extension.architecture == architecture)
        {
            if cc::Build::new().cpp(true).is_flag_supported(flag).unwrap_or(false) {
                groups.push(kernels(
                    name,
                    &[&base.concat()[..], &[flag]].concat(),
                    &[source.into()],
                ));
                build.define(&format!("ANYDEVICE_HAS_{name}"), None);
            }
        }
        configure(&mut build, true);
        let embedded = [
            embed("kPtxFiles", "ptx", compressed_literal),
            embed("kWgslFiles", "wgsl", plain_literal),
        ];
        let once = sources().filter(|path| !is_cpu_kernel(path)).chain(embedded);
        let sources = once.chain(bridges.get_files().map(Path::to_owned)).collect();
        groups.push(Group { name: "once", build, sources, precompiled: None });
        configure(&mut cc::Build::new(), true).objects(compile(groups)).compile("anydevice");
        if variable("CARGO_CFG_TARGET_OS") == "linux" {
            println!("cargo::rustc-link-lib=dl");
        }
    }
}
