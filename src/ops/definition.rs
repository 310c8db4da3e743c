//! One op's entry in its family's table, and the attributes that it has in the registry.

use std::sync::Arc;

use crate::builder::{Arg, Builder, Call, Expr};
use crate::error::{Result, bail};
use crate::graph::{Accepts, Form, Leeway, OpPatternKind, Reference};
use crate::lane::{self, Features, Inst, LaneBody, Lanes, Ty};
use crate::registry::Operator;
use crate::tensor::DType;

/// The names of an op's parameters, which are NumPy's.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    pub required: &'static [&'static str],
    optional: &'static [&'static str],
    keywords: &'static [&'static str],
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

type RuleOfOne = fn(&Call<'_>) -> Result<Expr>;
type RuleOfMany = fn(&Call<'_>) -> Result<Vec<Expr>>;

#[derive(Clone, Copy)]
enum Results {
    One(RuleOfOne),
    Many(RuleOfMany),
}

/// A built-in op.
#[derive(Clone, Copy)]
pub(crate) struct Definition {
    name: &'static str,
    kind: OpPatternKind,
    description: &'static str,
    aliases: &'static [&'static str],
    signature: Signature,
    rule: Results,
    cost: u32,
    accepts: Accepts,
    body: Option<Elementwise>,
}

impl Definition {
    pub const fn new(
        name: &'static str,
        kind: OpPatternKind,
        required: &'static [&'static str],
        description: &'static str,
        rule: RuleOfOne,
    ) -> Self {
        Definition::with_rule(name, kind, required, description, Results::One(rule))
    }

    /// An op that gives a tuple.
    pub const fn of_many(
        name: &'static str,
        kind: OpPatternKind,
        required: &'static [&'static str],
        description: &'static str,
        rule: RuleOfMany,
    ) -> Self {
        Definition::with_rule(name, kind, required, description, Results::Many(rule))
    }

    const fn with_rule(
        name: &'static str,
        kind: OpPatternKind,
        required: &'static [&'static str],
        description: &'static str,
        rule: Results,
    ) -> Self {
        let signature = Signature { required, optional: &[], keywords: &[] };
        Definition {
            name,
            kind,
            description,
            aliases: &[],
            signature,
            rule,
            cost: 1,
            accepts: |_, _| false,
            body: None,
        }
    }

    /// A ufunc of one operand.
    pub const fn unary(name: &'static str, description: &'static str, rule: RuleOfOne) -> Self {
        Definition::new(name, OpPatternKind::ElementWise, &["x"], description, rule)
            .keywords(&["dtype"])
            .accepts(|inputs, result| inputs == [result])
    }

    /// A ufunc of two operands.
    pub const fn binary(name: &'static str, description: &'static str, rule: RuleOfOne) -> Self {
        Definition::new(name, OpPatternKind::Broadcast, &["x1", "x2"], description, rule)
            .keywords(&["dtype"])
            .accepts(|inputs, result| inputs == [result; 2])
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Definition { aliases, ..self }
    }

    /// The parameters that follow the required ones.
    pub const fn optional(self, optional: &'static [&'static str]) -> Self {
        Definition { signature: Signature { optional, ..self.signature }, ..self }
    }

    /// The parameters that only a keyword can give.
    pub const fn keywords(self, keywords: &'static [&'static str]) -> Self {
        Definition { signature: Signature { keywords, ..self.signature }, ..self }
    }

    /// The dtypes of the body that follows. Without this, a ufunc's operands have the dtype of its result.
    pub const fn accepts(self, accepts: Accepts) -> Self {
        Definition { accepts, ..self }
    }

    /// A body whose lane code and reference agree bit for bit.
    pub const fn exact(self, cost: u32, lanes: LaneBody, reference: Reference) -> Self {
        self.body(cost, lanes, reference, true)
    }

    /// A body whose lane code and reference each keep to a bound in ULP.
    pub const fn rounded(self, cost: u32, lanes: LaneBody, reference: Reference) -> Self {
        self.body(cost, lanes, reference, false)
    }

    const fn body(self, cost: u32, lanes: LaneBody, reference: Reference, exact: bool) -> Self {
        let body = Elementwise { lanes, reference, accepts: self.accepts, exact, leeway: Leeway::Usual };
        Definition { cost, body: Some(body), ..self }
    }

    /// Where the body's accuracy is not the usual one.
    pub const fn leeway(self, leeway: Leeway) -> Self {
        let Some(body) = self.body else { panic!("only an op with a body has leeway") };
        Definition { body: Some(Elementwise { leeway, ..body }), ..self }
    }

    pub(super) fn operator(&'static self) -> Operator {
        let operator = Operator::new(self.name)
            .describe(self.description)
            .set_num_inputs(self.signature.required.len())
            .set_pattern(self.kind)
            .set_attr(Rule::ATTRIBUTE, Rule::BuiltIn(self));
        let operator = self.aliases.iter().fold(operator, |operator, alias| operator.add_alias(*alias));
        match self.body {
            Some(body) => operator.set_attr(Elementwise::ATTRIBUTE, body).set_attr(Operator::COST, self.cost),
            None => operator,
        }
    }
}

