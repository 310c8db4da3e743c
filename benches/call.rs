//! What a warm call on 16 elements costs, and what a change of length adds: `cargo bench --bench call`.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cinn_jit::{TensorView, TensorViewMut};
use common::Result;
use common::timing::best;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn report<T>(name: &str, mut call: impl FnMut() -> cinn_jit::Result<T>) -> Result {
    let seconds = best(&mut call)?;
    let before = ALLOCATIONS.load(Relaxed);
    call()?;
    let allocations = ALLOCATIONS.load(Relaxed) - before;
    println!("{name:34} {:6.0} {allocations:12}", seconds * 1e9);
    Ok(())
}

fn main() -> Result {
    let (a, b, c, mut out, mut total) = ([1f32; 16], [2f32; 16], [3f32; 16], [0f32; 16], [0f32]);
    let muladd = cinn_jit::compile("def muladd(a: f32[n], b: f32[n], c: f32[n]): return a * b + c")?;
    let dot = cinn_jit::compile("def k(a: f32[n], b: f32[n]): return sum(a * b, keepdims=True)")?;
    let softmax = cinn_jit::compile("def k(a: f32[n]): return softmax(a)")?;
    let inputs = || [(&a).into(), (&b).into(), (&c).into()];
    let named = || [("a", (&a).into()), ("b", (&b).into()), ("c", (&c).into())];

    println!("{:34} {:>6} {:>12}", "16 elements", "ns", "allocations");
    report("call_into: a * b + c", || muladd.call_into(&inputs(), &mut [(&mut out).into()]))?;
    report("call_into: sum(a * b)", || dot.call_into(&[(&a).into(), (&b).into()], &mut [(&mut total).into()]))?;
    report("call_into: softmax(a)", || softmax.call_into(&[(&a).into()], &mut [(&mut out).into()]))?;
    report("call, to a new tensor: a * b + c", || muladd.call(&inputs()))?;
    report("cached eval_into: a * b + c", || cinn_jit::eval_into("a * b + c", &named(), &mut out))?;
    report("cached eval: a * b + c", || cinn_jit::eval("a * b + c", &named()))?;

    println!("\ncall_into on i64");
    changing_lengths("a * b + 1", |length| length)?;
    changing_lengths("sum(a * b, keepdims=True)", |_| 1)?;
    changing_lengths("a * b - max(a)", |length| length)?;
    changing_rows()
}

/// At a length of 1,000; then at a new one, from 900 to 1,100, on every call.
fn changing_lengths(body: &str, output_length: fn(usize) -> usize) -> Result {
    let kernel = cinn_jit::compile(&format!("def k(a: i64[n], b: i64[n]): return {body}"))?;
    let (a, b, mut out) = (vec![3i64; 1100], vec![5i64; 1100], vec![0i64; 1100]);
    for (name, step) in [("1,000", 0), ("900 to 1,100", 37)] {
        let mut extra = 100;
        report(&format!("{body:.9}, {name}"), || {
            extra = (extra + step) % 201;
            let n = 900 + extra;
            kernel.call_into(&[(&a[..n]).into(), (&b[..n]).into()], &mut [(&mut out[..output_length(n)]).into()])
        })?;
    }
    Ok(())
}

/// A kernel that broadcasts, on 16 rows of 64; then on a new number of them, from 12 to 20, on every call.
fn changing_rows() -> Result {
    let kernel = cinn_jit::compile("def k(a: i64[n, 64], b: i64[64]): return a * b + 1")?;
    let (a, b, mut out) = (vec![3i64; 20 * 64], vec![5i64; 64], vec![0i64; 20 * 64]);
    for (name, step) in [("16", 0), ("12 to 20", 4)] {
        let mut extra = 4;
        report(&format!("a * row + 1, {name} rows"), || {
            extra = (extra + step) % 9;
            let (shape, count) = ([12 + extra, 64], (12 + extra) * 64);
            let inputs = [TensorView::new(&a[..count], &shape)?.into(), (&b).into()];
            kernel.call_into(&inputs, &mut [TensorViewMut::new(&mut out[..count], &shape)?.into()])
        })?;
    }
    Ok(())
}
