//! Made-up inputs for a kernel, from the comments in its text.

use std::collections::{BTreeMap, BTreeSet};

use super::values::SplitMix;
use crate::ir::graph::Size;
use crate::{DType, Dim, Error, ErrorKind, Kernel, Parameter, Result, Scalar, Tensor};

/// Sizes that nothing sets are chosen so that all of them multiply to about this.
const DEFAULT_ELEMENTS: f64 = (1 << 20) as f64;

/// The sizes and value ranges on which to run a kernel.
///
/// ```text
/// # sizes: rows=512/8192 n=768
/// # values: x=-1:1 eps=1e-5
/// ```
///
/// A size has one figure that fits in cache, and may have a second that does not. A tensor is uniform over its range,
/// by default -3 to 3, or 0 to 3 if unsigned. A scalar takes the start of its range, by default 1.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    sizes: BTreeMap<String, [usize; 2]>,
    values: BTreeMap<String, [f64; 2]>,
}

impl Workload {
    /// Reads the `# sizes:` and `# values:` comments of a kernel's text.
    pub fn parse(source: &str) -> Result<Self> {
        Ok(Workload {
            sizes: directive(source, "sizes", '/', "n=1024 or n=1024/65536")?,
            values: directive(source, "values", ':', "x=-1:1 or eps=1e-5")?,
        })
    }

    /// Uses the second figure of each size.
    #[must_use]
    #[doc(hidden)]
    pub fn beyond_cache(mut self) -> Self {
        self.sizes.values_mut().for_each(|figures| figures[0] = figures[1]);
        self
    }

    /// Sets one named size.
    #[must_use]
    pub fn with_size(mut self, name: &str, size: usize) -> Self {
        self.sizes.insert(name.into(), [size; 2]);
        self
    }

    /// One tensor for each parameter, of rank 0 for a scalar. They are the same on every run.
    pub fn inputs(&self, kernel: &Kernel) -> Result<Vec<Tensor>> {
        let (default_size, mut random) = (self.default_size(kernel.params()), SplitMix(0));
        let shape = |param| self.shape(kernel, param, &|name| self.size(name).unwrap_or(default_size));
        kernel.params().iter().map(|param| self.uniform(param, &shape(param), &mut random)).collect()
    }

    /// Holds a parameter to this value.
    pub(super) fn with_value(mut self, name: &str, value: f64) -> Self {
        self.values.insert(name.into(), [value; 2]);
        self
    }

    pub(super) fn size(&self, name: &str) -> Option<usize> {
        self.sizes.get(name).map(|figures| figures[0])
    }

    pub(super) fn range(&self, param: &Parameter) -> Option<[f64; 2]> {
        self.values.get(param.name()).copied()
    }

    /// The value of a parameter that is a size, which no case changes: an edge value would be an endless loop.
    pub(super) fn as_size(&self, param: &Parameter) -> Option<Scalar> {
        param.is_size.then(|| Scalar::from(self.range(param).map_or(1.0, |range| range[0])).cast(param.dtype()))
    }

    /// `named` gives each size, but for one that an annotation has as a formula of the others.
    pub(super) fn shape(&self, kernel: &Kernel, param: &Parameter, named: &dyn Fn(&str) -> usize) -> Vec<usize> {
        let graph = kernel.written();
        let formula = |name: &str| {
            let is_it = |size: &Size| size.as_named().is_some_and(|place| graph.size_names[place] == name);
            let sides = graph
                .requirements
                .iter()
                .filter(|known| known.equal)
                .flat_map(|known| [(&known.left, &known.right), (&known.right, &known.left)]);
            let sizes = Vec::from_iter(graph.size_names.iter().map(|name| named(name) as i64));
            sides.into_iter().find(|sides| is_it(sides.0))?.1.eval(&sizes).ok()?.try_into().ok()
        };
        let size = |dim: &Dim| match dim {
            Dim::Fixed(size) => *size,
            Dim::Named(name)
                if dim.is_formula()
                    && let Some(size) = formula(name) =>
            {
                size
            }
            Dim::Named(name) => named(name),
        };
        param.shape().iter().map(size).collect()
    }

    pub(super) fn uniform(&self, param: &Parameter, shape: &[usize], random: &mut SplitMix) -> Result<Tensor> {
        let dtype = param.dtype();
        let [low, high] = self.range(param).unwrap_or(match dtype {
            _ if shape.is_empty() => [1.0; 2],
            DType::Bool => [0.0, 2.0],
            _ if dtype.is_unsigned() => [0.0, 3.0],
            _ => [-3.0, 3.0],
        });
        Tensor::from_fn(dtype, shape, |_| {
            let value = if shape.is_empty() || low == high { low } else { low + (high - low) * random.fraction() };
            if dtype.is_float() { value } else { value.trunc() }.into()
        })
    }

    /// Every unset size may meet every other in a product, so they share one budget, with the set ones.
    fn default_size(&self, params: &[Parameter]) -> usize {
        let (mut names, mut most_axes, mut most_set) = (BTreeSet::new(), 1, 1f64);
        for param in params {
            let (mut axes, mut set) = (0, 1.0);
            for dim in param.shape() {
                match dim {
                    Dim::Fixed(size) => set *= *size as f64,
                    Dim::Named(name) if let Some(figures) = self.sizes.get(name) => set *= figures[0] as f64,
                    Dim::Named(name) => {
                        names.insert(name);
                        axes += 1;
                    }
                }
            }
            if axes > 0 {
                (most_axes, most_set) = (most_axes.max(axes), most_set.max(set));
            }
        }
        // A power of two suits any `reshape` or `split` into equal parts that is likely.
        let bits = (DEFAULT_ELEMENTS / most_set).log2() / names.len().max(most_axes) as f64;
        1 << (bits.round() as u32).max(1)
    }
}

/// The items `NAME=FIRST` and `NAME=FIRST<separator>SECOND` of each comment `# key: ...`.
fn directive<T: std::str::FromStr>(
    source: &str,
    key: &str,
    separator: char,
    example: &str,
) -> Result<BTreeMap<String, [T; 2]>> {
    let parse = |item: &str| {
        let (name, figures) = item.split_once('=')?;
        let (first, second) = figures.split_once(separator).unwrap_or((figures, figures));
        Some((name.to_owned(), [first.parse().ok()?, second.parse().ok()?]))
    };
    let wrong =
        |item| Error::new(ErrorKind::Syntax, format!("cannot read `{item:.60}` in `# {key}:`; write {example}"));
    let lines = source.trim_start_matches('\u{feff}').split(['\n', '\r']);
    let comments = lines.filter_map(|line| line.trim_start().strip_prefix('#')?.trim_start().strip_prefix(key));
    let items = comments.filter_map(|comment| comment.strip_prefix(':')).flat_map(str::split_whitespace);
    items.map(|item| parse(item).ok_or_else(|| wrong(item))).collect()
}
