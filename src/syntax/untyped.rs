//! A def or an expression that takes its types from one call.

use std::rc::Rc;

use super::hints::with_hints;
use super::machine::Machine;
use super::native::{Composite, Mode};
use super::outside::{Chain, Outside};
use super::parser::Parser;
use super::program::{Program, Signature, Type};
use super::read::{ReadId, Reader, SCOPE};
use super::value::{Closure, Value};
use super::{MAX_NESTING, too_deep};
use crate::builder::{Arg, Builder, Dim, Expr, Registries};
use crate::error::{Error, Mistake, Result, Span, bail, shorten};
use crate::graph::Graph;
use crate::host::{Items, Returned, Sequence};
use crate::source::Source;
use crate::threads::with_room;

/// What a text holds, and where the names that it does not bind come from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Entry {
    /// A whole file, whose last def is called. The names are the language's.
    File,
    /// One def or lambda. The names are the scope's.
    Def,
    /// One expression. The names are the scope's, and the language's where that lacks them.
    Expression,
}

/// What can be told without a call.
pub(crate) struct Outline {
    pub params: Vec<String>,
    /// Whether annotations give every parameter a type.
    pub is_typed: bool,
}

pub(crate) fn outline(source: &Source, entry: Entry) -> Result<Outline> {
    let read = || {
        let mut parser = Parser::new(source.text())?;
        let is_typed = match entry {
            Entry::File => parser.file().and_then(|()| parser.partial_signature())?.is_complete(),
            Entry::Def => parser.lone_def().map(|()| false)?,
            Entry::Expression => parser.bare_expression().map(|_| false)?,
        };
        let params = parser.program.last_def.map_or(&[][..], |def| &parser.program.defs[def].params);
        Ok(Outline { params: params.iter().map(|param| param.name.to_string()).collect(), is_typed })
    };
    with_room(|| read().map_err(|error: crate::Error| error.in_source(std::slice::from_ref(source))))
}

/// A graph for one call, and how it stands to that call.
pub(crate) struct Traced {
    /// Beside a procedure, it has only the parameters.
    pub graph: Graph,
    pub composite: Option<Composite>,
    /// What each parameter stands for.
    pub params: Vec<ReadId>,
    pub returned: Returned,
    /// The conditions on sizes that it is specialised on, in words.
    pub conditions: Vec<String>,
    /// The groups of foreign arrays whose elements it pairs by their places.
    pub aligned: Vec<Vec<ReadId>>,
}

/// Why there is none.
pub(crate) struct Untraced {
    pub error: Error,
    /// Present if a procedure could raise it at the call instead, on the ways that come to it.
    pub mistake: Option<Mistake>,
}

impl From<Error> for Untraced {
    fn from(error: Error) -> Self {
        Untraced { error, mistake: None }
    }
}

/// Runs the text on the arguments that `reader` holds. The last of them are given by `keywords`.
pub(crate) fn trace(
    (source, entry): (&Source, Entry),
    (positional, keywords): (usize, &[String]),
    reader: &mut dyn Reader,
    registries: &Registries,
    mistakes: &[Mistake],
) -> Result<Traced, Untraced> {
    let mut attempt = |mode: &mut Mode, hints| {
        let (texts, programs, nothing) = (Chain::new(), Chain::new(), Program::default());
        let mut machine = Machine::new(&nothing, Builder::with_registries("eval", registries), hints);
        let mut outside = Outside::new(reader, &texts, &programs);
        machine.builder.draft().is_python = entry == Entry::Def;
        machine.mode = *mode;
        if machine.is_native() {
            outside.signature = Some(Builder::with_registries("eval", registries));
            machine.start_procedure(mistakes);
        } else {
            machine.builder.draft().example = Some(Vec::new());
        }
        machine.outside = Some(outside);
        let finished = match entry {
            Entry::File => machine.call_file(source, positional, keywords),
            Entry::Def => machine.call_def(source, positional, keywords),
            Entry::Expression if positional + keywords.len() > 0 => bail!(Argument, "an expression takes no arguments"),
            Entry::Expression => machine.evaluate_in_scope(source),
        };
        *mode = machine.mode;
        let outside = machine.outside()?;
        let sources = Vec::from_iter(outside.parsed.drain(..).map(|(source, _)| source));
        let (mut graph, composite, returned) = finished.map_err(|error| error.in_source(&sources))?;
        let show = |&(span, holds): &(Span, bool)| {
            format!("`{}` being {}", shorten(span.text(&sources), 60, 0), if holds { "true" } else { "false" })
        };
        let mut conditions = Vec::from_iter(outside.conditions.iter().map(show));
        conditions.dedup();
        graph.source = Some(sources.into());
        Ok(Traced {
            graph,
            composite,
            params: std::mem::take(&mut outside.params),
            returned,
            conditions,
            aligned: outside.alignments(),
        })
    };
    let mut mode = if entry == Entry::Def { Mode::GraphFirst } else { Mode::Graph };
    match with_hints(source.text().len(), |hints| attempt(&mut mode, hints)) {
        _ if mode == Mode::Outgrown => attempt(&mut Mode::Procedure, Default::default())
            .map_err(|error| Untraced { mistake: error.mistake(), error }),
        traced => traced.map_err(Untraced::from),
    }
}

