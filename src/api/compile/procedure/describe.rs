//! Tells an explainer of a procedure's loops, runs and calls of its host, in the order of its text.

use hashbrown::{HashMap, HashSet};

use super::foresight::{Foreseen, by_loops, foresee};
use super::{Compiled, Form};
use crate::api::compile::explain::{Explainer, Operand, Setting, ValueId};
use crate::api::compile::{Backend, Stage};
use crate::backend::Listing;
use crate::base::error::{Result, Span};
use crate::ir::graph::{self, Graph};
use crate::ir::procedure::{Action, Block, BlockId, End, Operation, Place, Procedure, Role, Statement, Step};
use crate::passes::loops::{Obstacle, Sharing, Survey, Surveyed};

struct Describer<'a> {
    compiled: &'a Compiled,
    /// As its machine code has it.
    procedure: &'a Procedure,
    explainer: &'a mut Explainer,
    setting: &'a Setting,
    foreseen: Vec<Option<Foreseen>>,
    /// The array that each view is of.
    roots: HashMap<Place, Place>,
    /// The values that each place may hold, and the block of each run that has written one there.
    producers: HashMap<Place, Vec<(ValueId, Option<BlockId>)>>,
    results: Vec<Vec<ValueId>>,
}

impl Compiled {
    /// Gives the values that each output of `signature` may be.
    pub(in crate::api::compile) fn describe(
        &self,
        signature: &Graph,
        explainer: &mut Explainer,
        setting: &Setting,
    ) -> Result<Vec<Vec<ValueId>>> {
        let (written, mut listing) = (&self.composite.procedure, Listing::default());
        let last_axis = |input: &Operand| input.known?.layout().axes().next_back();
        let has_gaps = setting.inputs.iter().filter_map(last_axis).any(|(size, stride)| size > 1 && stride != 1);
        let form = if has_gaps { Form::Strided } else { Form::Dense };
        match explainer.stage {
            Some(Stage::Graph) => explainer.listing += &written.to_string(),
            Some(stage @ (Stage::Clif | Stage::Asm)) if written.needs_code() => {
                self.machine_code(form, Some(&mut listing))?;
                explainer.listing += if stage == Stage::Clif { &listing.clif } else { &listing.asm };
            }
            _ => {}
        }
        let inputs = Vec::from_iter(setting.inputs.iter().map(|input| input.known));
        let foreseen = if explainer.has_call { foresee(self, &inputs) } else { Vec::new() };
        let given = |input: &Operand| input.producers.iter().map(|&value| (value, None)).collect();
        let producers = written.inputs.iter().copied().zip(setting.inputs.iter().map(given)).collect();
        let (procedure, roots, results) = (self.procedure(form), HashMap::new(), Vec::new());
        let mut describer =
            Describer { compiled: self, procedure, explainer, setting, foreseen, roots, producers, results };
        (0..procedure.routines.len()).try_for_each(|routine| describer.routine(routine))?;
        Ok([vec![Vec::new(); signature.updated.len()], describer.results].concat())
    }
}

