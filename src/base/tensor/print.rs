//! Tensors as text, laid out as NumPy's `print` lays them out.

use std::fmt;

use super::{DType, Scalar, Tensor, TensorView};

const LINE_WIDTH: usize = 75;
/// A tensor with more elements shows only `EDGE` at each end of each axis.
const THRESHOLD: usize = 1000;
const EDGE: usize = 3;
/// The most digits after the point, unless the format string asks otherwise.
const PRECISION: usize = 8;

impl fmt::Display for TensorView<'_> {
    /// Prints as NumPy does. A precision, as in `{:.3}`, caps the digits after the point.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("[]");
        }
        if let Some(value) = self.get(&[]) {
            return f.write_str(&lone_word(value, f.precision()));
        }
        let axes: Vec<_> = self.shape().iter().map(|&size| shown(size, self.len() > THRESHOLD)).collect();
        let mut values = Vec::new();
        collect(self, &axes, &mut Vec::new(), &mut values);
        let words = aligned_words(self.dtype(), &values, f.precision().unwrap_or(PRECISION));
        write_nested(f, &axes, 1, &mut words.iter())
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = if self.shape().len() > 1 && !self.is_empty() { '\n' } else { ' ' };
        write!(f, "{}{:?}{gap}", self.dtype(), self.shape())?;
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Tensor {
    /// Prints as NumPy does. A precision, as in `{:.3}`, caps the digits after the point.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.view(), f)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.view(), f)
    }
}

/// The indices that one axis shows, with `None` for the dots.
type Shown = Vec<Option<usize>>;

fn shown(size: usize, summarise: bool) -> Shown {
    if summarise && size > 2 * EDGE {
        (0..EDGE).map(Some).chain([None]).chain((size - EDGE..size).map(Some)).collect()
    } else {
        (0..size).map(Some).collect()
    }
}

fn collect(view: &TensorView<'_>, axes: &[Shown], index: &mut Vec<usize>, values: &mut Vec<Scalar>) {
    let Some(axis) = axes.get(index.len()) else { return values.extend(view.get(index)) };
    for &at in axis.iter().flatten() {
        index.push(at);
        collect(view, axes, index, values);
        index.pop();
    }
}

/// Writes the bracket that is `depth` deep, and all inside it.
fn write_nested(
    f: &mut fmt::Formatter<'_>,
    axes: &[Shown],
    depth: usize,
    words: &mut std::slice::Iter<'_, String>,
) -> fmt::Result {
    let (axis, inner) = (&axes[0], &axes[1..]);
    f.write_str("[")?;
    let mut line = String::new();
    for (place, index) in axis.iter().enumerate() {
        if inner.is_empty() {
            let word = index.and_then(|_| words.next()).map_or("...", String::as_str);
            // A line leaves room for its opening and its closing brackets.
            if place > 0 && line.len() + 1 + word.len() + 2 * depth > LINE_WIDTH {
                write!(f, "{}\n{:depth$}", std::mem::take(&mut line).trim_end(), "")?;
            } else if place > 0 {
                line.push(' ');
            }
            line.push_str(word);
        } else {
            if place > 0 {
                write!(f, "{}{:depth$}", "\n".repeat(inner.len()), "")?;
            }
            match index {
                Some(_) => write_nested(f, inner, depth + 1, words)?,
                None => f.write_str("...")?,
            }
        }
    }
    write!(f, "{line}]")
}

/// The values in one notation and one width, with their points in line.
fn aligned_words(dtype: DType, values: &[Scalar], precision: usize) -> Vec<String> {
    if dtype.is_complex() {
        let [real, imaginary] = [0, 1].map(|part| Vec::from_iter(values.iter().map(|value| value.parts()[part])));
        let signed = |word: &str| if word.starts_with('-') { format!("{word}j") } else { format!("+{word}j") };
        let imaginary =
            Vec::from_iter(aligned_words(dtype.part(), &imaginary, precision).iter().map(|word| signed(word.trim())));
        let width = imaginary.iter().map(String::len).max().unwrap_or(0);
        let real = aligned_words(dtype.part(), &real, precision);
        return real.iter().zip(imaginary).map(|(real, imaginary)| format!("{real}{imaginary:width$}")).collect();
    }
    let words = if !dtype.is_float() {
        values.iter().map(Scalar::to_string).collect()
    } else if needs_exponents(dtype, values) {
        scientific_words(values, precision)
    } else {
        let words: Vec<_> = values.iter().map(|&value| positional(value, precision)).collect();
        let most = words.iter().filter_map(|word| fraction_digits(word)).max().unwrap_or(0);
        let padded = |word: String| word.clone() + &" ".repeat(most - fraction_digits(&word).unwrap_or(most));
        words.into_iter().map(padded).collect::<Vec<_>>()
    };
    let width = if dtype == DType::Bool { "False".len() } else { words.iter().map(String::len).max().unwrap_or(0) };
    words.iter().map(|word| format!("{word:>width$}")).collect()
}

