//! Text that is compiled, and where it came from.

use std::sync::Arc;

use crate::base::error::Span;
use crate::base::tensor::DType;

/// A piece of text, and the file and line that errors in it are to name. Clones are equal, and nothing else is.
#[derive(Clone, Debug)]
pub struct Source(Arc<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    text: Arc<str>,
    file: Option<Box<str>>,
    first_line: usize,
    class: Option<Box<str>>,
    manner: Manner,
    /// In a kernel's first source: the place of each call that has been inlined.
    calls: Vec<Span>,
}

/// What a decorator has said about a def.
#[derive(Clone, Debug, Default)]
pub struct Manner {
    /// The types that it takes and gives, in words that the host can read.
    pub signatures: Option<Arc<str>>,
    /// The variables whose numbers are converted to a dtype as they are assigned.
    pub locals: Vec<(String, DType)>,
    /// Whether Python's floats divide by zero as NumPy's do.
    pub divides_as_numpy: bool,
    /// Whether the rounds of each `prange` are independent on its author's word, as under Numba's `parallel=True`.
    pub trusts_prange: bool,
}

impl Source {
    /// Text that starts at the beginning of `first_line` of `file`. Lines count from 1.
    pub fn new(text: &str, file: &str, first_line: u32) -> Self {
        let first_line = first_line as usize;
        Source::unnamed(text).with(|parts| (parts.file, parts.first_line) = (Some(file.into()), first_line))
    }

    /// The same text inside a Python class, where `__name` stands for `_Class__name`.
    pub fn in_class(self, class: &str) -> Self {
        self.with(|parts| parts.class = Some(class.into()))
    }

    /// The same def under a decorator.
    pub fn in_manner(self, manner: Manner) -> Self {
        self.with(|parts| parts.manner = manner)
    }

    pub(crate) fn with_calls(self, calls: &[Span]) -> Self {
        self.with(|parts| parts.calls = calls.into())
    }

    fn with(mut self, change: impl FnOnce(&mut Parts)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    pub(crate) fn manner(&self) -> &Manner {
        &self.0.manner
    }

    /// The place of the call that has led to `span`, if that is in a def which has been inlined.
    pub(crate) fn caller_of(&self, span: Span) -> Option<Span> {
        self.0.calls.get((span.call as usize).checked_sub(1)?).copied()
    }

    pub(crate) fn unnamed(text: &str) -> Self {
        Source(Arc::new(Parts {
            text: text.into(),
            file: None,
            first_line: 1,
            class: None,
            manner: Manner::default(),
            calls: Vec::new(),
        }))
    }

    pub(crate) fn text(&self) -> &Arc<str> {
        &self.0.text
    }

    pub(crate) fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    pub(crate) fn first_line(&self) -> usize {
        self.0.first_line
    }

    pub(crate) fn class(&self) -> Option<&str> {
        self.0.class.as_deref()
    }

    /// How many offsets it takes up. Spans count through a kernel's sources in turn, and each end has its own offset.
    pub(crate) fn extent(&self) -> usize {
        self.0.text.len() + 1
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
