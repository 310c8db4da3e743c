//! One op's entry in its family's table, and the attributes that it has in the registry.

use crate::base::tensor::DType;
use crate::cinn::registry::Operator;
use crate::front::builder::{Builder, Elementwise, Results, Rule, RuleOfMany, RuleOfOne, Signature};
use crate::ir::graph::{Accepts, Form, Leeway, OpInfo, OpPatternKind, Reference};
use crate::ir::lane::{self, Features, Inst, LaneBody, Lanes, Ty};

/// A built-in op.
#[derive(Clone, Copy)]
pub(crate) struct Definition {
    name: &'static str,
    kind: OpPatternKind,
    description: &'static str,
    aliases: &'static [&'static str],
    signature: Signature,
    inputs: usize,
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
            inputs: required.len(),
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

    /// The number of inputs that the registry reports, where that is not the number of required parameters.
    pub const fn inputs(self, inputs: usize) -> Self {
        Definition { inputs, ..self }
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

    /// Its elementwise body, if it has one.
    pub(super) fn primitive(&self) -> Option<OpInfo> {
        let Elementwise { lanes, reference, accepts, exact, .. } = self.body?;
        let (lanes, reference, accepts) = (Some(lanes), Some(reference), Some(accepts));
        Some(OpInfo { lanes, reference, accepts, exact, cost: self.cost, ..OpInfo::without_body(self.name) })
    }

    pub(super) fn operator(&'static self) -> Operator {
        let operator = Operator::built_in(self.name.into())
            .describe(self.description)
            .set_num_inputs(self.inputs)
            .set_pattern(self.kind)
            .set_attr(
                Rule::ATTRIBUTE,
                Rule::BuiltIn { needs: self.kind, signature: &self.signature, results: self.rule },
            );
        let operator = self.aliases.iter().fold(operator, |operator, alias| operator.add_alias(*alias));
        match self.body {
            Some(body) => operator.set_attr(Elementwise::ATTRIBUTE, body).set_attr(Operator::COST, self.cost),
            None => operator,
        }
    }
}

impl Operator {
    /// Whether this op's own code calls the host for some lanes of some dtype on some CPU, rather than being wholly
    /// inline.
    #[doc(hidden)]
    pub fn may_call_host(&self) -> bool {
        match (self.attr(Rule::ATTRIBUTE), self.attr::<Elementwise>(Elementwise::ATTRIBUTE)) {
            (Some(Rule::Custom { needs, .. }), _) => *needs == Some(OpPatternKind::ElementWise),
            (Some(Rule::BuiltIn { signature, .. }), Some(body)) => {
                DType::ALL.iter().any(|&dtype| calls_host(self.name(), signature, body, dtype))
            }
            _ => false,
        }
    }
}

/// Applies the op to parameters of `dtype`, and looks for a call in the lane code that this gives.
fn calls_host(op: &str, signature: &Signature, body: &Elementwise, dtype: DType) -> bool {
    let builder = Builder::new(op);
    let params = Vec::from_iter(signature.required.iter().map(|name| builder.scalar(name, dtype)));
    let Ok(graph) = builder.op(op, &params).and_then(|result| builder.finish(&[result])) else {
        return false;
    };
    graph.nodes.iter().filter(|node| node.form == Form::Map && *graph.op(node).name == *op).any(|node| {
        // The CPU with the fewest features makes the most calls.
        let lanes = Lanes::new(Features::default());
        let inputs = Vec::from_iter(node.inputs.iter().map(|&input| graph.nodes[input].dtype));
        let args =
            Vec::from_iter((0..).zip(&inputs).map(|(place, &dtype)| lanes.push(Ty::of(dtype), Inst::Arg(place))));
        (body.lanes)(&args, lane::Signature { inputs: &inputs, output: node.dtype });
        !lanes.finish().callees.is_empty()
    })
}
