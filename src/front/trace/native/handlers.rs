//! `raise` and `try`. A handler gets what is raised on a way that is known while compiling. For any other error that it
//! names, the runtime says that it cannot.

use std::ops::Range;
use std::sync::Arc;

use super::control::Keyword;
use crate::base::error::{Error, ErrorKind, Exception, Result, error};
use crate::front::parse::program::Handler;
use crate::front::trace::machine::{EnvId, Machine};
use crate::front::trace::value::Value;

/// A `try` whose body is running.
pub(super) struct Guard {
    handlers: Arc<[Handler]>,
    env: Option<EnvId>,
    /// What has been raised for it, if the language has its class.
    errors: Vec<Option<Error>>,
}

impl<'p> Machine<'p> {
    pub(super) fn attempt(&mut self, len: usize, handlers: &Arc<[Handler]>, otherwise: usize) -> Result<()> {
        self.end_run()?;
        let (first, height, guard) = (self.native.exits.len(), self.height(), self.native.guards.len());
        let (first_step, mut start) = (self.native.writer.procedure.steps.len(), self.at + len);
        self.native.guards.push(Guard { handlers: handlers.clone(), env: self.env, errors: Vec::new() });
        let outcome = self.walk(self.at..start).and_then(|()| self.end_run());
        let errors = self.native.guards.drain(guard..).next().map(|own| own.errors).unwrap_or_default();
        outcome?;
        self.lower_to(height);
        let procedure = &mut self.native.writer.procedure;
        procedure.guarded.push((
            first_step..procedure.steps.len(),
            handlers.iter().flat_map(|handler| handler.classes.clone()).collect(),
        ));
        let follow =
            |this: &mut Self, block: Range<usize>| this.follow(|this| this.walk(block).map(|()| Value::none()));
        let last = start + handlers.iter().map(|handler| handler.len).sum::<usize>();
        let mut ways = Vec::from_iter(follow(self, last..last + otherwise)?);
        for (place, handler) in handlers.iter().enumerate() {
            let caught = self.exits(first, Keyword::Raise { guard, handler: place });
            self.join(caught)?;
            let class = |error: &Option<Error>| error.as_ref().map(Error::exception);
            let caught = errors
                .first()
                .filter(|first| errors.iter().all(|other| class(other) == class(first)))
                .cloned()
                .flatten();
            let outer = std::mem::replace(&mut self.native.caught, caught);
            let way = follow(self, start..start + handler.len);
            self.native.caught = outer;
            ways.extend(way?);
            start += handler.len;
        }
        self.join(ways)?;
        self.at = last + otherwise;
        Ok(())
    }

    pub fn is_guarded(&self) -> bool {
        !self.native.guards.is_empty()
    }

    /// Leaves the way for the handler that takes an exception, and says whether there is one.
    fn throw(&mut self, error: Option<&Error>, is_a: impl Fn(&str) -> bool) -> bool {
        let handler =
            |own: &Guard| own.handlers.iter().position(|handler| handler.classes.iter().any(|class| is_a(class)));
        let found =
            self.native.guards.iter().enumerate().rev().find_map(|(place, own)| Some((place, handler(own)?, own.env)));
        let Some((guard, handler, env)) = found else { return false };
        self.native.guards[guard].errors.push(error.cloned());
        self.update_consumers();
        let own = std::mem::replace(&mut self.env, env);
        self.exit(Keyword::Raise { guard, handler }, Value::none());
        self.env = own;
        true
    }

    pub(super) fn catch(&mut self, error: &Error) -> bool {
        error.is_certain() && self.throw(Some(error), |class| error.exception().is_a(class))
    }

    pub(super) fn raise_again(&mut self) -> Result<()> {
        let unknown =
            || error!(Type as NotImplementedError, "only the call can tell what this raises again; name its class");
        let error = self.native.caught.clone().ok_or_else(unknown)?;
        self.end_run().map(|()| self.fail(error))
    }

    /// `other` is the path of a class that is none of the language's.
    pub(super) fn raise(
        &mut self,
        exception: Exception,
        other: Option<&'p str>,
        (text, has_fields): (&'p str, bool),
    ) -> Result<()> {
        self.end_run()?;
        let message = self.message(text, has_fields);
        let is_named = |class: &str| {
            matches!(class, "Exception" | "BaseException")
                || other.is_some_and(|path| path.rsplit('.').next() == Some(class))
        };
        // What a class of the user's derives from is not known here.
        if other.is_some()
            && matches!(&self.native.guards[..], [only] if only.handlers.len() == 1)
            && self.throw(None, is_named)
        {
            return Ok(());
        }
        let error = Error::new(ErrorKind::Argument, self.full_message(other, text, has_fields)).raising(exception);
        if other.is_none() && self.catch(&error.clone().certain()) {
            return Ok(());
        } else if self.has_host() {
            self.raise_in_host(exception, other, text, message)?;
        }
        self.fail(error);
        Ok(())
    }

    /// Only the host can raise a class of the user's, or with a message that it has made at run time.
    fn raise_in_host(
        &mut self,
        exception: Exception,
        other: Option<&'p str>,
        text: &'p str,
        message: String,
    ) -> Result<()> {
        let late = text
            .strip_prefix('{')
            .and_then(|text| self.local(text.strip_suffix('}')?))
            .filter(|value| matches!(value, Value::Opaque(..)))
            .cloned();
        let class = match other {
            Some(path) => {
                let mut names = path.split('.');
                let first = self.load(names.next().unwrap_or(path), false);
                first.and_then(|first| names.try_fold(first, |owner, name| self.attribute(owner, name, false))).ok()
            }
            None => late.as_ref().map(|_| Value::Data(format!("{exception:?}").as_str().into())),
        };
        match class {
            Some(class @ (Value::Object(..) | Value::Hosted(_) | Value::Data(_))) => self
                .call_step("_raise", &[class, late.unwrap_or_else(|| Value::Data(message.as_str().into()))])
                .map(drop),
            _ => Ok(()),
        }
    }
}