type CustomRule = dyn Fn(&Call<'_>) -> Result<Arg> + Send + Sync;

/// How a call of an op becomes nodes.
#[derive(Clone)]
pub(crate) enum Rule {
    BuiltIn(&'static Definition),
    /// It checks its own arguments. Without `needs`, the nodes that it adds tell which kind it needs.
    Custom {
        needs: Option<OpPatternKind>,
        apply: Arc<CustomRule>,
    },
}

impl Rule {
    pub const ATTRIBUTE: &'static str = "Rule";

    pub fn apply(&self, call: &Call<'_>) -> Result<Arg> {
        match self {
            Rule::Custom { apply, .. } => apply(call),
            Rule::BuiltIn(definition) => {
                definition.signature.check(call)?;
                match definition.rule {
                    Results::One(rule) => rule(call).map(Arg::from),
                    Results::Many(rule) => rule(call).map(Arg::from),
                }
            }
        }
    }

    /// The boldest kind that suits the body.
    pub fn needs(&self) -> Option<OpPatternKind> {
        match self {
            Rule::BuiltIn(definition) => Some(definition.kind),
            Rule::Custom { needs, .. } => *needs,
        }
    }

    pub fn signature(&self) -> Option<&'static Signature> {
        if let Rule::BuiltIn(definition) = self { Some(&definition.signature) } else { None }
    }

    /// A user's function is called for each lane, which costs as much as several inline math functions.
    pub fn default_cost(&self) -> u32 {
        if let Rule::BuiltIn(definition) = self { definition.cost } else { 60 }
    }
}

impl Operator {
    /// The `u32` attribute that tells fusion what an elementwise op costs to recompute: 1 for `add`, 12 for `exp`.
    pub const COST: &'static str = "Cost";

    /// Whether this op's own code calls the host for some lanes of some dtype, rather than being wholly inline.
    pub fn may_call_host(&self) -> bool {
        match (self.attr(Rule::ATTRIBUTE), self.attr::<Elementwise>(Elementwise::ATTRIBUTE)) {
            (Some(Rule::Custom { needs, .. }), _) => *needs == Some(OpPatternKind::ElementWise),
            (Some(Rule::BuiltIn(definition)), Some(body)) => {
                DType::ALL.iter().any(|&dtype| calls_host(definition, body, dtype))
            }
            _ => false,
        }
    }
}

/// Applies the op to parameters of `dtype`, and looks for a call in the lane code that this gives.
fn calls_host(definition: &Definition, body: &Elementwise, dtype: DType) -> bool {
    let builder = Builder::new(definition.name);
    let params = Vec::from_iter(definition.signature.required.iter().map(|name| builder.scalar(name, dtype)));
    let Ok(graph) = builder.op(definition.name, &params).and_then(|result| builder.finish(&[result])) else {
        return false;
    };
    graph.nodes.iter().filter(|node| node.form == Form::Map && *graph.op(node).name == *definition.name).any(|node| {
        let lanes = Lanes::new(Features { fma: true, f16: true, scale: true });
        let inputs = Vec::from_iter(node.inputs.iter().map(|&input| graph.nodes[input].dtype));
        let args =
            Vec::from_iter((0..).zip(&inputs).map(|(place, &dtype)| lanes.push(Ty::of(dtype), Inst::Arg(place))));
        (body.lanes)(&args, lane::Signature { inputs: &inputs, output: node.dtype });
        !lanes.finish().callees.is_empty()
    })
}
