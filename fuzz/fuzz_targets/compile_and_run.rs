//! The property tests' laws, with the fuzzer's bytes making the generator's choices.

#![no_main]
#![allow(dead_code, reason = "the modules are shared with the property tests")]

#[path = "../../tests/properties/array.rs"]
mod array;
#[path = "../../tests/properties/case.rs"]
mod case;
#[path = "../../tests/properties/choices.rs"]
mod choices;
#[path = "../../tests/properties/laws.rs"]
mod laws;
#[path = "../../tests/properties/statements.rs"]
mod statements;

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    let choices = &mut choices::Choices::new(script, 0);
    let verdict = match choices.below(16) {
        0 => laws::elementwise_bits_never_vary(choices, 300),
        1..=4 => laws::jit_matches_interpreter(choices, 12_000),
        _ => laws::jit_matches_interpreter(choices, 300),
    };
    if let Err(problem) = verdict {
        panic!("{problem}");
    }
});
