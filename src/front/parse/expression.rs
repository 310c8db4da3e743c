//! Expressions, by operator precedence. Open brackets and waiting operators are kept on stacks of their own.

use super::lexer::{Kind, Token};
use super::parser::Parser;
use super::program::{Action, CHOICE, Instruction, Name};
use super::{MAX_NESTING, literal, too_deep};
use crate::base::error::{Result, Span, error};

const NAMING: u8 = 0;
const CONDITIONAL: u8 = 1;
const OR: u8 = 2;
const AND: u8 = 3;
const NOT: u8 = 4;
const COMPARISON: u8 = 5;
const UNARY: u8 = 12;
const POWER: u8 = 13;

/// The op that an operator stands for, and how tightly it binds.
pub(super) fn binary(symbol: &str) -> Option<(&'static str, u8)> {
    Some(match symbol {
        "<" => ("less", COMPARISON),
        "<=" => ("less_equal", COMPARISON),
        ">" => ("greater", COMPARISON),
        ">=" => ("greater_equal", COMPARISON),
        "==" => ("equal", COMPARISON),
        "!=" => ("not_equal", COMPARISON),
        "|" => ("bitwise_or", 6),
        "^" => ("bitwise_xor", 7),
        "&" => ("bitwise_and", 8),
        "<<" => ("left_shift", 9),
        ">>" => ("right_shift", 9),
        "+" => ("add", 10),
        "-" => ("subtract", 10),
        "*" => ("multiply", 11),
        "/" => ("divide", 11),
        "//" => ("floor_divide", 11),
        "%" => ("remainder", 11),
        "@" => ("matmul", 11),
        "**" => ("power", POWER),
        _ => return None,
    })
}

fn unary(symbol: &str) -> Option<&'static str> {
    match symbol {
        "-" => Some("negative"),
        "+" => Some("positive"),
        "~" => Some("invert"),
        _ => None,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Bracket {
    /// No brackets, and a comma ends the expression.
    Single,
    /// The same, in a comprehension, where an `if` ends it too.
    Clause,
    /// No brackets, and commas make a tuple.
    Bare,
    Round,
    List,
    Brace,
    Call,
    Index,
}

/// A list of items that is being read.
struct Enclosure<'a> {
    bracket: Bracket,
    span: Span,
    /// The place of the instruction that may become its `Open`.
    open: usize,
    /// How many operators were waiting outside it.
    outside: usize,
    /// Where the code of what an `if` would apply to starts, and the first token of the current item.
    start: usize,
    item: Span,
    has_comma: bool,
    has_keyword: bool,
    /// The current item's `name=`, its `*`, and the colons in it so far.
    keyword: Option<(Name<'a>, Span)>,
    star: Option<Token<'a>>,
    colons: u8,
    /// Whether it is a dict's.
    has_pairs: bool,
}

impl Enclosure<'_> {
    fn takes_items(&self) -> bool {
        !matches!(self.bracket, Bracket::Single | Bracket::Clause)
    }

    /// What makes a dict or a set of the list of its items.
    fn table(&self) -> Action<'static> {
        Action::Builtin(if self.has_pairs { "dict" } else { "set" }, 1)
    }

    fn is_closed_by(&self, token: Token<'_>) -> bool {
        match self.bracket {
            Bracket::Single | Bracket::Clause | Bracket::Bare => token.ends_statement() || token.text == "=",
            // The lexer has matched the brackets.
            _ => matches!(token.text, ")" | "]" | "}"),
        }
    }
}

/// An operator whose right operand is being read.
struct Waiting<'a> {
    operator: Operator<'a>,
    precedence: u8,
    span: Span,
}

