//! `raise` and `try`.

use std::sync::Arc;

use super::lexer::Kind;
use super::literal;
use super::parser::Parser;
use super::program::{Action, Handler};
use crate::base::error::{Exception, Result, Span, error};

impl Parser<'_> {
    pub(super) fn raise(&mut self) -> Result<()> {
        let keyword = self.advance().span();
        if self.peek().ends_statement() {
            self.emit(Action::RaiseAgain, keyword);
            return Ok(());
        }
        let path = self.path()?;
        let class = path.join(".");
        self.raise_class(&class, &path[path.len() - 1], keyword);
        Ok(())
    }

    /// Of the rest of the statement, only the first string is used as the message, or else a name that stands alone.
    /// So a message never keeps a function from compiling.
    pub(super) fn raise_class(&mut self, class: &str, default: &str, span: Span) {
        let (mut message, mut has_fields, mut is_whole) = (String::new(), false, false);
        let alone = self.ahead(usize::from(matches!(self.peek().text, "(" | ",")));
        if Self::is_name(alone) && (self.ahead(2).text == ")" || self.ahead(2).ends_statement()) {
            (message, has_fields) = (format!("{{{}}}", alone.text), true);
        }
        while !self.peek().ends_statement() {
            let token = self.advance();
            if token.kind == Kind::Text && !is_whole {
                message += &literal::text(token.text).unwrap_or_else(|_| token.text.into());
                has_fields |= literal::has_prefix(token.text, 'f');
                is_whole = self.peek().kind != Kind::Text;
            }
        }
        let exception = Exception::named(class.rsplit('.').next().unwrap_or(class));
        let other = (exception == Exception::RuntimeError && class != "RuntimeError").then(|| class.into());
        let message = if message.is_empty() { default.into() } else { message.into() };
        self.emit(Action::Raise { exception, other, message, has_fields }, span);
    }

    pub(super) fn attempt(&mut self, margin: u32) -> Result<()> {
        let keyword = self.advance().span();
        let (start, mut handlers) = (self.jump(Action::Nothing, keyword), Vec::new());
        self.block(margin)?;
        let len = self.code.len() - start - 1;
        while self.continues_with(margin, "except") {
            let (span, first, classes) = (self.advance().span(), self.code.len(), self.classes()?);
            if self.eat("as") {
                let (name, _) = self.name()?;
                self.emit_all([Action::Lost, Action::Store(name)], span);
            }
            self.block(margin)?;
            handlers.push(Handler { classes, len: self.code.len() - first });
        }
        let first = self.code.len();
        if self.continues_with(margin, "else") {
            self.advance();
            self.block(margin)?;
        }
        if self.continues_with(margin, "finally") {
            return Err(error!(Syntax as NotImplementedError, "`finally` is left out; do that outside the function")
                .at(self.peek().span()));
        } else if handlers.is_empty() {
            return Err(self.expected("`except`"));
        }
        self.code[start].action = Action::Try { len, handlers: handlers.into(), otherwise: self.code.len() - first };
        Ok(())
    }

    fn classes(&mut self) -> Result<Vec<Arc<str>>> {
        let mut classes = Vec::new();
        while !matches!(self.peek().text, ":" | "as") {
            if !["(", ")", ",", "."].into_iter().any(|mark| self.eat(mark)) {
                let (name, _) = self.name()?;
                classes.extend((self.peek().text != ".").then(|| name.into()));
            }
        }
        Ok(if classes.is_empty() { vec!["BaseException".into()] } else { classes })
    }
}
