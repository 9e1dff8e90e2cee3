//! Replaces a file whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

/// New contents that wait beside their file. They are deleted unless they are committed.
pub struct Staged {
    temporary: PathBuf,
    path: PathBuf,
}

impl Staged {
    /// A link stays a link, and the file keeps its permissions and its owner.
    pub fn new(path: &Path, contents: &[u8]) -> io::Result<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let old = path.metadata().ok().filter(fs::Metadata::is_file);
        let path = match old {
            Some(_) => path.canonicalize()?,
            // A link may lead to a file that is yet to be made.
            None => path
                .read_link()
                .map_or_else(|_| path.to_owned(), |to| path.with_file_name(to)),
        };
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let temporary = path.with_file_name(format!(".hpa-guard-{}-{number}", std::process::id()));
        let mut file = File::create_new(&temporary)?;
        let staged = Self { temporary, path };
        if let Some(old) = old {
            #[cfg(unix)]
            copy_owner(&old, &file);
            file.set_permissions(old.permissions())?;
        }
        file.write_all(contents)?;
        file.sync_all()?;
        Ok(staged)
    }

    pub fn commit(self) -> io::Result<()> {
        fs::rename(&self.temporary, &self.path)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        fs::remove_file(&self.temporary).ok();
    }
}

/// Only root may give a file away. Anyone else keeps its group if they can.
#[cfg(unix)]
fn copy_owner(old: &fs::Metadata, new: &File) {
    use std::os::unix::fs::{MetadataExt, fchown};
    fchown(new, Some(old.uid()), Some(old.gid()))
        .or_else(|_| fchown(new, None, Some(old.gid())))
        .ok();
}
