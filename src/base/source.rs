//! Text that is compiled, and where it came from.

use std::sync::Arc;

/// A piece of text, and the file and line that errors in it are to name. Clones are equal, and nothing else is.
#[derive(Clone, Debug)]
pub struct Source(Arc<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    text: Arc<str>,
    file: Option<Box<str>>,
    first_line: usize,
    class: Option<Box<str>>,
}

impl Source {
    /// Text that starts at the beginning of `first_line` of `file`. Lines count from 1.
    pub fn new(text: &str, file: &str, first_line: u32) -> Self {
        let first_line = first_line as usize;
        Source(Arc::new(Parts { text: text.into(), file: Some(file.into()), first_line, class: None }))
    }

    /// The same text inside a Python class, where `__name` stands for `_Class__name`.
    pub fn in_class(self, class: &str) -> Self {
        Source(Arc::new(Parts { class: Some(class.into()), ..Arc::unwrap_or_clone(self.0) }))
    }

    pub(crate) fn unnamed(text: &str) -> Self {
        Source(Arc::new(Parts { text: text.into(), file: None, first_line: 1, class: None }))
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
