//! Which of NumPy's functions give a view of their argument.

use super::arrays::ArrayId;
use super::machine::Machine;
use super::value::Value;
use crate::base::error::Result;
use crate::front::builder::{Arg, Expr};
use crate::ir::procedure;

#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    None,
    /// It is the argument itself.
    Same,
    /// Or else a copy, if the strides allow no view.
    View,
    ReadOnly,
}

/// How an array is made of another.
pub(super) struct View<'v> {
    pub parent: ArrayId,
    pub op: &'v str,
    pub args: &'v [Arg],
    pub keywords: &'v [(&'v str, Arg)],
    /// Which of the op's results it is, if there are several.
    pub item: Option<usize>,
}

/// The functions that give a new array in row-major order, whatever their arguments.
const ROW_MAJOR: [&str; 9] = ["zeros", "ones", "empty", "ndarray", "full", "eye", "identity", "outer", "tile"];

fn sharing(op: &str, source: &Expr, args: &[Arg], keywords: &[(&str, Arg)], result: &Expr) -> Sharing {
    let keeps_dtype = source.element() == result.element();
    let is_false = |value: &Arg| matches!(value, Arg::None) || value.as_expr().and_then(Expr::as_constant) == Some(0.0);
    let may_not_copy = keywords.iter().any(|(name, value)| *name == "copy" && is_false(value));
    match op {
        "getitem" if args.first().is_some_and(Arg::picks_view) => Sharing::View,
        "transpose" | "permute_dims" | "matrix_transpose" | "swapaxes" | "moveaxis" | "squeeze" | "expand_dims"
        | "flip" | "fliplr" | "flipud" | "rot90" | "split" | "array_split" | "hsplit" | "vsplit" | "atleast_1d"
        | "atleast_2d" | "atleast_3d"
            if !op.starts_with("atleast") || args.is_empty() =>
        {
            Sharing::View
        }
        "broadcast_to" | "sliding_window_view" | "diagonal" => Sharing::ReadOnly,
        "diag" if source.rank() == 2 => Sharing::ReadOnly,
        "asarray" if keywords.iter().any(|(name, value)| *name == "copy" && !is_false(value)) => Sharing::None,
        "diff" if args.len() == 1 && args[0].as_expr().and_then(Expr::as_index) == Some(0) => Sharing::Same,
        "asarray" | "asanyarray" | "real" if keeps_dtype => Sharing::Same,
        "astype" | "array" if keeps_dtype && may_not_copy => Sharing::Same,
        "ascontiguousarray" if keeps_dtype => Sharing::View,
        "reshape" | "ravel" | "view" | "real" | "imag" | "einsum" => Sharing::View,
        _ => Sharing::None,
    }
}

/// Whether NumPy gives an array where a result has rank 0, and no scalar.
fn keeps_rank_0(op: &str, is_of_array: bool, args: &[Arg]) -> bool {
    match op {
        "getitem" => args[1].items().iter().any(|item| matches!(item, Arg::Ellipsis)),
        "reshape" | "squeeze" | "transpose" | "astype" | "copy" | "view" | "real" | "imag" => is_of_array,
        "where" => true,
        _ => {
            op.ends_with("_like")
                || matches!(op, "zeros" | "ones" | "empty" | "ndarray" | "full" | "array" | "asarray" | "asanyarray")
        }
    }
}

impl<'p> Machine<'p> {
    /// What `op` has given for `args`, of which the array `source` may have been the one that it rearranges.
    pub fn result_of(
        &mut self,
        op: &'p str,
        source: Option<ArrayId>,
        (args, keywords): (&[Arg], &[(&'p str, Arg)]),
        result: Arg,
    ) -> Result<Value<'p>> {
        let first = args
            .get(usize::from(op == "einsum"))
            .and_then(Arg::as_expr)
            .filter(|first| first.rank() > 0 || self.is_native());
        let is_new = ROW_MAJOR.contains(&op) || (op == "einsum" && args.len() > 2);
        let is_python = !self.reads_plainly();
        let mut one = |item: Option<usize>, result: &Arg| {
            let Some(value) = result.as_expr() else { return Ok(self.adopt(result.clone())) };
            let is_boxed = is_python && value.rank() == 0 && keeps_rank_0(op, source.is_some(), args);
            if is_boxed && !self.is_native() {
                return Err(self.outgrow());
            } else if value.rank() == 0 && !is_boxed {
                return Ok(value.clone().into());
            }
            let value = &self.builder.strong(value)?;
            let (Some(parent), Some(first), false) = (source, first, is_new) else {
                let is_row_major = ROW_MAJOR.contains(&op);
                return Ok(if is_row_major {
                    self.row_major_array(value.clone())
                } else {
                    Value::Array(self.new_array(value.clone()))
                });
            };
            if op.ends_with("_like") {
                self.builder.order_like(value, first);
            }
            Ok(Value::Array(match sharing(op, first, &args[1..], keywords, value) {
                Sharing::None => self.new_array(value.clone()),
                Sharing::Same => parent,
                _ if !self.is_native() => self.arrays.new_view(value.clone(), parent),
                sharing => {
                    let sharing = match op {
                        _ if sharing == Sharing::ReadOnly => procedure::Sharing::ReadOnly,
                        "ravel" | "ascontiguousarray" => procedure::Sharing::Dense,
                        _ => procedure::Sharing::Possible,
                    };
                    self.rearranged(value.clone(), &View { parent, op, args, keywords, item }, sharing)?
                }
            }))
        };
        match &result {
            Arg::Tuple(items) => {
                items.iter().enumerate().map(|(at, item)| one(Some(at), item)).collect::<Result<_>>().map(Value::Tuple)
            }
            _ => one(None, &result),
        }
    }
}
