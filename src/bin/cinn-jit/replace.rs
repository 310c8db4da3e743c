//! Writing a file so that a failure, or the end of the process, leaves its folder as it was.
//!
//! That needs Linux and a file system with `O_TMPFILE`. Elsewhere a process that is killed may leave a hidden `.tmp` file.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::Result;

/// Fills a new file beside `path`, and renames it once it is whole.
pub fn replace(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    // A symbolic link stays one, and its target is replaced.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let old = fs::metadata(&path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err("it is not a regular file".into());
    }
    let folder = path.parent().ok_or(io::Error::from(io::ErrorKind::NotFound))?;
    let complete = |file: &File| -> Result<()> {
        if let Some(old) = old {
            file.set_permissions(old.permissions())?;
        }
        let mut buffered = BufWriter::new(file);
        fill(&mut buffered)?;
        Ok(buffered.flush()?)
    };
    #[cfg(target_os = "linux")]
    if let Some(nameless) = nameless::Nameless::create_in(folder) {
        complete(&nameless.file)?;
        return Ok(tempfile::Builder::new().make_in(folder, |name| nameless.link(name))?.persist(&path)?);
    }
    // Made by `File` itself, it gets the usual permissions and not those of a temporary file.
    let temporary = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    complete(temporary.as_file())?;
    temporary.persist(&path)?;
    Ok(())
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    /// A file that is in no folder yet. The system frees it however the process ends, which no signal handler could.
    pub struct Nameless {
        pub file: File,
        handle: PathBuf,
    }

    impl Nameless {
        /// `None` if the file system has no such files, or there is no `/proc` to link one from.
        pub fn create_in(folder: &Path) -> Option<Self> {
            let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
            let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
            let handle = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
            handle.exists().then_some(Nameless { file, handle })
        }

        pub fn link(&self, name: &Path) -> io::Result<()> {
            Ok(rustix::fs::linkat(CWD, &self.handle, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
        }
    }
}
