//! No access leaves its buffer, wherever that lies and however large it is.

use cinn_jit::{DType, ErrorKind, Input, Kernel, Output, Tensor, TensorView};

use crate::support::{Pages, inputs, interpreter, kernels, whole};

/// Where a tensor lies in its pages.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    AtStart,
    AtEnd,
    /// At the start, with every stride negative.
    Backwards,
}

impl Placement {
    /// The offset of the first element in bytes, and the strides.
    fn layout(self, tensor: &Tensor, room: usize) -> (usize, Vec<isize>) {
        let (bytes, strides) = (tensor.as_bytes().len(), tensor.view().strides().to_vec());
        match self {
            Placement::AtStart => (0, strides),
            Placement::AtEnd => (room - bytes, strides),
            Placement::Backwards => {
                (bytes.saturating_sub(tensor.dtype().size()), strides.iter().map(|stride| -stride).collect())
            }
        }
    }

    /// The bytes that `tensor` takes in memory, and where they start.
    fn image(self, tensor: &Tensor, room: usize) -> (usize, Vec<u8>) {
        let bytes = tensor.as_bytes();
        match self {
            Placement::AtStart => (0, bytes.to_vec()),
            Placement::AtEnd => (room - bytes.len(), bytes.to_vec()),
            Placement::Backwards => (0, Vec::from_iter(bytes.rchunks(tensor.dtype().size())).concat()),
        }
    }
}

const ROOM: usize = 64 << 10;

pub fn call_between_guards(
    kernel: &Kernel,
    given: &[Tensor],
    wanted: &[Tensor],
    pages: &mut [Pages],
    place: Placement,
) {
    let room = pages[0].bytes().len();
    for (index, (tensor, pages)) in given.iter().chain(wanted).zip(&mut *pages).enumerate() {
        let (start, image) = place.image(tensor, room);
        let memory = &mut pages.bytes()[start..][..image.len()];
        if index < given.len() { memory.copy_from_slice(&image) } else { memory.fill(0xa5) }
    }
    let (mut arguments, mut outputs) = (vec![], vec![]);
    for (index, (tensor, pages)) in given.iter().chain(wanted).zip(&*pages).enumerate() {
        let (dtype, shape, (offset, strides)) = (tensor.dtype(), tensor.shape(), place.layout(tensor, room));
        // SAFETY: each view has its own pages, and goes only to the kernel.
        unsafe {
            match index < given.len() {
                true => arguments.push(Input::from(pages.view(dtype, offset, shape, &strides))),
                false => outputs.push(Output::from(pages.output(dtype, offset, shape, &strides))),
            }
        }
    }
    kernel.call_into(&arguments, &mut outputs).unwrap();
    for (index, (tensor, pages)) in wanted.iter().zip(&mut pages[given.len()..]).enumerate() {
        let (start, image) = place.image(tensor, room);
        let (found, shape) = (&pages.bytes()[start..][..image.len()], given[0].shape());
        assert!(found == image, "output {index} of {kernel:?} on {shape:?}, {place:?}");
    }
}

/// Runs `template` for every dtype `T` and every `n` from `least` to 130, with all arguments against guard pages.
fn check_at_guard_pages(template: &str, least: usize) {
    let mut pages = Vec::from_iter((0..16).map(|_| Pages::new(ROOM)));
    for dtype in DType::ALL {
        let source = template.replace("T[", &format!("{dtype}["));
        let (reference, kernels) = (interpreter().compile(&source).unwrap(), kernels(&source));
        for n in least..=130 {
            let given = Vec::from_iter(reference.params().iter().map(|param| {
                let shape = Vec::from_iter(param.shape().iter().map(|dim| dim.to_string().parse().unwrap_or(n)));
                whole(param.dtype(), &shape)
            }));
            let wanted = reference.call(&inputs(&given)).unwrap();
            for kernel in &kernels {
                for place in [Placement::AtStart, Placement::AtEnd, Placement::Backwards] {
                    call_between_guards(kernel, &given, &wanted, &mut pages, place);
                }
            }
        }
    }
}

