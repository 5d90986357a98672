//! Compiles the C++ and CUDA bodies of ops that are declared with `anydevice::custom_op!`.
//!
//! ```no_run
//! // In the `main` of build.rs:
//! anydevice_build::compile("kernels");
//! ```

use std::error::Error;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SAVE: &str = "ANYDEVICE_SAVE_PTX";

/// Compiles the `.cpp` and `.cu` files under `folder`, which is relative to the crate, and has Cargo
/// do so again when anything there changes. A failure is reported to Cargo, which stops the build.
///
/// C++ is compiled as C++17 at `-O3` in every profile, and `CXX` and `CXXFLAGS` apply. `name.cu` is
/// compiled by `nvcc`, for which `NVCC` and `NVCC_APPEND_FLAGS` apply. With `ANYDEVICE_SAVE_PTX` set,
/// the result is also saved beside it as `name.ptx`. That file is used where there is no `nvcc`, unless
/// a `.cu` file or a header of the folder has changed since.
pub fn compile(folder: impl AsRef<Path>) {
    if let Err(error) = try_compile(folder.as_ref()) {
        error.to_string().lines().for_each(|line| println!("cargo::error={line}"));
    }
}

fn try_compile(folder: &Path) -> Result<()> {
    if !folder.components().all(|part| matches!(part, std::path::Component::Normal(_))) {
        return Err(format!("{folder:?} must be a folder inside the crate, such as kernels").into());
    }
    let include = env::var_os("DEP_ANYDEVICE_INCLUDE")
        .ok_or("the crate must depend on anydevice, with its `runtime` feature")?;
    let include = PathBuf::from(include);
    println!("cargo::rerun-if-changed={}", folder.display());
    for name in ["NVCC", "NVCC_APPEND_FLAGS", SAVE] {
        println!("cargo::rerun-if-env-changed={name}");
    }

    let prefix = identifier(&format!(
        "anydevice_{}_{}_",
        env::var("CARGO_PKG_NAME")?,
        env::var("CARGO_PKG_VERSION")?
    ));
    println!("cargo::rustc-env=ANYDEVICE_PREFIX={prefix}");

    let stamp = stamp(folder)?;
    for source in files(folder, &["cu"])? {
        compile_cuda(&source, &include, &stamp)?;
    }
    let sources = files(folder, &["cpp"])?;
    if !sources.is_empty() {
        let mut build = cc::Build::new();
        build.cpp(true).std("c++17").opt_level(3).include(include).files(sources);
        build.define("ANYDEVICE_PREFIX", prefix.as_str());
        build.try_compile(&identifier(&format!("{prefix}{}", folder.display())))?;
    }
    Ok(())
}

fn identifier(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

fn files(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|own| extensions.iter().any(|&wanted| own == wanted)) {
            found.push(path);
        }
    }
    Ok(found)
}

/// A line of PTX that says which sources it came from, whatever line endings git gave them.
fn stamp(folder: &Path) -> Result<String> {
    let mut checksum = crc32fast::Hasher::new();
    for path in files(folder, &["cu", "cuh", "h", "hh", "hpp", "hxx", "inc", "inl"])? {
        fs::read(path)?.split(|&byte| byte == b'\r').for_each(|piece| checksum.update(piece));
    }
    Ok(format!("// sources {:08x}", checksum.finalize()))
}

/// Puts the PTX where `custom_op!` looks for it.
fn compile_cuda(source: &Path, include: &Path, stamp: &str) -> Result<()> {
    let ptx = Path::new(&env::var("OUT_DIR")?).join(source.with_added_extension("ptx"));
    let (saved, must_save) = (source.with_extension("ptx"), env::var_os(SAVE).is_some());
    fs::create_dir_all(ptx.parent().ok_or("OUT_DIR is empty")?)?;
    let mut nvcc = Command::new(env::var_os("NVCC").unwrap_or("nvcc".into()));
    nvcc.args(["--ptx", "-std=c++17", "-arch=sm_75", "-I"]).arg(include);
    match nvcc.arg(source).arg("-o").arg(&ptx).output() {
        Ok(output) if output.status.success() => {
            if must_save {
                fs::write(saved, format!("{stamp}\n{}", fs::read_to_string(ptx)?))?;
            }
            Ok(())
        }
        Ok(output) => {
            let messages = String::from_utf8_lossy(&output.stderr);
            Err(format!("nvcc cannot compile {source:?}:\n{messages}").into())
        }
        Err(error) if error.kind() == ErrorKind::NotFound && !must_save => {
            let needs = format!("{source:?} needs nvcc on the PATH, since {saved:?}");
            let text = fs::read_to_string(&saved)
                .map_err(|error| format!("{needs} cannot be read: {error}"))?;
            if !text.lines().any(|line| line == stamp) {
                return Err(format!("{needs} is from other sources; {SAVE}=1 renews it").into());
            }
            Ok(fs::write(ptx, text)?)
        }
        Err(error) => Err(format!("cannot run nvcc: {error}").into()),
    }
}
