//! Tokens to a program: defs, statements and annotations.

use super::advice::left_out;
use super::lexer::{Kind, Token, tokenize};
use super::program::{Action, Def, Instruction, Name, Param, Program, Routine, Signature, Type};
use super::{MAX_PARAMS, literal};
use crate::error::{Error, Result, Span, error, shorten};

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

pub(super) struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    at: usize,
    pub program: Program<'a>,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str) -> Result<Self> {
        Parser::starting_at(source, 0)
    }

    /// For a source whose spans count from `start`.
    pub fn starting_at(source: &'a str, start: usize) -> Result<Self> {
        let tokens = tokenize(source, start)?;
        let program = Program { instructions: Vec::with_capacity(tokens.len()), ..Program::default() };
        Ok(Parser { tokens, at: 0, program })
    }

    pub fn into_program(self) -> Program<'a> {
        self.program
    }

    /// The token this far ahead.
    pub fn ahead(&self, distance: usize) -> Token<'a> {
        self.tokens[(self.at + distance).min(self.tokens.len() - 1)]
    }

    pub fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub fn advance(&mut self) -> Token<'a> {
        let token = self.peek();
        self.at += 1;
        token
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek().text == text;
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    /// The error for the next token, which is not `wanted`.
    pub fn expected(&self, wanted: &str) -> Error {
        let token = self.peek();
        let error = left_out(token.text).unwrap_or_else(|| match token.kind {
            Kind::Line(_) | Kind::End => error!(Syntax, "expected {wanted}, but the line ends"),
            _ => error!(Syntax, "expected {wanted}, but found `{}`", shorten(token.text, 40, 0)),
        });
        error.at(token.span())
    }

    pub fn is_name(token: Token<'_>) -> bool {
        let is_keyword = matches!(token.text, "def" | "return" | "import" | "from" | "as" | "pass");
        let is_constant = matches!(token.text, "True" | "False" | "None");
        token.kind == Kind::Word && !is_keyword && !is_constant && left_out(token.text).is_none()
    }

    pub fn name(&mut self) -> Result<(Name<'a>, Span)> {
        if !Self::is_name(self.peek()) {
            return Err(self.expected("a name"));
        }
        let token = self.advance();
        Ok((literal::name(token.text), token.span()))
    }

    pub fn emit(&mut self, action: Action<'a>, span: Span) {
        self.program.instructions.push(Instruction { action, span });
    }

    fn routine(&mut self, parse: impl FnOnce(&mut Self) -> Result<()>) -> Result<Routine> {
        let start = self.program.instructions.len();
        parse(self)?;
        Ok(start..self.program.instructions.len())
    }

    /// Text that is one expression, or a tuple of them.
    pub fn bare_expression(&mut self) -> Result<Routine> {
        self.at += usize::from(matches!(self.peek().kind, Kind::Line(_)));
        let routine = self.routine(Self::expressions)?;
        if self.peek().kind == Kind::End { Ok(routine) } else { Err(self.expected("one expression and no more")) }
    }

    /// Text that is one def or one lambda.
    pub fn lone_def(&mut self) -> Result<()> {
        match (self.advance().kind, self.peek().text) {
            (Kind::Line(margin), "def") => self.def(margin)?,
            (_, "lambda") => self.lambda()?,
            _ => return Err(self.expected("`def` or `lambda`")),
        }
        match self.peek().kind {
            Kind::End => Ok(()),
            Kind::Line(_) => {
                self.advance();
                Err(self.misaligned())
            }
            _ => Err(self.expected("an operator or the end of the line")),
        }
    }

    fn lambda(&mut self) -> Result<()> {
        let span = self.advance().span();
        // It may have been cut out of brackets, inside which lines do not end.
        let rest = self.tokens.split_off(self.at);
        self.tokens.extend(rest.into_iter().filter(|token| !matches!(token.kind, Kind::Line(_))));
        let mut def =
            Def { name: "lambda".into(), span, params: Vec::new(), positional: 0, annotation: None, body: 0..0 };
        self.params(&mut def, ":")?;
        def.body = self.routine(|parser| parser.expression().map(|()| parser.emit(Action::Return, span)))?;
        self.program.defs.push(def);
        Ok(())
    }

    /// A whole file, which has a def.
    pub fn file(&mut self) -> Result<()> {
        // The whole text may be indented, as it is in a string inside another program.
        let margin = self.peek().kind;
        while let Kind::Line(indent) = self.peek().kind {
            if self.advance().kind != margin {
                return Err(self.misaligned());
            }
            match self.peek().text {
                "def" => self.def(indent)?,
                "@" => {
                    return Err(error!(Syntax, "a kernel has no decorators; remove this line").at(self.peek().span()));
                }
                _ => {
                    let routine = self.routine(|parser| parser.line(false))?;
                    self.program.top_level.push(routine);
                }
            }
        }
        if self.program.defs.is_empty() {
            let error = error!(Syntax, "there is no `def`; write one such as `def k(x: f32[n]): return x + 1`");
            return Err(error.at(self.peek().span()));
        }
        Ok(())
    }

    fn misaligned(&self) -> Error {
        error!(Syntax, "the indentation of this line does not match the lines before it").at(self.peek().span())
    }

    fn def(&mut self, margin: u32) -> Result<()> {
        self.advance();
        let (name, span) = self.name()?;
        let mut def = Def { name, span, params: Vec::new(), positional: 0, annotation: None, body: 0..0 };
        let header = self.routine(|parser| {
            parser.expect("(")?;
            parser.params(&mut def, ")")?;
            parser.emit(Action::Define(parser.program.defs.len()), span);
            Ok(())
        })?;
        def.annotation = self.eat("->").then(|| self.skip_annotation()).transpose()?;
        self.expect(":")?;
        def.body = self.routine(|parser| parser.body(margin))?;
        self.program.top_level.push(header);
        self.program.defs.push(def);
        Ok(())
    }

    fn params(&mut self, def: &mut Def<'a>, close: &str) -> Result<()> {
        let mut positional = None;
        while !self.eat(close) {
            match (self.peek().text, self.ahead(1).text) {
                ("/", _) => self.at += 1,
                ("*", ",") => (positional, self.at) = (Some(def.params.len()), self.at + 1),
                ("*" | "**", _) => {
                    return Err(error!(
                        Syntax as NotImplementedError,
                        "`*args` and `**kwargs` are left out; name each parameter"
                    )
                    .at(self.peek().span()));
                }
                _ => {
                    let (name, span) = self.name()?;
                    if def.params.len() == MAX_PARAMS {
                        return Err(error!(Limit, "too many parameters; the limit is 1,024").at(span));
                    }
                    let annotation = (close != ":" && self.eat(":")).then(|| self.skip_annotation()).transpose()?;
                    let has_default = self.eat("=").then(|| self.expression()).transpose()?.is_some();
                    def.params.push(Param { name, span, annotation, has_default });
                }
            }
            if !self.eat(",") && self.peek().text != close {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        def.positional = positional.unwrap_or(def.params.len());
        let mut sorted = Vec::from_iter(&def.params);
        sorted.sort_by_key(|param| &param.name);
        match sorted.windows(2).find(|pair| pair[0].name == pair[1].name) {
            Some(pair) => Err(error!(Name, "duplicate parameter `{}`", pair[1].name).at(pair[1].span)),
            None => Ok(()),
        }
    }

    /// Passes over an annotation, and gives the place where it starts.
    fn skip_annotation(&mut self) -> Result<usize> {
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

    fn body(&mut self, margin: u32) -> Result<()> {
        let first = self.peek().kind;
        match first {
            Kind::Line(indent) if indent > margin => {}
            Kind::Line(_) | Kind::End => return Err(self.expected("an indented body")),
            _ => return self.line(true),
        }
        while self.peek().kind == first {
            self.advance();
            self.line(true)?;
        }
        Ok(())
    }

    fn line(&mut self, in_def: bool) -> Result<()> {
        loop {
            self.statement(in_def)?;
            let continues = self.eat(";");
            match self.peek().kind {
                Kind::Line(_) | Kind::End => return Ok(()),
                _ if continues => {}
                _ => return Err(self.expected("an operator or the end of the line")),
            }
        }
    }

    fn statement(&mut self, in_def: bool) -> Result<()> {
        let first = self.peek();
        let refuse = |message: &str| Err(error!(Syntax, "{message}").at(first.span()));
        match first.text {
            "import" => self.import()?,
            "from" => self.import_from()?,
            "pass" => self.at += 1,
            "def" => return refuse("a `def` cannot be nested; move it above this one, and pass it what it needs"),
            "return" if !in_def => return refuse("`return` is outside a `def`; indent it"),
            "return" => {
                self.advance();
                self.expressions()?;
                self.emit(Action::Return, first.span());
            }
            "match" if self.ahead(1).kind == Kind::Word => {
                return refuse("`match` is left out; write `where(condition, a, b)`");
            }
            _ => return self.assignment(),
        }
        Ok(())
    }

    fn assignment(&mut self) -> Result<()> {
        let (first, start) = (self.peek(), self.program.instructions.len());
        self.expressions()?;
        if self.eat(":") {
            self.skip_annotation()?;
        }
        let next = self.peek();
        if let Some(operator) = next.text.strip_suffix('=').filter(|text| !matches!(*text, "" | ":")) {
            let name =
                if self.program.instructions.len() == start + 2 { shorten(first.text, 40, 0) } else { "x".into() };
            let error = error!(
                Syntax as NotImplementedError,
                "`{}` is left out; write `{name} = {name} {operator} (...)`, and cast it back if that widens the dtype",
                next.text
            );
            return Err(error.at(next.span()));
        }
        if next.text != "=" {
            let is_docstring = matches!(
                self.program.instructions[start..],
                [_, Instruction { action: Action::Text(_) | Action::Ellipsis, .. }]
            );
            self.program.instructions.truncate(start);
            if is_docstring || !next.ends_statement() {
                return Ok(());
            }
            let error =
                error!(Syntax, "this value is not used, and nothing changes in place; assign it or `return` it");
            return Err(error.at(first.span()));
        }
        let mut stores = Vec::new();
        while self.eat("=") {
            let target = self.program.instructions.split_off(start);
            self.expressions()?;
            if self.peek().text == "=" {
                stores.push(Instruction { action: Action::Duplicate, span: next.span() });
            }
            store(target, &mut stores)?;
        }
        self.program.instructions.append(&mut stores);
        Ok(())
    }

    /// The annotations of the last def, which must give each parameter a type.
    pub fn signature(&mut self) -> Result<Signature<'a>> {
        let kernel = &self.program.defs[self.program.defs.len() - 1];
        if let Some(Param { name, span, .. }) = kernel.params.iter().find(|param| param.annotation.is_none()) {
            let error = error!(Syntax, "a kernel's parameter needs a type annotation, such as `{name}: f32[n]`");
            return Err(error.at(*span));
        }
        self.types(kernel.params.iter().map(|param| param.annotation).collect(), kernel.annotation)
    }

    /// The annotations of the last def, without Python's own hints. Unless every parameter has a type, `float`, `int`
    /// and `bool` are such hints too.
    pub fn partial_signature(&mut self) -> Result<Signature<'a>> {
        let kernel = &self.program.defs[self.program.defs.len() - 1];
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

    /// Whether the annotation at this place has a string, or one of `words`.
    fn has_word(&mut self, at: usize, words: &[&str]) -> bool {
        self.at = at;
        self.skip_annotation().is_ok()
            && self.tokens[at..self.at].iter().any(|token| token.kind == Kind::Text || words.contains(&token.text))
    }

    fn types(&mut self, params: Vec<Option<usize>>, results: Option<usize>) -> Result<Signature<'a>> {
        let mut annotation = |at| {
            self.at = at;
            self.annotation()
        };
        let params = params.into_iter().map(|at| at.map(&mut annotation).transpose()).collect::<Result<_>>()?;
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

    fn annotation(&mut self) -> Result<Type<'a>> {
        if !Self::is_name(self.peek()) {
            return Err(self.expected("a type, such as `f32` or `f32[n]`"));
        }
        let (mut dtype, span) = self.name()?;
        if self.eat(".") {
            dtype = self.name()?.0;
        }
        let sizes =
            self.eat("[").then(|| self.list_until("]", |parser| parser.routine(Self::expression))).transpose()?;
        if !matches!(self.peek().text, "," | ")" | "]" | "=" | ":") {
            return Err(self.expected("a type, such as `f32[n]`, to end here"));
        }
        let span = Span { start: span.start, end: self.tokens[self.at - 1].span().end };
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

/// Turns the instructions that would read `target` into those that assign to it.
fn store<'a>(target: Vec<Instruction<'a>>, stores: &mut Vec<Instruction<'a>>) -> Result<()> {
    // The place of each tuple's `Unpack`, while its items are being counted.
    let mut open = Vec::<usize>::new();
    let last = target.last().map(|instruction| instruction.span);
    if let Some(index) = target.iter().find(|instruction| instruction.action == Action::Index) {
        let advice = "build a new tensor with `where`, `concatenate` or `pad`";
        return Err(
            error!(Syntax as NotImplementedError, "cannot assign to a slice or an element; {advice}").at(index.span)
        );
    }
    for Instruction { action, span } in target {
        let enclosing = open.last().map(|&at| &mut stores[at].action);
        let action = match (action, enclosing) {
            (Action::Nothing, _) => continue,
            (Action::Tuple | Action::List, _) => {
                open.pop();
                continue;
            }
            (Action::Spread, Some(Action::Unpack { count, rest: rest @ None })) => {
                *rest = Some(*count - 1);
                continue;
            }
            (action @ (Action::Load { .. } | Action::Open), enclosing) => {
                if let Some(Action::Unpack { count, .. }) = enclosing {
                    *count += 1;
                }
                action
            }
            _ => return Err(error!(Syntax, "only a name or a tuple of names can be assigned to").at(last)),
        };
        let action = if let Action::Load { name, .. } = action {
            Action::Store(name)
        } else {
            open.push(stores.len());
            Action::Unpack { count: 0, rest: None }
        };
        stores.push(Instruction { action, span });
    }
    Ok(())
}