#[test]
fn elementwise_kernels_stay_between_guard_pages() {
    check_at_guard_pages("def k(x: T[n], y: T[n]): return x * y + x", 0);
}

#[test]
fn casts_stay_between_guard_pages() {
    let casts = Vec::from_iter(DType::ALL.iter().map(|dtype| format!("{dtype}(x)")));
    check_at_guard_pages(&format!("def k(x: T[n]): return {}", casts.join(", ")), 0);
}

#[test]
fn broadcasts_and_transposes_stay_between_guard_pages() {
    check_at_guard_pages("def k(x: T[n, 3], y: T[3], z: T[9, n]): return x + y, z.T", 0);
}

#[test]
fn steps_and_interleavings_stay_between_guard_pages() {
    check_at_guard_pages("def k(x: T[n], y: T[n, 2]): return x[::2], x[1::2], x[::3], y[:, 1], stack((x, x), -1)", 0);
}

#[test]
fn reversals_stay_between_guard_pages() {
    check_at_guard_pages("def k(x: T[n], y: T[2, n]): return x[::-1], x[::-1] * x, y[:, ::-1], sum(x[::-1] * x)", 0);
}

#[test]
fn loads_of_every_second_third_and_fourth_element_stay_between_guard_pages() {
    check_at_guard_pages("def k(x: T[n]): return x[1::3], x[2::3], x[::4], x[1::4], x[2::4], x[3::4], sum(x[::3])", 0);
    for channels in 2..=4 {
        let body = "x[:, 0], x[:, -1] * x[:, 0], sum(x, 1, dtype=x.dtype), max(x, axis=1)";
        check_at_guard_pages(&format!("def k(x: T[n, {channels}]): return {body}"), 0);
    }
}

#[test]
fn interleaved_stores_stay_between_guard_pages() {
    let stacks = "stack((x, y), -1), stack((x, y, x * y), -1), stack((y, x, x, x * y), -1)";
    check_at_guard_pages(&format!("def k(x: T[n], y: T[n], z: T[n, 3]): return {stacks}, z[:, ::-1] * z"), 0);
}

#[test]
fn rolls_and_pads_stay_between_guard_pages() {
    let body = "roll(x, 1) + roll(x, -2) + x, pad(x, (2, 1))[1:-2] + x, roll(y, 1, 0) + roll(y, 1, 1), sum(pad(y, 1))";
    check_at_guard_pages(&format!("def k(x: T[n], y: T[3, n]): return {body}"), 0);
}

#[test]
fn searches_stay_between_guard_pages() {
    let body = "argmin(x), argmax(x[::-1]), argmax(y, 0), argmin(y, 1), argmax(y), argmin(z, 1), argmax(z, 0)";
    check_at_guard_pages(&format!("def k(x: T[n], y: T[5, n], z: T[n, 3]): return {body}"), 1);
}

/// Each output is a kernel of its own, so that a wide one does not widen the others' lanes.
#[test]
fn narrow_lanes_stay_between_guard_pages() {
    for body in ["maximum(x, y[0])", "x > y[1]", "max(x)", "min(y, axis=0)", "max(y, axis=1)"] {
        check_at_guard_pages(&format!("def k(x: T[n], y: T[2, n]): return {body}"), 1);
    }
}

#[test]
fn pooling_and_short_rows_stay_between_guard_pages() {
    let pooled = "max(x[:, : n // 2 * 2].reshape(2, 2, n // 2, 2), axis=(1, 3))";
    check_at_guard_pages(
        &format!("def k(x: T[4, n], y: T[9, n], z: T[n, 17]): return {pooled}, sum(y, 1), sum(z, 1)"),
        0,
    );
}

