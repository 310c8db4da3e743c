//! NumPy's `.npy`. Nothing is allocated on a header's word alone.

use std::io::{Read, Write};

use cinn_jit::{DType, Tensor, TensorView};
use npyz::{Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use crate::{Context, Result};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;

/// `ml_dtypes` saves `bf16` as `<V2`. That cannot be plain raw bytes, which NumPy saves as `|V2`.
const TYPES: [(DType, &str); 15] = [
    (DType::Bool, "|b1"),
    (DType::I8, "|i1"),
    (DType::I16, "<i2"),
    (DType::I32, "<i4"),
    (DType::I64, "<i8"),
    (DType::U8, "|u1"),
    (DType::U16, "<u2"),
    (DType::U32, "<u4"),
    (DType::U64, "<u8"),
    (DType::F16, "<f2"),
    (DType::BF16, "<V2"),
    (DType::F32, "<f4"),
    (DType::F64, "<f8"),
    (DType::C64, "<c8"),
    (DType::C128, "<c16"),
];

pub fn read(mut file: impl Read) -> Result<Tensor> {
    let header = read_header(&mut file)?;
    let (dtype, is_swapped) = element_type(&header.dtype())?;
    let shape = header.shape().iter().map(|&size| usize::try_from(size)).collect::<std::result::Result<Vec<_>, _>>()?;
    let Some(needed) = header.shape().iter().try_fold(dtype.size() as u64, |bytes, &size| bytes.checked_mul(size))
    else {
        return Err(format!("the header's shape {shape:?} overflows").into());
    };
    // Asking for one byte more finds a header that understates, and lets an archive reach its checksum.
    let mut data = read_up_to(&mut file, needed.saturating_add(1))?;
    if data.len() as u64 != needed {
        let found =
            if data.len() as u64 > needed { "more".into() } else { format!("only {}: it is truncated", data.len()) };
        return Err(
            format!("the header says {dtype}{shape:?}, which is {needed} bytes, but the file has {found}").into()
        );
    }
    if is_swapped {
        data.chunks_exact_mut(dtype.size() / if dtype.is_complex() { 2 } else { 1 }).for_each(<[u8]>::reverse);
    }
    let tensor = Tensor::from_bytes(dtype, &shape, &data)?;
    drop(data);
    if header.order() == Order::C || tensor.is_empty() {
        return Ok(tensor);
    }
    let strides = Vec::from_iter((0..shape.len()).map(|axis| shape[..axis].iter().product::<usize>() as isize));
    // SAFETY: column-major strides visit exactly the elements of `tensor`, which outlives the view.
    let columns = unsafe { TensorView::from_raw_parts(dtype, tensor.as_bytes().as_ptr(), &shape, &strides) }?;
    Ok(columns.to_tensor()?)
}

fn read_up_to(file: &mut impl Read, count: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(count).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Bounds the header's length and nesting before the parser trusts them.
fn read_header(file: &mut impl Read) -> Result<NpyHeader> {
    let mut exactly = |count| match read_up_to(file, count)? {
        bytes if bytes.len() as u64 == count => Result::Ok(bytes),
        _ => Err("the file is truncated inside its header".into()),
    };
    let start = exactly(8)?;
    let length = match start.strip_prefix(MAGIC) {
        Some([1, 0]) => exactly(2)?,
        Some([2 | 3, 0]) => exactly(4)?,
        Some([major, minor]) => return Err(format!("format version {major}.{minor} is not supported").into()),
        _ => return Err("this is not a .npy file: it lacks NumPy's magic string".into()),
    };
    let count = length.iter().rev().fold(0, |count, &byte| count << 8 | u64::from(byte));
    if count > MAX_HEADER_BYTES {
        return Err(format!("the header claims {count} bytes, and the limit is {MAX_HEADER_BYTES}").into());
    }
    let text = exactly(count)?;
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 3 {
        return Err("the header describes a structured dtype, which is not supported; save each field alone".into());
    }
    NpyHeader::from_reader([start, length, text].concat().as_slice()).context("the header is damaged")
}

/// The dtype, and whether its bytes are in the other order.
fn element_type(described: &npyz::DType) -> Result<(DType, bool)> {
    let npyz::DType::Plain(plain) = described else { return Err("a structured dtype is not supported".into()) };
    let (text, order) = (plain.to_string(), plain.endianness());
    if let Some((dtype, _)) = TYPES.iter().find(|(_, known)| known[1..] == text[1..])
        && (dtype.size() == 1 || order != Endianness::Irrelevant)
    {
        return Ok((*dtype, order == Endianness::Big));
    }
    let sort = match plain.type_char() {
        TypeChar::Complex => "complex numbers of this width",
        TypeChar::Float => "floats of this width",
        TypeChar::DateTime | TypeChar::TimeDelta => "dates or times",
        TypeChar::ByteStr | TypeChar::UnicodeStr => "strings",
        TypeChar::Object => "pickled objects",
        _ => "raw bytes",
    };
    Err(format!("the dtype '{text}' ({sort}) is not supported; convert the array with `astype` first").into())
}

pub fn write(file: &mut impl Write, tensor: &Tensor) -> Result<()> {
    let (_, text) = TYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()).ok_or("NumPy lacks this dtype")?;
    let shape = Vec::from_iter(tensor.shape().iter().map(|&size| size as u64));
    let options = WriteOptions::new_header_only().dtype(npyz::DType::Plain(text.parse()?)).shape(&shape);
    Ok(options.writer(file).write_header_only()?.write_all(tensor.as_bytes())?)
}
