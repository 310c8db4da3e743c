//! The source of every random decision: a seed in the tests, a fuzzer's bytes under libFuzzer.

pub struct Choices<'a> {
    script: &'a [u8],
    state: u64,
}

impl<'a> Choices<'a> {
    /// Takes a decision from each byte of `script`, and from `seed` once those run out.
    pub fn new(script: &'a [u8], seed: u64) -> Self {
        Choices { script, state: seed }
    }

    /// SplitMix64. It uses none of the script.
    pub fn bits(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.script.split_off_first().map_or_else(|| self.bits() as usize, |&byte| byte.into()) % count.max(1)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    pub fn permutation(&mut self, count: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..count);
        (1..count).for_each(|at| order.swap(at, self.below(at + 1)));
        order
    }
}
