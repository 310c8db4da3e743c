//! Text that is compiled, and where it came from.

use std::sync::Arc;

/// A piece of text, and the file and line that errors in it are to name. Clones are equal, and nothing else is.
#[derive(Clone, Debug)]
pub struct Source(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    text: Arc<str>,
    file: Option<Box<str>>,
    first_line: usize,
}

impl Source {
    /// Text that starts at the beginning of `first_line` of `file`. Lines count from 1.
    pub fn new(text: &str, file: &str, first_line: u32) -> Self {
        Source(Arc::new(Parts { text: text.into(), file: Some(file.into()), first_line: first_line as usize }))
    }

    pub(crate) fn unnamed(text: &str) -> Self {
        Source(Arc::new(Parts { text: text.into(), file: None, first_line: 1 }))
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
