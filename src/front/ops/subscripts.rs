//! Reads the subscripts of `einsum`.

use super::contraction::{Label, Labels};
use crate::base::error::{Result, bail};
use crate::base::tensor::MAX_AXES;

/// A letter's label is its code. The axes under `...` have those below this, and line up at their last.
const AFTER_DOTS: Label = MAX_AXES;

/// The labels of each operand, given their ranks, and those of the result.
pub(super) fn parse(text: &str, ranks: &[usize]) -> Result<(Vec<Labels>, Labels)> {
    let text = text.replace(' ', "");
    let (terms, written_output) = text.split_once("->").map_or((&text[..], None), |(left, right)| (left, Some(right)));
    let count = terms.split(',').count();
    if count != ranks.len() {
        bail!(Type as ValueError, "`einsum` has subscripts for {count} operand(s), but got {}", ranks.len());
    }
    let (mut inputs, mut most_dots) = (vec![], 0);
    for (term, &rank) in terms.split(',').zip(ranks) {
        let letters = labels(term, 0)?.len();
        if letters > rank || (letters < rank && !term.contains("...")) {
            bail!(Type as ValueError, "`einsum` has the subscripts '{term:.40}' for an operand of rank {rank}");
        }
        most_dots = most_dots.max(rank - letters);
        inputs.push(labels(term, rank - letters)?);
    }
    let uses = |label: &Label| inputs.iter().flatten().filter(|own| *own == label).count();
    let Some(term) = written_output else {
        let single = (Label::from(b'A')..=Label::from(b'z')).filter(|label| uses(label) == 1);
        let output = (AFTER_DOTS - most_dots..AFTER_DOTS).chain(single).collect();
        return Ok((inputs, output));
    };
    if most_dots > 0 && !term.contains("...") {
        bail!(Type as ValueError, "`einsum` needs '...' in its output, since an operand has axes under it");
    }
    let output = labels(term, most_dots)?;
    if let Some(at) = (0..output.len()).find(|&at| uses(&output[at]) == 0 || output[..at].contains(&output[at])) {
        let letter = char::from(output[at] as u8);
        bail!(
            Type as ValueError,
            "`einsum` has '{letter}' in its output, where a letter must come once and be an operand's too"
        );
    }
    Ok((inputs, output))
}

fn labels(term: &str, dots: usize) -> Result<Labels> {
    let (before, after) = term.split_once("...").unwrap_or((term, ""));
    if let Some(odd) = before.chars().chain(after.chars()).find(|letter| !letter.is_ascii_alphabetic()) {
        bail!(Type as ValueError, "`einsum` takes letters and one '...' as the subscripts of a tensor, not {odd:?}");
    }
    let letters = |text: &str| Labels::from_iter(text.bytes().map(Label::from));
    Ok(letters(before).into_iter().chain(AFTER_DOTS - dots..AFTER_DOTS).chain(letters(after)).collect())
}
