//! The values of numbers, strings and names.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::program::Action;
use crate::base::error::{Result, bail, error};

pub(super) fn number(text: &str) -> Result<Action<'static>> {
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &text[2..]),
        [b'0', b'o' | b'O', ..] => (8, &text[2..]),
        [b'0', b'b' | b'B', ..] => (2, &text[2..]),
        _ => (10, text),
    };
    let invalid = || error!(Syntax, "`{text}` is not a valid number");
    let imaginary = digits.strip_suffix(['j', 'J']).filter(|_| radix == 10);
    let digits = imaginary.unwrap_or(digits);
    // An underscore stands between two digits, or after the prefix.
    let is_digit = |next: char| next.is_digit(radix);
    let separates = |(at, _): (usize, &str)| {
        (at == 0 || digits[..at].ends_with(is_digit)) && digits[at + 1..].starts_with(is_digit)
    };
    let digits = match digits.contains('_') {
        false => Cow::Borrowed(digits),
        true if digits.match_indices('_').all(separates) => digits.replace('_', "").into(),
        true => return Err(invalid()),
    };
    if imaginary.is_some() {
        return digits.parse().map(Action::Imaginary).map_err(|_| invalid());
    }
    if digits.is_empty() || !digits.chars().all(is_digit) {
        return digits.parse().ok().filter(|_| radix == 10).map(Action::Float).ok_or_else(invalid);
    }
    match i128::from_str_radix(&digits, radix) {
        Ok(1..) if radix == 10 && digits.starts_with('0') => {
            bail!(Syntax, "`{text}` starts with a zero; leave that out, or write `0o` for octal")
        }
        Ok(value) => Ok(Action::Int(value)),
        Err(_) => bail!(Limit, "this integer is too large; write it as a float"),
    }
}

/// Whether a string has this letter before its quotes, in either case.
pub(super) fn has_prefix(token: &str, letter: char) -> bool {
    token.chars().take_while(char::is_ascii_alphabetic).any(|found| found.eq_ignore_ascii_case(&letter))
}

/// What is between a string's quotes, with its escapes replaced.
pub(super) fn text(token: &str) -> Result<String> {
    unescaped(token, &token[inside(token)])
}

/// Where the text between a string's quotes is.
pub(super) fn inside(token: &str) -> std::ops::Range<usize> {
    let quoted = token.trim_start_matches(char::is_alphabetic);
    let quote = if quoted.starts_with("\"\"\"") || quoted.starts_with("'''") { 3 } else { 1 };
    token.len() - quoted.len() + quote..token.len() - quote
}

/// What a part of the string `token` stands for.
pub(super) fn unescaped(token: &str, part: &str) -> Result<String> {
    let inside = part.replace("\r\n", "\n").replace('\r', "\n");
    if has_prefix(token, 'r') {
        return Ok(inside);
    }
    let (mut value, mut rest) = (String::new(), &*inside);
    while let Some((before, after)) = rest.split_once('\\') {
        let (character, len) = escape(after)?;
        value.extend(before.chars().chain(character));
        rest = &after[len..];
    }
    Ok(value + rest)
}

/// What a backslash before `text` stands for, and how many bytes of `text` belong to it.
fn escape(text: &str) -> Result<(Option<char>, usize)> {
    let digits = |from, most, radix| text[from..].chars().take(most).take_while(|next| next.is_digit(radix)).count();
    let numbered = |from: usize, count: usize, radix| {
        let (digits, len) = (&text[from..from + count], from + count);
        match u32::from_str_radix(digits, radix).ok().and_then(char::from_u32) {
            None => bail!(Syntax, "`\\{}` is not a character", &text[..len]),
            character => Ok((character, len)),
        }
    };
    let hexadecimal = |count| match digits(1, count, 16) == count {
        true => numbered(1, count, 16),
        false => bail!(Syntax, "`\\{}` needs {count} hexadecimal digits", &text[..1]),
    };
    let character = match text.chars().next() {
        Some('\n') => return Ok((None, 1)),
        Some(same @ ('\\' | '\'' | '"')) => same,
        Some('a') => '\x07',
        Some('b') => '\x08',
        Some('f') => '\x0c',
        Some('n') => '\n',
        Some('r') => '\r',
        Some('t') => '\t',
        Some('v') => '\x0b',
        Some('0'..='7') => return numbered(0, digits(0, 3, 8), 8),
        Some('x') => return hexadecimal(2),
        Some('u') => return hexadecimal(4),
        Some('U') => return hexadecimal(8),
        Some('N') => bail!(Syntax as NotImplementedError, "`\\N{{...}}` is left out; write the character, or `\\u`"),
        _ => return Ok((Some('\\'), 0)),
    };
    Ok((Some(character), 1))
}

/// Python compares identifiers in this form, so that the micro sign and the Greek mu are one name.
pub(super) fn name(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfkc().collect() }
}

/// The same inside `class`, which puts its own name before one that starts with two underscores and does not end so.
pub(super) fn private_name<'a>(text: &'a str, class: &str) -> Cow<'a, str> {
    let (name, class) = (name(text), class.trim_start_matches('_'));
    let is_private = !class.is_empty() && name.starts_with("__") && !name.ends_with("__");
    if is_private { format!("_{class}{name}").into() } else { name }
}
