//! `NAME=VALUE` and bare array files, and finding a name among them.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use cinn_jit::Tensor;

use crate::Result;
use crate::arrays::{ArrayFile, Format};
use crate::literal::{Literal, Number};

#[derive(Clone)]
pub enum Argument {
    /// `x=[1,2]` or `eps=1e-5`.
    Literal { name: String, literal: Literal },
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

/// Splits `NAME=VALUE`. A path such as `runs/lr=0.1/x.npy` has no name.
pub fn split_name(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').filter(|(name, _)| !name.is_empty() && name.chars().all(is_in_name))
}

pub fn is_in_name(letter: char) -> bool {
    letter == '_' || letter.is_ascii_alphanumeric() || !(letter.is_ascii() || letter.is_whitespace())
}

pub enum Value {
    Literal(Literal),
    Array(Tensor),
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
