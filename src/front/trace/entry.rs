//! The ways into a text: a def or an expression, whose parameters get their types from annotations or from one call.
//!
//! Each is tried as one graph. If that will not do, it is run again to write a procedure, and its graph is the signature.

use std::mem::take;
use std::rc::Rc;

use hashbrown::HashMap;

use super::gaps::with_gaps;
use super::machine::{Machine, Scope};
use super::native::Mode;
use super::outside::{Chain, Outside};
use super::read::{ReadId, Reader, Role, SCOPE, read_at};
use super::results::Results;
use super::sites::Sites;
use super::value::{Closure, Value};
use crate::base::error::{Error, Exception, Mistake, Result, Span, bail, error, shorten};
use crate::base::objects::Returned;
use crate::base::sketch::{Answer, Question};
use crate::base::source::Source;
use crate::base::tensor::DType;
use crate::base::threads::with_room;
use crate::front::builder::{Builder, Dim, Registries};
use crate::front::parse::Parser;
use crate::front::parse::program::{Program, Routine, Signature};
use crate::ir::graph::Graph;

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
    pub graph: Graph,
    /// What each parameter stands for.
    pub params: Vec<ReadId>,
    pub returned: Returned,
    /// The conditions on sizes that it is specialised on, in words.
    pub conditions: Vec<String>,
    /// The groups of foreign arrays whose elements it pairs by their places.
    pub aligned: Vec<Vec<ReadId>>,
    /// What the host has said of its objects.
    pub questions: Vec<(Question, Answer)>,
    pub roles: HashMap<ReadId, Role>,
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

/// A name that a bare expression may use, and the argument that it stands for.
pub(crate) struct ExpressionParam<'a> {
    pub name: &'a str,
    pub dtype: DType,
    /// Empty for a scalar.
    pub shape: Vec<Dim>,
    /// Whether this scalar promotes as a Python number does.
    pub weak: bool,
}

/// `attempt` runs the text in a mode, and leaves there what has become of that.
fn in_some_mode<T>(
    mut sites: Sites,
    attempt: &mut impl FnMut(&mut Mode, &mut Sites) -> Result<(Graph, T)>,
) -> Result<(Graph, T), Untraced> {
    let mut mode = Mode::Graph;
    let first = attempt(&mut mode, &mut sites);
    if mode == Mode::Outgrown {
        return sites.settle(|sites| attempt(&mut Mode::Procedure, sites)).or_else(|error| {
            // A list that had better be late may yet be needed while compiling.
            let unrolled = sites.has_mattered.then(|| in_some_mode(Sites::closed(), attempt).ok()).flatten();
            unrolled.ok_or_else(|| Untraced { mistake: error.mistake(), error })
        });
    }
    let (mut graph, rest) = first?;
    if !graph.updated.is_empty() && graph.params.iter().filter(|param| !param.shape.is_empty()).count() > 1 {
        let spare = attempt(&mut Mode::Spare, &mut sites).ok().filter(|spare| spare.0.updated == graph.updated);
        graph.body = spare.and_then(|spare| spare.0.body);
    }
    Ok((graph, rest))
}

/// For a text that reads nothing outside itself.
fn closed<'p>(
    (source, program): (&str, &'p Program<'p>),
    (name, registries): (&str, &Registries),
    run: impl Fn(&mut Machine<'p>) -> Result<Graph>,
) -> Result<Graph> {
    let mut attempt = |mode: &mut Mode, sites: &mut Sites| {
        let mut machine = Machine::new(program, Builder::with_registries(name, registries), *mode);
        let (graph, mut sources) = (machine.with_sites(sites, &run), [Source::unnamed(source)]);
        *mode = machine.mode;
        machine.calls.note_in(&mut sources);
        let graph = graph.map_err(|error| error.in_source(&sources))?;
        Ok((Graph { source: Some(sources.into()), ..graph }, ()))
    };
    in_some_mode(Sites::default(), &mut attempt).map(|(graph, ())| graph).map_err(|untraced| untraced.error)
}

/// The program of `source`, and whatever else `parse` gives.
fn parsed<'p, T>(source: &'p str, parse: impl FnOnce(&mut Parser<'p>) -> Result<T>) -> Result<(Program<'p>, T)> {
    let outcome =
        Parser::new(source).and_then(|mut parser| parse(&mut parser).map(|rest| (parser.into_program(), rest)));
    outcome.map_err(|error| error.in_source(&[Source::unnamed(source)]))
}

