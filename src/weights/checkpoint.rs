//! A model's files, once their headers are read and it is settled what to load from them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::file::{Entry, WeightFile};
use super::{LoadOptions, scales};
use crate::Result;
use crate::error::bail;
use crate::module_names::{module_prefixes, respell_module};
use crate::text::Quoted;

pub(super) struct Checkpoint {
    /// What errors call it.
    pub path: PathBuf,
    pub files: Vec<WeightFile>,
    /// The tensors that an index lists, and that `only` leaves out.
    unread: Vec<String>,
}

impl Checkpoint {
    /// `files` have the entries that the filter of `options` admits. `missing` are the tensors that
    /// the index lists, and no shard holds.
    pub fn new(
        path: &Path,
        mut files: Vec<WeightFile>,
        unread: Vec<String>,
        missing: &[&str],
        options: &LoadOptions<'_>,
    ) -> Result<Self> {
        if let Some(dtype) = options.dtype {
            let others: Vec<_> =
                unread.iter().map(String::as_str).chain(missing.to_vec()).collect();
            scales::choose_casts(&mut files, &others, dtype);
        }
        let filter = options.filter()?;
        files.iter_mut().for_each(|file| file.contents.skip(|entry| !filter.lists(&entry.name)));
        let checkpoint = Self { path: path.to_owned(), files, unread };
        if let Some(only) = &options.only {
            checkpoint.check_has(only).map_err(|error| error.in_file(path))?;
        }
        Ok(checkpoint)
    }

    /// The tensors to load, in the order of the files.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.files.iter().flat_map(|file| &file.contents.entries)
    }

    /// The names of all its tensors, whether they are loaded or not.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let in_files = self.files.iter().flat_map(|file| file.contents.names());
        in_files.chain(self.unread.iter().map(String::as_str))
    }

    fn check_has(&self, only: &[String]) -> Result<()> {
        let modules: HashSet<_> = self.names().flat_map(module_prefixes).collect();
        match only.iter().find(|name| !name.is_empty() && !modules.contains(name.as_str())) {
            None => Ok(()),
            Some(name) => {
                let advice = respell_module(name, &modules);
                bail!(
                    InvalidArgument,
                    "only lists {}, which matches no tensor{advice}",
                    Quoted(name)
                )
            }
        }
    }
}
