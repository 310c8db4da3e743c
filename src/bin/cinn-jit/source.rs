//! Kernel files.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use cinn_jit::{Compiler, Function, Kernel, Options};

use crate::{Context, Result, terminal};

/// Enough to pass the compiler's limit in any encoding, so that it reports a file that is too long.
const MOST_BYTES: u64 = 4 << 20;

pub struct Source<'a> {
    pub path: &'a Path,
    pub text: String,
}

impl<'a> Source<'a> {
    /// Reads UTF-8, or whatever a byte-order mark says.
    pub fn read(path: &'a Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes)).context(path.display())?;
        Ok(Source { path, text: encoding_rs::UTF_8.decode(&bytes).0.into_owned() })
    }

    /// Its last `def`, which needs no types.
    pub fn function(&self, options: Options) -> Result<Function> {
        Compiler::new().with_options(options).function(&self.text).map_err(|error| self.locate(error).into())
    }

    pub fn warn(&self, kernel: &Kernel) {
        kernel.warnings().iter().for_each(|warning| terminal::warning(self.locate(warning)));
    }

    /// Puts the path first, to make the `PATH:LINE:COLUMN` that editors follow.
    pub fn locate(&self, message: impl Display) -> String {
        let message = message.to_string();
        let gap = if message.starts_with(|first: char| first.is_ascii_digit()) { "" } else { " " };
        format!("{}:{gap}{message}", self.path.display())
    }
}
