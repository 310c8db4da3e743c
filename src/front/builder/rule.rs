//! What the builder reads from an op's entry in the registry: its rule, its signature and its elementwise body.

use std::sync::Arc;

use super::{Arg, Call, Expr};
use crate::base::error::{Result, bail};
use crate::cinn::registry::Operator;
use crate::ir::graph::{Accepts, Leeway, OpPatternKind, Reference};
use crate::ir::lane::LaneBody;

/// The names of an op's parameters, which are NumPy's.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    pub required: &'static [&'static str],
    pub optional: &'static [&'static str],
    pub keywords: &'static [&'static str],
}

impl Signature {
    /// The place of a parameter that may be given by position.
    pub fn position(&self, param: &str) -> Option<usize> {
        self.required.iter().chain(self.optional).position(|name| *name == param)
    }

    /// As in `a[, axis], *, keepdims`.
    #[cfg(test)]
    pub fn show(&self) -> String {
        let mut text = self.required.join(", ");
        if !self.optional.is_empty() {
            text += &format!("[{}{}]", if text.is_empty() { "" } else { ", " }, self.optional.join(", "));
        }
        if !self.keywords.is_empty() {
            text += &format!(", *, {}", self.keywords.join(", "));
        }
        text
    }

    fn check(&self, call: &Call<'_>) -> Result<()> {
        let (name, given) = (call.name(), call.args.len());
        let all = || [self.required, self.optional, self.keywords].concat();
        if given > self.required.len() + self.optional.len() {
            let positional = [self.required, self.optional].concat().join(", ");
            bail!(Type, "`{name}` got {given} arguments, but by position it takes only ({positional})");
        }
        for (index, (keyword, _)) in call.keywords.iter().enumerate() {
            if self.position(keyword).is_none() && !self.keywords.contains(keyword) {
                bail!(Type, "`{name}` has no argument `{keyword}`; it takes ({})", all().join(", "));
            }
            let by_position = self.position(keyword).is_some_and(|place| place < given);
            if by_position || call.keywords[..index].iter().any(|earlier| earlier.0 == *keyword) {
                bail!(Type, "`{name}` got its argument `{keyword}` twice");
            }
        }
        if self.required.iter().skip(given).any(|param| call.given(param).is_none()) {
            bail!(Type, "`{name}` needs the arguments ({}), but got {given}", self.required.join(", "));
        }
        Ok(())
    }
}

/// The body of an op whose rule adds a [`Form::Map`] node.
#[derive(Clone, Copy)]
pub(crate) struct Elementwise {
    pub lanes: LaneBody,
    pub reference: Reference,
    pub accepts: Accepts,
    /// Whether `lanes` and `reference` agree bit for bit.
    pub exact: bool,
    pub leeway: Leeway,
}

impl Elementwise {
    pub const ATTRIBUTE: &'static str = "Elementwise";
}

pub(crate) type RuleOfOne = fn(&Call<'_>) -> Result<Expr>;
pub(crate) type RuleOfMany = fn(&Call<'_>) -> Result<Vec<Expr>>;

#[derive(Clone, Copy)]
pub(crate) enum Results {
    One(RuleOfOne),
    Many(RuleOfMany),
}

type CustomRule = dyn Fn(&Call<'_>) -> Result<Arg> + Send + Sync;

/// How a call of an op becomes nodes.
#[derive(Clone)]
pub(crate) enum Rule {
    BuiltIn {
        needs: OpPatternKind,
        signature: &'static Signature,
        results: Results,
    },
    /// It checks its own arguments. Without `needs`, the nodes that it adds tell which kind it needs.
    Custom {
        needs: Option<OpPatternKind>,
        apply: Arc<CustomRule>,
    },
    /// A def of the library, whose parameters are `signature`.
    Text {
        needs: OpPatternKind,
        #[cfg_attr(not(test), expect(dead_code, reason = "only the manual shows it"))]
        signature: &'static str,
        apply: Arc<CustomRule>,
    },
}

impl Rule {
    pub const ATTRIBUTE: &'static str = "Rule";

    pub fn apply(&self, call: &Call<'_>) -> Result<Arg> {
        match self {
            Rule::Custom { apply, .. } | Rule::Text { apply, .. } => apply(call),
            Rule::BuiltIn { signature, results, .. } => {
                signature.check(call)?;
                match results {
                    Results::One(rule) => rule(call).map(Arg::from),
                    Results::Many(rule) => rule(call).map(Arg::from),
                }
            }
        }
    }

    /// The boldest kind that suits the body.
    pub fn needs(&self) -> Option<OpPatternKind> {
        match self {
            Rule::BuiltIn { needs, .. } | Rule::Text { needs, .. } => Some(*needs),
            Rule::Custom { needs, .. } => *needs,
        }
    }

    pub fn is_built_in(&self) -> bool {
        !matches!(self, Rule::Custom { .. })
    }

    pub fn signature(&self) -> Option<&'static Signature> {
        if let Rule::BuiltIn { signature, .. } = self { Some(signature) } else { None }
    }

    /// A user's function is called for each lane, which costs as much as several inline math functions.
    pub fn default_cost(&self) -> u32 {
        if let Rule::BuiltIn { .. } = self { 1 } else { 60 }
    }
}

impl Operator {
    /// The `u32` attribute that tells fusion what an elementwise op costs to recompute: 1 for `add`, 12 for `exp`.
    pub const COST: &'static str = "Cost";
}