impl Describer<'_> {
    /// The places in an op's own procedure are in its text, and not in the user's.
    fn span(&self, span: Option<Span>) -> Option<Span> {
        span.filter(|_| self.compiled.source.is_some())
    }

    fn line(&self, span: Option<Span>) -> Option<usize> {
        self.explainer.line(self.span(span))
    }

    fn open(&mut self, noun: &str, span: Option<Span>, remarks: Vec<String>) {
        // What Python's library does, as in `sorted`, is at the place of its name.
        let text = self.compiled.source.as_deref().zip(span).map(|(sources, span)| span.text(sources));
        let is_name =
            |text: &&str| !matches!(*text, "" | "for") && text.chars().all(|own| own.is_alphanumeric() || own == '_');
        let function = text.filter(|_| noun == "loop").filter(is_name).or(self.setting.op.as_deref());
        let mut title = noun.to_owned();
        title.extend(function.map(|name| format!(" in `{name}`")));
        title.extend(self.line(span).map(|line| format!(" at line {line}")));
        self.explainer.open_section(title, self.span(span).filter(|_| function.is_none()), remarks);
    }

    fn routine(&mut self, routine: usize) -> Result<()> {
        let procedure = self.procedure;
        let survey = Survey::of(procedure, Sharing::Open(&self.compiled.composite.runs), routine);
        let shown = survey.loops.iter().filter(|own| procedure.blocks[own.shape.head].role != Role::Elements);
        let loops = HashMap::<_, _>::from_iter(shown.map(|own| (own.shape.head, own)));
        if routine > 0 {
            self.open("recursive call", procedure.blocks[procedure.routines[routine]].span, Vec::new());
        }
        let mut open = Vec::<&Surveyed<'_>>::new();
        for id in by_loops(&survey.flow, &Vec::from_iter(survey.loops.iter().map(|own| &own.shape))) {
            while open.pop_if(|own| !own.shape.contains(id)).is_some() {
                self.explainer.close_section();
            }
            if let Some(&own) = loops.get(&id) {
                self.open("loop", procedure.blocks[id].span, self.remarks(own));
                open.push(own);
            }
            for statement in &procedure.blocks[id].statements {
                if let Statement::Step(step) = *statement {
                    self.step(&procedure.steps[step], id, routine == 0)?;
                }
            }
            if let End::Jump(to, args) = &procedure.blocks[id].end {
                for (param, arg) in procedure.blocks[*to].params.iter().zip(args) {
                    let passed = arg.map(|arg| self.values(arg, id)).unwrap_or_default();
                    self.producers.entry(*param).or_default().extend(passed.into_iter().map(|value| (value, None)));
                }
            }
        }
        (0..open.len() + usize::from(routine > 0)).for_each(|_| self.explainer.close_section());
        Ok(())
    }

    /// Whether a loop runs in vectors and on threads, or what prevents that.
    fn remarks(&self, own: &Surveyed<'_>) -> Vec<String> {
        let (procedure, options) = (self.procedure, self.compiled.compiler.options());
        if options.backend == Backend::Interp {
            return vec!["runs in the interpreter".into()];
        }
        let head = &procedure.blocks[own.shape.head];
        let single = Obstacle { reason: "the option `threads` is 1", span: None };
        let threads = own.threads.as_ref().err().or((options.threads == Some(1)).then_some(&single));
        let verdict = |(way, obstacle): (&str, Option<&Obstacle>)| {
            let Some(&Obstacle { reason, span }) = obstacle else {
                return format!("runs {way}, if it is long enough and its arrays do not overlap");
            };
            match self.line(span).filter(|&line| Some(line) != self.line(head.span)) {
                Some(line) => format!("does not run {way}: {reason} (line {line})"),
                None => format!("does not run {way}: {reason}"),
            }
        };
        let mut remarks = Vec::from([("in vectors", own.vectors.as_ref().err()), ("on threads", threads)].map(verdict));
        if own.vectors.as_ref().is_ok_and(|vectors| vectors.rows.is_some()) {
            remarks.push("may take several rounds of the loop around it at once".into());
        }
        if head.params.iter().filter_map(Place::variable).any(|param| procedure.unordered.contains(&param)) {
            remarks.push("may take the terms of a float's total in another order, as `prange` allows".into());
        }
        remarks
    }

    fn root(&self, place: Place) -> Place {
        self.roots.get(&place).copied().unwrap_or(place)
    }

    /// The values that `place` may hold in a block.
    fn values(&self, place: Place, block: BlockId) -> Vec<ValueId> {
        let all = self.producers.get(&self.root(place)).into_iter().flatten();
        let mut values =
            Vec::from_iter(all.filter(|own| own.1.is_none_or(|from| self.leads(from, block))).map(|own| own.0));
        values.sort_unstable();
        values.dedup();
        values
    }

    fn leads(&self, from: BlockId, to: BlockId) -> bool {
        let (mut pending, mut seen) = (vec![from], HashSet::new());
        while let Some(block) = pending.pop().filter(|_| !seen.contains(&to)) {
            pending
                .extend(seen.insert(block).then(|| self.procedure.blocks[block].end.targets()).into_iter().flatten());
        }
        seen.contains(&to)
    }

    /// `is_outermost` is false in a function that calls itself.
    fn step(&mut self, step: &Step, block: BlockId, is_outermost: bool) -> Result<()> {
        match &step.action {
            Action::Index { .. } | Action::Rearrange { .. } => {
                self.roots.insert(step.outputs[0], self.root(step.inputs[0]));
            }
            Action::Apply(own) if let Operation::Host { name, .. } = &own.operation => {
                let place = self.line(step.span).map_or(String::new(), |line| format!(" at line {line}"));
                self.explainer.note(format!("calls host {name}(...){place}"));
            }
            Action::Return { .. } if is_outermost => {
                self.results.resize(self.results.len().max(step.inputs.len()), Vec::new());
                for (at, &place) in step.inputs.iter().enumerate() {
                    let values = self.values(place, block).into_iter().filter(|own| !self.results[at].contains(own));
                    let values = Vec::from_iter(values);
                    self.results[at].extend(values);
                }
            }
            &Action::Run { kernel, has_target, ref windows } => {
                let arrays = Vec::from_iter(step.operands(windows).map(|(_, places)| places[0]));
                let (inputs, target) = arrays.split_at(arrays.len() - usize::from(has_target));
                self.run(kernel, (inputs, target.first().copied(), &step.outputs), block)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn run(
        &mut self,
        place: usize,
        (inputs, target, results): (&[Place], Option<Place>, &[Place]),
        block: BlockId,
    ) -> Result<()> {
        let (run, Compiled { compiler, composite, .. }) = (&self.compiled.runs[place], self.compiled);
        let (graph, foreseen) = (&run.graph, self.foreseen.get(place).cloned().flatten().unwrap_or_default());
        let kernel = match run.kernel(compiler) {
            Err(error) if self.explainer.stage.is_none() => {
                self.explainer.note(format!("an array statement fails when it is reached: {}", error.message()));
                return Ok(());
            }
            outcome => outcome?,
        };
        let mut names = vec![None; inputs.len()];
        for node in &graph.nodes {
            if let graph::Form::Param(param) = node.form {
                names[param] = self.explainer.name(&node.origin);
            }
        }
        let input = |(at, (&own, name)): (usize, (&Place, Option<String>))| {
            let given = composite.procedure.inputs.iter().zip(&self.setting.inputs).find(|given| *given.0 == own);
            let name = name.or_else(|| given?.1.name.clone());
            Operand { name, known: foreseen.inputs.get(at).copied().flatten(), producers: self.values(own, block) }
        };
        let output = |at: usize| {
            let name = match target.filter(|_| at == 0) {
                Some(_) => self.explainer.name(&graph.target),
                None => graph.nodes[graph.outputs[at]].origin.name.as_deref().map(String::from),
            };
            Operand { name, known: foreseen.outputs.get(at).copied().flatten(), producers: Vec::new() }
        };
        let computed = Vec::from_iter((0..graph.outputs.len()).filter(|&output| run.computes(output)));
        let op = graph.is_signature().then(|| graph.name.replace("__", ".").trim_start_matches('_').into());
        let setting = Setting {
            inputs: inputs.iter().zip(names).enumerate().map(input).collect(),
            outputs: computed.iter().copied().map(output).collect(),
            op: self.setting.op.clone().or(op),
            run: Some(place),
            is_skipped: self.setting.is_skipped || self.foreseen.get(place).is_some_and(Option::is_none),
        };
        for (output, values) in computed.into_iter().zip(kernel.describe(self.explainer, &setting)?) {
            let (to, values) = match target.filter(|_| output == 0) {
                None => (
                    results[output - usize::from(target.is_some())],
                    values.into_iter().map(|own| (own, None)).collect(),
                ),
                Some(target) => {
                    let written =
                        |value| (self.explainer.add_target(value, setting.outputs[0].name.clone()), Some(block));
                    let values = values.into_iter().map(written).collect();
                    (self.root(target), values)
                }
            };
            self.producers.insert(to, values);
        }
        if self.has_small_form(block) {
            self.explainer.note("while the arrays are small, plain loops do that instead".into());
        }
        Ok(())
    }

    /// Such a run has a block of its own, which only the machine code's procedure has.
    fn has_small_form(&self, block: BlockId) -> bool {
        let own = &self.procedure.blocks[block];
        let (Role::Rare, &[Statement::Step(step)]) = (own.role, &own.statements[..]) else { return false };
        let is_rare = |own: &&Block| own.role == Role::Rare;
        let mut rare = self.compiled.composite.procedure.blocks.iter().filter(is_rare).flat_map(|own| &own.statements);
        !rare.any(|statement| matches!(*statement, Statement::Step(other) if other == step))
    }
}
