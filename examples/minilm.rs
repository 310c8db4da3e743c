//! A whole transformer encoder as one kernel: `minilm.cinn`, on the weights of `sentence-transformers/all-MiniLM-L6-v2`.
//!
//! ```sh
//! hf download sentence-transformers/all-MiniLM-L6-v2 model.safetensors --local-dir minilm
//! cargo run --release --example minilm -- minilm/model.safetensors 101 7592 2088 102    # [CLS] hello world [SEP]
//! ```
//!
//! The embedding goes to stdout, and the timings to stderr.

use std::error::Error;
use std::time::{Duration, Instant};

use cinn_jit::{DType, Input, Tensor};
use safetensors::{Dtype, SafeTensors};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const LAYERS: usize = 6;

/// The file's names for the kernel's parameters, in their order.
const EMBEDDINGS: [&str; 5] = [
    "word_embeddings.weight",
    "position_embeddings.weight",
    "token_type_embeddings.weight",
    "LayerNorm.weight",
    "LayerNorm.bias",
];
/// Each of these has a weight and a bias in every layer.
const MODULES: [&str; 8] = [
    "attention.self.query",
    "attention.self.key",
    "attention.self.value",
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
];

/// The tensor of one name, or those of several stacked along a new first axis.
fn load(file: &SafeTensors<'_>, names: &[String]) -> Result<Tensor> {
    let (mut bytes, mut shape) = (Vec::new(), Vec::new());
    for name in names {
        let tensor = file.tensor(name)?;
        if tensor.dtype() != Dtype::F32 {
            return Err(format!("`{name}` holds {}, not F32", tensor.dtype()).into());
        }
        bytes.extend_from_slice(tensor.data());
        shape = tensor.shape().to_vec();
    }
    if names.len() > 1 {
        shape.insert(0, names.len());
    }
    Ok(Tensor::from_bytes(DType::F32, &shape, &bytes)?)
}

fn load_weights(path: &str) -> Result<Vec<Tensor>> {
    let bytes = std::fs::read(path).map_err(|error| format!("{path}: {error}"))?;
    let file = SafeTensors::deserialize(&bytes)?;
    let embeddings = EMBEDDINGS.iter().map(|name| vec![format!("embeddings.{name}")]);
    let parts = MODULES.iter().flat_map(|module| [format!("{module}.weight"), format!("{module}.bias")]);
    let layers = parts.map(|part| (0..LAYERS).map(|layer| format!("encoder.layer.{layer}.{part}")).collect());
    embeddings.chain(layers).map(|names| load(&file, &names)).collect()
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some((path, ids)) = arguments.split_first().filter(|(_, ids)| !ids.is_empty()) else {
        return Err("usage: minilm model.safetensors TOKEN_ID...".into());
    };
    let ids = ids.iter().map(|id| id.parse().map_err(|_| format!("`{id}` is not a token id")));
    let ids = ids.collect::<std::result::Result<Vec<i64>, _>>()?;
    let weights = load_weights(path)?;
    let inputs: Vec<Input<'_>> = std::iter::once((&ids).into()).chain(weights.iter().map(Input::from)).collect();

    let (kernel, compile) = timed(|| cinn_jit::compile(include_str!("minilm.cinn")));
    let kernel = kernel?;
    let (outputs, first) = timed(|| kernel.call(&inputs));
    let embedding = outputs?.remove(0).into_vec::<f32>()?;
    let best = (0..20).map(|_| timed(|| kernel.call(&inputs)).1).min().unwrap_or(first);

    assert!((embedding.iter().map(|x| x * x).sum::<f32>() - 1.0).abs() < 1e-5);
    println!("{embedding:?}");
    eprintln!("{} tokens, {} groups", ids.len(), kernel.explain().groups().len());
    eprintln!("compile {compile:.2?}, first call {first:.2?}, best of 20 more {best:.2?}");
    Ok(())
}
