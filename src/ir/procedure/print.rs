//! A procedure as text.

use std::fmt;

use super::{Action, Computation, Element, End, Place, Procedure, Statement, Step};

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Scalar(variable) => write!(f, "v{variable}"),
            Place::Array(slot) => write!(f, "a{slot}"),
            Place::Object(object) => write!(f, "o{object}"),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a{}[{}]", self.slot, list(self.indices.iter().map(|&index| Place::Scalar(index))))
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs = list(&self.inputs);
        match &self.action {
            Action::Inputs(places) => write!(f, "input {}", list(places)),
            Action::Enter => write!(f, "arguments"),
            Action::Call { routine, .. } => write!(f, "routine {routine}({inputs})"),
            Action::Return { .. } => write!(f, "return {inputs}"),
            Action::Run { kernel, has_target, windows } => {
                let mut operands = Vec::from_iter(self.operands(windows).map(|(picks, places)| {
                    if picks.is_some() { format!("view({})", list(places)) } else { list(places) }
                }));
                let target = has_target
                    .then(|| operands.pop())
                    .flatten()
                    .map_or(String::new(), |target| format!(" into {target}"));
                write!(f, "run {kernel}({}){target}", list(operands))
            }
            Action::Index { .. } | Action::Rearrange { .. } => write!(f, "view({inputs})"),
            Action::Pack => write!(f, "[{inputs}]"),
            Action::Zeros => write!(f, "zeros({inputs})"),
            Action::Scatter => write!(f, "scatter({inputs})"),
            Action::Apply(own) => write!(f, "{}({inputs})", own.operation.name()),
            Action::Fail(_) => write!(f, "raise({inputs})"),
            Action::BadElement => write!(f, "raise IndexError"),
        }
    }
}

impl Procedure {
    fn typed(&self, place: &Place) -> String {
        match *place {
            Place::Scalar(variable) => format!("{place}: {}", self.variables[variable]),
            Place::Object(_) => place.to_string(),
            Place::Array(slot) => format!("{place}: {}[{}]", self.slots[slot].0, list(vec![":"; self.slots[slot].1])),
        }
    }

    fn show(&self, statement: &Statement) -> String {
        let (reads, gives) = self.effects(statement);
        let what = match statement {
            Statement::Assign(_, Computation::Const(value)) => value.to_string(),
            Statement::Assign(_, Computation::Map(op, _)) => format!("{}({})", op.name, list(reads)),
            Statement::Assign(_, Computation::Exact(op, ..)) => format!("exact {op:?}({})", list(reads)).to_lowercase(),
            Statement::Assign(_, Computation::Size(slot, axis)) => format!("a{slot}.shape[{axis}]"),
            Statement::Assign(_, Computation::Spares(_)) => format!("spares({})", list(reads)),
            Statement::Assign(_, Computation::Complex(_)) => format!("complex({})", list(reads)),
            Statement::Assign(_, Computation::Part(z, part)) => format!("v{z}.{}", ["real", "imag"][*part % 2]),
            Statement::Load(_, element) => element.to_string(),
            Statement::Store(element, value) => format!("{element} = v{value}"),
            Statement::FailIf(condition, step) => format!("if v{condition}: {}", self.steps[*step]),
            Statement::Step(step) => self.steps[*step].to_string(),
        };
        if gives.is_empty() { what } else { format!("{} = {what}", list(gives.iter().map(|to| self.typed(to)))) }
    }
}

impl fmt::Display for Procedure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for routine in 0..self.routines.len() {
            writeln!(f, "routine {routine}")?;
            for id in self.blocks_of(routine) {
                let block = &self.blocks[id];
                writeln!(f, "  block {id}({}):", list(block.params.iter().map(|param| self.typed(param))))?;
                block.statements.iter().try_for_each(|statement| writeln!(f, "    {}", self.show(statement)))?;
                match &block.end {
                    End::Stop => {}
                    End::Jump(to, args) => {
                        let args = args.iter().map(|arg| arg.map_or("_".into(), |arg| arg.to_string()));
                        writeln!(f, "    go to {to}({})", list(args))?;
                    }
                    End::Branch(condition, yes, no) => writeln!(f, "    go to {yes} if v{condition} else {no}")?,
                }
            }
        }
        Ok(())
    }
}
