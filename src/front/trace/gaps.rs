//! Finds what else a host's function uses that is left out, so that one attempt tells of all of it.

use super::machine::Machine;
use super::value::Value;
use crate::base::error::{Error, Exception, Span, excerpt};
use crate::base::source::Source;
use crate::front::parse::program::Action;

const MOST_LISTED: usize = 12;

/// What is left out, and where.
pub(super) type Gap = (String, Span);

impl Machine<'_> {
    /// Those in the defs that have been read, which can be told without their arguments.
    pub fn gaps(&mut self) -> Vec<Gap> {
        let (mut gaps, defs) =
            (Vec::new(), self.outside.as_ref().map(|outside| outside.defs.clone()).unwrap_or_default());
        self.env = None;
        for (program, scope) in defs {
            (self.program, self.scope) = (program, Some(scope));
            // What a name and the attributes after it have come to.
            let mut path: Option<Value<'_>> = None;
            for instruction in program.routines.iter().flatten() {
                let found = match (&instruction.action, path.take()) {
                    (Action::Lacking(message), _) => {
                        gaps.push((message.to_string(), instruction.span));
                        continue;
                    }
                    (Action::Load { name, called }, _) => self.load(name, *called),
                    (Action::Attribute { name, called }, Some(owner @ (Value::Module(_) | Value::Hosted(_)))) => {
                        self.attribute(owner, name, *called)
                    }
                    _ => continue,
                };
                match found {
                    Err(error) if error.exception() == Exception::NotImplementedError => {
                        gaps.push((error.message().into(), instruction.span))
                    }
                    found => path = found.ok(),
                }
            }
        }
        gaps
    }
}

pub(super) fn with_gaps(error: Error, mut gaps: Vec<Gap>, sources: &[Source]) -> Error {
    gaps.retain(|gap| gap.0 != error.message());
    gaps.sort_by_key(|gap| gap.1.start);
    gaps.dedup_by(|gap, earlier| gap.0 == earlier.0);
    let listed = Vec::from_iter(gaps.iter().take(MOST_LISTED).map(|(message, span)| excerpt(message, sources, *span)));
    if listed.is_empty() {
        error
    } else {
        error.followed_by(&format!("\nThese are left out too, if a call comes to them:\n{}", listed.join("\n")))
    }
}
