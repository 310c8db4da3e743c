//! The `cinn-jit` command.

mod arguments;
mod arrays;
mod bench;
mod call;
mod check;
mod explain;
mod literal;
mod ops;
mod replace;
mod run;
mod source;
mod terminal;
#[path = "../../base/timing.rs"]
#[allow(dead_code, reason = "the library times the calls")]
mod timing;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use cinn_jit::Options;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

/// Why a command failed. A bare `io::Error` comes from stdout, since those of files are given their path.
type Failure = Box<dyn std::error::Error>;
type Result<T> = std::result::Result<T, Failure>;

/// Says what an error is about, such as a file.
trait Context<T> {
    fn context(self, subject: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn context(self, subject: impl Display) -> Result<T> {
        self.map_err(|error| format!("{subject}: {error}").into())
    }
}

const EXAMPLES: &str = "\
Examples:
  cinn-jit eval 'a * b + 1' a=[1,2,3] b=0.5
  cinn-jit run layer_norm.cinn x=x.npy weights.npz eps=1e-5 -o y.npy
  cinn-jit explain softmax.cinn
  cinn-jit check softmax.cinn
  cinn-jit bench swiglu.cinn n=1000000 --options threads=1";

/// Compiles NumPy-like arithmetic to fused, vectorised machine code, and runs it.
#[derive(Parser)]
#[command(name = "cinn-jit", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Compile options, separated by spaces: threads=N isa=cranelift|avx2|avx512 backend=jit|interp fuse=true|false
    /// contract=true|false
    #[arg(long, global = true, display_order = 100)]
    options: Option<Options>,
}

#[derive(Subcommand)]
enum Command {
    /// Run a kernel on arrays and numbers
    Run(run::Run),
    /// Evaluate an expression, typed from its arguments
    Eval(run::Eval),
    /// Show what is fused, and why the rest is not
    Explain(explain::Explain),
    /// Time compiling, and the JIT against the interpreter
    Bench(bench::Bench),
    /// Test kernels: the JIT against the interpreter, and what their comments expect
    Check(check::Check),
    /// List the ops
    Ops(ops::Ops),
}

fn main() -> ExitCode {
    match execute(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) if failure.downcast_ref().is_some_and(is_closed_pipe) => ExitCode::SUCCESS,
        Err(failure) => {
            terminal::error(failure);
            ExitCode::FAILURE
        }
    }
}

fn execute(cli: Cli) -> Result<()> {
    let (options, out) = (cli.options.unwrap_or_default(), &mut BufWriter::new(io::stdout().lock()));
    match cli.command {
        Command::Run(command) => command.execute(options, out),
        Command::Eval(command) => command.execute(options, out),
        Command::Explain(command) => command.execute(options, out),
        Command::Bench(command) => command.execute(options, out),
        Command::Check(command) => command.execute(options, out),
        Command::Ops(command) => command.execute(out),
    }?;
    Ok(out.flush()?)
}

/// Ends the command as for any other wrong usage.
fn wrong_usage(message: impl Display) -> ! {
    Cli::command().error(ErrorKind::InvalidValue, message).exit()
}

fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}
