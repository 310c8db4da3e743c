//! The expectations that a kernel's text carries in `#@` comments. `docs/testing.md` describes the format.

use super::Failure;
use super::compare::{Contest, describe};
use super::pattern::are_of_kinds;
use super::values::same;
use crate::{
    Backend, Compiler, DType, Error, Explanation, Input, Kernel, OpPatternKind, Options, Result, Scalar, Tensor,
};

const MARK: &str = "#@";
const KEYS: [&str; 7] = ["call", "gives", "near", "error", "groups", "explain", "options"];

/// One `#@ key: text`.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    key: &'a str,
    text: &'a str,
}

#[derive(Default)]
pub(super) struct Fixture<'a> {
    source: &'a str,
    options: Option<Options>,
    groups: Option<Line<'a>>,
    explain: Vec<Line<'a>>,
    compile_error: Option<Line<'a>>,
    /// Each `call`, and the `gives`, `near` or `error` after it.
    calls: Vec<[Line<'a>; 2]>,
}

/// The lines with their endings, which are Python's.
fn lines(source: &str) -> impl Iterator<Item = &str> {
    let mut rest = source;
    std::iter::from_fn(move || {
        let end = rest.find(['\n', '\r']).map_or(rest.len(), |at| at + 1 + usize::from(rest[at..].starts_with("\r\n")));
        let line;
        (line, rest) = rest.split_at(end);
        Some(line).filter(|line| !line.is_empty())
    })
}

impl<'a> Line<'a> {
    fn parse(number: usize, line: &'a str) -> Option<Self> {
        let (key, text) =
            line.trim_start_matches('\u{feff}').trim().strip_prefix(MARK)?.strip_prefix(' ')?.split_once(':')?;
        let is_word = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_lowercase());
        is_word.then_some(Line { number, key, text: text.trim() })
    }

    fn fail(&self, message: impl std::fmt::Display) -> Failure {
        Failure(format!("{}: {message}", self.number))
    }

    /// Whether it lists the kinds of these groups.
    fn lists(&self, explanation: &Explanation) -> bool {
        let words = self.text.split([',', ' ', '\t']).filter(|word| !word.is_empty());
        let kinds = words.map(OpPatternKind::named).collect::<Option<Vec<_>>>();
        kinds.is_some_and(|kinds| are_of_kinds(explanation.groups(), &kinds))
    }

    /// Whether `outcome` is an error whose message has every word of this line.
    fn check_error<T>(&self, outcome: Result<T>, what: &str) -> Result<(), Failure> {
        let Err(error) = outcome else { return Err(self.fail(format!("expected an error, but {what} succeeded"))) };
        match self.text.split_whitespace().find(|word| !error.message().contains(word)) {
            Some(word) => Err(self.fail(format!("expected `{word}` in the error of {what}: {}", error.message()))),
            None => Ok(()),
        }
    }

    /// What a def with this body gives.
    fn evaluate(&self, body: &str) -> Result<Vec<Tensor>, Failure> {
        let interpreter = Compiler::new().with_options(Options::default().backend(Backend::Interp));
        let values = interpreter.compile(&format!("def values():\n  {body}")).and_then(|kernel| kernel.call(&[]));
        values.map_err(|error| self.fail(format!("cannot read `{MARK} {}:`: {}", self.key, error.message())))
    }

    /// The values of the expressions on this line, as arrays of `dtypes`.
    fn arguments(&self, dtypes: &[DType]) -> Result<Vec<Tensor>, Failure> {
        if dtypes.is_empty() && self.text.is_empty() {
            return Ok(vec![]);
        }
        let names = String::from_iter((0..dtypes.len()).map(|at| format!("arg{at}, ")));
        let arrays =
            String::from_iter(dtypes.iter().enumerate().map(|(at, dtype)| format!("array(arg{at}, {dtype}), ")));
        self.evaluate(&format!("{names} = [{}\n]\n  return {arrays}", self.text))
    }

    /// The same for a kernel's results. Only a bare list takes its dtype from what was `found`.
    fn results(&self, found: &[Tensor]) -> Result<Vec<Tensor>, Failure> {
        // Several results may come from one expression, such as `divmod(7, 2)`. A list is one result only if it can be.
        let is_one = match found {
            [only] => format!("isinstance(given, list) and ndim(array(given)) != {} + 1", only.shape().len()),
            _ => "False".into(),
        };
        let pair = "(array(value), True) if isinstance(value, list) else (value, False)";
        let body = format!(
            "given = {}\n  if not isinstance(given, (list, tuple)) or {is_one}: given = [given]\n  \
         return [part for value in given for part in ({pair})]",
            self.text
        );
        let typed = |(at, pair): (usize, &[Tensor])| match found.get(at) {
            Some(own) if pair[1].item()? => converted(&pair[0], own.dtype()),
            _ => Ok(pair[0].clone()),
        };
        Ok(self.evaluate(&body)?.chunks(2).enumerate().map(typed).collect::<Result<_>>()?)
    }

    fn check_outputs(&self, found: &[Tensor], expected: &[Tensor], how: &str) -> Result<(), Failure> {
        let types = |tensors: &[Tensor]| {
            Vec::from_iter(tensors.iter().map(|tensor| format!("{}{:?}", tensor.dtype(), tensor.shape()))).join(", ")
        };
        if types(found) != types(expected) {
            return Err(self.fail(format!("expected {}, but the kernel gives {}", types(expected), types(found))));
        }
        for (output, (found, expected)) in found.iter().zip(expected).enumerate().filter(|(_, (a, b))| a != b) {
            let mut pairs = found.scalars().zip(expected.scalars()).enumerate();
            if let Some((at, (a, b))) = pairs.find(|&(_, (a, b))| !(same(a, b) || self.key == "near" && is_near(a, b)))
            {
                return Err(self.fail(describe(output, found, at, [(a, how), (b, "this line")])));
            }
        }
        Ok(())
    }
}