/// The graph of the last def in `source`.
pub(crate) fn parse(source: &str, registries: &Registries) -> Result<Graph> {
    let (program, signature) = parsed(source, |parser| parser.file().and_then(|()| parser.signature()))?;
    let name = program.last_def.map_or("", |def| &program.defs[def].name);
    closed((source, &program), (name, registries), |machine| {
        let closure = machine.run_top_level()?;
        let mut locals = Scope::with_capacity(2 * closure.def.params.len() + 4);
        for (param, annotation) in closure.def.params.iter().zip(signature.params.iter().flatten()) {
            locals.insert(
                &param.name,
                machine.declare_as(&param.name, annotation).map_err(|error| error.at(annotation.span))?,
            );
        }
        Ok(machine.run_entry(closure, locals, (Some(&signature), Results::Flat))?.0)
    })
}

/// The graph of one expression over `params`, or of a tuple of them.
pub(crate) fn parse_expression(text: &str, params: &[ExpressionParam<'_>], registries: &Registries) -> Result<Graph> {
    let (program, routine) = parsed(text, Parser::bare_expression)?;
    closed((text, &program), ("eval", registries), |machine| {
        for ExpressionParam { name, dtype, shape, weak } in params {
            let param = machine.signature.declare(name, *dtype, shape)?.weakened(*weak);
            let value = machine.adopt_param(param, name, !shape.is_empty());
            machine.globals.insert(name, value);
        }
        let (graph, _) = machine.run_expression((routine, text), Results::Flat)?;
        if !graph.updated.is_empty() {
            return Err(error!(Type, "a bare expression cannot assign to an array; write a `def`").at(whole(text)));
        }
        Ok(graph)
    })
}

fn whole(text: &str) -> Span {
    Span::new(0, text.len() as u32)
}

/// Runs the text on the arguments that `reader` holds. The last of them are given by `keywords`.
pub(crate) fn trace(
    (source, entry): (&Source, Entry),
    (positional, keywords): (usize, &[String]),
    reader: &mut dyn Reader,
    registries: &Registries,
    mistakes: &[Mistake],
) -> Result<Traced, Untraced> {
    let mut attempt = |mode: &mut Mode, sites: &mut Sites| {
        let (texts, programs, nothing) = (Chain::new(), Chain::new(), Program::default());
        let mut machine = Machine::new(&nothing, Builder::with_registries("eval", registries), *mode);
        machine.is_python = entry == Entry::Def;
        machine.builder.draft().is_python = machine.is_python;
        machine.signature.draft().example = Some(Vec::new());
        machine.native.mistakes = mistakes.into();
        machine.outside = Some(Outside::new(reader, &texts, &programs));
        let finished = machine.with_sites(sites, |machine| match entry {
            Entry::File => machine.call_file(source, positional, keywords),
            Entry::Def => machine.call_host_def(source, positional, keywords),
            Entry::Expression if positional + keywords.len() > 0 => bail!(Argument, "an expression takes no arguments"),
            Entry::Expression => machine.evaluate_in_scope(source),
        });
        let is_last = std::mem::replace(mode, machine.mode) == machine.mode;
        let lacks = is_last
            && finished.as_ref().is_err_and(|error| error.exception() == Exception::NotImplementedError)
            && sites.wanted.is_empty();
        let (gaps, calls) = (if lacks { machine.gaps() } else { Vec::new() }, take(&mut machine.calls));
        let outside = machine.outside()?;
        let mut sources = Vec::from_iter(outside.parsed.drain(..).map(|(source, _)| source));
        calls.note_in(&mut sources);
        let (mut graph, returned) = finished.map_err(|error| with_gaps(error.in_source(&sources), gaps, &sources))?;
        let show = |&(span, holds): &(Span, bool)| {
            format!("`{}` being {}", shorten(span.text(&sources), 60, 0), if holds { "true" } else { "false" })
        };
        let mut conditions = Vec::from_iter(outside.conditions.iter().map(show));
        conditions.dedup();
        graph.source = Some(sources.into());
        let (params, questions, roles) =
            (take(&mut outside.params), take(&mut outside.questions), take(&mut outside.roles));
        Ok((
            graph,
            Traced {
                graph: Graph::default(),
                params,
                returned,
                conditions,
                aligned: outside.alignments(),
                questions,
                roles,
            },
        ))
    };
    in_some_mode(Sites::default(), &mut attempt).map(|(graph, traced)| Traced { graph, ..traced })
}

impl<'p> Machine<'p> {
    fn evaluate_in_scope(&mut self, source: &Source) -> Result<(Graph, Returned)> {
        let routine;
        (self.program, routine) = self.outside()?.parse(source, Parser::bare_expression)?;
        self.scope = Some(SCOPE);
        self.run_expression((routine, source.text()), Results::Nested)
    }

    fn run_expression(&mut self, (routine, text): (Routine, &str), results: Results) -> Result<(Graph, Returned)> {
        self.is_expression = true;
        self.evaluate(routine)
            .and_then(|result| self.finish(result, None, results))
            .map_err(|error| error.at(whole(text)))
    }

    fn call_host_def(
        &mut self,
        source: &Source,
        positional: usize,
        keywords: &'p [String],
    ) -> Result<(Graph, Returned)> {
        let closure = self.outside()?.closure(source, SCOPE)?;
        self.scope = Some(SCOPE);
        if closure.def.is_generator {
            return Err(error!(
                Syntax as NotImplementedError,
                "a generator can be compiled only inside the function that consumes it"
            )
            .at(closure.def.span));
        }
        self.call_entry(Rc::new(closure), None, positional, keywords)
    }

    fn call_file(&mut self, source: &Source, positional: usize, keywords: &'p [String]) -> Result<(Graph, Returned)> {
        let signature;
        (self.program, signature) =
            self.outside()?.parse(source, |parser| parser.file().and_then(|()| parser.partial_signature()))?;
        self.root = self.program;
        let closure = self.run_top_level()?;
        self.call_entry(closure, Some(&signature), positional, keywords)
    }

    /// Runs what is outside the defs, and gives the last of them.
    pub fn run_top_level(&mut self) -> Result<Rc<Closure<'p>>> {
        self.program.top_level.iter().try_for_each(|&routine| self.execute(routine))?;
        self.last_def.take().ok_or_else(|| error!(Internal, "the parser let through a file without a def"))
    }

    fn call_entry(
        &mut self,
        closure: Rc<Closure<'p>>,
        signature: Option<&Signature<'p>>,
        positional: usize,
        keywords: &'p [String],
    ) -> Result<(Graph, Returned)> {
        let def = closure.def;
        [&self.builder, &self.signature].iter().for_each(|builder| builder.draft().graph.name = def.name.to_string());
        for place in 0..positional + keywords.len() {
            let value = self.object(read_at(place), 0)?.unwrap_or(Value::none());
            match place.checked_sub(positional) {
                Some(keyword) => self.keywords.push((&keywords[keyword], value)),
                None => self.stack.push(value),
            }
        }
        let mut locals = self.bind(&closure, 0, 0).map_err(|error| error.at(def.span))?;
        for (param, annotation) in def.params.iter().zip(signature.iter().flat_map(|signature| &signature.params)) {
            if let (Some(annotation), Some(value)) = (annotation, locals.get_mut(&*param.name)) {
                *value =
                    self.hold(&param.name, value.clone(), annotation).map_err(|error| error.at(annotation.span))?;
            }
        }
        self.run_entry(closure, locals, (signature, Results::Nested))
    }

    /// Runs the def whose parameters have these values.
    pub fn run_entry(
        &mut self,
        closure: Rc<Closure<'p>>,
        locals: Scope<'p>,
        (signature, results): (Option<&Signature<'p>>, Results),
    ) -> Result<(Graph, Returned)> {
        let def = closure.def;
        for (param, annotation) in def.params.iter().zip(signature.iter().flat_map(|signature| &signature.params)) {
            if let (Some(annotation), Some(value)) = (annotation, locals.get(&*param.name)) {
                self.hold_to_formulas(&param.name, value, annotation).map_err(|error| error.at(annotation.span))?;
            }
        }
        let returned = closure.place_of_return().or(Some(def.span));
        let (closure, locals) = self.with_signatures(closure, locals)?;
        self.position = Default::default();
        let result = match self.is_native() {
            true if self.is_python => {
                return self.inline_natively(&closure, locals, true).and_then(|_| self.finish_untyped());
            }
            true => self.inline_natively(&closure, locals, false)?.unwrap_or(Value::none()),
            false => self.inline(closure, locals)?,
        };
        let types = signature.and_then(|signature| signature.results.as_deref());
        self.finish(result, types, results).map_err(|error| error.at(returned))
    }
}
