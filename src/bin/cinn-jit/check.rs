//! `check`.

use std::fs;
use std::io::Write;
use std::path::Path;

use cinn_jit::testkit::{self, Report};
use cinn_jit::{Compiler, Function, Options};
use clap::Args;

use crate::arguments::Argument;
use crate::call::{self, Call, Item};
use crate::replace::replace;
use crate::source::Source;
use crate::terminal::{self, Progress};
use crate::{Context, Result};

#[derive(Args)]
#[command(after_help = "\
A file may carry expectations in comments:
  #@ call: [1, 2], 0.5        arguments, which take the parameters' dtypes
  #@ gives: f32([0.5, 1])     that call's outputs, exactly; `near:` for close ones
  #@ error: WORDS             words of that call's error, or before any call, of the compile's
  #@ groups: Reduction        the kinds of the groups
  #@ explain: ...             each line that `explain` prints

Examples:
  cinn-jit check kernels/*.cinn
  cinn-jit check untyped.py x=x.npy axis=0
  cinn-jit check --bless softmax.cinn")]
pub struct Check {
    /// .cinn files, whose last `def` is the kernel, and the arguments of one more call to check, as for `bench`
    #[arg(required = true, value_name = "KERNEL|ARGUMENT")]
    items: Vec<Item>,

    /// First rewrite the `#@ groups:` and `#@ explain:` comments to what the compiler does now
    #[arg(long)]
    bless: bool,
}

impl Check {
    pub fn execute(self, options: Options, out: &mut impl Write) -> Result<()> {
        let (compiler, mut failed) = (Compiler::new().with_options(options), 0);
        let (paths, arguments) = Item::split(self.items);
        if !arguments.is_empty() {
            let functions = paths.iter().map(|path| Source::read(path)?.function(compiler.options().clone()));
            call::check_names(&arguments, &functions.collect::<Result<Vec<_>>>()?)?;
        }
        for path in &paths {
            let progress = Progress::show(path.display());
            let outcome = check(path, &compiler, &arguments, self.bless);
            drop(progress);
            match outcome {
                Ok((report, was_blessed)) => {
                    let verdict = if was_blessed { "blessed" } else { "ok" };
                    // A closed pipe must not end the run, since the exit status is its verdict.
                    let _ = writeln!(out, "{}: {verdict} ({report})", path.display()).and_then(|()| out.flush());
                }
                Err(failure) => {
                    terminal::error(failure);
                    failed += 1;
                }
            }
        }
        if failed == 0 { Ok(()) } else { Err(format!("{failed} of {} failed", paths.len()).into()) }
    }
}

/// The report, and whether the file has been rewritten.
fn check(path: &Path, compiler: &Compiler, arguments: &[Argument], blesses: bool) -> Result<(Report, bool)> {
    let (mut source, mut was_blessed) = (Source::read(path)?, false);
    // A text that does not compile may expect just that.
    let function = compiler.function(&source.text).ok();
    let has_expectations = source.text.lines().any(|line| line.trim_start().starts_with("#@"));
    if let Some(function) = function.as_ref().filter(|function| function.kernel().is_none())
        && (!arguments.is_empty() || !has_expectations)
    {
        if has_expectations {
            return Err(source.locate("`#@` comments need a `def` with types; add those, or remove these").into());
        }
        return Ok((check_call(&source, function, compiler, arguments)?, false));
    }
    let bless = |text: &str| testkit::bless(text, compiler).map_err(|failure| source.locate(failure));
    if blesses && bless(&source.text)? != source.text {
        // Read as it is, so that a byte-order mark stays, and a file that is not UTF-8 is refused.
        let blessed = bless(&fs::read_to_string(path).context(format!("cannot rewrite {}", path.display()))?)?;
        // Replacing a file needs no right to write it, but one that is read-only is to stay as it is.
        fs::File::options().write(true).open(path).context(path.display())?;
        replace(path, |file| Ok(file.write_all(blessed.as_bytes())?)).context(path.display())?;
        (source, was_blessed) = (Source::read(path)?, true);
    }
    let report =
        testkit::Check::new(&source.text).compiler(compiler).run().map_err(|failure| source.locate(failure))?;
    match function.filter(|_| !arguments.is_empty()) {
        Some(function) => Ok((check_call(&source, &function, compiler, arguments)?, was_blessed)),
        None => Ok((report, was_blessed)),
    }
}

fn check_call(source: &Source<'_>, function: &Function, compiler: &Compiler, arguments: &[Argument]) -> Result<Report> {
    let check = Call::completed(source, function, arguments)?.bind(function, testkit::Check::call);
    let check = check.flatten().map_err(|error| source.locate(error))?;
    Ok(check.compiler(compiler).run().map_err(|failure| source.locate(failure))?)
}
