//! The instructions of the lane IR, and their printer.

use std::fmt;

use smallvec::SmallVec;

use crate::base::tensor::DType;

/// The type of a lane. A mask is all ones or all zeros, and knows its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ty {
    F32,
    F64,
    I32,
    I64,
    M32,
    M64,
}

impl Ty {
    /// The lane that holds a dtype. Narrow integers are extended by their own signedness, half floats are `f32`s that
    /// the half can represent, and a `bool` is a mask of either width.
    pub fn of(dtype: DType) -> Ty {
        match dtype {
            DType::Bool => Ty::M32,
            DType::F16 | DType::BF16 | DType::F32 => Ty::F32,
            DType::F64 => Ty::F64,
            DType::I64 | DType::U64 => Ty::I64,
            _ => Ty::I32,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Ty::F32 | Ty::F64)
    }

    pub fn is_mask(self) -> bool {
        matches!(self, Ty::M32 | Ty::M64)
    }

    pub fn is_64(self) -> bool {
        matches!(self, Ty::F64 | Ty::I64 | Ty::M64)
    }

    pub fn bits(self) -> u32 {
        if self.is_64() { 64 } else { 32 }
    }

    /// The float of the same width.
    pub fn float(self) -> Ty {
        if self.is_64() { Ty::F64 } else { Ty::F32 }
    }

    /// The integer of the same width.
    pub fn int(self) -> Ty {
        if self.is_64() { Ty::I64 } else { Ty::I32 }
    }

    /// The mask of the same width.
    pub fn mask(self) -> Ty {
        if self.is_64() { Ty::M64 } else { Ty::M32 }
    }
}

/// The closed set of operations that every emitter knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Prim {
    Add,
    Sub,
    /// Floats and `I32`.
    Mul,
    /// The low halves of two `I64`s, unsigned, to their whole product.
    MulHalves,
    /// `a * b >> 16`, for `I32`s from 0 to 65,535.
    MulHigh,
    Div,
    Sqrt,
    /// `a * b + c`, rounded once.
    Fma,
    /// `c - a * b`, rounded once.
    Fnma,
    /// `a * b - c`, rounded once.
    Fms,
    /// `if a < b { a } else { b }`, for floats and signed `I32`.
    Min,
    /// `if a > b { a } else { b }`, for floats and signed `I32`.
    Max,
    /// `I32` only.
    MinUnsigned,
    /// `I32` only.
    MaxUnsigned,
    Floor,
    Ceil,
    Trunc,
    Rint,
    And,
    Or,
    Xor,
    /// `!a & b`.
    AndNot,
    /// By a count in each lane. One that is not below the width, read as unsigned, gives 0.
    Shl,
    /// Logical; counts as for `Shl`.
    Shr,
    ShlBy(u8),
    ShrBy(u8),
    /// `I32` only.
    SarBy(u8),
    Eq,
    /// Floats only; true for a NaN.
    Ne,
    /// Floats and signed integers.
    Lt,
    /// Floats only.
    Le,
    /// `if a { b } else { c }`.
    Select,
    /// The same, where `a` is seldom set. What only `b` needs is computed only for a vector in which it is set somewhere.
    Rarely,
    /// `a * 2^b` for a whole float `b`, rounded once. Only with [`Features::scale`](super::Features).
    Scale,
    /// The same bits as another type of their width.
    Bitcast,
    /// Between the floats; between `I32` and either float (truncating, for values in range); or between the widths of
    /// integers or masks (sign-extending or dropping bits).
    Convert,
    /// An `F32` rounded to the nearest `f16`. Only with [`Features::f16`](super::Features).
    RoundHalf,
}

impl Prim {
    /// Whether it gives a mask.
    pub fn compares(self) -> bool {
        matches!(self, Prim::Eq | Prim::Ne | Prim::Lt | Prim::Le)
    }
}

/// How the elements of an operand lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    I8,
    U8,
    I16,
    U16,
    /// Converted to and from `F32`. Only with [`Features::f16`](super::Features).
    F16,
    Bits32,
    Bits64,
}

