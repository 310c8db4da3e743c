//! The inputs that a kernel is tried on, and the smaller ones that a failing input leads to.

use super::Workload;
use super::layout::{Layout, Placed, places};
use super::values::{SplitMix, edges};
use crate::{DType, Dim, Input, Kernel, Parameter, Result, Scalar, Tensor};

/// One call's arguments.
#[derive(Clone)]
pub(super) struct Case {
    pub inputs: Vec<(Tensor, Layout)>,
    pub output_layout: Layout,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fill {
    /// As a [`Workload`] makes them.
    Uniform,
    /// Every edge value, and as far as there is room every pair of them.
    Edges,
    /// Uniform with a few edge values, which leaves most of a reduction's results finite.
    Sprinkled,
    Bits,
}

/// Just under, at and just over the lanes of a vector and of an unrolled loop.
const SIZES: [usize; 18] = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 65, 127, 131, 257];
/// For kernels that reshape or split.
const ROUND_SIZES: [usize; 12] = [2, 4, 6, 8, 12, 16, 30, 60, 64, 128, 768, 1024];
/// Enough elements for every pair of edge values.
const PAIRS: usize = 2500;

/// A loop is tried for no more elements than this, unless a check asks for more.
const MOST_TRIED: usize = 40_000;

/// Makes cases that fit a kernel.
pub(super) struct Cases<'a> {
    pub kernel: &'a Kernel,
    workload: &'a Workload,
    names: Vec<&'a str>,
    pub random: SplitMix,
    /// The most elements that a case may have.
    most: usize,
}

impl<'a> Cases<'a> {
    pub fn new(kernel: &'a Kernel, workload: &'a Workload) -> Self {
        let mut names = vec![];
        for dim in kernel.params().iter().flat_map(Parameter::shape) {
            match dim {
                Dim::Named(name) if !names.contains(&&name[..]) => names.push(&name[..]),
                _ => {}
            }
        }
        Cases { kernel, workload, names, random: SplitMix(0), most: MOST_TRIED }
    }

    /// The cases of a check, in which no value has more than `most` elements, unless the kernel demands it.
    pub fn all(&mut self, most: usize) -> Result<Vec<Case>> {
        self.most = most;
        let count = self.names.len();
        let mut small = vec![vec![1; count]];
        small.extend((0..count.min(4)).map(|empty| (0..count).map(|at| if at == empty { 0 } else { 3 }).collect()));
        small.retain(|sizes| self.elements(sizes).is_some_and(|elements| elements <= most));
        small.extend(SIZES.iter().filter(|&&last| last <= most).filter_map(|&last| self.sizes(last, most.min(600))));
        let limits = [most.min(PAIRS)].into_iter().chain((most > PAIRS).then_some(most));
        let mut large = Vec::from_iter(limits.filter_map(|most| self.grown(most)));
        large.extend(self.declared(most));
        large.dedup();
        if small.is_empty() && large.is_empty() {
            // Fixed sizes may be large by themselves.
            large.extend(self.sizes(1, usize::MAX));
        }
        let fills = [Fill::Uniform, Fill::Edges, Fill::Sprinkled, Fill::Uniform, Fill::Bits];
        let mut plan = Vec::from_iter(small.iter().zip(fills.into_iter().cycle()));
        let is_scarce = small.len() < fills.len();
        for (at, sizes) in large.iter().enumerate() {
            let fills = if at > 0 { &fills[..1] } else { &fills[usize::from(!is_scarce)..] };
            plan.extend(fills.iter().map(|&fill| (sizes, fill)));
        }
        // Scalars, and short fixed sizes, meet the edge values only one call at a time.
        if let Some(sizes) = large.first().filter(|sizes| self.elements(sizes) < Some(64.min(most / 2))) {
            plan.extend([(sizes, Fill::Edges); 48]);
        }
        plan.into_iter().enumerate().map(|(at, (sizes, fill))| self.case(sizes, fill, at % 2 == 1)).collect()
    }

    fn shape(&self, param: &Parameter, sizes: &[usize]) -> Vec<usize> {
        self.workload.shape(self.kernel, param, &|name| {
            self.names.iter().position(|known| *known == name).map_or(0, |at| sizes[at])
        })
    }

    /// The elements of the kernel's largest value, if it takes these sizes.
    pub fn elements(&self, sizes: &[usize]) -> Option<usize> {
        let params = self.kernel.params();
        let shapes = Vec::from_iter(params.iter().map(|param| self.shape(param, sizes)));
        let view = |(param, shape): (&Parameter, &Vec<usize>)| match self.workload.as_size(param) {
            Some(size) => Some(size.into()),
            None => Placed::repeated(param.dtype(), shape).ok().map(Input::from),
        };
        let largest =
            self.kernel.largest_value(&params.iter().zip(&shapes).map(view).collect::<Option<Vec<_>>>()?, self.most);
        Some(shapes.iter().map(|shape| shape.iter().product()).fold(largest.ok()?, usize::max))
    }

