//! A procedure's signature, and a call of one from a graph.

use std::any::Any;
use std::sync::Arc;

use super::{Builder, Expr};
use crate::base::error::Result;
use crate::base::tensor::DType;
use crate::ir::graph::{Control, Graph, Shape, Size};

impl Builder {
    /// The signature of `body`, which has this builder's parameters, assigns to those that are `updated`, and gives `results`.
    /// A size that has no formula is invalid.
    pub(crate) fn finish_signature(
        &self,
        body: Arc<dyn Any + Send + Sync>,
        updated: Vec<usize>,
        results: Vec<(DType, Shape)>,
    ) -> Result<Graph> {
        let params = self.draft().graph.params.clone();
        let types = updated.iter().map(|&param| (params[param].dtype, params[param].shape.clone())).chain(results);
        let of = self.control(Control::Body, &[])?;
        let outputs =
            Vec::from_iter(types.enumerate().map(|(place, (dtype, shape))| self.result(of, place, dtype, shape)));
        Ok(Graph { updated, body: Some(body), ..self.finish_any(&outputs)? })
    }

    /// The results of the procedure that has this signature. It assigns only to copies of `args`.
    pub(crate) fn call_procedure(&self, callee: Graph, args: &[Expr]) -> Result<Vec<Expr>> {
        let named = |name: usize| match callee.origin_of(name)? {
            (param, _) if args[param].rank() == 0 => self.formula(&args[param]),
            (param, axis) => Some(args[param].sizes().remove(axis)),
        };
        let place = self.draft().graph.callees.len();
        let (call, mut measured, mut results) =
            (self.control(Control::Call(place), args)?, callee.outputs.len(), Vec::new());
        for (output, node) in callee.outputs.iter().map(|&id| &callee.nodes[id]).enumerate() {
            let mut shape = Shape::new();
            for size in &node.shape {
                measured += 1;
                shape.push(match size.substituted(&mut |name| named(name)) {
                    Some(formula) => formula.positive_part(),
                    None => {
                        let id = self.node_of(&self.result(call, measured - 1, DType::I64, Shape::new()))?;
                        Size::named(self.draft().measure(id, format!("{}.shape[{}]", callee.name, shape.len())))
                    }
                });
            }
            results.push(self.result(call, output, node.dtype, shape));
        }
        let results = results.split_off(callee.updated.len());
        self.draft().graph.callees.push(Arc::new(callee));
        Ok(results)
    }
}