/// `list` as `dtype`. It stays as it is, and so matches nothing, if that would change more than a float's rounding.
fn converted(list: &Tensor, dtype: DType) -> Result<Tensor> {
    let values = Vec::from_iter(list.scalars());
    let fits = |value: &Scalar| {
        let cast = value.cast(dtype);
        !value.dtype().is_complex() && (dtype.is_float() || cast.to_f64() == value.to_f64())
    };
    if values.iter().all(fits) { Tensor::from_fn(dtype, list.shape(), |at| values[at]) } else { Ok(list.clone()) }
}

/// The tolerance is relative, and absolute around an expected 0.
fn is_near(found: Scalar, expected: Scalar) -> bool {
    let tolerance = match expected.dtype() {
        DType::F64 => 1e-12,
        DType::F32 => 1e-5,
        DType::F16 | DType::BF16 => 1e-2,
        _ => return false,
    };
    let (found, expected) = (found.to_f64(), expected.to_f64());
    expected.is_finite() && (found - expected).abs() <= tolerance * if expected == 0.0 { 1.0 } else { expected.abs() }
}

fn kinds(explanation: &Explanation) -> String {
    Vec::from_iter(explanation.groups().iter().map(|group| group.kind().to_string())).join(", ")
}

impl<'a> Fixture<'a> {
    pub fn parse(source: &'a str) -> Result<Self, Failure> {
        let mut fixture = Fixture { source, ..Fixture::default() };
        let mut marked = lines(source).zip(1..).filter_map(|(line, number)| Line::parse(number, line));
        while let Some(line) = marked.next() {
            match line.key {
                "call" => match marked.next() {
                    Some(result) if ["gives", "near", "error"].contains(&result.key) => {
                        fixture.calls.push([line, result])
                    }
                    _ => return Err(line.fail("a `call` needs a `gives`, `near` or `error` after it")),
                },
                "error" if fixture.compile_error.is_none() && fixture.calls.is_empty() => {
                    fixture.compile_error = Some(line)
                }
                "gives" | "near" | "error" => return Err(line.fail(format!("this `{}` follows no `call`", line.key))),
                "explain" => fixture.explain.push(line),
                "groups" if fixture.groups.is_none() => fixture.groups = Some(line),
                "options" if fixture.options.is_none() => {
                    fixture.options = Some(line.text.parse().map_err(|error: Error| line.fail(error))?);
                }
                "groups" | "options" => return Err(line.fail(format!("`{}` is given twice", line.key))),
                key => return Err(line.fail(format!("unknown expectation `{key}`; there are {}", KEYS.join(", ")))),
            }
        }
        match fixture.compile_error {
            Some(line) if fixture.groups.is_some() || !fixture.explain.is_empty() || !fixture.calls.is_empty() => {
                Err(line.fail("a kernel that does not compile has no groups and no calls"))
            }
            _ => Ok(fixture),
        }
    }

