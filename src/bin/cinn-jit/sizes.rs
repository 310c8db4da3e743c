//! Named sizes on the command line, and inputs made up to fit them.

use std::collections::BTreeSet;
use std::str::FromStr;

use cinn_jit::testkit::Workload;
use cinn_jit::{Dim, Kernel, Tensor};

use crate::Result;
use crate::arguments::split_name;
use crate::source::Source;

/// `NAME=SIZE`.
#[derive(Clone)]
pub struct NamedSize(String, usize);

impl FromStr for NamedSize {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let size =
            split_name(text).and_then(|(name, size)| Some(NamedSize(name.into(), size.replace('_', "").parse().ok()?)));
        size.ok_or("a size is a name and a whole number, as in n=1000000")
    }
}

/// Fails for a size that none of the kernels has.
pub fn check(sizes: &[NamedSize], kernels: &[Kernel]) -> Result<()> {
    let dims = kernels.iter().flat_map(Kernel::params).flat_map(|param| param.shape());
    let names: BTreeSet<_> =
        dims.filter_map(|dim| if let Dim::Named(name) = dim { Some(&**name) } else { None }).collect();
    match sizes.iter().find(|NamedSize(name, _)| !names.contains(&**name)) {
        Some(NamedSize(name, _)) => {
            Err(format!("no kernel has a size `{name}`; they have {:?}", Vec::from_iter(names)).into())
        }
        None => Ok(()),
    }
}

/// The file's comments give the sizes that are left, and the values.
pub fn inputs(source: &Source<'_>, kernel: &Kernel, sizes: &[NamedSize]) -> Result<Vec<Tensor>> {
    let workload = Workload::parse(&source.text)?;
    Ok(sizes.iter().fold(workload, |workload, NamedSize(name, size)| workload.with_size(name, *size)).inputs(kernel)?)
}