type Finished = (Graph, Option<Composite>, Returned);

impl<'p> Machine<'p> {
    fn evaluate_in_scope(&mut self, source: &Source) -> Result<Finished> {
        let routine;
        (self.program, routine) = self.outside()?.parse(source, Parser::bare_expression)?;
        (self.scope, self.is_expression) = (Some(SCOPE), true);
        let whole = Span { start: 0, end: source.text().len() as u32 };
        self.evaluate(routine).and_then(|result| self.finish(result, None)).map_err(|error| error.at(whole))
    }

    fn call_def(&mut self, source: &Source, positional: usize, keywords: &'p [String]) -> Result<Finished> {
        let closure = self.outside()?.closure(source, SCOPE)?;
        self.scope = Some(SCOPE);
        self.call_entry(Rc::new(closure), None, positional, keywords)
    }

    fn call_file(&mut self, source: &Source, positional: usize, keywords: &'p [String]) -> Result<Finished> {
        let signature;
        (self.program, signature) =
            self.outside()?.parse(source, |parser| parser.file().and_then(|()| parser.partial_signature()))?;
        let closure = self.run_top_level()?;
        self.call_entry(closure, Some(&signature), positional, keywords)
    }

    fn call_entry(
        &mut self,
        closure: Rc<Closure<'p>>,
        signature: Option<&Signature<'p>>,
        positional: usize,
        keywords: &'p [String],
    ) -> Result<Finished> {
        let def = closure.def;
        self.builder.draft().graph.name = def.name.to_string();
        for place in 0..positional + keywords.len() {
            let value = self.object(SCOPE + 1 + place, 0)?.unwrap_or(Value::Data(Arg::None));
            match place.checked_sub(positional) {
                Some(keyword) => self.keywords.push((&keywords[keyword], value)),
                None => self.stack.push(value),
            }
        }
        let mut locals = self.bind(&closure, 0, 0).map_err(|error| error.at(def.span))?;
        let mut annotated = Vec::new();
        for (param, annotation) in def.params.iter().zip(signature.iter().flat_map(|signature| &signature.params)) {
            if let (Some(annotation), Some(value)) = (annotation, locals.get_mut(&*param.name)) {
                *value = self.plain(value.clone(), "a type").map_err(|error| error.at(annotation.span))?;
                let held = self.hold(&param.name, value.clone(), annotation);
                let held = held.map_err(|error| error.at(annotation.span))?;
                if value.as_array().is_none() {
                    *value = self.adopt(held.clone().into());
                }
                annotated.push((&param.name, held, annotation));
            }
        }
        for (name, value, annotation) in annotated {
            self.hold_to_formulas(name, &value, annotation).map_err(|error| error.at(annotation.span))?;
        }
        let returned = closure.place_of_return().or(Some(def.span));
        if self.is_native() {
            self.inline_natively(&closure, locals, true)?;
            let (composite, returned) = self.finish_procedure();
            let signature = self.outside()?.signature.take().map(|signature| signature.finish_any(&[])).transpose()?;
            let warnings = composite.runs.iter().flat_map(|run| &run.warnings).cloned().collect();
            return Ok((
                Graph { name: def.name.to_string(), warnings, ..signature.unwrap_or_default() },
                Some(composite),
                returned,
            ));
        }
        let result = self.inline(closure, locals)?;
        let types = signature.and_then(|signature| signature.results.as_deref());
        self.finish(result, types).map_err(|error| error.at(returned))
    }

