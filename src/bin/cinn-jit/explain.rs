//! `explain`.

use std::io::Write;
use std::path::PathBuf;

use cinn_jit::{Input, Kernel, Options};
use clap::Args;
use serde_json::{Map, Value, json};

use crate::Result;
use crate::arguments::Argument;
use crate::call::{self, Call};
use crate::source::Source;

#[derive(Args)]
#[command(after_help = "\
Examples:
  cinn-jit explain softmax.cinn
  cinn-jit explain softmax.cinn rows=1000 n=10 --emit plan
  cinn-jit explain softmax.cinn --emit lanes,asm --options isa=avx2
  cinn-jit explain layer.cinn --emit svg > layer.svg")]
pub struct Explain {
    /// A .cinn file, whose last `def` is the kernel
    kernel: PathBuf,

    /// The call to explain, as for `bench`: NAME=SIZE, or the arguments of `run`, which a `def` without types needs
    #[arg(value_name = "ARGUMENT")]
    arguments: Vec<Argument>,

    /// Print these stages of the compiler instead, separated by commas. `svg` is a picture
    #[arg(long, value_name = "STAGES", value_delimiter = ',', value_parser = ["graph", "lanes", "plan", "clif", "asm", "dot", "svg"])]
    emit: Vec<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub fn execute(self, options: Options, out: &mut impl Write) -> Result<()> {
        let path = self.kernel.clone();
        let source = Source::read(&path)?;
        let function = source.function(options)?;
        call::check_names(&self.arguments, std::slice::from_ref(&function))?;
        match function.kernel() {
            Some(kernel) if self.arguments.is_empty() && self.emit.iter().all(|stage| stage != "plan") => {
                source.warn(kernel);
                self.write(kernel, None, out)
            }
            _ => Call::completed(&source, &function, &self.arguments)?
                .with_kernel(&source, |kernel, inputs| self.write(kernel, Some(inputs), out)),
        }
    }

    fn write(self, kernel: &Kernel, inputs: Option<&[Input<'_>]>, out: &mut impl Write) -> Result<()> {
        let explanation = kernel.explain();
        let emit = |stage: &String| match inputs {
            Some(inputs) => kernel.emit_for(stage.parse()?, inputs),
            None => kernel.emit(stage.parse()?),
        };
        let texts = self.emit.iter().map(emit).collect::<cinn_jit::Result<Vec<_>>>()?;
        if self.json {
            let groups = explanation.groups().iter();
            let groups = groups
                .map(|group| json!({"kind": group.kind().to_string(), "ops": group.ops(), "lines": group.lines()}));
            let cuts = explanation.cuts().iter();
            let cuts = cuts.map(|cut| json!({"from": cut.from(), "to": cut.to(), "reason": cut.reason()}));
            let mut report = json!({"groups": Value::from_iter(groups), "cuts": Value::from_iter(cuts)});
            if !texts.is_empty() {
                report["emit"] = Map::from_iter(self.emit.into_iter().zip(texts.into_iter().map(Value::from))).into();
            }
            writeln!(out, "{report:#}")?;
        } else if texts.is_empty() {
            writeln!(out, "{}", explanation.to_string().trim_end())?;
        } else {
            for (stage, text) in self.emit.iter().zip(&texts) {
                if texts.len() > 1 {
                    writeln!(out, "== {stage} ==")?;
                }
                writeln!(out, "{}", text.trim_end())?;
            }
        }
        Ok(())
    }
}
