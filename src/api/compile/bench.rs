//! A kernel against the interpreter, and where its time goes.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::explain::show_lines;
use super::{Backend, Compiler, Group, Kernel, Options};
use crate::base::arguments::{Input, Output};
use crate::base::error::{Result, bail};
use crate::base::tensor::Tensor;
use crate::base::timing::{best, duration, samples, seconds};
use crate::runtime::stopwatch::{self, Account, Times};

/// A call that takes longer than this is timed only once.
const SLOW_SECONDS: f64 = 1.0;
const MOST_PROFILED_CALLS: usize = 25;
const MOST_NAMED_OPS: usize = 6;

/// What [`Kernel::bench`] has measured. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Benchmark {
    /// A warm call into outputs that are there already, in the best of up to 7 rounds.
    pub jit_seconds: f64,
    /// The same call with `backend=interp`.
    pub interp_seconds: f64,
    /// Where the time of one warm call has gone, in the order of the text.
    pub parts: Vec<BenchmarkPart>,
}

/// The time of a group, or of a loop without the groups in it. It prints as a row of the table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BenchmarkPart {
    /// `group 1: exp, sum`, numbered as by [`Kernel::explain`], or else `loop`, `copies` or `the rest`.
    pub name: String,
    /// The source lines of a group's ops, or the first of a loop.
    pub lines: Vec<usize>,
    /// All of its time in one call.
    pub seconds: f64,
    /// Its fraction of that call.
    pub share: f64,
}

impl Kernel {
    /// Times it against the interpreter, and finds where its time goes. No input is changed.
    ///
    /// ```
    /// use cinn_jit::inputs;
    ///
    /// let kernel = cinn_jit::compile("def k(x: f32[n]):\n    y = sort(exp(x))\n    return sum(y * y)")?;
    /// let benchmark = kernel.bench(&inputs![&vec![0.5f32; 10_000]])?;
    /// println!("{benchmark}");
    /// assert_eq!(benchmark.parts[1].name, "group 1: sort");
    /// # Ok::<(), cinn_jit::Error>(())
    /// ```
    pub fn bench(&self, inputs: &[Input<'_>]) -> Result<Benchmark> {
        if self.backend() == Backend::Interp {
            bail!(Option, "with `backend=interp` there is no generated code to compare with the interpreter");
        }
        let interpreted = self.again_by(&Compiler::new().with_options(Options::default().backend(Backend::Interp)))?;
        let types = self.output_dtypes().iter().zip(self.output_shapes(inputs)?);
        let mut tensors = types.map(|(&dtype, shape)| Tensor::zeros(dtype, &shape)).collect::<Result<Vec<_>>>()?;
        let mut outputs = Vec::from_iter(tensors.iter_mut().map(Output::from));
        let mut call = |kernel: &Kernel| kernel.call_into(inputs, &mut outputs);

        let jit_seconds = warm_seconds(|| call(self))?;
        let (mut profiles, total) = (Vec::new(), |times: &Times| times.values().sum::<Duration>());
        samples(MOST_PROFILED_CALLS, || {
            let (outcome, times) = stopwatch::measure(|| call(self));
            let seconds = total(&times).as_secs_f64();
            profiles.push(times);
            outcome.map(|()| seconds)
        })?;
        let parts = self.parts(profiles.into_iter().min_by_key(total).unwrap_or_default());
        Ok(Benchmark { jit_seconds, interp_seconds: warm_seconds(|| call(&interpreted))?, parts })
    }

    fn parts(&self, mut times: Times) -> Vec<BenchmarkPart> {
        let total = times.values().sum::<Duration>().as_secs_f64().max(f64::MIN_POSITIVE);
        let part = |name: String, lines: Vec<usize>, time: Duration| BenchmarkPart {
            name,
            lines,
            seconds: time.as_secs_f64(),
            share: time.as_secs_f64() / total,
        };
        // A loop that has been unrolled or inlined has several heads.
        let mut loops = BTreeMap::<Option<usize>, Duration>::new();
        for (account, time) in times.extract_if(|account, _| matches!(account, Account::Loop(_))) {
            let Account::Loop(head) = account else { continue };
            *loops.entry(self.procedure().and_then(|procedure| procedure.line_of_loop(head))).or_default() += time;
        }
        let mut parts =
            Vec::from_iter(loops.into_iter().map(|(line, time)| part("loop".into(), Vec::from_iter(line), time)));
        let explanation = self.explain();
        for (id, group) in explanation.groups().iter().enumerate() {
            let account = Account::Group(std::ptr::without_provenance(group.home.0), group.home.1);
            parts.extend(times.remove(&account).map(|time| part(name_of(id, group), group.lines().to_vec(), time)));
        }
        parts.sort_by_key(|part| part.lines.first().copied().unwrap_or(usize::MAX));
        let copies = times.extract_if(|account, _| matches!(account, Account::Copies(_))).map(|(_, time)| time);
        parts.extend(copies.reduce(|sum, time| sum + time).map(|time| part("copies".into(), Vec::new(), time)));
        parts.push(part("the rest".into(), Vec::new(), times.values().sum()));
        parts
    }
}

/// Where the time goes while `call` runs `kernel` once on this thread. That is for a host that makes its own calls;
/// others have [`Kernel::bench`]. The first such call may compile, so it is not typical.
pub fn profile<R>(kernel: &Kernel, call: impl FnOnce() -> R) -> (R, Vec<BenchmarkPart>) {
    let (result, times) = stopwatch::measure(call);
    (result, kernel.parts(times))
}

fn warm_seconds(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let first = seconds(&mut call)?;
    if first > SLOW_SECONDS { Ok(first) } else { best(call) }
}

fn name_of(id: usize, group: &Group) -> String {
    let (ops, others) = group.ops().split_at(group.ops().len().min(MOST_NAMED_OPS));
    match others.len() {
        _ if ops.is_empty() => format!("group {id}"),
        0 => format!("group {id}: {}", ops.join(", ")),
        count => format!("group {id}: {} and {count} more", ops.join(", ")),
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (jit, interp) = (self.jit_seconds, self.interp_seconds);
        writeln!(f, "JIT          {:>8}", duration(jit))?;
        writeln!(f, "interpreter  {:>8}  {:.1}x", duration(interp), interp / jit)?;
        self.parts.iter().try_for_each(|part| write!(f, "\n{part}"))
    }
}

impl fmt::Display for BenchmarkPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = show_lines(&self.lines).unwrap_or_default();
        write!(f, "{:>4.0}%  {:>8}  {lines:<12}  {}", 100.0 * self.share, duration(self.seconds), self.name)
    }
}
