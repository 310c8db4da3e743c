//! The arguments that Rust can give a function, beyond tensors and numbers.

use crate::base::arguments::{Input, Output, Setting};
use crate::base::error::Result;
use crate::base::objects::{Key, Kind, Object};
use crate::base::tensor::DType;

/// An [`Input`] as an [`Object`], which has to hold its [`Kind`].
#[derive(Clone, Debug)]
pub struct Argument<'a> {
    kind: Kind,
    input: Option<Input<'a>>,
    items: &'a [Argument<'a>],
}

impl<'a> Argument<'a> {
    /// Python's `None`.
    pub const NONE: Self = Argument::of(Kind::None);

    /// A tuple.
    pub fn tuple(items: &'a [Argument<'a>]) -> Self {
        Argument { kind: Kind::Tuple(items.len()), input: None, items }
    }

    const fn of(kind: Kind) -> Self {
        Argument { kind, input: None, items: &[] }
    }
}

impl<'a> From<Input<'a>> for Argument<'a> {
    fn from(input: Input<'a>) -> Self {
        let kind = match input.as_setting() {
            None => Kind::Data,
            Some(Setting::None) => Kind::None,
            Some(Setting::Text(text)) => Kind::Str(text.into()),
            Some(Setting::DType(dtype)) => Kind::DType(dtype),
            Some(Setting::Tuple(items)) => Kind::Tuple(items.len()),
        };
        Argument { kind, input: Some(input), items: &[] }
    }
}

impl From<&str> for Argument<'_> {
    fn from(text: &str) -> Self {
        Argument::of(Kind::Str(text.into()))
    }
}

impl From<DType> for Argument<'_> {
    fn from(dtype: DType) -> Self {
        Argument::of(Kind::DType(dtype))
    }
}

impl Object for Argument<'_> {
    fn kind(&self) -> &Kind {
        &self.kind
    }

    fn input(&self) -> Option<&Input<'_>> {
        self.input.as_ref().filter(|_| matches!(self.kind, Kind::Data))
    }

    fn member(&self, key: &Key) -> Result<Option<Self>> {
        let Key::Item(place) = *key else { return Ok(None) };
        Ok(match self.input.and_then(|input| input.as_setting()) {
            Some(Setting::Tuple(items)) => items.get(place).map(|&item| item.into()),
            _ => self.items.get(place).cloned(),
        })
    }
}

/// An argument of [`Function::call_mut`](crate::Function::call_mut), which has borrowed `arrays` mutably.
pub(super) struct Lent<'a, 'o> {
    argument: Argument<'a>,
    array: Option<&'a Output<'o>>,
    arrays: &'a [Output<'o>],
}

impl<'a, 'o> Lent<'a, 'o> {
    pub fn new(mut argument: Argument<'a>, arrays: &'a [Output<'o>]) -> Result<Self> {
        let array = argument.input.and_then(|input| arrays.get(input.as_output()?));
        // SAFETY: it goes only to the one call for which `arrays` are borrowed.
        argument.input = argument.input.map(|input| unsafe { input.detached(arrays) }).transpose()?;
        Ok(Lent { argument, array, arrays })
    }
}

impl Object for Lent<'_, '_> {
    fn kind(&self) -> &Kind {
        self.argument.kind()
    }

    fn input(&self) -> Option<&Input<'_>> {
        self.argument.input()
    }

    fn output(&self) -> Option<Output<'_>> {
        // SAFETY: as in `new`, which has found the array to be initialised.
        self.array.map(|array| unsafe { array.alias() })
    }

    fn member(&self, key: &Key) -> Result<Option<Self>> {
        self.argument.member(key)?.map(|member| Lent::new(member, self.arrays)).transpose()
    }
}
