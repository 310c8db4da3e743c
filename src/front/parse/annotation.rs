//! Annotations. A def passes over its own, and those of a kernel are read afterwards.

use hashbrown::HashSet;

use super::lexer::Kind;
use super::parser::Parser;
use super::program::{Action, Def, Param, Signature, Type};
use crate::base::error::{Result, Span, error};
use crate::base::tensor::DType;

/// The words that make an annotation a hint for Python's type checkers.
const HINTS: [&str; 22] = [
    "|",
    "Annotated",
    "Any",
    "ArrayLike",
    "Callable",
    "DTypeLike",
    "Iterable",
    "List",
    "Literal",
    "NDArray",
    "None",
    "Optional",
    "Sequence",
    "Tuple",
    "Union",
    "dtype",
    "list",
    "ndarray",
    "object",
    "str",
    "tuple",
    "type",
];

impl<'a> Parser<'a> {
    /// Passes over an annotation, and gives the place where it starts.
    pub fn skip_annotation(&mut self) -> Result<usize> {
        let (start, mut depth) = (self.at, 0);
        while !self.peek().ends_statement() && (depth > 0 || !matches!(self.peek().text, "," | ")" | "=" | ":")) {
            match self.advance().text {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                _ => {}
            }
        }
        if self.at > start { Ok(start) } else { Err(self.expected("a type, such as `f32[n]`")) }
    }

    /// The annotations of the last def, which must give each parameter a type.
    pub fn signature(&mut self) -> Result<Signature<'a>> {
        let kernel = self.kernel();
        if kernel.rest.is_some() || kernel.keywords.is_some() {
            return Err(error!(
                Syntax as NotImplementedError,
                "a kernel with types has no `*args` or `**kwargs`; name each parameter"
            )
            .at(kernel.span));
        }
        if let Some(Param { name, span, .. }) = kernel.params.iter().find(|param| param.annotation.is_none()) {
            let error = error!(Syntax, "a kernel's parameter needs a type annotation, such as `{name}: f32[n]`");
            return Err(error.at(*span));
        }
        self.types(kernel.params.iter().map(|param| param.annotation).collect(), kernel.annotation)
    }

    /// The annotations of the last def, without Python's own hints. Unless every parameter has a type, `float`, `int`
    /// and `bool` are such hints too.
    pub fn partial_signature(&mut self) -> Result<Signature<'a>> {
        let kernel = self.kernel();
        let (params, results) = (Vec::from_iter(kernel.params.iter().map(|param| param.annotation)), kernel.annotation);
        let mut params = Vec::from_iter(params.into_iter().map(|at| at.filter(|&at| !self.has_word(at, &HINTS))));
        if params.iter().all(Option::is_some) {
            return self.types(params, results);
        }
        for at in &mut params {
            at.take_if(|at| self.has_word(*at, &["float", "int", "bool"]) && !self.has_word(*at, &["["]));
        }
        // A result's annotation is held only if it is plainly the language's.
        let results = results.filter(|&at| !self.has_word(at + 1, &HINTS) && self.has_word(at, &["["]));
        let results = results.filter(|&at| !self.has_word(at, &["NDArray", "ndarray", "float", "int", "bool", "list"]));
        self.types(params, results)
    }

    /// For a text whose annotations bind nothing. A size that only they name would mean something else there, as `e` does.
    pub fn refuse_annotated_sizes(&mut self) -> Result<()> {
        let places = Vec::from_iter(self.kernel().params.iter().filter_map(|param| param.annotation));
        if places.is_empty() {
            return Ok(());
        }
        let written = self.program.routines.len();
        let types = places.into_iter().filter_map(|at| self.annotation_at(at).ok());
        let types = types.filter(|own| DType::aliased(&own.dtype).is_some() || own.dtype.parse::<DType>().is_ok());
        let mut sizes: HashSet<String> = types.flat_map(|own| own.sizes).map(|size| size.1).collect();
        let code = || self.program.routines[..written].iter().flatten();
        let stored =
            code().filter_map(|step| if let Action::Store(name) = &step.action { Some(&**name) } else { None });
        stored.chain(self.program.defs.iter().flat_map(Def::names)).for_each(|name| _ = sizes.remove(name));
        code().try_for_each(|step| match &step.action {
            Action::Load { name, called: false } if sizes.contains(&**name) => {
                let error =
                    error!(Name, "an op's annotations are ignored, so `{name}` is no size; take it from a `.shape`");
                Err(error.at(step.span))
            }
            _ => Ok(()),
        })
    }

    /// Whether the annotation at this place has a string, or one of `words`.
    fn has_word(&mut self, at: usize, words: &[&str]) -> bool {
        self.at = at;
        self.skip_annotation().is_ok()
            && self.tokens[at..self.at].iter().any(|token| token.kind == Kind::Text || words.contains(&token.text))
    }

    fn types(&mut self, params: Vec<Option<usize>>, results: Option<usize>) -> Result<Signature<'a>> {
        let results = results.filter(|&at| self.tokens[at].text != "None");
        let params =
            params.into_iter().map(|at| at.map(|at| self.annotation_at(at)).transpose()).collect::<Result<_>>()?;
        Ok(Signature { params, results: results.map(|at| self.results(at)).transpose()? })
    }

    /// One type, or several as `(a, b)` or `tuple[a, b]`.
    fn results(&mut self, at: usize) -> Result<Vec<Type<'a>>> {
        self.at = at;
        let close = if self.eat("(") {
            ")"
        } else if self.eat("tuple") || self.eat("Tuple") {
            self.expect("[").map(|()| "]")?
        } else {
            return Ok(vec![self.annotation()?]);
        };
        let types = self.list_until(close, Self::annotation)?;
        self.expect(":").map(|()| types)
    }

    fn annotation_at(&mut self, at: usize) -> Result<Type<'a>> {
        self.at = at;
        self.annotation()
    }

    fn annotation(&mut self) -> Result<Type<'a>> {
        if !Self::is_name(self.peek()) {
            return Err(self.expected("a type, such as `f32` or `f32[n]`"));
        }
        let (mut dtype, span) = self.name()?;
        if self.eat(".") {
            dtype = self.name()?.0;
        }
        let size = |parser: &mut Self| {
            let (start, routine) = (parser.at, parser.routine(Self::expression)?);
            let words = Vec::from_iter(parser.tokens[start..parser.at].iter().map(|token| token.text));
            Ok((routine, words.join(" ").replace("( ", "(").replace(" )", ")")))
        };
        let sizes = self.eat("[").then(|| self.list_until("]", size)).transpose()?;
        if !matches!(self.peek().text, "," | ")" | "]" | "=" | ":") {
            return Err(self.expected("a type, such as `f32[n]`, to end here"));
        }
        let span = Span::new(span.start, self.tokens[self.at - 1].span().end);
        Ok(Type { dtype, sizes: sizes.unwrap_or_default(), span })
    }

    /// One item or more, and then `close`.
    fn list_until<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") && self.peek().text != close {
            items.push(item(self)?);
        }
        self.expect(close).map(|()| items)
    }
}
