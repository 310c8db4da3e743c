//! `NAME=VALUE` and bare array files, and finding a name among them.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use cinn_jit::{Input, Tensor};

use crate::arrays::{ArrayFile, Format};
use crate::literal::{Literal, Number};
use crate::{Context, Result};

#[derive(Clone)]
pub enum Argument {
    /// `x=[1,2]` or `eps=1e-5`.
    Literal { name: String, literal: Literal },
    /// `axis=None` or `mode='wrap'`.
    Word { name: String, word: Option<String> },
    /// `x=x.npy`, `x=all.npz` or `x=all.npz:KEY`.
    File { name: String, path: PathBuf, key: Option<String> },
    /// `all.npz` or `x.npy`, which gives whichever of its arrays are wanted.
    Pool(PathBuf),
}

impl FromStr for Argument {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let is_array_file = |path: &str| Format::of(Path::new(path)).is_some();
        let Some((name, value)) = split_name(text) else {
            let usage = "write NAME=VALUE, or give a .npy, .npz or .safetensors file";
            return if is_array_file(text) { Ok(Argument::Pool(text.into())) } else { Err(usage.into()) };
        };
        let name = name.to_owned();
        if value.is_empty() {
            return Err(format!("give `{name}` a number, a list or a file"));
        }
        let quoted = ['\'', '"'].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        if value == "None" || quoted.is_some() {
            return Ok(Argument::Word { name, word: quoted.map(String::from) });
        }
        if !is_array_file(value) && (value.trim_start().starts_with('[') || value.trim().parse::<Number>().is_ok()) {
            return Ok(Argument::Literal { name, literal: value.parse()? });
        }
        if value.split(',').all(|item| item.trim().parse::<Number>().is_ok()) && !is_array_file(value) {
            return Err(format!("a list needs brackets, as in {name}=[1,2,3], and a fraction needs a point"));
        }
        Ok(match value.match_indices(':').find(|(at, _)| is_array_file(&value[..*at])) {
            Some((at, _)) => Argument::File { name, path: value[..at].into(), key: Some(value[at + 1..].into()) },
            None => Argument::File { name, path: value.into(), key: None },
        })
    }
}

impl Argument {
    /// Whether `text` has the form of one.
    pub fn is_meant_by(text: &str) -> bool {
        split_name(text).is_some() || Format::of(Path::new(text)).is_some()
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Argument::Literal { name, .. } | Argument::Word { name, .. } | Argument::File { name, .. } => Some(name),
            Argument::Pool(_) => None,
        }
    }
}

/// Splits `NAME=VALUE`. A path such as `runs/lr=0.1/x.npy` has no name.
fn split_name(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').filter(|(name, _)| !name.is_empty() && name.chars().all(is_in_name))
}

pub fn is_in_name(letter: char) -> bool {
    letter == '_' || letter.is_ascii_alphanumeric() || !(letter.is_ascii() || letter.is_whitespace())
}

pub enum Value {
    Literal(Literal),
    Array(Tensor),
    /// A string, or `None`.
    Word(Option<String>),
}

impl Value {
    pub const NOT_DATA: &str = "only a `def` without types takes a string or `None`";
}

/// A value with the type that Python would give it.
pub enum Untyped {
    Tensor(Tensor),
    Weak(Input<'static>),
    Word(Option<String>),
}

impl Untyped {
    pub fn input(&self) -> Result<Input<'_>> {
        match self {
            Untyped::Tensor(tensor) => Ok(tensor.into()),
            Untyped::Weak(input) => Ok(*input),
            Untyped::Word(_) => Err(Value::NOT_DATA.into()),
        }
    }

    pub fn argument(&self) -> cinn_jit::Argument<'_> {
        match self {
            Untyped::Tensor(tensor) => Input::from(tensor).into(),
            Untyped::Weak(input) => (*input).into(),
            Untyped::Word(word) => word.as_deref().map_or(cinn_jit::Argument::NONE, Into::into),
        }
    }
}

fn weak(number: Number) -> Option<Input<'static>> {
    match number {
        Number::Bool(value) => Some(Input::weak(value)),
        Number::Int(value) => i64::try_from(value).map(Input::weak).or(u64::try_from(value).map(Input::weak)).ok(),
        Number::Float(value) => Some(Input::weak(value)),
        Number::Complex(real, imaginary) => Some(Input::weak(cinn_jit::Scalar::complex(real, imaginary))),
    }
}

/// The arguments of one command. Arrays are decoded only when they are asked for.
pub struct Arguments {
    named: Vec<(String, Value)>,
    pools: Vec<ArrayFile>,
}

impl Arguments {
    pub fn load(arguments: Vec<Argument>) -> Result<Self> {
        let (mut named, mut pools) = (Vec::<(String, Value)>::new(), Vec::new());
        for argument in arguments {
            let (name, value) = match argument {
                Argument::Literal { name, literal } => (name, Value::Literal(literal)),
                Argument::Word { name, word } => (name, Value::Word(word)),
                Argument::File { name, path, key } => {
                    let tensor = choose(&mut ArrayFile::open(&path)?, &name, key)?;
                    (name, Value::Array(tensor))
                }
                Argument::Pool(path) => {
                    pools.push(ArrayFile::open(&path)?);
                    continue;
                }
            };
            if named.iter().any(|(earlier, _)| *earlier == name) {
                return Err(format!("`{name}` is given twice").into());
            }
            named.push((name, value));
        }
        Ok(Arguments { named, pools })
    }

    /// The names that were given with `=`, and have not been taken.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(|(name, _)| name.as_str())
    }

    /// Like [`Arguments::take`], where no parameter says what type the value has.
    pub fn take_untyped(&mut self, name: &str) -> Result<Option<Untyped>> {
        Ok(Some(match self.take(name)? {
            None => return Ok(None),
            Some(Value::Array(tensor)) => Untyped::Tensor(tensor),
            Some(Value::Word(word)) => Untyped::Word(word),
            Some(Value::Literal(literal)) => match literal.bare().and_then(weak) {
                Some(input) => Untyped::Weak(input),
                None => Untyped::Tensor(literal.to_tensor(literal.natural_dtype()).context(format_args!("`{name}`"))?),
            },
        }))
    }

    /// The value given for `name`, or else the array of that name in a bare file.
    pub fn take(&mut self, name: &str) -> Result<Option<Value>> {
        if let Some(place) = self.named.iter().position(|(given, _)| given == name) {
            return Ok(Some(self.named.remove(place).1));
        }
        let mut holders = self.pools.iter_mut().filter(|file| file.holds(name));
        match (holders.next(), holders.next()) {
            (Some(first), Some(second)) => {
                Err(format!("both {first} and {second} hold `{name}`; choose one with `{name}=FILE`").into())
            }
            (holder, _) => holder.map(|file| file.read(name).map(Value::Array)).transpose(),
        }
    }
}

/// The array under `key`, or else the only one, or else that under `name`.
fn choose(file: &mut ArrayFile, name: &str, key: Option<String>) -> Result<Tensor> {
    let key = match (key, file.names()) {
        (Some(key), _) => key,
        (None, [only]) => only.clone(),
        (None, _) => name.to_owned(),
    };
    if !file.holds(&key) {
        let names = file.names().join(", ");
        return Err(format!("{file} has no array `{key}`; write `{name}={file}:KEY` with one of: {names:.600}").into());
    }
    file.read(&key)
}
