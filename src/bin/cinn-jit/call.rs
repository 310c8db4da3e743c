//! The arguments of one call of a file's `def`: those on the command line, and made-up ones for the rest.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;

use cinn_jit::testkit::Workload;
use cinn_jit::{BoundCall, Dim, Function, Input, Kernel, Parameter, Tensor};

use crate::arguments::{Argument, Arguments, Untyped, Value};
use crate::literal::{Literal, Number};
use crate::source::Source;
use crate::{Context, Result};

/// A word of a command that takes several kernels.
#[derive(Clone)]
pub enum Item {
    Kernel(PathBuf),
    Argument(Argument),
}

impl FromStr for Item {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        if Argument::is_meant_by(text) && !text.ends_with(".cinn") {
            text.parse().map(Item::Argument)
        } else {
            Ok(Item::Kernel(text.into()))
        }
    }
}

impl Item {
    /// Ends the command if there is no kernel.
    pub fn split(items: Vec<Item>) -> (Vec<PathBuf>, Vec<Argument>) {
        let (mut kernels, mut arguments) = (Vec::new(), Vec::new());
        for item in items {
            match item {
                Item::Kernel(path) => kernels.extend(expanded(path)),
                Item::Argument(argument) => arguments.push(argument),
            }
        }
        if kernels.is_empty() {
            crate::wrong_usage("no kernel file is given");
        }
        (kernels, arguments)
    }
}

/// Windows' shells leave wildcards to the program. A pattern that matches nothing stays, and so is named in the error.
fn expanded(path: PathBuf) -> Vec<PathBuf> {
    // No name there has one of those two in it, but one may have brackets.
    let pattern =
        path.to_str().filter(|text| cfg!(windows) && text.contains(['*', '?'])).map(|text| text.replace('[', "[[]"));
    let options = glob::MatchOptions { case_sensitive: false, ..Default::default() };
    let found = pattern.and_then(|pattern| glob::glob_with(&pattern, options).ok());
    let found = Vec::from_iter(found.into_iter().flatten().flatten());
    if found.is_empty() { vec![path] } else { found }
}

/// Fails for a name that is no size and no parameter of any of the functions.
pub fn check_names(arguments: &[Argument], functions: &[Function]) -> Result<()> {
    let sizes = functions.iter().filter_map(Function::kernel).flat_map(size_names);
    let names = BTreeSet::from_iter(functions.iter().flat_map(Function::params).map(String::as_str).chain(sizes));
    match arguments.iter().filter_map(Argument::name).find(|name| !names.contains(name)) {
        Some(name) => {
            let names = Vec::from_iter(names).join(", ");
            Err(format!("no kernel has a size `{name}`, or a parameter of that name; they have {names}").into())
        }
        None => Ok(()),
    }
}

/// A value for each parameter by name, but for those that are left to their defaults.
pub struct Call {
    function: Function,
    values: Vec<(String, Untyped)>,
}

impl Call {
    /// All that it needs must be given, and nothing else may be.
    pub fn given(function: &Function, arguments: Vec<Argument>) -> Result<Self> {
        let signature = match function.kernel() {
            Some(kernel) => {
                let params = Vec::from_iter(kernel.params().iter().map(Parameter::to_string));
                format!("the kernel is {}({})", kernel.name(), params.join(", "))
            }
            None => format!("the `def` takes ({})", function.params().join(", ")),
        };
        let mut arguments = Arguments::load(arguments)?;
        if let Some(name) = arguments.names().find(|name| function.params().iter().all(|param| param != name)) {
            return Err(format!("there is no parameter `{name}`; {signature}").into());
        }
        let Some(kernel) = function.kernel() else { return Call::untyped(function, &mut arguments) };
        let tensor = |param: &Parameter| match arguments.take(param.name())? {
            Some(value) => typed(value, param),
            None => Err(format!("nothing is given for `{}`; {signature}", param.name()).into()),
        };
        Ok(Call::typed(function, kernel, kernel.params().iter().map(tensor).collect::<Result<_>>()?))
    }

