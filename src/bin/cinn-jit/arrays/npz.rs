//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::io::{Cursor, Seek, Write};

use cinn_jit::Tensor;
use zip::write::FileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{npy, output_name};
use crate::{Context, Result};

pub struct Archive(ZipArchive<Cursor<Vec<u8>>>);

impl Archive {
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        ZipArchive::new(Cursor::new(bytes)).map(Archive).context("the archive is truncated or damaged")
    }

    pub fn names(&self) -> Vec<String> {
        self.0.file_names().filter_map(|name| name.strip_suffix(".npy")).map(String::from).collect()
    }

    pub fn read(&mut self, name: &str) -> Result<Tensor> {
        npy::read(self.0.by_name(&format!("{name}.npy"))?)
    }
}

pub fn write(file: &mut (impl Write + Seek), outputs: &[Tensor]) -> Result<()> {
    let mut archive = ZipWriter::new(file);
    let options = FileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (place, tensor) in outputs.iter().enumerate() {
        archive.start_file(output_name(place) + ".npy", options)?;
        npy::write(&mut archive, tensor)?;
    }
    archive.finish()?;
    Ok(())
}
