//! Text to tokens, by Python's rules.

use unicode_ident::{is_xid_continue, is_xid_start};

use super::{MAX_NESTING, MAX_SOURCE};
use crate::base::error::{Error, Result, Span, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// An identifier or a keyword.
    Word,
    Number,
    Text,
    Symbol,
    /// Starts a logical line with this indentation. Its place is the end of the line before.
    Line(u32),
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    start: u32,
}

impl Token<'_> {
    pub fn span(&self) -> Span {
        Span::new(self.start, self.start + self.text.len() as u32)
    }

    pub fn ends_statement(&self) -> bool {
        matches!(self.kind, Kind::Line(_) | Kind::End) || self.text == ";"
    }
}

/// The tokens of `source`, whose brackets match. The last is [`Kind::End`]. Their spans count from `start`.
pub(super) fn tokenize(source: &str, start: usize) -> Result<Vec<Token<'_>>> {
    if source.len() > MAX_SOURCE {
        let error = error!(Limit, "the text has {} bytes, but the limit is 1 MiB", source.len());
        return Err(error.at(Span::new(start as u32, start as u32)));
    }
    let at = if source.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
    let tokens = Vec::with_capacity(source.len() / 2 + 2);
    let mut lexer = Lexer { source, start: start as u32, at, tokens, brackets: Vec::new() };
    lexer.run()?;
    Ok(lexer.tokens)
}

struct Lexer<'a> {
    source: &'a str,
    start: u32,
    at: usize,
    tokens: Vec<Token<'a>>,
    /// Those that are still open.
    brackets: Vec<Token<'a>>,
}

impl<'a> Lexer<'a> {
    fn run(&mut self) -> Result<()> {
        // The indentation so far, until the logical line has a token.
        let mut indent = Some(0);
        // That of the first indented backslash before that token, which then counts in its place.
        let mut joined = None;
        while let Some(&byte) = self.rest().first() {
            match byte {
                b' ' => indent = indent.map(|width| width + 1),
                b'\t' => indent = indent.map(|width| width / 8 * 8 + 8),
                b'\x0c' => indent = indent.map(|_| 0),
                b'\n' | b'\r' => (indent, joined) = (self.brackets.is_empty().then_some(0), None),
                b'#' => self.at += self.rest().iter().take_while(|byte| !b"\r\n".contains(byte)).count() - 1,
                b'\\' => {
                    joined = joined.or(indent.filter(|&width| width > 0));
                    self.at += match self.rest() {
                        [_, b'\r', b'\n', ..] => 2,
                        [_, b'\r' | b'\n', ..] => 1,
                        _ => return Err(self.here(error!(Syntax, "a `\\` joins lines, so nothing may follow it"))),
                    };
                }
                _ => {
                    if let Some(width) = indent.take() {
                        self.mark(Kind::Line(joined.unwrap_or(width)));
                    }
                    self.token(byte)?;
                    continue;
                }
            }
            self.at += 1;
        }
        if let Some(open) = self.brackets.last() {
            return Err(error!(Syntax, "this `{}` is never closed", open.text).at(open.span()));
        }
        self.mark(Kind::End);
        Ok(())
    }