enum Operator<'a> {
    Plain(Action<'a>),
    /// `not in` or `is not`.
    Negated(Action<'a>),
    /// `and` or `or`, and the place of its `ShortCircuit`.
    Logic {
        jump: usize,
        stops_on: bool,
    },
    /// A further comparison, and the place of its `Chain`.
    Chain(usize),
    /// With the code of what came before it.
    If(Vec<Instruction<'a>>),
    /// `name :=`.
    Naming(Name<'a>),
    /// With the place of its instruction.
    Else(usize),
}

/// What may come next.
enum Next {
    Item,
    Operand,
    Operator,
    /// A comma, or the end of the enclosure.
    Separator,
    Close,
}

struct Expression<'p, 'a> {
    parser: &'p mut Parser<'a>,
    enclosure: Enclosure<'a>,
    outer: Vec<Enclosure<'a>>,
    waiting: Vec<Waiting<'a>>,
}

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<()> {
        Expression::read(self, Bracket::Single)
    }

    /// What follows the `in` or the `if` of a comprehension.
    pub fn clause(&mut self) -> Result<()> {
        Expression::read(self, Bracket::Clause)
    }

    /// An expression, or a tuple of them with no brackets.
    pub fn expressions(&mut self) -> Result<()> {
        Expression::read(self, Bracket::Bare)
    }
}

impl<'p, 'a> Expression<'p, 'a> {
    fn read(parser: &'p mut Parser<'a>, bracket: Bracket) -> Result<()> {
        let enclosure = Self::enclosure(parser, bracket, parser.peek().span(), 0);
        let mut state = Expression { parser, enclosure, outer: Vec::new(), waiting: Vec::new() };
        let mut next = Next::Item;
        loop {
            next = match next {
                Next::Item => state.item()?,
                Next::Operand => state.operand()?,
                Next::Operator => state.operator()?,
                Next::Separator => state.separator()?,
                Next::Close => {
                    state.close()?;
                    let Some(outer) = state.outer.pop() else { return Ok(()) };
                    state.enclosure = outer;
                    state.parser.advance();
                    Next::Operator
                }
            };
        }
    }

    fn enclosure(parser: &mut Parser<'a>, bracket: Bracket, span: Span, outside: usize) -> Enclosure<'a> {
        let open = parser.code.len();
        parser.emit(Action::Nothing, span);
        Enclosure {
            bracket,
            span,
            open,
            outside,
            start: open + 1,
            item: span,
            has_comma: false,
            has_keyword: false,
            keyword: None,
            star: None,
            colons: 0,
            has_pairs: false,
        }
    }

    fn open(&mut self, bracket: Bracket, span: Span) -> Next {
        self.parser.advance();
        let inner = Self::enclosure(self.parser, bracket, span, self.waiting.len());
        self.outer.push(std::mem::replace(&mut self.enclosure, inner));
        Next::Item
    }

    fn item(&mut self) -> Result<Next> {
        let (token, enclosure) = (self.parser.peek(), &mut self.enclosure);
        let may_be_empty = matches!(enclosure.bracket, Bracket::Round | Bracket::List | Bracket::Brace | Bracket::Call);
        if enclosure.is_closed_by(token) && (may_be_empty || enclosure.has_comma) {
            enclosure.has_pairs |= !enclosure.has_comma;
            enclosure.has_comma = true;
            return Ok(Next::Close);
        }
        if enclosure.bracket == Bracket::Call && token.kind == Kind::Word && self.parser.ahead(1).text == "=" {
            // Of all the names in a class, only a keyword is never private.
            let (_, span) = self.parser.name()?;
            (enclosure.keyword, enclosure.has_keyword) = (Some((literal::name(token.text), span)), true);
            self.parser.advance();
        } else if matches!(enclosure.bracket, Bracket::Call | Bracket::Brace) && self.parser.eat("**") {
            (enclosure.star, enclosure.has_keyword, enclosure.has_pairs) =
                (Some(token), enclosure.bracket == Bracket::Call, true);
        } else if enclosure.takes_items() && self.parser.eat("*") {
            enclosure.star = Some(token);
        } else if enclosure.has_keyword {
            return Err(error!(Syntax, "a positional argument cannot follow a keyword argument").at(token.span()));
        }
        (enclosure.start, enclosure.item) = (self.parser.code.len(), token.span());
        Ok(Next::Operand)
    }

    fn operand(&mut self) -> Result<Next> {
        let token = self.parser.peek();
        let starts_part = self.enclosure.bracket == Bracket::Index && self.waiting.len() == self.enclosure.outside;
        if starts_part && (token.text == ":" || (self.enclosure.colons > 0 && matches!(token.text, "," | "]"))) {
            self.parser.emit(Action::None, token.span());
            return Ok(Next::Operator);
        }
        let action = match (token.kind, token.text) {
            (Kind::Number, text) => literal::number(text).map_err(|error| error.at(token.span()))?,
            (Kind::Text, _) => return self.parser.strings().map(|()| Next::Operator),
            _ if Parser::is_name(token) && self.parser.ahead(1).text == ":=" => {
                let (name, _) = self.parser.name()?;
                return self.wait(Operator::Naming(name), NAMING);
            }
            (_, text) if Parser::is_name(token) => {
                let name = literal::private_name(text, self.parser.class);
                Action::Load { name, called: self.parser.ahead(1).text == "(" }
            }
            (_, "(") => return Ok(self.open(Bracket::Round, token.span())),
            (_, "[") => return Ok(self.open(Bracket::List, token.span())),
            (_, "{") => return Ok(self.open(Bracket::Brace, token.span())),
            (_, text) if let Some(op) = unary(text) => return self.wait(Operator::Plain(Action::Unary(op)), UNARY),
            (_, "not") if self.innermost().is_none_or(|last| last.precedence <= NOT) => {
                return self.wait(Operator::Plain(Action::Not), NOT);
            }
            (_, "lambda") if self.innermost().is_none_or(|last| last.precedence <= CONDITIONAL) => {
                return self.parser.nested(Parser::lambda).map(|()| Next::Separator);
            }
            (_, "True" | "False") => Action::Bool(token.text == "True"),
            (_, "None") => Action::None,
            (_, "...") => Action::Ellipsis,
            _ => return Err(self.parser.expected("an expression")),
        };
        self.parser.advance();
        self.parser.emit(action, token.span());
        Ok(Next::Operator)
    }

    fn operator(&mut self) -> Result<Next> {
        let token = self.parser.peek();
        match binary(token.text) {
            Some((op, COMPARISON)) => return self.compare(Action::Binary(op), false),
            Some((op, precedence)) => {
                // `**` groups to the right.
                self.release(precedence + u8::from(precedence == POWER))?;
                return self.wait(Operator::Plain(Action::Binary(op)), precedence);
            }
            None => {}
        }
        Ok(match token.text {
            "is" | "not" if self.parser.ahead(1).text == if token.text == "is" { "not" } else { "in" } => {
                self.parser.advance();
                self.compare(if token.text == "is" { Action::Is } else { Action::In }, true)?
            }
            "is" => self.compare(Action::Is, false)?,
            "in" => self.compare(Action::In, false)?,
            "and" | "or" => {
                let stops_on = token.text == "or";
                let precedence = if stops_on { OR } else { AND };
                self.release(precedence)?;
                let left = self.parser.since(self.enclosure.item);
                let jump = self.parser.jump(Action::ShortCircuit { stops_on, skip: 0 }, left);
                self.wait(Operator::Logic { jump, stops_on }, precedence)?
            }
            "if" if self.enclosure.bracket != Bracket::Clause => self.conditional()?,
            "else" => self.otherwise()?,
            "(" => {
                // An error in the call points at the function's name.
                let function = self.parser.code.last().map_or(token.span(), |instruction| instruction.span);
                self.open(Bracket::Call, function)
            }
            "[" => self.open(Bracket::Index, token.span()),
            "." => {
                self.parser.advance();
                let (name, span) = self.parser.name()?;
                self.parser.emit(Action::Attribute { name, called: self.parser.peek().text == "(" }, span);
                Next::Operator
            }
            ":" if self.enclosure.colons
                < match self.enclosure.bracket {
                    Bracket::Index => 2,
                    Bracket::Brace => 1,
                    _ => 0,
                }
                && self.enclosure.star.is_none() =>
            {
                self.release(0)?;
                self.parser.advance();
                (self.enclosure.colons, self.enclosure.start) = (self.enclosure.colons + 1, self.parser.code.len());
                Next::Operand
            }
            _ => Next::Separator,
        })
    }

    /// `a < b`, `a in b` or the like, which may go on from another comparison.
    fn compare(&mut self, action: Action<'a>, is_negated: bool) -> Result<Next> {
        self.release(COMPARISON + 1)?;
        let span = self.parser.peek().span();
        if self.innermost().is_some_and(|last| last.precedence == COMPARISON) {
            self.parser.emit(Action::Tuck, span);
            self.emit_waiting()?;
            let jump = self.parser.jump(Action::Chain { skip: 0 }, span);
            self.waiting.push(Waiting { operator: Operator::Chain(jump), precedence: COMPARISON, span });
        }
        self.wait(if is_negated { Operator::Negated(action) } else { Operator::Plain(action) }, COMPARISON)
    }

    /// `a if`. The condition is to run first, so `a` waits for the `else`.
    fn conditional(&mut self) -> Result<Next> {
        self.release(OR)?;
        let then = self.parser.code.split_off(self.enclosure.start);
        self.wait(Operator::If(then), CONDITIONAL)
    }

    fn otherwise(&mut self) -> Result<Next> {
        self.release(OR)?;
        let is_if = |last: &mut Waiting<'a>| matches!(last.operator, Operator::If(_));
        let found = if self.innermost().is_some() { self.waiting.pop_if(is_if) } else { None };
        let Some(Waiting { operator: Operator::If(then), span, .. }) = found else { return Ok(Next::Separator) };
        let parser = &mut *self.parser;
        let branch = parser.jump(Action::If { skip: 0 }, parser.since(span));
        parser.code.extend(then);
        parser.emit(Action::Store(CHOICE.into()), span);
        parser.land(branch);
        let jump = parser.jump(Action::Else { skip: 0 }, span);
        self.enclosure.start = jump + 1;
        self.wait(Operator::Else(jump), CONDITIONAL)
    }

    fn innermost(&self) -> Option<&Waiting<'a>> {
        self.waiting[self.enclosure.outside..].last()
    }

    /// Holds the operator that is the next token, until its right operand has been read.
    fn wait(&mut self, operator: Operator<'a>, precedence: u8) -> Result<Next> {
        let span = self.parser.advance().span();
        // Those that group to the left do not pile up.
        if self.waiting.len() - self.enclosure.outside >= MAX_NESTING {
            let nests = |other: &&Waiting<'_>| other.precedence >= UNARY || other.precedence <= COMPARISON;
            if self.waiting[self.enclosure.outside..].iter().filter(nests).count() >= MAX_NESTING {
                return Err(too_deep().at(span));
            }
        }
        self.waiting.push(Waiting { operator, precedence, span });
        Ok(Next::Operand)
    }

    /// Emits the enclosure's waiting operators that bind at least this tightly.
    fn release(&mut self, least: u8) -> Result<()> {
        while self.innermost().is_some_and(|last| last.precedence >= least) {
            self.emit_waiting()?;
        }
        Ok(())
    }

    fn emit_waiting(&mut self) -> Result<()> {
        let (Some(Waiting { operator, span, .. }), parser) = (self.waiting.pop(), &mut *self.parser) else {
            return Ok(());
        };
        match (operator, parser.code.last_mut().map(|last| &mut last.action)) {
            // A negative number is a literal, and does not count as an op.
            (Operator::Plain(Action::Unary("negative")), Some(Action::Int(value))) => *value = -*value,
            (Operator::Plain(Action::Unary("negative")), Some(Action::Float(value))) => *value = -*value,
            (Operator::Plain(action), _) => parser.emit(action, span),
            (Operator::Negated(action), _) => parser.emit_all([action, Action::Not], span),
            (Operator::Logic { jump, stops_on }, _) => {
                parser.emit(Action::Join { stops_on }, span);
                parser.land(jump);
            }
            (Operator::Chain(jump), _) => {
                parser.emit(Action::Both, span);
                parser.land(jump);
            }
            (Operator::Naming(name), _) => parser.emit_all([Action::Keep, Action::Store(name)], span),
            (Operator::If(_), _) => return Err(parser.expected("`else`")),
            (Operator::Else(jump), _) => {
                parser.emit(Action::Store(CHOICE.into()), span);
                parser.land(jump);
                parser.emit(Action::EndIf, span);
                parser.emit(Action::TakeChoice, span);
            }
        }
        Ok(())
    }

    /// Ends the current item.
    fn separator(&mut self) -> Result<Next> {
        self.release(0)?;
        let (parser, enclosure) = (&mut *self.parser, &mut self.enclosure);
        if enclosure.bracket == Bracket::Brace && std::mem::take(&mut enclosure.colons) > 0 {
            parser.emit(Action::Pair, enclosure.span);
            enclosure.has_pairs = true;
        }
        let is_only_item = !enclosure.has_comma && !enclosure.has_keyword && enclosure.star.is_none();
        if parser.peek().text == "for"
            && is_only_item
            && matches!(enclosure.bracket, Bracket::Round | Bracket::List | Bracket::Brace | Bracket::Call)
        {
            let (item, is_generator) = (
                parser.code.split_off(enclosure.open + 1),
                matches!(enclosure.bracket, Bracket::Round | Bracket::Call),
            );
            parser.nested(|parser| parser.comprehension(item, is_generator))?;
            if enclosure.bracket == Bracket::Brace {
                parser.emit(enclosure.table(), enclosure.span);
            }
            // The list has been made, and its brackets now only group.
            enclosure.bracket = if is_generator { enclosure.bracket } else { Bracket::Round };
            return Ok(Next::Close);
        }
        if enclosure.colons == 1 {
            parser.emit(Action::None, enclosure.span);
        }
        if std::mem::take(&mut enclosure.colons) > 0 {
            parser.emit(Action::Slice, enclosure.span);
        }
        if let Some((name, span)) = enclosure.keyword.take() {
            parser.emit(Action::Keyword(name), span);
        }
        if let Some(star) = enclosure.star.take() {
            if star.text == "**" {
                parser.emit(Action::Builtin("_pairs", 1), star.span());
            }
            let is_named = star.text == "**" && enclosure.bracket == Bracket::Call;
            parser.emit(if is_named { Action::SpreadKeywords } else { Action::Spread }, star.span());
            enclosure.has_comma = true;
        }
        if enclosure.takes_items() && parser.eat(",") {
            enclosure.has_comma = true;
            return Ok(Next::Item);
        }
        Ok(Next::Close)
    }

    fn close(&mut self) -> Result<()> {
        let (parser, enclosure) = (&mut *self.parser, &self.enclosure);
        if !self.outer.is_empty() && !enclosure.is_closed_by(parser.peek()) {
            return Err(parser.expected("an operator, a comma or a closing bracket"));
        }
        let collect = match enclosure.bracket {
            Bracket::Call => Some(Action::Call),
            Bracket::List | Bracket::Brace => Some(Action::List),
            _ => enclosure.has_comma.then_some(Action::Tuple),
        };
        if let Some(action) = collect {
            parser.code[enclosure.open].action = Action::Open;
            parser.emit(action, enclosure.span);
        }
        if enclosure.bracket == Bracket::Brace {
            parser.emit(enclosure.table(), enclosure.span);
        } else if enclosure.bracket == Bracket::Index {
            parser.emit(Action::Index, Span::new(enclosure.span.start, parser.peek().span().end));
        }
        Ok(())
    }
}
