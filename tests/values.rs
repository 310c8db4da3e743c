//! `CinnValue`, `CinnValuePack` and the C layouts.

use std::ffi::{c_char, c_void};
use std::mem::offset_of;
use std::thread;

use cinn_jit::{
    Buffer, BufferType, CinnValue, CinnValuePack, DType, ErrorKind, PodValue, Result, Scalar, TensorView, TypeCode,
    bf16, f16,
};

#[test]
fn scalars_have_cinns_tags_and_widen_by_value() -> Result<()> {
    let cases: [(Scalar, i32, u64); 13] = [
        ((-2i32).into(), 0, -2i64 as u64),
        (i64::MIN.into(), 1, 1 << 63),
        (0.1f32.into(), 2, f64::from(0.1f32).to_bits()),
        (0.1f64.into(), 3, 0.1f64.to_bits()),
        ((-1i8).into(), 8, u64::MAX),
        (true.into(), 9, 1),
        (f16::from_f32(1.5).into(), 10, 1.5f64.to_bits()),
        ((-3i16).into(), 11, -3i64 as u64),
        (255u8.into(), 12, 255),
        (u16::MAX.into(), 13, 0xffff),
        (u32::MAX.into(), 14, 0xffff_ffff),
        (u64::MAX.into(), 15, u64::MAX),
        (bf16::from_f32(-2.5).into(), 16, (-2.5f64).to_bits()),
    ];
    for (scalar, tag, payload) in cases {
        let pod = PodValue::from(scalar);
        assert_eq!((pod.type_code().0, pod.payload()), (tag, payload), "{scalar:?}");
        assert_eq!(pod.to_scalar()?, scalar);
        assert_eq!(CinnValue::from(scalar).get::<Scalar>()?, scalar);
        assert_eq!(TypeCode(tag).dtype(), Some(scalar.dtype()));
    }
    Ok(())
}

#[test]
fn a_read_narrows_the_payload() -> Result<()> {
    assert_eq!(PodValue::from_raw(TypeCode::U8, 0x1ff).get::<u8>()?, 255);
    assert!(PodValue::from_raw(TypeCode::Bool, 256).get::<bool>()?);
    assert_eq!(PodValue::from_raw(TypeCode::F32, 0.1f64.to_bits()).get::<f32>()?, 0.1);
    assert_eq!(PodValue::from(-5i64).get::<i64>()?, -5);
    Ok(())
}

#[test]
fn a_read_needs_the_exact_tag() {
    let error = CinnValue::from(1i32).get::<i64>().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Type);
    assert_eq!(error.message(), "expected a scalar of i64, but the value is a scalar of i32");
    assert!(CinnValue::from(1f32).get::<f64>().is_err());
    assert!(CinnValue::from(1i64).get::<*mut c_void>().is_err());
    assert!(CinnValue::from("text").get::<*const c_char>().is_err());
    assert!(CinnValue::from("text").get::<PodValue>().is_err());
    assert!(CinnValue::default().get::<bool>().is_err());
}

#[test]
fn the_default_is_null_until_set() -> Result<()> {
    let mut value = CinnValue::default();
    assert!(!value.defined());
    assert_eq!(value.type_code().0, -1);
    value.set("text");
    assert!(value.defined() && value.is_string() && !value.is_var() && !value.is_expr() && !value.is_tensor());
    assert_eq!((value.type_code().0, value.as_str()?), (26, "text"));
    value.set(2u8);
    assert_eq!(value.get::<u8>()?, 2);
    Ok(())
}

#[test]
fn pointers_read_back() -> Result<()> {
    let mut buffer = Buffer::default();
    let (pointer, text) = (&raw mut buffer, c"name".as_ptr());
    assert_eq!(CinnValue::from(pointer).get::<*mut Buffer>()?, pointer);
    assert_eq!(CinnValue::from(pointer).type_code().0, 7);
    assert_eq!(PodValue::from_pointer(pointer), pointer.cast::<c_void>().into());
    assert_eq!(CinnValue::from(pointer.cast::<c_void>()).get::<*mut c_void>()?, pointer.cast());
    for value in [CinnValue::from(text), CinnValue::from(text.cast_mut())] {
        assert_eq!((value.type_code().0, value.get::<*mut c_char>()?), (5, text.cast_mut()));
        assert!(!value.is_string());
    }
    Ok(())
}

#[test]
fn a_raw_payload_takes_any_tag_but_makes_no_object() -> Result<()> {
    let forged = CinnValue::from(PodValue::from_raw(TypeCode::PACK, 8));
    assert!(forged.get::<CinnValuePack>().is_err());
    assert_eq!(forged.get::<PodValue>()?.payload(), 8);
    assert!(CinnValue::from(PodValue::from_raw(TypeCode(25), 0)).is_stage_map());
    assert!(PodValue::from_raw(TypeCode(99), 0).to_scalar().unwrap_err().message().contains("99"));
    Ok(())
}