    fn rest(&self) -> &'a [u8] {
        &self.source.as_bytes()[self.at..]
    }

    fn here(&self, error: Error) -> Error {
        let end = self.source.ceil_char_boundary(self.at + 1);
        error.at(Span::new(self.start + self.at as u32, self.start + end as u32))
    }

    fn mark(&mut self, kind: Kind) {
        self.tokens.push(Token {
            kind,
            text: "",
            start: self.tokens.last().map_or(self.start, |last| last.span().end),
        });
    }

    fn token(&mut self, first: u8) -> Result<()> {
        let rest = self.rest();
        let (kind, len) = match rest {
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, number_len(rest)),
            [b'"' | b'\'', ..] => (Kind::Text, self.text_len(0)?),
            [_, b'"' | b'\'', ..] if is_prefix(&rest[..1]) => (Kind::Text, self.text_len(1)?),
            [_, _, b'"' | b'\'', ..] if is_prefix(&rest[..2]) => (Kind::Text, self.text_len(2)?),
            [b'.', b'.', b'.', ..] => (Kind::Symbol, 3),
            [b'*' | b'/' | b'<' | b'>', second, after @ ..] if *second == first => {
                (Kind::Symbol, 2 + usize::from(after.starts_with(b"=")))
            }
            [b'-', b'>', ..] | [b'&', b'&', ..] | [b'|', b'|', ..] => (Kind::Symbol, 2),
            [_, b'=', ..] if b"+-*/%@&|^<>=!:".contains(&first) => (Kind::Symbol, 2),
            _ if b"()[]{},:;.+-*/%@&|^~<>=".contains(&first) => (Kind::Symbol, 1),
            _ => (Kind::Word, self.word_len()?),
        };
        let token = Token { kind, text: &self.source[self.at..self.at + len], start: self.start + self.at as u32 };
        match first {
            b'(' | b'[' | b'{' if self.brackets.len() == MAX_NESTING => return Err(self.here(super::too_deep())),
            b'(' | b'[' | b'{' => self.brackets.push(token),
            b')' | b']' | b'}' => match (self.brackets.pop().map(|open| open.text), token.text) {
                (Some("("), ")") | (Some("["), "]") | (Some("{"), "}") => {}
                (Some(open), close) => return Err(self.here(error!(Syntax, "this `{close}` does not match `{open}`"))),
                (None, close) => return Err(self.here(error!(Syntax, "this `{close}` closes nothing"))),
            },
            _ => {}
        }
        self.tokens.push(token);
        self.at += len;
        Ok(())
    }

    fn word_len(&self) -> Result<usize> {
        let rest = &self.source[self.at..];
        match rest.chars().next() {
            Some(first) if first != '_' && !is_xid_start(first) => Err(self.here(stray(first))),
            _ => Ok(rest.find(|next| !is_xid_continue(next)).unwrap_or(rest.len())),
        }
    }

    /// The length of the string whose quote comes after a prefix of this length.
    fn text_len(&self, prefix: usize) -> Result<usize> {
        let rest = self.rest();
        let is_triple = rest[prefix..].starts_with(&[rest[prefix]; 3]);
        let quote = &rest[prefix..prefix + if is_triple { 3 } else { 1 }];
        let mut len = prefix + quote.len();
        loop {
            len += match &rest[len..] {
                tail if tail.starts_with(quote) => return Ok(len + quote.len()),
                [b'\\', b'\r', b'\n', ..] => 3,
                [b'\\', _, ..] => 2,
                [byte, ..] if is_triple || !b"\r\n".contains(byte) => 1,
                _ => return Err(self.here(error!(Syntax, "this string is never closed"))),
            };
        }
    }
}

fn is_prefix(letters: &[u8]) -> bool {
    let prefixes = ["r", "u", "f", "b", "t", "rf", "fr", "rb", "br", "rt", "tr"];
    prefixes.iter().any(|prefix| letters.eq_ignore_ascii_case(prefix.as_bytes()))
}

/// The length of what looks like one number. Whether it is one is settled when it is read.
fn number_len(text: &[u8]) -> usize {
    let is_decimal = !matches!(text, [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..]);
    let mut len = 0;
    while let Some(&byte) = text.get(len) {
        match byte {
            b'.' if text[..len].iter().all(|&before| before == b'_' || before.is_ascii_digit()) => {}
            b'+' | b'-' if is_decimal && matches!(text[..len], [.., b'e' | b'E']) => {}
            _ if byte == b'_' || byte.is_ascii_alphanumeric() => {}
            _ => break,
        }
        len += 1;
    }
    len
}

/// The error for a character that no token starts with. Most come from text that was typeset before it was pasted.
fn stray(character: char) -> Error {
    let advice = match character {
        '\u{2018}' | '\u{2019}' | '\u{201c}' | '\u{201d}' => ", a smart quote; write `'` or `\"`",
        '\u{2212}' => ", a Unicode minus sign; write `-`",
        '\u{2010}'..='\u{2015}' => ", a dash; write `-`",
        '\u{a0}' | '\u{202f}' => ", a no-break space; write an ordinary space",
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => ", which is invisible; delete it",
        '\u{d7}' | '\u{b7}' | '\u{2217}' | '\u{22c5}' => "; write `*`",
        '\u{f7}' => "; write `/`",
        '\u{b2}' => "; write `** 2`",
        '\u{2026}' => "; write `...`",
        '\u{2260}' => "; write `!=`",
        '\u{2264}' => "; write `<=`",
        '\u{2265}' => "; write `>=`",
        '!' => "; to negate a condition, write `~`",
        '?' => "; to choose between values, write `where(condition, a, b)`",
        _ if character.is_whitespace() => ", a Unicode space; write an ordinary one",
        _ => "",
    };
    let shown = if character.is_control() { String::new() } else { format!("`{character}` ") };
    error!(Syntax, "unexpected character {shown}(U+{:04X}){advice}", u32::from(character))
}
