//! The values of numbers, strings and names.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::program::Action;
use crate::error::{Result, bail, error};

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

/// What is between a string's quotes. Of the escapes, only those of one character are replaced.
pub(super) fn text(token: &str) -> String {
    let quoted = token.trim_start_matches(char::is_alphabetic);
    let quote = if quoted.starts_with("\"\"\"") || quoted.starts_with("'''") { 3 } else { 1 };
    let mut rest = quoted[quote..quoted.len() - quote].chars();
    let mut value = String::new();
    while let Some(next) = rest.next() {
        match (next == '\\' && !token.starts_with(['r', 'R'])).then(|| rest.next()).flatten() {
            None => value.push(next),
            Some('\n') => {}
            Some('n') => value.push('\n'),
            Some('r') => value.push('\r'),
            Some('t') => value.push('\t'),
            Some(escaped @ ('\\' | '\'' | '"')) => value.push(escaped),
            Some(other) => value.extend([next, other]),
        }
    }
    value
}

/// Python compares identifiers in this form, so that the micro sign and the Greek mu are one name.
pub(super) fn name(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfkc().collect() }
}
