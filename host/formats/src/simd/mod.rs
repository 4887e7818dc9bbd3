//! Compares 64 bytes at a time, with the widest vectors that this processor has.
//!
//! A [`Kernel`] is written once, and compiled for each instruction set.

#![allow(unsafe_code)]

use wide::u8x16;

pub const BLOCK: usize = 64;

pub type Block = [u8; BLOCK];

/// An instruction set. A value of the type proves that the processor has the instructions.
pub trait Simd: Copy {
    /// Returns a mask with a bit for each byte of the block that is `byte`.
    fn equal(self, block: &Block, byte: u8) -> u64;

    /// Writes the offsets of the mask's bits, counted from `start`, to the front of `room`. It writes `USUAL` offsets
    /// at a time, whether or not there are that many, to avoid a branch that could not be predicted.
    #[inline(always)]
    fn list<const USUAL: usize>(self, mut mask: u64, start: u32, room: &mut [u32; BLOCK]) {
        for some in room.as_chunks_mut::<USUAL>().0 {
            for offset in some {
                *offset = start + mask.trailing_zeros();
                mask &= mask.wrapping_sub(1);
            }
            if mask == 0 {
                break;
            }
        }
    }
}

pub trait Kernel {
    type Output;

    /// Must be `#[inline(always)]`, to be compiled for the instruction set.
    fn run(self, simd: impl Simd) -> Self::Output;
}

pub fn run<K: Kernel>(kernel: K) -> K::Output {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = x86::Avx512::detect() {
        return simd.run(kernel);
    } else if let Some(simd) = x86::Avx2::detect() {
        return simd.run(kernel);
    }
    kernel.run(Portable)
}

/// Asks for the cache line that is `distance` bytes past the block. The processor does not read ahead across pages.
#[inline(always)]
pub fn prefetch(block: &Block, distance: usize) {
    let address = block.as_ptr().wrapping_add(distance);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: Every x86-64 processor has the instruction, and it accepts any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    _ = address;
}

#[derive(Clone, Copy)]
struct Portable;

impl Simd for Portable {
    #[inline(always)]
    fn equal(self, block: &Block, byte: u8) -> u64 {
        block.as_chunks::<16>().0.iter().rev().fold(0, |mask, lane| {
            mask << 16 | u64::from(u8x16::from_array(*lane).simd_eq(u8x16::splat(byte)).to_bitmask())
        })
    }
}

#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy)]
    struct Find(Block);

    impl Kernel for Find {
        type Output = Vec<u32>;

        #[inline(always)]
        fn run(self, simd: impl Simd) -> Vec<u32> {
            let (mask, mut room) = (simd.equal(&self.0, 0xe9), [0; BLOCK]);
            simd.list::<8>(mask, 5, &mut room);
            room[..mask.count_ones() as usize].into()
        }
    }

    #[test]
    fn every_instruction_set_finds_the_same_bytes() {
        for count in 0..=BLOCK {
            let find = Find(std::array::from_fn(|at| if at * 37 % BLOCK < count { 0xe9 } else { at as u8 }));
            let expected: Vec<u32> = (5..).zip(find.0).filter(|it| it.1 == 0xe9).map(|it| it.0).collect();
            assert_eq!(find.run(Portable), expected);
            #[cfg(target_arch = "x86_64")]
            for found in
                [x86::Avx2::detect().map(|it| it.run(find)), x86::Avx512::detect().map(|it| it.run(find))]
            {
                assert!(found.is_none_or(|found| found == expected), "{count}");
            }
        }
    }
}
