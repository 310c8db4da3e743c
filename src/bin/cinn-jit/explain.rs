//! `explain`.

use std::io::Write;
use std::path::PathBuf;

use cinn_jit::{Input, Options};
use clap::Args;
use serde_json::{Map, Value, json};

use crate::Result;
use crate::sizes::{self, NamedSize};
use crate::source::Source;

#[derive(Args)]
#[command(after_help = "\
Examples:
  cinn-jit explain softmax.cinn
  cinn-jit explain softmax.cinn rows=1000 n=10 --emit plan
  cinn-jit explain softmax.cinn --emit lanes,asm --options isa=avx2
  cinn-jit explain layer.cinn --emit dot | dot -Tsvg > layer.svg")]
pub struct Explain {
    /// A .cinn file, whose last `def` is the kernel
    kernel: PathBuf,

    /// The sizes of the call whose plan and code to print. Others come from a `# sizes:` comment, as for `bench`
    #[arg(value_name = "NAME=SIZE")]
    sizes: Vec<NamedSize>,

    /// Print these stages of the compiler instead, separated by commas
    #[arg(long, value_name = "STAGES", value_delimiter = ',', value_parser = ["graph", "lanes", "plan", "clif", "asm", "dot"])]
    emit: Vec<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub fn execute(self, options: Options, out: &mut impl Write) -> Result<()> {
        let source = Source::read(&self.kernel)?;
        let kernel = source.compile(options)?;
        source.warn(&kernel);
        let explanation = kernel.explain();
        sizes::check(&self.sizes, std::slice::from_ref(&kernel))?;
        let has_call = !self.sizes.is_empty() || self.emit.iter().any(|stage| stage == "plan");
        let tensors = has_call.then(|| sizes::inputs(&source, &kernel, &self.sizes)).transpose()?;
        let emit = |stage: &String| match &tensors {
            Some(tensors) => kernel.emit_for(stage.parse()?, &Vec::from_iter(tensors.iter().map(Input::from))),
            None => kernel.emit(stage.parse()?),
        };
        let texts = self.emit.iter().map(emit).collect::<cinn_jit::Result<Vec<_>>>()?;
        if self.json {
            let groups = explanation.groups().iter();
            let groups = groups.map(|group| json!({"kind": group.kind().to_string(), "ops": group.ops()}));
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
