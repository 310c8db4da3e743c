//! For a binding to a language whose functions and values a [`Function`](crate::Function) is to use as they are.
//! The Python package is built on it. It is left out of the reference, and may change in any release.
//!
//! The compiler asks an [`Object`] only for what the text uses, and remembers what it asked. Each later call asks the
//! same again, so a kernel is reused exactly while the answers are of the same [`Kind`], dtype and rank.

pub use crate::api::compile::{ProcedureCall, profile};
pub use crate::base::objects::{Conversion, Items, Key, Kind, Object, Returned, Sequence};
pub use crate::base::sketch::{Answer, Container, Effect, Holder, Length, Question, Record, Sketch};
pub use crate::base::source::{Manner, Source};
pub use crate::runtime::{Array, Datum, Host, List, Quick, Real, Table, Tuple};