/// A tensor of rank 0, which prints as a NumPy scalar does.
fn lone_word(value: Scalar, precision: Option<usize>) -> String {
    let (dtype, size) = (value.dtype(), value.to_f64().abs());
    if !dtype.is_float() || !size.is_finite() {
        return value.to_string();
    }
    let precision = precision.unwrap_or(usize::MAX);
    let limit = if dtype == DType::F64 { 1e16 } else { positional_limit(dtype) };
    if size != 0.0 && !(1e-4..limit).contains(&size) {
        return scientific_words(&[value], precision).concat().replace(".e", "e");
    }
    let word = positional(value, precision);
    if word.ends_with('.') { word + "0" } else { word }
}

/// From here on, a dtype's digits no longer reach the point.
fn positional_limit(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e8,
        DType::F32 => 1e6,
        _ => 1e3,
    }
}

fn needs_exponents(dtype: DType, values: &[Scalar]) -> bool {
    let sizes = || values.iter().map(|value| value.to_f64().abs()).filter(|size| size.is_finite() && *size != 0.0);
    let (Some(least), Some(greatest)) = (sizes().reduce(f64::min), sizes().reduce(f64::max)) else { return false };
    let rounded = |value: f64| Scalar::from_f64(dtype, value).to_f64();
    greatest >= positional_limit(dtype) || least < rounded(1e-4) || rounded(greatest / least) > 1e3
}

fn positional(value: Scalar, precision: usize) -> String {
    if !value.to_f64().is_finite() {
        return value.to_string();
    }
    let mut word = shortest(value).to_string();
    if fraction_digits(&word).is_some_and(|digits| digits > precision) {
        word = format!("{:.precision$}", value.to_f64());
    }
    trimmed(&word)
}

/// The values with as many digits as the longest needs, and with exponents of one width.
fn scientific_words(values: &[Scalar], precision: usize) -> Vec<String> {
    let split = |word: String| {
        let (mantissa, exponent) = word.split_once('e')?;
        Some((mantissa.to_string(), exponent.parse::<i32>().ok()?))
    };
    let with_digits = |value: Scalar, digits: usize| {
        let short = split(format!("{:e}", shortest(value)))?;
        let exact = fraction_digits(&short.0).unwrap_or(0) == digits;
        if exact { Some(short) } else { split(format!("{:.digits$e}", value.to_f64())) }
    };
    let needed = |&value: &Scalar| {
        let own = fraction_digits(&split(format!("{:e}", shortest(value)))?.0)?;
        fraction_digits(&trimmed(&with_digits(value, own.min(precision))?.0))
    };
    let digits = values.iter().filter_map(needed).max().unwrap_or(0);
    let parts: Vec<_> = values.iter().map(|&value| with_digits(value, digits)).collect();
    let width = if parts.iter().flatten().any(|(_, exponent)| exponent.abs() >= 100) { 4 } else { 3 };
    let point = if digits == 0 { "." } else { "" };
    let word = |(part, value): (Option<(String, i32)>, &Scalar)| match part {
        Some((mantissa, exponent)) => format!("{mantissa}{point}e{exponent:+0width$}"),
        None => value.to_string(),
    };
    parts.into_iter().zip(values).map(word).collect()
}

/// The number with the fewest decimal digits that reads back as `value` in its own dtype.
fn shortest(value: Scalar) -> f64 {
    let exact = value.to_f64();
    if value.dtype() == DType::F64 || !exact.is_finite() {
        return exact;
    }
    // Below a power of two the floats are twice as dense, so only the farther candidate may read back.
    let gap = Scalar::from_bits(value.dtype(), value.to_bits() + 1).to_f64() - exact;
    let candidates = (0..9).flat_map(|digits| [exact, exact + gap / 4.0].map(|near| format!("{near:.digits$e}")));
    let mut numbers = candidates.filter_map(|text| text.parse().ok());
    numbers.find(|&number| Scalar::from_f64(value.dtype(), number) == value).unwrap_or(exact)
}

fn fraction_digits(number: &str) -> Option<usize> {
    number.split_once('.').map(|(_, fraction)| fraction.len())
}

/// With a point, and no zeros at the end of the fraction.
fn trimmed(number: &str) -> String {
    if number.contains('.') { number.trim_end_matches('0').into() } else { format!("{number}.") }
}
