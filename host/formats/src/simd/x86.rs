//! The vector instructions of x86-64.

use std::arch::x86_64::*;

use wide::bytemuck::cast;

use super::{BLOCK, Block, Kernel, Simd};

#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("popcnt");
        has_all.then_some(Avx2(()))
    }

    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx2,bmi1,popcnt")]
        fn compiled<K: Kernel>(simd: Avx2, kernel: K) -> K::Output {
            kernel.run(simd)
        }
        // SAFETY: `detect` has found these features.
        unsafe { compiled(self, kernel) }
    }
}

impl Simd for Avx2 {
    #[inline(always)]
    fn equal(self, block: &Block, byte: u8) -> u64 {
        let [low, high]: [__m256i; 2] = cast(*block);
        // SAFETY: `detect` has found AVX2.
        let [low, high] = unsafe {
            let wanted = _mm256_set1_epi8(byte.cast_signed());
            let (low, high) = (_mm256_cmpeq_epi8(low, wanted), _mm256_cmpeq_epi8(high, wanted));
            [_mm256_movemask_epi8(low), _mm256_movemask_epi8(high)]
        };
        u64::from(high.cast_unsigned()) << 32 | u64::from(low.cast_unsigned())
    }
}

/// With VBMI2, which the processors that lower their clock for AVX-512 lack.
#[derive(Clone, Copy)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("avx512bw");
        Avx2::detect().filter(|_| has_all).map(|_| Avx512(()))
    }

    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx512vbmi2,avx512bw,bmi1,popcnt")]
        fn compiled<K: Kernel>(simd: Avx512, kernel: K) -> K::Output {
            kernel.run(simd)
        }
        // SAFETY: `detect` has found these features.
        unsafe { compiled(self, kernel) }
    }
}

const INDEXES: Block = {
    let (mut indexes, mut at) = ([0; BLOCK], 0);
    while at < BLOCK {
        indexes[at] = at as u8;
        at += 1;
    }
    indexes
};

impl Simd for Avx512 {
    #[inline(always)]
    fn equal(self, block: &Block, byte: u8) -> u64 {
        // SAFETY: `detect` has found AVX-512 BW, and the load is of the block's 64 bytes.
        unsafe {
            let bytes = _mm512_loadu_si512(block.as_ptr().cast());
            _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(byte.cast_signed()))
        }
    }

    #[inline(always)]
    fn list<const USUAL: usize>(self, mask: u64, start: u32, room: &mut [u32; BLOCK]) {
        // SAFETY: `detect` has found VBMI2, the load is of 64 bytes, and each store is of 16 offsets.
        unsafe {
            let mut found = _mm512_maskz_compress_epi8(mask, _mm512_loadu_si512(INDEXES.as_ptr().cast()));
            for (index, some) in (1..).zip(room.as_chunks_mut::<16>().0) {
                let offsets = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(found));
                let offsets = _mm512_add_epi32(offsets, _mm512_set1_epi32(start.cast_signed()));
                _mm512_storeu_si512(some.as_mut_ptr().cast(), offsets);
                if mask.count_ones() <= 16 * index {
                    break;
                }
                found = _mm512_alignr_epi32::<4>(found, found);
            }
        }
    }
}