#[test]
fn clones_of_a_pack_share_one_list() -> Result<()> {
    let pack = CinnValuePack::make([1i32, 2])?;
    let clone = CinnValue::from(pack.clone()).get::<CinnValuePack>()?;
    clone.push("three")?;
    assert_eq!(clone.set(0, 1.5f32)?.get::<i32>()?, 1);
    assert_eq!((pack.len(), pack.get(0)?.get::<f32>()?, pack.back()?.as_str()?), (3, 1.5, "three"));
    clone.clear();
    assert!(pack.is_empty() && pack.back().is_err() && pack.get(0).is_err() && pack.set(0, 1).is_err());
    Ok(())
}

#[test]
fn no_way_puts_null_in_a_pack() -> Result<()> {
    let pack = CinnValuePack::make([1i32])?;
    assert!(CinnValuePack::make([CinnValue::default()]).is_err());
    assert!(pack.push(CinnValue::default()).is_err());
    assert!(pack.set(0, CinnValue::default()).is_err());
    assert_eq!(format!("{pack:?}"), "[i32(1)]");
    Ok(())
}

#[test]
fn a_pack_may_contain_itself() -> Result<()> {
    let pack = CinnValuePack::new();
    pack.push(pack.clone())?;
    pack.set(0, pack.clone())?;
    assert_eq!(format!("{pack:?}"), "[pack of 1]");
    pack.get(0)?.get::<CinnValuePack>()?.clear();
    assert!(pack.is_empty());
    Ok(())
}

#[test]
fn a_deep_nest_of_packs_drops_on_a_small_stack() {
    let nest = (0..100_000).fold(CinnValuePack::new(), |inner, _| CinnValuePack::make([inner]).unwrap());
    assert!(thread::Builder::new().stack_size(64 << 10).spawn(|| drop(nest)).unwrap().join().is_ok());
}

#[test]
fn threads_push_to_one_pack() {
    let pack = CinnValuePack::new();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..500i32).for_each(|value| pack.push(value).unwrap()));
        }
    });
    assert_eq!(pack.to_vec().iter().map(|value| value.get::<i32>().unwrap()).sum::<i32>(), 4 * 499 * 250);
}

#[test]
fn layouts_are_cinns() {
    assert_eq!([size_of::<PodValue>(), size_of::<BufferType>(), size_of::<Buffer>()], [16, 12, 120]);
    let pod = PodValue::from(7u8);
    let base = &raw const pod;
    // SAFETY: C reads the tag at 0 and the payload at 8, both inside the 16 bytes.
    assert_eq!(unsafe { (*base.cast::<i32>(), *base.cast::<i64>().add(1)) }, (12, 7));
    macro_rules! offsets {
        ($type:ty: $($field:ident)+) => { [$(offset_of!($type, $field)),+] };
    }
    assert_eq!(offsets!(BufferType: code bits lanes num_asterisks), [0, 4, 6, 8]);
    assert_eq!(offsets!(Buffer: device device_interface memory flag element_type dimensions), [0, 8, 16, 24, 32, 44]);
    assert_eq!(offsets!(Buffer: dims lazy memory_size align external_malloc external_free), [48, 80, 88, 96, 104, 112]);
}

#[test]
fn buffer_types_have_one_lane_and_read_with_none() -> Result<()> {
    for &dtype in DType::ALL {
        let described = BufferType::from(dtype);
        assert_eq!((described.lanes, described.dtype()?), (1, dtype));
        assert_eq!(BufferType { lanes: 0, ..described }.dtype()?, dtype);
        assert!(BufferType { lanes: 4, ..described }.dtype().is_err());
        assert_eq!(BufferType { num_asterisks: 1, ..described }, described);
    }
    let codes = [DType::Bool, DType::U16, DType::F16, DType::BF16].map(BufferType::from).map(|t| (t.code, t.bits));
    assert_eq!(codes, [(0, 1), (1, 16), (2, 16), (4, 16)]);
    Ok(())
}

#[test]
fn a_buffer_of_rank_8_is_on_the_host_and_reads_back() -> Result<()> {
    let (data, shape) = ([1i16, 2, 3, 4, 5, 6], [1, 2, 1, 1, 1, 1, 1, 3]);
    let buffer = Buffer::of(TensorView::new(&data, &shape)?)?;
    assert!(buffer.on_host());
    // SAFETY: `data` outlives the view.
    let view = unsafe { buffer.view() }?;
    assert_eq!((view.shape(), view.as_slice::<i16>()?), (&shape[..], &data[..]));
    assert!(Buffer::of(TensorView::strided(&data, 0, &[3], &[2])?).is_err());
    Ok(())
}

#[test]
fn a_wrong_description_is_an_error() -> Result<()> {
    let good = Buffer::of(TensorView::new(&[1f32; 4], &[4])?)?;
    for (buffer, cause) in [
        (Buffer { dimensions: 9, ..good }, "rank"),
        (Buffer { dimensions: -1, ..good }, "rank"),
        (Buffer { dims: [-4; 8], ..good }, "negative"),
        (Buffer { dims: [5; 8], ..good }, "20 bytes"),
        (Buffer { flag: Buffer::ON_DEVICE, ..good }, "device"),
        (Buffer { memory: std::ptr::null_mut(), ..good }, "null"),
        (Buffer::default(), "dtype"),
    ] {
        // SAFETY: each is refused before its memory is used.
        let error = unsafe { buffer.view() }.unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
    Ok(())
}
