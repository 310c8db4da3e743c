//! What to write instead.

use super::libraries::Library;
use crate::base::error::{Error, error, shorten};

/// The error for a name that the kernel language lacks, if one of `libraries` has it. The nearest name would mean
/// something else, as `mean` does for `median`.
pub(super) fn lacking(what: &str, name: &str, libraries: &[Library]) -> Option<Error> {
    let Library { owner, .. } = libraries.iter().find(|library| library.has(name))?;
    Some(error!(
        Name as NotImplementedError,
        "unknown {what} `{name}`; {owner} has it, but the kernel language does not"
    ))
}

/// The error for NumPy's FFTs, solvers, random numbers and strings.
pub(super) fn stays_out(path: &str) -> Error {
    error!(Name as NotImplementedError, "`numpy.{path:.80}` is left out; compute it outside, and pass the result in")
}

/// The error for a name that means nothing, with the nearest of those that do. `what` says what was looked for.
pub(super) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let advice = match name {
        "print" => "; return the value to see it".into(),
        _ => nearest(name, known).map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default(),
    };
    error!(Name, "unknown {what} `{}`{advice}", shorten(name, 80, 0))
}

fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing takes quadratic time, and nobody misspells a name this long by hand.
    if name.len() > 64 {
        return None;
    }
    let (lower, slack) = (name.to_lowercase(), (name.len() / 3).clamp(1, 3));
    let close = known.filter(|other| *other != name && other.len().abs_diff(name.len()) <= slack);
    let ranked = close.map(|other| {
        let shared = name.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
        (strsim::osa_distance(&lower, &other.to_lowercase()), std::cmp::Reverse(shared), other)
    });
    ranked.min().filter(|best| best.0 <= slack).map(|best| best.2)
}
