//! Strings as operands. An f-string becomes a call of `str.format`.

use std::ops::Range;

use super::lexer::{Kind, Token, tokenize};
use super::literal;
use super::parser::Parser;
use super::program::Action;
use crate::base::error::{Result, bail, error};

impl<'a> Parser<'a> {
    /// One string, or several side by side.
    pub(super) fn strings(&mut self) -> Result<()> {
        let tokens =
            Vec::from_iter((0..).map(|distance| self.ahead(distance)).take_while(|token| token.kind == Kind::Text));
        let has_fields = tokens.iter().any(|token| literal::has_prefix(token.text, 'f'));
        let (mut text, mut fields) = (String::new(), Vec::new());
        for &token in &tokens {
            let part = match token.text {
                own if literal::has_prefix(own, 'b') || literal::has_prefix(own, 't') => Err(error!(
                    Syntax as NotImplementedError,
                    "bytes and template strings are left out; write a plain string"
                )),
                own if literal::has_prefix(own, 'f') => template(token, &mut fields),
                own if has_fields => literal::text(own).map(|plain| plain.replace('{', "{{").replace('}', "}}")),
                own => literal::text(own),
            };
            text += &part.map_err(|error| error.at(token.span()))?;
        }
        let span = self.peek().span();
        self.at += tokens.len();
        self.emit(Action::Text(text.into()), span);
        if has_fields {
            self.emit(Action::Attribute { name: "format".into(), called: true }, span);
            self.emit(Action::Open, span);
            fields.into_iter().try_for_each(|(token, place)| self.field(token, place))?;
            self.emit(Action::Call, span);
        }
        Ok(())
    }

    fn field(&mut self, token: Token<'a>, place: Range<usize>) -> Result<()> {
        let mut tokens = tokenize(&token.text[place.clone()], token.span().start as usize + place.start)?;
        tokens.retain(|token| !matches!(token.kind, Kind::Line(_)));
        let outer = (std::mem::replace(&mut self.tokens, tokens), std::mem::take(&mut self.at));
        let outcome = self.nested(Self::expressions).and_then(|()| match self.peek().kind {
            Kind::End => Ok(()),
            _ => Err(self.expected("the end of the field")),
        });
        (self.tokens, self.at) = outer;
        outcome
    }
}

/// An f-string without the expressions of its fields, whose places it adds to `fields`.
fn template<'a>(token: Token<'a>, fields: &mut Vec<(Token<'a>, Range<usize>)>) -> Result<String> {
    let Range { start: mut at, end } = literal::inside(token.text);
    let (mut text, mut open) = (String::new(), 0usize);
    while let Some(next) = token.text[at..end].chars().next() {
        at += next.len_utf8();
        match next {
            '{' | '}' if open == 0 && token.text[at..end].starts_with(next) => {
                text.extend([next; 2]);
                at += 1;
            }
            '{' => {
                let field = &token.text[at..at + field_len(&token.text[at..end])?];
                let expression = field.trim_end().strip_suffix('=');
                fields.push((token, at..at + expression.unwrap_or(field).len()));
                (at, open) = (at + field.len(), open + 1);
                text += &match expression {
                    None => "{".into(),
                    Some(_) => {
                        field.replace('{', "{{").replace('}', "}}")
                            + if token.text[at..].starts_with('}') { "{!r" } else { "{" }
                    }
                };
            }
            _ => {
                open = open.saturating_sub(usize::from(next == '}'));
                text.push(next);
            }
        }
    }
    literal::unescaped(token.text, &text)
}

/// How much of `text` comes before a field's conversion, format or end.
fn field_len(text: &str) -> Result<usize> {
    let (mut depth, mut quote) = (0, None);
    for (at, next) in text.char_indices() {
        match next {
            _ if quote.is_some() => quote = quote.filter(|&quote| quote != next),
            '\'' | '"' => quote = Some(next),
            '}' | ':' | '!' if depth == 0 && !text[at..].starts_with("!=") => return Ok(at),
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
    }
    bail!(Syntax, "a field of this f-string is never closed")
}
