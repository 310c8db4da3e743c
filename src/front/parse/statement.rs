//! Statements, blocks and comprehensions.

use super::expression::binary;
use super::lexer::Kind;
use super::literal;
use super::parser::Parser;
use super::program::{Action, Instruction};
use crate::base::error::{Error, ErrorKind, Exception, Result, error};

/// The op of an operator such as `+=`.
fn augmented(symbol: &str) -> Option<&'static str> {
    let operator = symbol.strip_suffix('=').filter(|operator| !matches!(*operator, "<" | ">"))?;
    binary(operator).map(|(op, _)| op)
}

impl<'a> Parser<'a> {
    /// The `:` of a statement that has this indentation, and what it governs.
    pub fn block(&mut self, margin: u32) -> Result<()> {
        self.expect(":")?;
        let first = self.peek().kind;
        let indent = match first {
            Kind::Line(indent) if indent > margin => indent,
            Kind::Line(_) | Kind::End => return Err(self.expected("an indented body")),
            _ => return self.line(),
        };
        while self.peek().kind == first {
            self.advance();
            self.nested(|parser| parser.statements_or_gap(indent))?;
        }
        Ok(())
    }

    /// In Python's own text, a statement that cannot be read is an error only where it is reached.
    fn statements_or_gap(&mut self, margin: u32) -> Result<()> {
        let (start, len, depth, within) = (self.at, self.code.len(), self.depth, self.within.clone());
        let error = match self.statements(margin) {
            Err(error) if self.is_python && error.kind() != ErrorKind::Limit => error,
            outcome => return outcome,
        };
        (self.at, self.depth, self.within) = (start, depth, within);
        self.code.truncate(len);
        let first = self.peek().span();
        loop {
            self.within.generator |= self.advance().text == "yield";
            match self.peek().kind {
                Kind::Line(indent)
                    if indent == margin && matches!(self.ahead(1).text, "elif" | "else" | "except" | "finally") => {}
                Kind::Line(indent) if indent <= margin => break,
                Kind::End => break,
                _ => {}
            }
        }
        let message = if error.exception() == Exception::SyntaxError {
            format!("this is left out: {}", error.message())
        } else {
            error.message().into()
        };
        self.emit(Action::Lacking(message.into()), error.span().unwrap_or(first));
        Ok(())
    }

    /// A line, or a statement that has a block.
    pub fn statements(&mut self, margin: u32) -> Result<()> {
        match self.peek().text {
            "def" => self.def(margin, 0),
            "try" => self.attempt(margin),
            "@" if self.within.def => self.decorated(margin),
            "if" => self.branches(margin),
            "for" => self.for_loop(margin),
            "while" => self.while_loop(margin),
            "with" => self.with(margin),
            "@" => Err(self.refuse("a kernel has no decorators; remove this line")),
            _ => self.line(),
        }
    }

    fn decorated(&mut self, margin: u32) -> Result<()> {
        for count in 1.. {
            let span = self.advance().span();
            self.expression()?;
            self.emit(Action::Open, span);
            if self.continues_with(margin, "def") {
                return self.def(margin, count);
            } else if !self.continues_with(margin, "@") {
                break;
            }
        }
        Err(self.expected("a `def` on the next line"))
    }

    fn refuse(&self, message: &str) -> Error {
        error!(Syntax, "{message}").at(self.peek().span())
    }

    /// Passes the start of the next line, if that has this indentation and goes on with `word`.
    pub(super) fn continues_with(&mut self, margin: u32, word: &str) -> bool {
        let found = self.peek().kind == Kind::Line(margin) && self.ahead(1).text == word;
        found.then(|| self.advance()).is_some()
    }

    /// An `if`, with its `elif`s and its `else`.
    fn branches(&mut self, margin: u32) -> Result<()> {
        let mut open = Vec::new();
        while open.is_empty() || self.continues_with(margin, "elif") {
            let branch = self.condition(Self::expression)?;
            self.block(margin)?;
            open.push(self.otherwise(branch));
        }
        if self.continues_with(margin, "else") {
            self.advance();
            self.block(margin)?;
        }
        open.into_iter().rev().for_each(|jump| self.end_if(jump));
        Ok(())
    }

