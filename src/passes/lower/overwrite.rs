//! Whether a program can update an argument in place.

use super::{BufferId, LoweredGroup, Operand, Program, Role, Task};

impl Program {
    pub fn reads(&self, input: BufferId) -> bool {
        self.tasks.iter().any(|task| match task {
            Task::Reshape { source, .. } => source.buffer == input,
            Task::Host { inputs, .. } => inputs.iter().any(|view| view.buffer == input),
            Task::Group(group) => group.passes.iter().any(|pass| pass.operands(input).next().is_some()),
        })
    }

    /// Whether `output` may be the very memory of `input`: no element is read after it has been written.
    pub fn can_overwrite(&self, input: BufferId, output: BufferId) -> bool {
        let mut written = false;
        self.tasks.iter().all(|task| match task {
            Task::Reshape { source, buffer } => source.buffer != input && *buffer != output,
            Task::Host { inputs, results, .. } => {
                written |= results.contains(&output);
                !written || inputs.iter().all(|view| view.buffer != input)
            }
            Task::Group(group) => group.can_overwrite(input, output, &mut written),
        })
    }
}

impl LoweredGroup {
    fn can_overwrite(&self, input: BufferId, output: BufferId, written: &mut bool) -> bool {
        let mut writes = self.passes.iter().flat_map(|pass| pass.operands(output).map(move |operand| (pass, operand)));
        let writer = writes.find(|(_, operand)| operand.role.is_output());
        self.passes.iter().all(|pass| {
            // Tiles run in any order, so every pass of the writer's group must stay on the writer's element.
            let is_safe = |read: &Operand| {
                !*written
                    && writer.is_none_or(|(writing, write)| {
                        (read.role, write.role) == (Role::Read, Role::Write)
                            && (&read.index, &pass.shared, &pass.space)
                                == (&write.index, &writing.shared, &writing.space)
                    })
            };
            let safe = pass.operands(input).all(is_safe);
            *written |= writer.is_some_and(|(writing, _)| std::ptr::eq(writing, pass));
            safe
        })
    }
}
