//! The registers that Windows expects a call to keep, and System V does not.

use std::arch::asm;

use cinn_jit::DType::F32;
use cinn_jit::Kernel;

use crate::support::{inputs, kernels, whole};

extern "C" fn call(kernel: &Kernel) {
    kernel.call(&inputs(&[whole(F32, &[40, 100])])).unwrap();
}

#[test]
fn a_call_keeps_them() {
    let product = "def k(x: f32[m, n]): return x @ x.T, sin(x * 1e20)";
    let polls = "def k(x: f32[m, n]):\n t = x[0, 1]\n for i in range(100000): t = sin(t) + x[0, i % n]\n return t";
    for kernel in [product, polls].into_iter().flat_map(kernels) {
        let (mut floats, mut words) = ([6.0, 7.0, 10.0, 15.0f64], [1u64, 2]);
        // SAFETY: it is an ordinary call, with room on the stack for the callee's arguments.
        unsafe {
            asm!(
                "sub rsp, 32", "call {call}", "add rsp, 32",
                call = sym call, in("rcx") &kernel, inout("rsi") words[0], inout("rdi") words[1],
                inout("xmm6") floats[0], inout("xmm7") floats[1], inout("xmm10") floats[2], inout("xmm15") floats[3],
                clobber_abi("C"),
            );
        }
        assert_eq!((floats, words), ([6.0, 7.0, 10.0, 15.0], [1, 2]));
    }
}
