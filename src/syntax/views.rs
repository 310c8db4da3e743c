//! Which of NumPy's functions give a view of their argument.

use super::arrays::{ArrayId, View};
use super::machine::Machine;
use super::value::Value;
use crate::builder::{Arg, Expr};
use crate::error::Result;
use crate::procedure;

#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    None,
    /// It is the argument itself.
    Same,
    View,
    ReadOnly,
    /// It is a view of an argument in row-major order, and of another if the strides allow.
    Reshape,
    /// No view describes it, or it depends on the strides.
    Perhaps,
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
        "reshape" => Sharing::Reshape,
        // Unlike `reshape`, it copies whatever has gaps.
        "ravel" if source.rank() > 1 => Sharing::Reshape,
        "asarray" if keywords.iter().any(|(name, value)| *name == "copy" && !is_false(value)) => Sharing::None,
        "diff" if args.len() == 1 && args[0].as_expr().and_then(Expr::as_index) == Some(0) => Sharing::Same,
        "asarray" | "asanyarray" | "real" if keeps_dtype => Sharing::Same,
        "astype" | "array" if keeps_dtype && may_not_copy => Sharing::Same,
        "ascontiguousarray" if keeps_dtype => Sharing::Perhaps,
        "ravel" | "view" | "real" | "imag" | "einsum" => Sharing::Perhaps,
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

/// Whether a key is like `i`, or `i, a:b`, and so picks a part without gaps.
fn picks_block(key: &Arg) -> bool {
    let mut rest = key.items().iter().skip_while(|item| matches!(item, Arg::Expr(_)));
    let is_whole = |item: &Arg| matches!(item, Arg::Slice(parts) if parts.iter().all(|part| matches!(part, Arg::None)));
    rest.next().is_none_or(|item| matches!(item, Arg::Slice(parts) if matches!(parts[2], Arg::None)))
        && rest.all(is_whole)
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
            if is_boxed {
                self.outgrow()?;
            } else if value.rank() == 0 {
                return Ok(value.clone().into());
            }
            let value = &self.builder.strong(value)?;
            let (Some(parent), Some(first), false) = (source, first, is_new) else {
                let is_row_major = ROW_MAJOR.contains(&op);
                return Ok(if is_row_major {
                    self.row_major_array(value.clone())
                } else {
                    Value::Array(self.new_array(value.clone(), Default::default()))
                });
            };
            if op.ends_with("_like") {
                self.builder.order_like(value, first);
            }
            let sharing = sharing(op, first, &args[1..], keywords, value);
            let merges = sharing == Sharing::Reshape && (op == "ravel" || self.builder.merges_axes(first, value));
            let view = || {
                let mut others = args.to_vec();
                others.remove(usize::from(op == "einsum"));
                View { parent, op, args: others, keywords: keywords.to_vec(), item, merges }
            };
            let keeps_order = sharing == Sharing::Reshape || (op == "getitem" && picks_block(&args[1]));
            Ok(Value::Array(match sharing {
                Sharing::None => self.new_array(value.clone(), Default::default()),
                Sharing::Same => parent,
                Sharing::ReadOnly if self.is_native() => {
                    self.rearranged(value.clone(), &view(), procedure::Sharing::ReadOnly)?
                }
                _ if self.is_native() => {
                    let is_dense = matches!(op, "ravel" | "ascontiguousarray");
                    self.rearranged(
                        value.clone(),
                        &view(),
                        if is_dense { procedure::Sharing::Dense } else { procedure::Sharing::Possible },
                    )?
                }
                _ if sharing == Sharing::Perhaps || (merges && !self.arrays.is_row_major(parent)) => {
                    self.new_array(value.clone(), self.arrays.families_of(parent).clone())
                }
                _ => self.new_view(value.clone(), view(), sharing == Sharing::ReadOnly, keeps_order),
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
