//! Array files: `.npy`, `.npz` and `.safetensors`.

mod npy;
mod npz;
mod safetensors;

use std::fmt;
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use cinn_jit::Tensor;

use crate::replace::replace;
use crate::{Context, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Npy,
    Npz,
    Safetensors,
}

impl Format {
    /// The format that a path's extension names.
    pub fn of(path: &Path) -> Option<Format> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "npy" => Some(Format::Npy),
            "npz" => Some(Format::Npz),
            "safetensors" => Some(Format::Safetensors),
            _ => None,
        }
    }

    /// The format that a file's first bytes show. A safetensors file starts with any length, so it is tried before zip.
    fn shown_by(bytes: &[u8]) -> Option<Format> {
        match bytes {
            _ if bytes.starts_with(npy::MAGIC) => Some(Format::Npy),
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Some(Format::Safetensors),
            [b'P', b'K', ..] => Some(Format::Npz),
            _ => None,
        }
    }
}

pub fn output_name(place: usize) -> String {
    format!("out{place}")
}

/// Named arrays, each decoded on request. The one array of a `.npy` file is named after the file.
pub struct ArrayFile {
    path: PathBuf,
    names: Vec<String>,
    contents: Contents,
}

enum Contents {
    Npy(Vec<u8>),
    Npz(npz::Archive),
    Safetensors(safetensors::Archive),
}

impl ArrayFile {
    pub fn open(path: &Path) -> Result<Self> {
        let contents = Contents::load(path).context(path.display())?;
        let mut names = match &contents {
            Contents::Npy(_) => vec![path.file_stem().unwrap_or_default().to_string_lossy().into_owned()],
            Contents::Npz(archive) => archive.names(),
            Contents::Safetensors(archive) => archive.names(),
        };
        names.sort();
        Ok(ArrayFile { path: path.into(), names, contents })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn holds(&self, name: &str) -> bool {
        self.names.iter().any(|held| held == name)
    }

    pub fn read(&mut self, name: &str) -> Result<Tensor> {
        let path = self.path.display();
        match &mut self.contents {
            Contents::Npy(bytes) => npy::read(bytes.as_slice()).context(path),
            Contents::Npz(archive) => archive.read(name).context(format_args!("{path}:{name}")),
            Contents::Safetensors(archive) => archive.read(name).context(format_args!("{path}:{name}")),
        }
    }
}

impl fmt::Display for ArrayFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

impl Contents {
    fn load(path: &Path) -> Result<Self> {
        let bytes = fs::read(path)?;
        match Format::shown_by(&bytes).or(Format::of(path)) {
            _ if bytes.is_empty() => Err("the file is empty".into()),
            Some(Format::Npy) => Ok(Contents::Npy(bytes)),
            Some(Format::Npz) => npz::Archive::new(bytes).map(Contents::Npz),
            Some(Format::Safetensors) => safetensors::Archive::new(bytes).map(Contents::Safetensors),
            None => Err("this is not a .npy, .npz or .safetensors file".into()),
        }
    }
}

/// The file that outputs go to.
#[derive(Clone)]
pub struct Destination {
    path: PathBuf,
    format: Format,
}

impl FromStr for Destination {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let format = Format::of(Path::new(text)).ok_or("the name must end in .npy, .npz or .safetensors")?;
        Ok(Destination { path: text.into(), format })
    }
}

impl Destination {
    pub fn check_room(&self, count: usize) -> Result<()> {
        if self.format == Format::Npy && count != 1 {
            return Err(
                format!("there are {count} outputs, but a .npy file holds one; use .npz or .safetensors").into()
            );
        }
        Ok(())
    }

    pub fn write(&self, outputs: &[Tensor]) -> Result<()> {
        self.check_room(outputs.len())?;
        let encode = |file: &mut BufWriter<&File>| match self.format {
            Format::Npy => npy::write(file, &outputs[0]),
            Format::Npz => npz::write(file, outputs),
            Format::Safetensors => safetensors::write(file, outputs),
        };
        replace(&self.path, encode).context(format_args!("cannot write {}", self.path.display()))
    }
}
