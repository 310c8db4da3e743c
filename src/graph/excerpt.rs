//! A graph made of some nodes of another.

use hashbrown::HashMap;

use super::{Form, Graph, Node, NodeId, OpId, OpPatternKind, Param};

pub(crate) struct Excerpt<'g> {
    source: &'g Graph,
    pub graph: Graph,
    /// The new id of each of the source's nodes that is there.
    pub moved: HashMap<NodeId, NodeId>,
}

impl<'g> Excerpt<'g> {
    /// It has the source's named sizes, and leaves it to whoever runs it to set and check them.
    pub fn new(source: &'g Graph) -> Self {
        let graph = Graph {
            name: source.name.clone(),
            source: None,
            params: Vec::new(),
            size_names: source.size_names.clone(),
            size_params: Vec::new(),
            abbreviations: Vec::new(),
            nodes: Vec::new(),
            outputs: Vec::new(),
            updated: Vec::new(),
            dense: Vec::new(),
            row_major: Vec::new(),
            ordered_like: Vec::new(),
            requirements: Vec::new(),
            measured: Vec::new(),
            late_requirements: Vec::new(),
            ops: source.ops.clone(),
            functions: source.functions.clone(),
            variables: source.variables.clone(),
            host_calls: Vec::new(),
            loops: Vec::new(),
            measures: Vec::new(),
            warnings: Vec::new(),
        };
        Excerpt { source, graph, moved: HashMap::new() }
    }

    /// Adds a parameter that stands for a node of the source.
    pub fn param(&mut self, id: NodeId) {
        let Node { dtype, shape, form, .. } = &self.source.nodes[id];
        let name =
            if let Form::Param(param) = form { self.source.params[*param].name.clone() } else { format!("%{id}") };
        let (form, inputs) = (Form::Param(self.graph.params.len()), Default::default());
        self.graph.params.push(Param { name, dtype: *dtype, shape: shape.clone() });
        let kind = OpPatternKind::ElementWise;
        self.add(id, Node { op: OpId::LEAF, kind, form, inputs, dtype: *dtype, shape: shape.clone() });
    }

    /// Adds a node of the source, whose inputs are there.
    pub fn copy(&mut self, id: NodeId) {
        let mut node = self.source.nodes[id].clone();
        node.inputs.iter_mut().for_each(|input| *input = self.moved[input]);
        if let Form::Host(call) = &mut node.form {
            self.graph.host_calls.push(self.source.host_calls[*call].clone());
            *call = self.graph.host_calls.len() - 1;
        }
        self.add(id, node);
    }

    /// Adds a node in place of one of the source's.
    pub fn add(&mut self, id: NodeId, node: Node) {
        self.moved.insert(id, self.graph.nodes.len());
        self.graph.nodes.push(node);
    }

    pub fn finish(self, outputs: impl IntoIterator<Item = NodeId>) -> Graph {
        Graph { outputs: outputs.into_iter().map(|id| self.moved[&id]).collect(), ..self.graph }
    }
}
