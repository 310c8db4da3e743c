//! Tokens to a program: files and defs.

use super::lexer::{Kind, Token, tokenize};
use super::program::{Action, Def, Instruction, Name, Param, Program, Routine};
use super::{MAX_PARAMS, literal};
use crate::base::error::{Error, Result, Span, error, shorten};

const KEYWORDS: [&str; 32] = [
    "False", "None", "True", "and", "as", "assert", "break", "continue", "def", "del", "elif", "else", "except",
    "finally", "for", "from", "global", "if", "import", "in", "is", "lambda", "nonlocal", "not", "or", "pass", "raise",
    "return", "try", "while", "with", "yield",
];

/// The parser recurses for these, on a stack that may be small. Python's own limit on nested loops is 20.
const MAX_DEPTH: usize = 40;

pub(in crate::front) struct Parser<'a> {
    pub(super) tokens: Vec<Token<'a>>,
    pub(super) at: usize,
    pub program: Program<'a>,
    /// The instructions of the routines that are being read.
    pub code: Vec<Instruction<'a>>,
    pub within: Within<'a>,
    /// Whether the text is known to be valid Python, so that what cannot be read is only left out.
    pub is_python: bool,
    /// The name of the class that the text is inside, or else empty.
    pub class: &'a str,
    /// How many blocks, lambdas, comprehensions and tuples of targets are open. Only those recurse.
    pub(super) depth: usize,
}