    fn compile(&self, compiler: &Compiler) -> Result<Kernel> {
        let options = self.options.as_ref().unwrap_or(compiler.options());
        compiler.clone().with_options(options.clone()).compile(self.source)
    }

    /// Checks the error or the snapshots, and tells whether there is a kernel to run.
    pub fn check_compile(&self, compiler: &Compiler) -> Result<bool, Failure> {
        if let Some(line) = self.compile_error {
            return line.check_error(self.compile(compiler), "compiling").map(|()| false);
        }
        if self.groups.is_none() && self.explain.is_empty() {
            return Ok(true);
        }
        let explanation = self.compile(compiler)?.explain();
        let (text, wrong_groups) = (explanation.to_string(), self.groups.filter(|line| !line.lists(&explanation)));
        let is_explained = self.explain.iter().map(|line| line.text).eq(text.lines().map(str::trim));
        match wrong_groups.or(self.explain.first().copied().filter(|_| !is_explained)) {
            Some(line) => Err(line.fail(format!(
                "the groups are not as `{MARK} {}:` says, but:\n{text}if that is right, run `cinn-jit check --bless` on the file",
                line.key
            ))),
            None => Ok(true),
        }
    }

    /// Makes each call on every form of the kernel, and gives their number.
    pub fn check_calls(&self, contest: &Contest) -> Result<usize, Failure> {
        let dtypes = Vec::from_iter(contest.interpreter.params().iter().map(|param| param.dtype()));
        for [call, result] in &self.calls {
            let arguments = call.arguments(&dtypes)?;
            let inputs = Vec::from_iter(arguments.iter().map(Input::from));
            let variants = contest.variants.iter().map(|variant| (&variant.options[..], &variant.kernel));
            let forms = [("the interpreter", &contest.interpreter)].into_iter().chain(variants);
            let mut outcomes = forms.map(|(how, kernel)| (how, kernel.call_on_copies(&inputs)));
            if result.key == "error" {
                outcomes.try_for_each(|(how, outcome)| result.check_error(outcome, &format!("the call with {how}")))?;
                continue;
            }
            let outputs = |(how, outcome): (_, Result<_>)| match outcome {
                Ok(found) => Ok((how, found)),
                Err(error) => Err(call.fail(format!("the call fails with {how}: {}", error.message()))),
            };
            let found = outcomes.map(outputs).collect::<Result<Vec<(&str, Vec<Tensor>)>, _>>()?;
            let expected = result.results(&found[0].1)?;
            found.iter().try_for_each(|(how, found)| result.check_outputs(found, &expected, how))?;
        }
        Ok(self.calls.len())
    }
}

/// `source`, with its `#@ groups:` and `#@ explain:` comments rewritten to what `compiler` does now. All else is kept,
/// the expected values too.
#[doc(hidden)]
pub fn bless(source: &str, compiler: &Compiler) -> Result<String, Failure> {
    let fixture = Fixture::parse(source)?;
    if fixture.groups.is_none() && fixture.explain.is_empty() {
        return Ok(source.into());
    }
    let explanation = fixture.compile(compiler)?.explain();
    let newline = if source.contains("\r\n") { "\r\n" } else { "\n" };
    let rewrite = |(text, number): (&str, usize)| {
        let (key, snapshot) = match Line::parse(number, text).map(|line| line.key) {
            Some("groups") if fixture.groups.is_some_and(|line| line.lists(&explanation)) => return text.into(),
            Some(key @ "groups") => (key, kinds(&explanation)),
            Some(key @ "explain") if number == fixture.explain[0].number => (key, explanation.to_string()),
            Some("explain") => return String::new(),
            _ => return text.into(),
        };
        let (start, indent) = text.split_at(text.len() - text.trim_start_matches('\u{feff}').len());
        let indent = &indent[..indent.len() - indent.trim_start().len()];
        let line = |line: &str| format!("{indent}{MARK} {key}: {}{newline}", line.trim_end());
        snapshot.trim_end().split('\n').map(line).fold(start.to_owned(), |text, line| text + &line)
    };
    Ok(lines(source).zip(1..).map(rewrite).collect())
}
