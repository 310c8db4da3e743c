//! The one function that Cranelift's code calls, and no C library has, on x86-64 before SSSE3. Virtual machines with
//! QEMU's default CPU are such.

use std::arch::x86_64::__m128i;
use std::mem::transmute;

use cranelift_codegen::ir::LibCall;
use cranelift_jit::JITBuilder;
use cranelift_module::default_libcall_names;

pub(in crate::backend) fn provide_byte_shuffle(builder: &mut JITBuilder) {
    if !std::arch::is_x86_feature_detected!("ssse3") {
        builder.symbol(default_libcall_names()(LibCall::X86Pshufb), pshufb as *const u8);
    }
}

#[allow(improper_ctypes_definitions, reason = "Cranelift passes vectors in registers, as the C convention does")]
extern "C" fn pshufb(bytes: __m128i, table: __m128i) -> __m128i {
    // SAFETY: both types are 32 bytes, and any bits are valid in each.
    let [bytes, table] = unsafe { transmute::<[__m128i; 2], [[u8; 16]; 2]>([bytes, table]) };
    let picked = table.map(|at| if at < 0x80 { bytes[usize::from(at % 16)] } else { 0 });
    // SAFETY: likewise, for 16 bytes.
    unsafe { transmute::<[u8; 16], __m128i>(picked) }
}
