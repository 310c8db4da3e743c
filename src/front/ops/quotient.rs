//! Python's `/` of two ints, which rounds once even where a float holds neither.

use super::loops::binary;
use crate::base::error::Result;
use crate::base::tensor::{DType, int_quotient};
use crate::cinn::registry::RuntimeSymbols;
use crate::ir::graph::OpInfo;

const SYMBOL: &str = "cinn_quotient_i64";

/// It is no registered op, since NumPy's `divide` rounds both first.
pub(crate) fn python_quotient() -> OpInfo {
    OpInfo {
        cost: 10,
        lanes: Some(|x, _| {
            let [a, b] = [x[0], x[1]].map(|int| int.cast(DType::I64, DType::F64));
            let is_rounded = a.abs().max(b.abs()).ge((1u64 << 53) as f64);
            (a / b).or_call(is_rounded, SYMBOL, x)
        }),
        reference: Some(|inputs, output| binary(inputs, output, |a, b| quotient(a, b))),
        accepts: Some(|inputs, result| inputs == [DType::I64; 2] && result == DType::F64),
        ..OpInfo::without_body("quotient")
    }
}

extern "C" fn quotient(a: i64, b: i64) -> f64 {
    int_quotient(a.into(), b.into())
}

pub(super) fn register_symbols(symbols: &RuntimeSymbols) -> Result<()> {
    symbols.register_fn(SYMBOL, quotient as extern "C" fn(i64, i64) -> f64)
}