#[test]
fn table_lookups_stay_between_guard_pages() {
    let body = "x[i % n], x[-1 - i % n], x[n - 1 - arange(n)], rows[i[:3] % 4], rows[:, i % n]";
    check_at_guard_pages(&format!("def k(x: T[n], i: i32[n], rows: T[4, n]): return {body}"), 1);
}

#[test]
fn reductions_stay_between_guard_pages() {
    check_at_guard_pages("def k(x: T[n], y: T[2, n], z: T[n, 3]): return sum(x), sum(y, 0), sum(y, 1), sum(z, 0)", 0);
    check_at_guard_pages("def k(x: T[n], z: T[n, 3]): return argmax(x), max(z, axis=1), min(x[::2])", 1);
}

#[test]
fn gathers_stay_between_guard_pages() {
    let ends = "take(x, i - 5, mode='clip'), x[::-1][arange(n)], take(y, i * 20, 0, mode='clip')";
    check_at_guard_pages(&format!("def k(x: T[n], y: T[n, 3], i: i32[n]): return {ends}"), 1);
}

#[test]
fn scans_scatters_and_selections_stay_between_guard_pages() {
    let body = "cumsum(x * x), cumsum(y, 0), scatter(x, i % n, x[::-1] * x), x[i > 3], y[:, i > 3], top_k(x, 1)[1]";
    check_at_guard_pages(&format!("def k(x: T[n], y: T[3, n], i: i32[n]): return {body}"), 1);
}

#[test]
fn matmul_stays_between_guard_pages() {
    check_at_guard_pages("def k(a: T[3, n], b: T[n, 2]): return a @ b, a.T @ a[:, :2]", 0);
}

#[test]
fn a_bad_index_is_reported_and_never_followed() {
    let pages = Pages::new(ROOM);
    for kernel in kernels("def k(x: u8[n], i: i64[m]): return x[i]") {
        for bad in [ROOM as i64, -1 - ROOM as i64, 1 << 32, i64::MAX, i64::MIN] {
            for (count, place) in [(1, 0), (7, 6), (37, 0), (37, 36), (100_000, 77_777)] {
                let mut indices = vec![-1; count];
                indices[place] = bad;
                // SAFETY: the view goes only to the kernel.
                let table = unsafe { pages.view(DType::U8, 0, &[ROOM], &[1]) };
                let error = kernel.call(&[table.into(), (&indices).into()]).unwrap_err();
                assert!(error.kind() == ErrorKind::Index && error.message().contains(&bad.to_string()), "{error}");
            }
        }
    }
}

#[test]
fn inputs_may_be_unaligned_reversed_or_repeated() {
    let source = "def k(x: f32[m, n], y: i16[m, n]): return x * y, sum(x, 0), max(y, axis=1), x @ f32(y).T";
    let (x, y) = (whole(DType::F32, &[4000]), whole(DType::I16, &[4000]));
    let layouts = [[37, 1], [-37, 1], [37, -1], [-1, -9], [0, 1], [1, 0], [0, 0], [0, -2], [1, 1], [80, 2]];
    let reference = interpreter().compile(source).unwrap();
    for kernel in kernels(source) {
        for (offset, strides) in (1000..1016).flat_map(|offset| layouts.map(|strides| (offset, strides))) {
            let x = TensorView::strided(x.as_slice::<f32>().unwrap(), offset, &[9, 37], &strides).unwrap();
            let y = TensorView::strided(y.as_slice::<i16>().unwrap(), 2 * offset + 1, &[9, 37], &strides).unwrap();
            let wanted = reference.call(&inputs(&[x, y].map(|view| view.to_tensor().unwrap()))).unwrap();
            assert_eq!(kernel.call(&[x.into(), y.into()]).unwrap(), wanted, "{offset} {strides:?}");
        }
    }
}