/// What a statement is inside.
#[derive(Clone, Default)]
pub(in crate::front) struct Within<'a> {
    pub def: bool,
    pub a_loop: bool,
    pub generator: bool,
    /// The names that its def has declared `global` or `nonlocal`.
    pub outer_names: Vec<Name<'a>>,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str) -> Result<Self> {
        Parser::starting_at(source, 0)
    }

    /// For a source whose spans count from `start`.
    pub fn starting_at(source: &'a str, start: usize) -> Result<Self> {
        let tokens = tokenize(source, start)?;
        let code = Vec::with_capacity(tokens.len());
        Ok(Parser {
            tokens,
            at: 0,
            program: Program::default(),
            code,
            within: Within::default(),
            is_python: false,
            class: "",
            depth: 0,
        })
    }

    pub fn into_program(self) -> Program<'a> {
        self.program
    }

    /// The token this far ahead.
    pub(super) fn ahead(&self, distance: usize) -> Token<'a> {
        self.tokens[(self.at + distance).min(self.tokens.len() - 1)]
    }

    pub(super) fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    /// How many tokens the brackets that open here take up. The lexer has matched them.
    pub fn brackets_len(&self) -> usize {
        let mut depth = 0;
        let is_open = |token: &&Token<'_>| {
            depth +=
                i32::from(matches!(token.text, "(" | "[" | "{")) - i32::from(matches!(token.text, ")" | "]" | "}"));
            depth > 0
        };
        self.tokens.iter().skip(self.at).take_while(is_open).count() + 1
    }

    pub(super) fn advance(&mut self) -> Token<'a> {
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

    pub(super) fn is_name(token: Token<'_>) -> bool {
        token.kind == Kind::Word && !KEYWORDS.contains(&token.text) && left_out(token.text).is_none()
    }

    pub fn name(&mut self) -> Result<(Name<'a>, Span)> {
        if !Self::is_name(self.peek()) {
            return Err(self.expected("a name"));
        }
        let token = self.advance();
        Ok((literal::private_name(token.text, self.class), token.span()))
    }

    pub fn emit(&mut self, action: Action<'a>, span: Span) {
        self.code.push(Instruction { action, span });
    }

    pub(super) fn emit_all(&mut self, actions: impl IntoIterator<Item = Action<'a>>, span: Span) {
        actions.into_iter().for_each(|action| self.emit(action, span));
    }

    pub(super) fn routine(&mut self, parse: impl FnOnce(&mut Self) -> Result<()>) -> Result<Routine> {
        let start = self.code.len();
        parse(self)?;
        self.program.routines.push(self.code.split_off(start));
        Ok(self.program.routines.len() - 1)
    }

    /// Reads something that may hold more of its kind.
    pub fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.depth == MAX_DEPTH {
            let error = error!(
                Limit,
                "the nesting of blocks, lambdas and comprehensions is too deep; the limit is {MAX_DEPTH}"
            );
            return Err(error.at(self.peek().span()));
        }
        self.depth += 1;
        parse(self).map(|()| self.depth -= 1)
    }

    /// From the start of `first` to the end of the last token that has been read.
    pub fn since(&self, first: Span) -> Span {
        Span::new(first.start, self.tokens[self.at.clamp(1, self.tokens.len()) - 1].span().end.max(first.end))
    }

    /// Makes the jump at this place skip all that has been emitted after it.
    pub fn land(&mut self, jump: usize) {
        let distance = self.code.len() - jump - 1;
        if let Action::If { skip }
        | Action::Else { skip }
        | Action::ShortCircuit { skip, .. }
        | Action::Chain { skip }
        | Action::While { len: skip, .. }
        | Action::LoopElse { len: skip }
        | Action::Collect { len: skip, .. }
        | Action::Iterate { len: skip, .. } = &mut self.code[jump].action
        {
            *skip = distance;
        }
    }

    /// Emits an instruction whose distance is for [`Parser::land`] to fill in, and gives its place.
    pub fn jump(&mut self, action: Action<'a>, span: Span) -> usize {
        self.emit(action, span);
        self.code.len() - 1
    }

    /// Text that is one expression, or a tuple of them.
    pub fn bare_expression(&mut self) -> Result<Routine> {
        self.at += usize::from(matches!(self.peek().kind, Kind::Line(_)));
        let routine = self.routine(Self::expressions)?;
        if self.peek().kind == Kind::End { Ok(routine) } else { Err(self.expected("one expression and no more")) }
    }

    /// Text that is one def or one lambda.
    pub fn lone_def(&mut self) -> Result<()> {
        self.is_python = true;
        match (self.advance().kind, self.peek().text) {
            (Kind::Line(margin), "def") => self.def(margin, 0)?,
            (_, "lambda") => {
                // It may have been cut out of brackets, inside which lines do not end.
                self.tokens.retain(|token| !matches!(token.kind, Kind::Line(_)));
                self.at = 0;
                self.lambda()?;
            }
            _ => return Err(self.expected("`def` or `lambda`")),
        }
        self.program.last_def = Some(self.program.defs.len() - 1);
        match self.peek().kind {
            Kind::End => Ok(()),
            Kind::Line(_) => {
                self.advance();
                Err(self.misaligned())
            }
            _ => Err(self.expected("an operator or the end of the line")),
        }
    }

    pub fn lambda(&mut self) -> Result<()> {
        let span = self.advance().span();
        let mut def = Def::named("lambda".into(), span);
        self.params(&mut def, ":")?;
        def.body = self.routine(|parser| parser.expression().map(|()| parser.emit(Action::Return, span)))?;
        self.emit(Action::Define(self.program.defs.len()), span);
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
            let is_def = self.peek().text == "def";
            let routine = self.routine(|parser| parser.statements(indent))?;
            self.program.top_level.push(routine);
            self.program.last_def = is_def.then(|| self.program.defs.len() - 1).or(self.program.last_def);
        }
        if self.program.last_def.is_none() {
            let error = error!(Syntax, "there is no `def`; write one such as `def k(x: f32[n]): return x + 1`");
            return Err(error.at(self.peek().span()));
        }
        Ok(())
    }

    fn misaligned(&self) -> Error {
        error!(Syntax, "the indentation of this line does not match the lines before it").at(self.peek().span())
    }

    /// Each of its `decorators` has been emitted, with an `Open` after it.
    pub fn def(&mut self, margin: u32, decorators: usize) -> Result<()> {
        self.advance();
        let (name, span) = self.name()?;
        let mut def = Def::named(name.clone(), span);
        if self.peek().text == "[" {
            // Type parameters matter only to annotations.
            self.at += self.brackets_len();
        }
        self.expect("(")?;
        self.params(&mut def, ")")?;
        def.annotation = self.eat("->").then(|| self.skip_annotation()).transpose()?;
        let outer = std::mem::replace(&mut self.within, Within { def: true, ..Within::default() });
        def.body = self.routine(|parser| parser.block(margin))?;
        let Within { generator, outer_names, .. } = std::mem::replace(&mut self.within, outer);
        def.is_generator = generator;
        for Instruction { action, .. } in &mut self.program.routines[def.body] {
            if let Action::Store(name) | Action::LoadLocal(name) = action
                && outer_names.contains(name)
            {
                *action = Action::Lacking(
                    format!("`{name}` is outside this `def`, so it cannot be given a value; return that").into(),
                );
            }
        }
        self.emit(Action::Define(self.program.defs.len()), span);
        (0..decorators).for_each(|_| self.emit(Action::Call, span));
        self.emit(Action::Store(name), span);
        self.program.defs.push(def);
        Ok(())
    }

    fn params(&mut self, def: &mut Def<'a>, close: &str) -> Result<()> {
        let mut positional = None;
        while !self.eat(close) {
            match (self.peek().text, self.ahead(1).text) {
                ("/", _) => (def.unnamed, self.at) = (def.params.len(), self.at + 1),
                ("*", ",") => (positional, self.at) = (Some(def.params.len()), self.at + 1),
                (star @ ("*" | "**"), _) => {
                    self.advance();
                    *(if star == "*" { &mut def.rest } else { &mut def.keywords }) = Some(self.name()?.0);
                    positional = positional.or(Some(def.params.len()));
                    (close != ":" && self.eat(":")).then(|| self.skip_annotation()).transpose()?;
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

    /// The last def that is not inside anything.
    pub fn kernel(&self) -> &Def<'a> {
        &self.program.defs[self.program.last_def.unwrap_or_default()]
    }
}

/// The error for a keyword or symbol that belongs to a part of Python, or of C, that kernels do without.
fn left_out(token: &str) -> Option<Error> {
    let advice = match token {
        "&&" => "between comparisons, write `&`, with each in brackets: `(a < b) & (c < d)`",
        "||" => "between comparisons, write `|`, with each in brackets: `(a < b) | (c < d)`",
        "class" | "async" | "await" => "do that outside the kernel",
        _ => return None,
    };
    Some(error!(Syntax as NotImplementedError, "`{token}` is left out; {advice}"))
}
