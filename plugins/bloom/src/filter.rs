use std::f64::consts::LN_2;

use contextor_sdk::{Random, state};

/// The size of a Bloom filter.
#[state]
#[derive(Copy)]
pub struct Shape {
    bits: u64,
    probes: u32,
}

impl Shape {
    pub fn new(capacity: usize, error_rate: f64) -> Shape {
        let bits = capacity as f64 * -error_rate.ln() / (LN_2 * LN_2);
        Shape { bits: (bits.ceil() as u64).max(64), probes: (-error_rate.log2()).round().max(1.0) as u32 }
    }

    pub fn bytes(self) -> u64 {
        self.bits.div_ceil(8)
    }

    /// Each probe's byte, and its bit in that.
    fn places(self, hash: u64) -> impl Iterator<Item = (usize, u8)> {
        let mut random = Random::from_seed(hash);
        (0..self.probes).map(move |_| random.below(self.bits)).map(|bit| ((bit / 8) as usize, 1 << (bit % 8)))
    }
}

/// Takes no memory until it holds something.
#[state]
pub struct Filter(Vec<u8>);

impl Filter {
    pub fn insert(&mut self, hash: u64, shape: Shape) {
        self.0.resize(shape.bytes() as usize, 0);
        shape.places(hash).for_each(|(byte, bit)| self.0[byte] |= bit);
    }

    pub fn may_hold(&self, hash: u64, shape: Shape) -> bool {
        shape.places(hash).all(|(byte, bit)| self.0.get(byte).is_some_and(|bits| bits & bit != 0))
    }
}