impl Format {
    pub fn size(self) -> usize {
        match self {
            Format::I8 | Format::U8 => 1,
            Format::I16 | Format::U16 | Format::F16 => 2,
            Format::Bits32 => 4,
            Format::Bits64 => 8,
        }
    }
}

/// A pure host function that is imported by name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Callee {
    pub name: String,
    pub params: SmallVec<[Ty; 4]>,
    pub result: Ty,
}

/// The place of an instruction in its [`Code`], and so the value that it gives.
pub(crate) type ValueId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Inst {
    /// The same bits in every lane.
    Const(u64),
    /// An argument of a fragment that is spliced into other code.
    Arg(u32),
    Load {
        operand: u32,
        format: Format,
    },
    /// Reads an operand at the place that each lane of `at` names. In a strip that is an index, not yet checked.
    Gather {
        operand: u32,
        at: ValueId,
        format: Format,
    },
    Op(Prim, SmallVec<[ValueId; 4]>),
    /// Calls a host function for each lane.
    Call {
        callee: u32,
        args: SmallVec<[ValueId; 4]>,
    },
    /// The first argument; or, if `guard` is set in some lane of the vector, what a routine gives for them all.
    Patch {
        routine: u32,
        args: SmallVec<[ValueId; 4]>,
        guard: ValueId,
    },
}

impl Inst {
    pub fn uses(&self) -> impl Iterator<Item = ValueId> + '_ {
        let (args, extra): (&[ValueId], _) = match self {
            Inst::Const(_) | Inst::Arg(_) | Inst::Load { .. } => (&[], None),
            Inst::Gather { at, .. } => (&[], Some(*at)),
            Inst::Op(_, args) | Inst::Call { args, .. } => (args, None),
            Inst::Patch { args, guard, .. } => (args, Some(*guard)),
        };
        args.iter().copied().chain(extra)
    }
}

/// Straight-line code: each value is defined before it is used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Code {
    pub values: Vec<(Ty, Inst)>,
    pub callees: Vec<Callee>,
}

/// A function in lane code, of its [`Inst::Arg`]s.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fragment {
    pub code: Code,
    pub result: ValueId,
}

impl Code {
    /// The place of `callee`, which is added if it is new.
    pub fn callee(&mut self, callee: &Callee) -> u32 {
        self.callees.iter().position(|known| known == callee).unwrap_or_else(|| {
            self.callees.push(callee.clone());
            self.callees.len() - 1
        }) as u32
    }

    pub fn ty(&self, value: ValueId) -> Ty {
        self.values[value as usize].0
    }

    pub fn inst(&self, value: ValueId) -> &Inst {
        &self.values[value as usize].1
    }

    /// For each value, whether it is one of `results` or goes into one.
    pub fn needed_by(&self, results: impl IntoIterator<Item = ValueId>) -> Vec<bool> {
        let mut needed = vec![false; self.values.len()];
        results.into_iter().for_each(|value| needed[value as usize] = true);
        for (id, (_, inst)) in self.values.iter().enumerate().rev() {
            if needed[id] {
                inst.uses().for_each(|value| needed[value as usize] = true);
            }
        }
        needed
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, (ty, inst)) in self.values.iter().enumerate() {
            let what = match inst {
                Inst::Const(bits) => match ty {
                    Ty::F32 => format!("{:?}", f32::from_bits(*bits as u32)),
                    Ty::F64 => format!("{:?}", f64::from_bits(*bits)),
                    _ => format!("{bits:#x}"),
                },
                Inst::Arg(index) => format!("arg {index}"),
                Inst::Load { operand, format } => format!("load.{format:?} operand{operand}"),
                Inst::Gather { operand, format, .. } => format!("gather.{format:?} operand{operand}"),
                Inst::Op(prim, _) => format!("{prim:?}"),
                Inst::Call { callee, .. } => format!("call {}", self.callees[*callee as usize].name),
                Inst::Patch { routine, .. } => format!("patch routine{routine}"),
            };
            let uses: String = inst.uses().map(|value| format!(" v{value}")).collect();
            writeln!(f, "  {}", format!("v{id}: {ty:?} = {what}{uses}").to_lowercase())?;
        }
        Ok(())
    }
}
