//! Expressions, by operator precedence. Open brackets and waiting operators are kept on stacks of their own.

use smallvec::SmallVec;

use super::lexer::{Kind, Token};
use super::parser::Parser;
use super::program::{Action, Instruction, Name};
use super::{MAX_NESTING, literal, too_deep};
use crate::error::{Result, Span, error};

const COMPARISON: u8 = 1;
const UNARY: u8 = 8;
const POWER: u8 = 9;

/// The op that an operator stands for, and how tightly it binds.
fn binary(symbol: &str) -> Option<(&'static str, u8)> {
    Some(match symbol {
        "<" => ("less", COMPARISON),
        "<=" => ("less_equal", COMPARISON),
        ">" => ("greater", COMPARISON),
        ">=" => ("greater_equal", COMPARISON),
        "==" => ("equal", COMPARISON),
        "!=" => ("not_equal", COMPARISON),
        "|" => ("bitwise_or", 2),
        "^" => ("bitwise_xor", 3),
        "&" => ("bitwise_and", 4),
        "<<" => ("left_shift", 5),
        ">>" => ("right_shift", 5),
        "+" => ("add", 6),
        "-" => ("subtract", 6),
        "*" => ("multiply", 7),
        "/" => ("divide", 7),
        "//" => ("floor_divide", 7),
        "%" => ("remainder", 7),
        "@" => ("matmul", 7),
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
    /// No brackets, and commas make a tuple.
    Bare,
    Round,
    List,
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
    has_comma: bool,
    has_keyword: bool,
    /// The current item's `name=`, its `*`, and the colons in it so far.
    keyword: Option<(Name<'a>, Span)>,
    star: Option<Span>,
    colons: u8,
}

impl Enclosure<'_> {
    fn is_closed_by(&self, token: Token<'_>) -> bool {
        match self.bracket {
            Bracket::Single | Bracket::Bare => token.ends_statement() || token.text == "=",
            // The lexer has matched the brackets.
            _ => matches!(token.text, ")" | "]"),
        }
    }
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
    waiting: SmallVec<[(&'static str, u8, Span); 8]>,
}

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<()> {
        Expression::read(self, Bracket::Single)
    }

    /// An expression, or a tuple of them with no brackets.
    pub fn expressions(&mut self) -> Result<()> {
        Expression::read(self, Bracket::Bare)
    }
}

impl<'p, 'a> Expression<'p, 'a> {
    fn read(parser: &'p mut Parser<'a>, bracket: Bracket) -> Result<()> {
        let enclosure = Self::enclosure(parser, bracket, parser.peek().span(), 0);
        let mut state = Expression { parser, enclosure, outer: Vec::new(), waiting: SmallVec::new() };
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
        let open = parser.program.instructions.len();
        parser.emit(Action::Nothing, span);
        Enclosure {
            bracket,
            span,
            open,
            outside,
            has_comma: false,
            has_keyword: false,
            keyword: None,
            star: None,
            colons: 0,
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
        let may_be_empty = matches!(enclosure.bracket, Bracket::Round | Bracket::List | Bracket::Call);
        if enclosure.is_closed_by(token) && (may_be_empty || enclosure.has_comma) {
            enclosure.has_comma = true;
            return Ok(Next::Close);
        }
        if enclosure.bracket == Bracket::Call && token.kind == Kind::Word && self.parser.ahead(1).text == "=" {
            (enclosure.keyword, enclosure.has_keyword) = (Some(self.parser.name()?), true);
            self.parser.advance();
        } else if enclosure.has_keyword {
            return Err(error!(Syntax, "a positional argument cannot follow a keyword argument").at(token.span()));
        } else if enclosure.bracket != Bracket::Single && self.parser.eat("*") {
            enclosure.star = Some(token.span());
        }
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
            (Kind::Text, text) => {
                let mut value = literal::text(text);
                while self.parser.ahead(1).kind == Kind::Text {
                    self.parser.advance();
                    value += &literal::text(self.parser.peek().text);
                }
                Action::Text(value.into())
            }
            (_, text) if Parser::is_name(token) => {
                Action::Load { name: literal::name(text), called: self.parser.ahead(1).text == "(" }
            }
            (_, "(") => return Ok(self.open(Bracket::Round, token.span())),
            (_, "[") => return Ok(self.open(Bracket::List, token.span())),
            (_, text) if let Some(op) = unary(text) => return self.wait(op, UNARY),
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
        if let Some((op, precedence)) = binary(token.text) {
            let is_chained = || self.waiting.get(self.enclosure.outside).is_some_and(|first| first.1 == COMPARISON);
            if precedence == COMPARISON && is_chained() {
                let error = error!(
                    Syntax as NotImplementedError,
                    "comparisons cannot be chained; write `(a < b) & (b < c)`, with the brackets"
                );
                return Err(error.at(token.span()));
            }
            // `**` groups to the right.
            self.release(precedence + u8::from(precedence == POWER));
            return self.wait(op, precedence);
        }
        Ok(match token.text {
            "(" => {
                // An error in the call points at the function's name.
                let function =
                    self.parser.program.instructions.last().map_or(token.span(), |instruction| instruction.span);
                self.open(Bracket::Call, function)
            }
            "[" => self.open(Bracket::Index, token.span()),
            "." => {
                self.parser.advance();
                let (name, span) = self.parser.name()?;
                self.parser.emit(Action::Attribute { name, called: self.parser.peek().text == "(" }, span);
                Next::Operator
            }
            ":" if self.enclosure.bracket == Bracket::Index
                && self.enclosure.colons < 2
                && self.enclosure.star.is_none() =>
            {
                self.release(0);
                self.parser.advance();
                self.enclosure.colons += 1;
                Next::Operand
            }
            _ => Next::Separator,
        })
    }

    /// Holds the operator that is the next token, until its right operand has been read.
    fn wait(&mut self, op: &'static str, precedence: u8) -> Result<Next> {
        let span = self.parser.advance().span();
        let nested = self.waiting[self.enclosure.outside..].iter().filter(|operator| operator.1 >= UNARY);
        if precedence >= UNARY && nested.count() == MAX_NESTING {
            return Err(too_deep().at(span));
        }
        self.waiting.push((op, precedence, span));
        Ok(Next::Operand)
    }

    /// Emits the enclosure's waiting operators that bind at least this tightly.
    fn release(&mut self, least: u8) {
        while let Some(&(op, precedence, span)) =
            self.waiting[self.enclosure.outside..].last().filter(|last| last.1 >= least)
        {
            self.waiting.pop();
            match (op, self.parser.program.instructions.last_mut()) {
                // A negative number is a literal, and does not count as an op.
                ("negative", Some(Instruction { action: Action::Int(value), .. })) => *value = -*value,
                ("negative", Some(Instruction { action: Action::Float(value), .. })) => *value = -*value,
                _ if precedence == UNARY => self.parser.emit(Action::Unary(op), span),
                _ => self.parser.emit(Action::Binary(op), span),
            }
        }
    }

    /// Ends the current item.
    fn separator(&mut self) -> Result<Next> {
        self.release(0);
        let (parser, enclosure) = (&mut *self.parser, &mut self.enclosure);
        if enclosure.colons == 1 {
            parser.emit(Action::None, enclosure.span);
        }
        if std::mem::take(&mut enclosure.colons) > 0 {
            parser.emit(Action::Slice, enclosure.span);
        }
        if let Some((name, span)) = enclosure.keyword.take() {
            parser.emit(Action::Keyword(name), span);
        }
        if let Some(span) = enclosure.star.take() {
            parser.emit(Action::Spread, span);
            enclosure.has_comma = true;
        }
        if enclosure.bracket != Bracket::Single && parser.eat(",") {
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
            Bracket::List => Some(Action::List),
            _ => enclosure.has_comma.then_some(Action::Tuple),
        };
        if let Some(action) = collect {
            parser.program.instructions[enclosure.open].action = Action::Open;
            parser.emit(action, enclosure.span);
        }
        if enclosure.bracket == Bracket::Index {
            parser.emit(Action::Index, Span { start: enclosure.span.start, end: parser.peek().span().end });
        }
        Ok(())
    }
}
