//! `check`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use cinn_jit::testkit::{self, Report};
use cinn_jit::{Compiler, Options};
use clap::Args;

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
  cinn-jit check --bless softmax.cinn")]
pub struct Check {
    /// .cinn files, whose last `def` is the kernel
    #[arg(required = true)]
    kernels: Vec<PathBuf>,

    /// First rewrite the `#@ groups:` and `#@ explain:` comments to what the compiler does now
    #[arg(long)]
    bless: bool,
}

impl Check {
    pub fn execute(self, options: Options, out: &mut impl Write) -> Result<()> {
        let (compiler, mut failed) = (Compiler::new().with_options(options), 0);
        for path in &self.kernels {
            let progress = Progress::show(path.display());
            let outcome = self.check(path, &compiler);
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
        if failed == 0 { Ok(()) } else { Err(format!("{failed} of {} failed", self.kernels.len()).into()) }
    }

    fn check(&self, path: &Path, compiler: &Compiler) -> Result<(Report, bool)> {
        let (mut source, mut was_blessed) = (Source::read(path)?, false);
        let bless = |text: &str| testkit::bless(text, compiler).map_err(|failure| source.locate(failure));
        if self.bless && bless(&source.text)? != source.text {
            // Read as it is, so that a byte-order mark stays, and a file that is not UTF-8 is refused.
            let blessed = bless(&fs::read_to_string(path).context(format!("cannot rewrite {}", path.display()))?)?;
            fs::write(path, blessed).context(path.display())?;
            (source, was_blessed) = (Source::read(path)?, true);
        }
        let report = testkit::Check::new(&source.text).compiler(compiler).run();
        Ok((report.map_err(|failure| source.locate(failure))?, was_blessed))
    }
}
