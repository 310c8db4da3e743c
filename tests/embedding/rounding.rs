//! Where a product and a sum round once: always in `fma`, and elsewhere only with `contract=true`.

use cinn_jit::{Compiler, DType, Isa, Tensor};

fn compilers(options: &str) -> impl Iterator<Item = Compiler> {
    let isas = Isa::ALL.iter().filter(|isa| isa.is_available());
    isas.map(move |isa| Compiler::new().with_options(format!("isa={isa} {options}").parse().unwrap()))
}

fn interpreter() -> Compiler {
    Compiler::new().with_options("backend=interp".parse().unwrap())
}

/// The one value that `text` has on vectors of these.
#[track_caller]
fn value(compiler: &Compiler, text: &str, dtype: DType, values: [f64; 3]) -> f64 {
    let [a, b, c] = values.map(|value| Tensor::from_fn(dtype, &[37], |_| value.into()).unwrap());
    let result = compiler.eval(text, &cinn_jit::named![a, b, c]).unwrap();
    let found = Vec::from_iter(result.scalars().map(|element| element.to_f64()));
    assert!(result.dtype() == dtype && found.iter().all(|other| other.to_bits() == found[0].to_bits()), "{result}");
    found[0]
}

fn has_fma() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    true
}

#[test]
fn fma_rounds_once() {
    for compiler in compilers("").chain([interpreter()]) {
        for (dtype, digits, tiny) in
            [(DType::F16, 11, -24), (DType::BF16, 8, -120), (DType::F32, 24, -140), (DType::F64, 53, -999)]
        {
            let (ulp, tiny) = (2f64.powi(1 - digits), 2f64.powi(tiny));
            let fma = |values| value(&compiler, "fma(a, b, c)", dtype, values);
            // The product's own rounding error is all that is left.
            assert_eq!(fma([1.0 + ulp, 1.0 - ulp, -1.0]), -ulp * ulp, "{dtype}");
            // The product lies halfway between two floats, and a term far below it breaks the tie.
            for sign in [1.0, -1.0] {
                assert_eq!(fma([1.5 * sign, 1.0 + ulp, -tiny * sign]), (1.5 + ulp) * sign, "{dtype}");
                assert_eq!(fma([1.5 * sign, 1.0 + 3.0 * ulp, tiny * sign]), (1.5 + 5.0 * ulp) * sign, "{dtype}");
            }
            assert_eq!(fma([1.5, 1.0 + ulp, 0.0]), 1.5 + 2.0 * ulp, "{dtype}");
            assert_eq!(fma([-0.0, 1.0, -0.0]).to_bits(), (-0f64).to_bits());
            assert_eq!(fma([f64::INFINITY, 1.0, -1.0]), f64::INFINITY);
            assert!(fma([f64::INFINITY, 1.0, f64::NEG_INFINITY]).is_nan());
        }
        assert_eq!(value(&compiler, "fma(a, b, c)", DType::F16, [60000.0, 2.0, -60000.0]), 60000.0);
    }
}

#[test]
fn only_contract_joins_a_product_to_its_sum() {
    for (dtype, ulp) in [(DType::F32, f32::EPSILON.into()), (DType::F64, f64::EPSILON)] {
        let forms =
            [("a * b + c", -1.0, -1.0), ("c + a * b", -1.0, -1.0), ("a * b - c", 1.0, -1.0), ("c - a * b", 1.0, 1.0)];
        for (text, c, sign) in forms {
            let values = [1.0 + ulp, 1.0 - ulp, c];
            for compiler in compilers("").chain(compilers("contract=false")) {
                assert_eq!(value(&compiler, text, dtype, values), 0.0, "{text}");
            }
            for compiler in compilers("contract=true") {
                let wanted = if has_fma() { sign * ulp * ulp } else { 0.0 };
                assert_eq!(value(&compiler, text, dtype, values), wanted, "{text}");
            }
        }
    }
}

#[test]
fn contract_changes_nothing_else() {
    let texts =
        ["a * b", "(a + b) * c", "a / b + c", "maximum(a * b, c)", "sum(a * b + c) + 0 * a", "a * b + a * c - c"];
    for compiler in compilers("contract=true") {
        for (text, &dtype) in
            texts.iter().flat_map(|text| [DType::F16, DType::F32, DType::F64].iter().map(move |dtype| (text, dtype)))
        {
            let values = [3.0, 4.0, -5.0];
            assert_eq!(value(&compiler, text, dtype, values), value(&interpreter(), text, dtype, values), "{text}");
        }
        assert_eq!(value(&compiler, "a * b + c", DType::I8, [100.0, 3.0, 1.0]), 45.0);
    }
    assert!("contract=maybe".parse::<cinn_jit::Options>().unwrap_err().message().contains("true or false"));
}