    /// A keyword and its condition. Gives the place of the `If`.
    fn condition(&mut self, parse: fn(&mut Self) -> Result<()>) -> Result<usize> {
        let keyword = self.advance().span();
        parse(self)?;
        Ok(self.jump(Action::If { skip: 0 }, self.since(keyword)))
    }

    fn otherwise(&mut self, branch: usize) -> usize {
        self.land(branch);
        self.jump(Action::Else { skip: 0 }, self.code[branch].span)
    }

    fn end_if(&mut self, otherwise: usize) {
        self.land(otherwise);
        self.emit(Action::EndIf, self.code[otherwise].span);
    }

    fn for_loop(&mut self, margin: u32) -> Result<()> {
        let start = self.for_head(Self::expressions, true)?;
        self.loop_body(start, margin)
    }

    fn while_loop(&mut self, margin: u32) -> Result<()> {
        let (keyword, start) = (self.advance().span(), self.code.len());
        self.emit(Action::Nothing, keyword);
        self.expression()?;
        let action = Action::While { test: self.code.len() - start - 1, len: 0 };
        self.code[start] = Instruction { action, span: self.since(keyword) };
        self.loop_body(start, margin)
    }

    /// The block of the loop that is at `start`, and its `else`.
    fn loop_body(&mut self, start: usize, margin: u32) -> Result<()> {
        let outer = std::mem::replace(&mut self.within.a_loop, true);
        self.block(margin)?;
        self.within.a_loop = outer;
        self.end_for(start);
        if self.continues_with(margin, "else") {
            let span = self.advance().span();
            let start = self.jump(Action::LoopElse { len: 0 }, span);
            self.block(margin)?;
            self.land(start);
        }
        Ok(())
    }

    /// `for targets in items`. Gives the place of the `Iterate`.
    fn for_head(&mut self, items: fn(&mut Self) -> Result<()>, may_stay: bool) -> Result<usize> {
        let (span, start) = (self.advance().span(), self.code.len());
        self.targets("in")?;
        let targets = self.code.split_off(start);
        self.expect("in")?;
        items(self)?;
        let start = self.jump(Action::Iterate { len: 0, may_stay }, span);
        self.code.extend(targets);
        Ok(start)
    }

    fn end_for(&mut self, start: usize) {
        self.land(start);
        self.emit(Action::Next, self.code[start].span);
    }

    /// The clauses that follow `item`, which is the code for each element.
    pub fn comprehension(&mut self, item: Vec<Instruction<'a>>, is_generator: bool) -> Result<()> {
        let (span, mut open) = (self.peek().span(), Vec::new());
        let collect = self.jump(Action::Collect { len: 0, is_generator }, span);
        loop {
            open.push(match self.peek().text {
                "for" => self.for_head(Self::clause, false)?,
                "if" => self.condition(Self::clause)?,
                _ => break,
            });
        }
        self.code.extend(item);
        self.emit(if is_generator { Action::Yield } else { Action::Append }, span);
        for start in open.into_iter().rev() {
            if let Action::If { .. } = self.code[start].action {
                let otherwise = self.otherwise(start);
                self.end_if(otherwise);
            } else {
                self.end_for(start);
            }
        }
        self.emit(Action::Collected { is_generator }, span);
        self.land(collect);
        // In Python, these would keep their last values.
        let named = self.code[collect..]
            .windows(2)
            .filter(|pair| pair[0].action == Action::Keep)
            .map(|pair| pair[1].action.clone());
        for store in Vec::from_iter(named) {
            self.emit_all([Action::Lost, store], span);
        }
        Ok(())
    }

    fn with(&mut self, margin: u32) -> Result<()> {
        let mut span = self.advance().span();
        loop {
            self.expression()?;
            self.emit(Action::Enter, self.since(span));
            if !self.eat(",") {
                return self.block(margin);
            }
            span = self.peek().span();
        }
    }

    fn line(&mut self) -> Result<()> {
        loop {
            self.statement()?;
            let continues = self.eat(";");
            match self.peek().kind {
                Kind::Line(_) | Kind::End => return Ok(()),
                _ if continues => {}
                _ => return Err(self.expected("an operator or the end of the line")),
            }
        }
    }

