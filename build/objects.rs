//! Compiling only the C++ files whose text, headers or flags have changed.
//!
//! Cargo runs a build script again for any change, and `cc` then compiles all that it is given.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// A hash of each source file, taken before anything is compiled. A file that is saved during a build
/// is then compiled again by the next one.
pub struct Snapshot(HashMap<PathBuf, Option<u64>>);

pub fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn hash_of_file(path: &Path) -> Option<u64> {
    fs::read(path).ok().map(hash_of)
}

/// What decides a compiler's output, apart from the files that it reads. The rest of the environment is
/// left out, since it differs from one shell to the next.
fn identity_of(compiler: &cc::Tool) -> io::Result<impl Hash> {
    let version = compiler.to_command().arg("--version").output()?.stdout;
    let search_paths = ["CPATH", "CPLUS_INCLUDE_PATH", "SDKROOT"].map(env::var_os);
    Ok((compiler.path(), compiler.args(), version, search_paths))
}

impl Snapshot {
    pub fn of(files: impl IntoIterator<Item = PathBuf>) -> Self {
        let files = files.into_iter().filter_map(|path| path.canonicalize().ok());
        Self(files.map(|path| (path.clone(), hash_of_file(&path))).collect())
    }

    /// A hash of all that went into `object`, by the list that the compiler wrote beside it.
    fn inputs_of(&self, object: &Path) -> Option<String> {
        let rule = fs::read_to_string(object.with_extension("d")).ok()?.replace("\\ ", "\0");
        let paths = rule.split_whitespace().skip(1).filter(|&word| word != "\\");
        let hashes = paths.map(|path| {
            let path = fs::canonicalize(path.replace('\0', " ")).ok()?;
            self.0.get(&path).copied().unwrap_or_else(|| hash_of_file(&path))
        });
        Some(hash_of(hashes.collect::<Option<Vec<_>>>()?).to_string())
    }

    fn is_current(&self, object: &Path) -> bool {
        let recorded = fs::read_to_string(object.with_extension("inputs")).ok();
        object.exists() && recorded.is_some() && recorded == self.inputs_of(object)
    }

    /// The objects of `sources`, which are kept in `folder`. `precompiled` is a header of system
    /// headers that all of them include.
    pub fn compile(
        &self,
        mut build: cc::Build,
        folder: &Path,
        sources: &[PathBuf],
        precompiled: Option<&Path>,
    ) -> io::Result<Vec<PathBuf>> {
        let compiler = build.get_compiler();
        let settings =
            hash_of((identity_of(&compiler)?, precompiled.map(hash_of_file))).to_string();
        if fs::read_to_string(folder.join("settings")).ok().as_ref() != Some(&settings) {
            fs::create_dir_all(folder)?;
            fs::remove_dir_all(folder)?;
            fs::create_dir(folder)?;
            fs::write(folder.join("settings"), settings)?;
        }
        let object_of = |source: &PathBuf| {
            let name = source.file_stem().unwrap_or_default().display();
            folder.join(format!("{name}-{:016x}.o", hash_of(source)))
        };
        let stale: Vec<_> =
            sources.iter().filter(|source| !self.is_current(&object_of(source))).collect();
        // A wrapper such as ccache cannot cache a file that uses a precompiled header.
        if let Some(header) =
            precompiled.filter(|_| sources.len() > 2 && compiler.cc_env().is_empty())
        {
            build.flag("-include").flag(precompile(&compiler, header, folder)?);
        }
        build.out_dir(folder).flags(["-MMD", "-MT", "object"]).files(&stale);
        let compiled = if stale.is_empty() { Vec::new() } else { build.compile_intermediates() };
        for (source, new) in stale.into_iter().zip(compiled) {
            let object = object_of(source);
            // A build that is stopped part way must not leave the old hash beside the new object.
            fs::write(object.with_extension("inputs"), "")?;
            fs::rename(new.with_extension("d"), object.with_extension("d"))?;
            fs::rename(new, &object)?;
            fs::write(
                object.with_extension("inputs"),
                self.inputs_of(&object).unwrap_or_default(),
            )?;
        }
        Ok(sources.iter().map(object_of).collect())
    }
}

/// A copy of `header`, with its precompiled form beside it. Without that form, the compiler
/// reads the header itself, and reports any fault in it.
fn precompile(compiler: &cc::Tool, header: &Path, folder: &Path) -> io::Result<PathBuf> {
    let (file, precompiled) = (folder.join("precompiled.h"), folder.join("precompiled.h.gch"));
    if !precompiled.exists() {
        fs::copy(header, &file)?;
        let partial = folder.join("partial.gch");
        let mut command = compiler.to_command();
        if command.arg("-xc++-header").arg(&file).arg("-o").arg(&partial).status()?.success() {
            fs::rename(partial, precompiled)?;
        }
    }
    Ok(file)
}
