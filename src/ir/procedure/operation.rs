//! The steps that work on Python's own values: containers, and whatever the host is called for.

use std::sync::Arc;

use crate::base::error::{Error, error};
use crate::base::sketch::{Effect, Sketch};
use crate::base::tensor::DType;

/// An operation, and how a step's places make its arguments and take its result.
///
/// Each scalar, array, container and opaque object of a sketch has the next place. A scalar that may or may not be one
/// of Python's is followed by a `bool`, and a choice starts with an `i64` that says which of its options it is.
pub(crate) struct Application {
    pub operation: Operation,
    pub args: Vec<Sketch>,
    pub result: Sketch,
}

/// Unless it says otherwise, each takes a container first, and means what Python's operator or method does.
#[derive(Clone, Debug)]
pub(crate) enum Operation {
    /// Gives its argument, and so makes an object of items.
    Make,
    /// Takes nothing, and gives the caller's container at this place.
    Argument(usize),
    Len,
    Get,
    Set,
    /// Removes and gives the item at an index or a key.
    Pop,
    /// Removes and gives a dict's last key and value.
    PopItem,
    /// A list's `append`, or a set's `add`.
    Add,
    Insert,
    Contains,
    Clear,
    Copy,
    Slice,
    Extend,
    Repeat,
    /// Takes a list, the list of its keys, and whether to reverse the order.
    Sort,
    /// Moves the item at an index of a heap towards the root, or else towards the leaves, as `heapq` does.
    Rise,
    Sink,
    /// Closes the gaps in a dict or a set, so that its entries can be counted through, and gives its length.
    Begin,
    /// Takes that length too, and gives it unless it has changed.
    Unchanged,
    /// Gives the key and the value at a position.
    Entry,
    /// A comparison of any two values, by the name of its op.
    Compare(&'static str),
    Is,
    /// Those of an array, in bytes.
    Strides,
    /// `np.array` of a list. Without a dtype, it has the one that this function promotes the items' to.
    Stack(Option<DType>, fn(DType, DType) -> DType),
    /// Calls its first argument.
    Host {
        name: Arc<str>,
        keywords: Vec<Arc<str>>,
        effect: Effect,
    },
}

impl Operation {
    pub fn has_effect(&self) -> bool {
        use Operation::*;
        !matches!(self, Make | Argument(_) | Len | Copy | Is | Strides | Host { effect: Effect::None, .. })
    }

    /// Whether it may do something else if it is taken sooner or later.
    pub fn depends_on_time(&self) -> bool {
        self.has_effect() || matches!(self, Operation::Len | Operation::Copy)
    }

    pub fn name(&self) -> String {
        match self {
            Operation::Host { name, .. } => format!("host {name}"),
            Operation::Compare(op) => (*op).into(),
            Operation::Stack(..) => "array".into(),
            Operation::Argument(place) => format!("argument {place}"),
            _ => format!("{self:?}").to_lowercase(),
        }
    }
}

/// Python goes by whether two NaNs are one object, and a number here is no object.
pub(crate) fn nan_has_no_place() -> Error {
    error!(
        Type as NotImplementedError,
        "a NaN cannot be a key, be looked for or be sorted; take it out by `isnan` first"
    )
}