    fn statement(&mut self) -> Result<()> {
        let (first, second) = (self.peek(), self.ahead(1));
        match first.text {
            "import" => self.import()?,
            "from" => self.import_from()?,
            "pass" => _ = self.advance(),
            "global" | "nonlocal" => loop {
                self.advance();
                let (name, _) = self.name()?;
                self.within.outer_names.push(name);
                if self.peek().text != "," {
                    break;
                }
            },
            "del" => self.delete()?,
            "yield" if self.within.def => self.give()?,
            "def" | "if" | "for" | "while" | "with" | "try" => {
                return Err(self.refuse(&format!("`{}` must start a line", first.text)));
            }
            "return" if !self.within.def => return Err(self.refuse("`return` is outside a `def`; indent it")),
            "return" => {
                self.advance();
                if second.ends_statement() {
                    self.emit(Action::None, first.span())
                } else {
                    self.expressions()?
                }
                self.emit(Action::Return, first.span());
            }
            "break" | "continue" if !self.within.a_loop => {
                return Err(self.refuse(&format!("`{}` is outside a loop", first.text)));
            }
            "break" | "continue" => {
                self.advance();
                self.emit(if first.text == "break" { Action::Break } else { Action::Continue }, first.span());
            }
            "raise" => self.raise()?,
            "assert" => {
                let branch = self.condition(Self::expression)?;
                let otherwise = self.otherwise(branch);
                self.raise_class("AssertionError", "this assertion does not hold", self.code[branch].span);
                self.end_if(otherwise);
            }
            "match" if second.kind == Kind::Word => {
                return Err(self.refuse("`match` is left out; write `if` and `elif`"));
            }
            // A docstring is not read, so it may hold any escape.
            _ if first.kind == Kind::Text && second.ends_statement() && !literal::has_prefix(first.text, 'f') => {
                self.advance();
            }
            _ => return self.assignment(),
        }
        Ok(())
    }

    fn delete(&mut self) -> Result<()> {
        loop {
            let span = self.advance().span();
            self.expression()?;
            let actions = match self.code.pop().map(|last| last.action) {
                Some(Action::Load { name, .. }) => [Action::Unbound, Action::Store(name)],
                Some(Action::Index) => [Action::Builtin("_delete", 2), Action::Discard],
                _ => {
                    return Err(error!(Syntax as NotImplementedError, "`del` takes only names and items here").at(span));
                }
            };
            self.emit_all(actions, span);
            if self.peek().text != "," {
                return Ok(());
            }
        }
    }

    /// `yield`, as a statement.
    fn give(&mut self) -> Result<()> {
        let (span, is_from) = (self.advance().span(), self.eat("from"));
        self.within.generator = true;
        if self.peek().ends_statement() {
            self.emit(Action::None, span)
        } else {
            self.expressions()?
        }
        let start = is_from.then(|| self.jump(Action::Iterate { len: 0, may_stay: true }, span));
        self.emit(Action::Yield, span);
        start.into_iter().for_each(|start| self.end_for(start));
        Ok(())
    }