/// Past 32 MiB of traffic, stores bypass the cache, and must be aligned to do so.
#[test]
fn huge_outputs_are_written_at_every_alignment() {
    for (dtype, columns, gap) in [(DType::F32, 1 << 20, 0), (DType::I16, 1001, 0), (DType::F64, 1003, 2)] {
        let (size, row_bytes, pitch) = (dtype.size(), columns * dtype.size(), (columns + gap) * dtype.size());
        let rows = (12usize << 20).div_ceil(row_bytes);
        let given = [whole(dtype, &[rows, columns]), whole(dtype, &[columns])];
        let source = format!("def k(x: {dtype}[m, n], y: {dtype}[n]): return x + y, x * y");
        let wanted = interpreter().compile(&source).unwrap().call(&inputs(&given)).unwrap();
        let mut pages = [(); 2].map(|()| Pages::new(rows * pitch + 64));
        let kernels = kernels(&source);
        // The narrowest instruction set has no such stores, so one alignment does for it.
        let alignments = kernels[1..].iter().flat_map(|kernel| (0..64).step_by(size).map(move |at| (kernel, [at, at])));
        for (kernel, offsets) in alignments.chain(kernels.iter().map(|kernel| (kernel, [size, 3 * size]))) {
            pages.iter_mut().for_each(|pages| pages.bytes().fill(0xa5));
            // SAFETY: each view has its own pages, and goes only to the kernel.
            let output = |at: usize| unsafe {
                pages[at].output(dtype, offsets[at], &[rows, columns], &[(columns + gap) as isize, 1]).into()
            };
            kernel.call_into(&inputs(&given), &mut [output(0), output(1)]).unwrap();
            for ((pages, offset), wanted) in pages.iter_mut().zip(offsets).zip(&wanted) {
                let (before, rest) = pages.bytes().split_at(offset);
                let (written, after) = rest.split_at(rows * pitch);
                let is_untouched = |bytes: &[u8]| bytes.iter().take(64).all(|&byte| byte == 0xa5);
                let mut rows = written.chunks(pitch).zip(wanted.as_bytes().chunks(row_bytes));
                let is_right = rows.all(|(row, wanted)| row[..row_bytes] == *wanted && is_untouched(&row[row_bytes..]));
                assert!(is_right && is_untouched(before) && is_untouched(after), "{dtype} at {offsets:?}");
            }
        }
    }
}

#[test]
fn a_broadcast_may_have_more_than_2_to_the_32_elements() {
    let (column, row) = (vec![3u32; 65_537], vec![1u32; 65_539]);
    let total = 65_537 * 65_539 * 3u64;
    for kernel in kernels("def k(x: u32[m], y: u32[n]): return sum(x[:, None] * y, dtype=u32)") {
        let outputs = kernel.call(&[(&column).into(), (&row).into()]).unwrap();
        assert_eq!(outputs[0].as_slice::<u32>().unwrap(), [total as u32]);
    }
}

#[test]
fn sizes_indices_and_strides_may_pass_2_to_the_32() {
    const FAR: usize = (1 << 32) + 3;
    let (mut table, mut result) = (Pages::new(FAR + 1), Pages::new(FAR + 1));
    (table.bytes()[0], table.bytes()[FAR]) = (5, 7);
    for kernel in kernels("def k(x: u8[n], i: i64[2]): return x[i] + x[::n - 1], arange(n)[-2:] + n") {
        let mut numbers = [0i64; 2];
        result.bytes()[FAR] = 0;
        // SAFETY: each view has its own pages, and goes only to the kernel.
        let (x, sums) =
            unsafe { (table.view(DType::U8, 0, &[FAR + 1], &[1]), result.output(DType::U8, 0, &[2], &[FAR as isize])) };
        kernel.call_into(&[x.into(), (&[0, FAR as i64]).into()], &mut [sums.into(), (&mut numbers).into()]).unwrap();
        assert_eq!((result.bytes()[0], result.bytes()[FAR]), (10, 14));
        assert_eq!(numbers, [2 * FAR as i64, 2 * FAR as i64 + 1]);
    }
}