    /// A parameter with a type is made up if it is not given. Its sizes are those of the given arrays, of a `NAME=SIZE`, or
    /// of the file's comments. Names that this function lacks are for others.
    pub fn completed(source: &Source<'_>, function: &Function, arguments: &[Argument]) -> Result<Self> {
        let Some(kernel) = function.kernel() else {
            return Call::untyped(function, &mut Arguments::load(arguments.to_vec())?);
        };
        let is_param = |name: &str| function.params().iter().any(|param| param == name);
        let (data, others): (Vec<_>, Vec<_>) =
            arguments.iter().cloned().partition(|own| own.name().is_none_or(is_param));
        let mut arguments = Arguments::load(data)?;
        let mut take = |param: &Parameter| arguments.take(param.name())?.map(|value| typed(value, param)).transpose();
        let given = kernel.params().iter().map(&mut take).collect::<Result<Vec<_>>>()?;

        let mut sizes = Vec::new();
        for name in BTreeSet::from_iter(size_names(kernel)) {
            let place = kernel.params().iter().position(|param| param.name() == name);
            let scalar = place.and_then(|place| given[place].as_ref()?.view().get(&[]));
            let number = match others.iter().rfind(|other| other.name() == Some(name)) {
                Some(Argument::Literal { literal, .. }) => literal.bare(),
                Some(_) => None,
                None if let Some(scalar) = scalar => Some(scalar.into()),
                None => continue,
            };
            match number {
                Some(Number::Int(size)) if let Ok(size) = usize::try_from(size) => sizes.push((name, size)),
                _ => crate::wrong_usage(format_args!("the size `{name}` must be a whole number, as in {name}=1000000")),
            }
        }
        for (param, tensor) in kernel.params().iter().zip(&given) {
            for (name, size) in tensor.iter().flat_map(|tensor| named_axes(param, tensor)) {
                if let Some((_, other)) = sizes.iter().find(|(known, other)| *known == name && *other != size) {
                    return Err(format!("`{name}` is {other}, but is {size} in `{}`", param.name()).into());
                }
                sizes.push((name, size));
            }
        }

        if given.iter().all(Option::is_some) {
            return Ok(Call::typed(function, kernel, given.into_iter().flatten().collect()));
        }
        let workload = Workload::parse(&source.text).map_err(|error| source.locate(error))?;
        let workload = sizes.into_iter().fold(workload, |workload, (name, size)| workload.with_size(name, size));
        let made_up = workload.inputs(kernel).map_err(|error| source.locate(error))?;
        Ok(Call::typed(
            function,
            kernel,
            given.into_iter().zip(made_up).map(|(given, own)| given.unwrap_or(own)).collect(),
        ))
    }

    fn typed(function: &Function, kernel: &Kernel, tensors: Vec<Tensor>) -> Self {
        let names = kernel.params().iter().map(|param| param.name().to_owned());
        Call { function: function.clone(), values: names.zip(tensors.into_iter().map(Untyped::Tensor)).collect() }
    }

    fn untyped(function: &Function, arguments: &mut Arguments) -> Result<Self> {
        let mut values = Vec::new();
        for name in function.params() {
            values.extend(arguments.take_untyped(name)?.map(|value| (name.clone(), value)));
        }
        Ok(Call { function: function.clone(), values })
    }

    /// Its named sizes, or else each axis of each array, as `x.shape[0]`.
    pub fn sizes(&self) -> Vec<(String, usize)> {
        let mut sizes = Vec::<(String, usize)>::new();
        for (place, (name, value)) in self.values.iter().enumerate() {
            let Untyped::Tensor(tensor) = value else { continue };
            let Some(kernel) = self.function.kernel() else {
                sizes.extend(
                    tensor.shape().iter().enumerate().map(|(axis, &size)| (format!("{name}.shape[{axis}]"), size)),
                );
                continue;
            };
            for (name, size) in named_axes(&kernel.params()[place], tensor) {
                if sizes.iter().all(|(known, _)| known != name) {
                    sizes.push((name.into(), size));
                }
            }
        }
        sizes
    }

    /// Hands `then` what `function` has for these arguments. It is this call's own, or another of the same text.
    pub fn bind<T>(&self, function: &Function, then: impl FnOnce(&BoundCall<'_>) -> T) -> cinn_jit::Result<T> {
        let keywords = Vec::from_iter(self.values.iter().map(|(name, value)| (name.as_str(), value.argument())));
        function.bind(None, &[], &keywords, then)
    }

    /// Hands `then` the kernel and its inputs, once its warnings are shown.
    pub fn with_kernel<T>(
        &self,
        source: &Source<'_>,
        then: impl FnOnce(&Kernel, &[Input<'_>]) -> Result<T>,
    ) -> Result<T> {
        let warned = |kernel: &Kernel, inputs: &[Input<'_>]| {
            source.warn(kernel);
            then(kernel, inputs)
        };
        match self.function.kernel() {
            Some(kernel) => {
                warned(kernel, &self.values.iter().map(|(_, value)| value.input()).collect::<Result<Vec<_>>>()?)
            }
            None => self
                .bind(&self.function, |call| warned(call.kernel(), call.inputs()))
                .map_err(|error| source.locate(error))?,
        }
    }
}

fn size_names(kernel: &Kernel) -> impl Iterator<Item = &str> {
    kernel.params().iter().flat_map(Parameter::shape).filter_map(name_of)
}

fn name_of(dim: &Dim) -> Option<&str> {
    if let Dim::Named(name) = dim { Some(name) } else { None }
}

fn named_axes<'a>(param: &'a Parameter, tensor: &Tensor) -> impl Iterator<Item = (&'a str, usize)> {
    param.shape().iter().zip(tensor.shape()).filter_map(|(dim, &size)| Some((name_of(dim)?, size)))
}

/// Numbers take the parameter's dtype. So does a saved scalar, which NumPy stores as 64 bits wide.
fn typed(value: Value, param: &Parameter) -> Result<Tensor> {
    let tensor = match value {
        Value::Word(_) => Err(Value::NOT_DATA.into()),
        Value::Literal(literal) => literal.to_tensor(param.dtype()),
        Value::Array(tensor) => match tensor.view().get(&[]) {
            Some(scalar) if param.shape().is_empty() => Literal::from(Number::from(scalar)).to_tensor(param.dtype()),
            _ => Ok(tensor),
        },
    };
    tensor.context(format_args!("parameter `{param}`"))
}