    /// The first token from here that is outside brackets, and ends a target or the statement.
    fn end_of_target(&self) -> &'a str {
        let mut depth = 0;
        for token in (0..).map(|distance| self.ahead(distance)) {
            match token.text {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                _ if token.ends_statement() => break,
                text if depth == 0 && (matches!(text, "=" | ":" | "lambda") || augmented(text).is_some()) => {
                    return text;
                }
                _ => {}
            }
        }
        ""
    }

    fn assignment(&mut self) -> Result<()> {
        let start = self.code.len();
        match self.end_of_target() {
            ":" => {
                self.target()?;
                self.expect(":")?;
                self.skip_annotation()?;
            }
            "=" => self.targets("=")?,
            symbol if let Some(op) = augmented(symbol) => return self.augmented(op),
            _ => return self.expression_statement(),
        }
        let mut stores = self.code.split_off(start);
        if self.peek().ends_statement() {
            return Ok(());
        }
        let (span, mut last) = (self.peek().span(), 0);
        self.expect("=")?;
        while self.end_of_target() == "=" {
            stores.insert(last, Instruction { action: Action::Duplicate(1), span });
            last = stores.len();
            self.targets("=")?;
            self.expect("=")?;
            stores.extend(self.code.drain(start..));
        }
        self.expressions()?;
        self.code.append(&mut stores);
        Ok(())
    }

    fn augmented(&mut self, op: &'static str) -> Result<()> {
        self.target()?;
        let Some(Instruction { action, span }) = self.code.pop() else { return Ok(()) };
        let has_operator = augmented(self.peek().text).is_some();
        let store = match action {
            Action::Store(name) if has_operator => {
                self.emit(Action::LoadLocal(name.clone()), span);
                Action::StoreBack(name)
            }
            Action::StoreItem { .. } if has_operator => {
                self.emit(Action::Duplicate(2), span);
                self.emit(Action::Index, span);
                Action::StoreItem { is_last: true }
            }
            Action::StoreAttribute { name, .. } if has_operator => {
                self.emit(Action::Duplicate(1), span);
                self.emit(Action::Attribute { name: name.clone(), called: false }, span);
                Action::StoreAttribute { name, is_last: true }
            }
            _ => return Err(self.refuse("only a name, a slice or an attribute can be assigned to with an operator")),
        };
        let operator = self.advance().span();
        self.expressions()?;
        self.emit(Action::InPlace(op), operator);
        self.emit(store, span);
        Ok(())
    }

    fn expression_statement(&mut self) -> Result<()> {
        let (first, start) = (self.peek().span(), self.code.len());
        self.expressions()?;
        match self.code[start..] {
            [_, Instruction { action: Action::Text(_) | Action::Ellipsis, .. }] => self.code.truncate(start),
            [.., Instruction { action: Action::Call, .. }] => self.emit(Action::Discard, first),
            _ if self.is_python => self.emit(Action::Discard, first),
            _ if self.peek().ends_statement() => return Err(not_used().at(first)),
            _ => {}
        }
        Ok(())
    }

    /// One target or a tuple of them, up to `end`. Their code takes the value.
    fn targets(&mut self, end: &str) -> Result<()> {
        let unpack = self.jump(Action::Nothing, self.peek().span());
        let (mut count, mut rest, mut is_tuple) = (0, None, end == "]");
        while count == 0 || self.peek().text != end {
            if rest.is_none() && self.eat("*") {
                (rest, is_tuple) = (Some(count), true);
            }
            self.target()?;
            count += 1;
            if !self.eat(",") {
                break;
            }
            is_tuple = true;
        }
        if is_tuple {
            self.code[unpack].action = Action::Unpack { count, rest };
        }
        Ok(())
    }

    fn target(&mut self) -> Result<()> {
        let ends_target = |text: &str| matches!(text, "," | "=" | ":" | "in" | ")" | "]") || augmented(text).is_some();
        let first = self.peek();
        if Self::is_name(first) && ends_target(self.ahead(1).text) {
            let (name, span) = self.name()?;
            self.emit(Action::Store(name), span);
            return Ok(());
        }
        if matches!(first.text, "(" | "[")
            && matches!(self.ahead(self.brackets_len()).text, "," | "=" | "in" | ")" | "]")
        {
            let close = if self.advance().text == "(" { ")" } else { "]" };
            self.nested(|parser| parser.targets(close))?;
            return self.expect(close);
        }
        if Self::is_name(first) && [1, 2, 3].map(|distance| self.ahead(distance).text) == [".", "shape", "="] {
            let (name, span) = self.name()?;
            self.at += 2;
            let actions = [Action::LoadLocal(name.clone()), Action::Builtin("_with_shape", 2), Action::Store(name)];
            self.emit_all(actions, span);
            return Ok(());
        }
        self.expression()?;
        match self.code.pop() {
            Some(Instruction { action: Action::Index, span }) => self.emit(Action::StoreItem { is_last: false }, span),
            Some(Instruction { action: Action::Attribute { name, .. }, span }) => {
                self.emit(Action::StoreAttribute { name, is_last: false }, span)
            }
            last => {
                let error = error!(Syntax, "only a name, a slice, an attribute or a tuple of them can be assigned to");
                return Err(error.at(last.map(|last| last.span)));
            }
        }
        Ok(())
    }
}

pub(in crate::front) fn not_used() -> Error {
    error!(Syntax, "this value is not used, and nothing changes in place; assign it or `return` it")
}