    /// Sizes that the kernel takes, if possible with this one last.
    pub fn sizes(&mut self, last: usize, most: usize) -> Option<Vec<usize>> {
        (0..120).find_map(|attempt| {
            let pool = if attempt % 2 == 0 { &SIZES[..] } else { &ROUND_SIZES[..] };
            let reach = 1 + self.random.below(pool.len());
            let shared = if attempt < 20 { last } else { self.random.choose(pool) };
            let size = |at: usize| match self.random.below(8) {
                _ if attempt < 20 && at + 1 == self.names.len() => last,
                _ if attempt % 4 == 3 => shared,
                0 if attempt >= 20 => shared + 1,
                _ => self.random.choose(&pool[..reach]),
            };
            let sizes = Vec::from_iter((0..self.names.len()).map(size));
            self.elements(&sizes).is_some_and(|elements| elements <= most).then_some(sizes)
        })
    }

    /// Odd sizes, if the kernel takes them, that come near to `most` elements.
    fn grown(&mut self, most: usize) -> Option<Vec<usize>> {
        let mut sizes = self.sizes(3, most)?;
        let steps: [fn(usize) -> usize; 3] = [|size| 2 * size + 1, |size| 2 * size, |size| size + size / 8];
        for step in steps {
            loop {
                let before = sizes.clone();
                // Sizes that must agree can only grow together.
                for grows in (0..sizes.len()).rev().map(Some).chain([None]) {
                    let grow = |(at, &size)| if grows.is_none_or(|grows| grows == at) { step(size) } else { size };
                    let larger = Vec::from_iter(sizes.iter().enumerate().map(grow));
                    if larger.iter().all(|&size| size <= most)
                        && self.elements(&larger).is_some_and(|elements| elements <= most)
                    {
                        sizes = larger;
                    }
                }
                if sizes == before {
                    break;
                }
            }
        }
        Some(sizes)
    }

    /// The workload's sizes, the first ones cut down while there are more than `most` elements.
    fn declared(&self, most: usize) -> Option<Vec<usize>> {
        self.names.iter().find_map(|name| self.workload.size(name))?;
        let mut sizes = Vec::from_iter(self.names.iter().map(|name| self.workload.size(name).unwrap_or(8)));
        for cut in (0..sizes.len()).map(Some).chain([None]) {
            while self.elements(&sizes)? > most {
                let halve =
                    |(at, &size): (usize, &usize)| size.div_ceil(1 + usize::from(cut.is_none_or(|cut| cut == at)));
                let smaller = Vec::from_iter(sizes.iter().enumerate().map(halve));
                if smaller == sizes || self.elements(&smaller).is_none() {
                    break;
                }
                sizes = smaller;
            }
        }
        self.elements(&sizes).map(|_| sizes)
    }

    pub fn case(&mut self, sizes: &[usize], fill: Fill, is_strided: bool) -> Result<Case> {
        let layout = |random: &mut SplitMix| if is_strided { random.choose(&Layout::WRITABLE) } else { Layout::Dense };
        let (mut inputs, mut period) = (vec![], 1);
        for param in self.kernel.params() {
            let tensor = self.tensor(param, &self.shape(param, sizes), fill, &mut period)?;
            let repeats = is_strided && fill == Fill::Uniform && self.random.below(4) == 0;
            inputs.push((tensor, if repeats { Layout::Repeated } else { layout(&mut self.random) }));
        }
        Ok(Case { inputs, output_layout: layout(&mut self.random) })
    }

    /// The edges change every `period` elements, after which those of the earlier parameters start again.
    fn tensor(&mut self, param: &Parameter, shape: &[usize], fill: Fill, period: &mut usize) -> Result<Tensor> {
        if let Some(size) = self.workload.as_size(param) {
            return Ok(size.into());
        }
        let (dtype, range, random) = (param.dtype(), self.workload.range(param), &mut self.random);
        let uniform = self.workload.uniform(param, shape, random)?;
        let mut edges = edges(dtype);
        if let Some([low, high]) = range {
            edges.retain(|edge| (low..high).contains(&edge.to_f64()));
            edges.push(Scalar::from(low).cast(dtype));
        }
        let (step, mut usual) = (*period, uniform.scalars());
        let has_room = step * edges.len() <= uniform.len();
        *period *= if has_room { edges.len() } else { 1 };
        Tensor::from_fn(dtype, shape, |at| match (fill, usual.next()) {
            (Fill::Uniform, Some(usual)) => usual,
            (Fill::Sprinkled, Some(usual)) if random.below(uniform.len() + 1) > 1 => usual,
            (Fill::Bits, Some(usual)) if range.is_some() || dtype == DType::Bool => usual,
            (Fill::Bits, _) => Scalar::from_bits(dtype, random.bits()),
            (Fill::Edges, _) if has_room => edges[at / step % edges.len()],
            _ => random.choose(&edges),
        })
    }

