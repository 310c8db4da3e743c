//! `.safetensors`.

use std::cmp::Reverse;
use std::io::Write;

use cinn_jit::{DType, Tensor};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::output_name;
use crate::Result;

const TYPES: [(DType, Dtype); 14] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::C64, Dtype::C64),
];

pub struct Archive {
    bytes: Vec<u8>,
    metadata: Metadata,
}

impl Archive {
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        use SafeTensorError::{HeaderTooSmall, InvalidHeaderLength, MetadataIncompleteBuffer};
        let (_, metadata) = SafeTensors::read_metadata(&bytes).map_err(|error| match error {
            HeaderTooSmall | InvalidHeaderLength | MetadataIncompleteBuffer => {
                format!("the file is truncated, or its header is wrong about its length of {} bytes", bytes.len())
            }
            error => format!("the header is damaged: {error}"),
        })?;
        Ok(Archive { bytes, metadata })
    }

    pub fn names(&self) -> Vec<String> {
        self.metadata.offset_keys()
    }

    pub fn read(&self, name: &str) -> Result<Tensor> {
        let info = self.metadata.info(name).ok_or("there is no such array")?;
        let Some((dtype, _)) = TYPES.iter().find(|(_, stored)| *stored == info.dtype) else {
            return Err(format!("the dtype {} is not supported", info.dtype).into());
        };
        let data = self.bytes.len().checked_sub(self.metadata.data_len()).map(|start| &self.bytes[start..]);
        let data = data.and_then(|data| data.get(info.data_offsets.0..info.data_offsets.1));
        Ok(Tensor::from_bytes(*dtype, &info.shape, data.ok_or("the header places it outside the file")?)?)
    }
}

/// The crate's own writers want a path, or build the whole file in memory, so it gives only the header here.
pub fn write(file: &mut impl Write, outputs: &[Tensor]) -> Result<()> {
    let mut arrays = Vec::new();
    for (place, tensor) in outputs.iter().enumerate() {
        let (_, dtype) = TYPES
            .iter()
            .find(|(dtype, _)| *dtype == tensor.dtype())
            .ok_or_else(|| format!("the format has no {}; use .npy or .npz", tensor.dtype()))?;
        arrays.push((output_name(place), *dtype, tensor));
    }
    // With the widest dtypes first, and a header of whole words, every array is aligned.
    arrays.sort_by_key(|(name, dtype, _)| (Reverse(*dtype), name.clone()));
    let mut end = 0;
    let infos = arrays.iter().map(|(name, dtype, tensor)| {
        let start = end;
        end += tensor.as_bytes().len();
        (name.clone(), TensorInfo { dtype: *dtype, shape: tensor.shape().to_vec(), data_offsets: (start, end) })
    });
    let mut header = serde_json::to_vec(&Metadata::new(None, infos.collect())?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    Ok(arrays.iter().try_for_each(|(_, _, tensor)| file.write_all(tensor.as_bytes()))?)
}