    /// Holds an argument to its parameter's annotation, and gives that annotation's sizes their names.
    fn hold(&mut self, name: &str, value: Value<'p>, annotation: &Type<'p>) -> Result<Expr> {
        self.builder.set_span(Some(annotation.span));
        let (dtype, found) = (self.dtype(&annotation.dtype)?, self.tensor(value)?);
        let dims = annotation.sizes.iter().map(|size| self.dim(size)).collect::<Result<Vec<_>>>()?;
        let sizes = Vec::from_iter(dims.iter().map(Dim::to_string)).join(", ");
        let wanted = if dims.is_empty() { dtype.to_string() } else { format!("{dtype}[{sizes}]") };
        let is_convertible = dims.is_empty()
            && (dtype.is_complex()
                || (!found.element().is_complex() && (dtype.is_float() || !found.element().is_float())));
        if found.rank() != dims.len() {
            bail!(Argument, "parameter `{name}` must be {wanted}, but got {found:?}");
        } else if found.element() != dtype && !is_convertible {
            bail!(Argument as TypeError, "parameter `{name}` must be {wanted}, but got {found:?}");
        }
        for (dim, size) in dims.into_iter().zip(found.sizes()) {
            let known = match dim {
                Dim::Fixed(size) => crate::graph::Size::Const(size as i64),
                Dim::Named(name) => self.held_sizes.entry(name).or_insert_with(|| size.clone()).clone(),
            };
            self.builder.draft().agree(&size, &known, |_| format!("parameter `{name}` must be {wanted}"))?;
        }
        // As a Python int, an integer of another dtype must fit.
        let is_other_integer = found.element() != dtype && found.element().is_integer() && !found.is_weak();
        let found = if is_other_integer { self.builder.math("trunc", &[found])? } else { found };
        self.builder.cast(&found, dtype)
    }

    fn finish(&mut self, result: Value<'p>, types: Option<&[Type<'p>]>) -> Result<Finished> {
        let mut outputs = Vec::new();
        let returned = self.flatten(result, types.is_some(), &mut outputs, 0)?;
        if self.share_memory(&outputs) || !self.builder.draft().graph.measured.is_empty() {
            self.outgrow()?;
        }
        let outputs = outputs.into_iter().map(|output| self.tensor(output)).collect::<Result<Vec<_>>>()?;
        self.check_results(&outputs, types)?;
        self.update_params()?;
        let graph = self.builder.finish_any(&outputs)?;
        // A graph checks only the indices that reach an output.
        if !graph.is_straight() || (self.mode == Mode::GraphFirst && graph.has_unused_gather()) {
            self.outgrow()?;
        }
        Ok((graph, None, returned))
    }

    /// Each result that `has_type` is an output, so that it can be held to that.
    pub fn flatten(
        &mut self,
        value: Value<'p>,
        has_type: bool,
        outputs: &mut Vec<Value<'p>>,
        depth: usize,
    ) -> Result<Returned> {
        if depth == MAX_NESTING / 4 {
            return Err(too_deep());
        }
        let (next, place) = (outputs.len(), |id: ReadId| id - SCOPE - 1);
        let value = if self.reads_plainly() { self.plain(value, "a result")? } else { value };
        let is_python = !self.reads_plainly();
        let is_updated = !is_python && value.as_array().is_some_and(|array| self.arrays.is_written(array));
        let (returned, output) = match &value {
            Value::Data(Arg::None) => return Ok(Returned::None),
            Value::Either(either) => {
                outputs.push(self.outer(either.tag, false).into());
                let mut options = Vec::new();
                for (tag, option) in either.cases() {
                    options.resize(options.len().max(tag as usize + 1), Returned::None);
                    options[tag as usize] = self.flatten(option.clone(), has_type, outputs, depth + 1)?;
                }
                return Ok(Returned::Choice(next, options));
            }
            _ if (is_python || (is_updated && !has_type))
                && let Some(id) = self.object_of(&value) =>
            {
                return Ok(Returned::Argument(place(id)));
            }
            _ if value.is_sequence() => {
                let items =
                    self.items(&value)?.into_iter().map(|item| self.flatten(item, has_type, outputs, depth + 1));
                let items = items.collect::<Result<_>>()?;
                return Ok(if matches!(value, Value::List(_)) {
                    Returned::List(items)
                } else {
                    Returned::Tuple(items)
                });
            }
            Value::Foreign(foreign) if foreign.series.is_empty() => return Err(self.refusal(foreign, "`return`")),
            Value::Foreign(foreign) => {
                let array = self.elements(foreign)?;
                (Returned::Series(next, foreign.series.iter().copied().map(place).collect()), Value::Array(array))
            }
            _ if is_python && value.is_python_number() => (Returned::Number(next), value),
            Value::Numbers(numbers)
                if numbers.is_uniform()
                    && (numbers.items == Items::Python || numbers.layers.len() == 1)
                    && !numbers.layers[1..].contains(&Sequence::Tuple) =>
            {
                let array = self.held(numbers)?;
                (Returned::Numbers(next, numbers.sequence(), numbers.items), self.adopt(array.into()))
            }
            Value::Numbers(_) => {
                return self.spelt_out(value).and_then(|items| self.flatten(items, has_type, outputs, depth));
            }
            Value::Array(_) => (Returned::Output(next), value),
            _ => (Returned::Output(next), self.output(value)?.into()),
        };
        outputs.push(output);
        Ok(returned)
    }
}