    /// `case`, with integers that are good indices into any of its axes.
    pub fn with_good_indices(&mut self, case: &Case) -> Result<Case> {
        let sources = case.inputs.iter().flat_map(|(tensor, _)| tensor.shape());
        let (bound, mut case) = (sources.copied().filter(|&size| size > 0).min().unwrap_or(1), case.clone());
        let inputs = case.inputs.iter_mut().zip(self.kernel.params());
        for ((tensor, _), _) in inputs.filter(|(_, param)| param.dtype().is_integer() && !param.is_size) {
            *tensor =
                Tensor::from_fn(tensor.dtype(), tensor.shape(), |_| (self.random.below(bound.min(128)) as u64).into())?;
        }
        Ok(case)
    }

    /// Cases that are a step simpler than `case`, the boldest first. The kernel may not take them all.
    pub fn simpler(&self, case: &Case) -> Result<Vec<Case>> {
        let (params, mut simpler) = (self.kernel.params(), vec![]);
        for name in self.names.iter().map(Some).chain([None]) {
            let is_cut = |dim: &Dim| matches!(dim, Dim::Named(own) if name.is_none_or(|name| name == own));
            let windows: [fn(usize) -> (usize, usize); 4] =
                [|n| (0, n.div_ceil(2)), |n| (n / 2, n.div_ceil(2)), |n| (0, n.max(1) - 1), |n| (1, n.max(1) - 1)];
            for window in windows {
                let cut = |(param, (tensor, layout)): (&Parameter, &(Tensor, Layout))| {
                    let axes = param.shape().iter().zip(tensor.shape());
                    let kept = axes.map(|(dim, &size)| if is_cut(dim) { window(size) } else { (0, size) });
                    Ok((part(tensor, &Vec::from_iter(kept))?, *layout))
                };
                let inputs = params.iter().zip(&case.inputs).map(cut).collect::<Result<Vec<_>>>()?;
                if inputs.iter().zip(&case.inputs).any(|(new, old)| new.0.shape() != old.0.shape()) {
                    simpler.push(Case { inputs, ..*case });
                }
            }
        }
        if case.output_layout != Layout::Dense {
            simpler.push(Case { output_layout: Layout::Dense, ..case.clone() });
        }
        for at in (0..params.len()).filter(|&at| case.inputs[at].1 != Layout::Dense) {
            let mut dense = case.clone();
            dense.inputs[at] = (Placed::new(&case.inputs[at].0, case.inputs[at].1).view()?.to_tensor()?, Layout::Dense);
            simpler.push(dense);
        }
        Ok(simpler)
    }
}

/// The part of a tensor with this start and length along each axis.
fn part(tensor: &Tensor, kept: &[(usize, usize)]) -> Result<Tensor> {
    let (view, shape) = (tensor.view(), Vec::from_iter(kept.iter().map(|axis| axis.1)));
    let origin = kept.iter().zip(view.strides()).map(|(axis, &step)| axis.0 * step as usize).sum();
    let (places, all) = (places(origin, &shape, view.strides()), Vec::from_iter(tensor.scalars()));
    Tensor::from_fn(tensor.dtype(), &shape, |at| all[places[at]])
}

impl Case {
    /// Whether it is more than a call on empty tensors, which proves little.
    pub fn has_elements(&self, params: &[Parameter]) -> bool {
        let mut inputs = self.inputs.iter().zip(params);
        inputs.all(|((tensor, _), param)| !tensor.is_empty() || param.shape().contains(&Dim::Fixed(0)))
    }

    /// The arguments, each on a new line.
    pub fn show(&self, params: &[Parameter]) -> Result<String> {
        const MOST_SHOWN: usize = 40;
        let mut text = String::new();
        for (param, (tensor, layout)) in params.iter().zip(&self.inputs) {
            let seen = Placed::new(tensor, *layout).view()?.to_tensor()?;
            let shown = seen.scalars().take(MOST_SHOWN).map(|value| value.to_string());
            let values = Vec::from_iter(shown.chain((seen.len() > MOST_SHOWN).then(|| "...".into()))).join(", ");
            text += &format!("\n  {}: {}", param.name(), tensor.dtype());
            text += &match (tensor.shape(), layout) {
                ([], _) => format!(" = {values}"),
                (shape, Layout::Dense) => format!("{shape:?} = [{values}]"),
                (shape, _) => format!("{shape:?} = [{values}], with strides {:?}", layout.strides(shape)),
            };
        }
        Ok(match self.output_layout {
            Layout::Dense => text,
            layout => format!("{text}\n  with outputs laid out as {layout:?}"),
        })
    }
}
