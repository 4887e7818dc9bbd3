//! Finds delimiters and line ends by comparing many bytes at once, as widely as this processor can.

use wide::u8x16;

pub const BLOCK: usize = 64;

/// This many offsets are written at a time, whether or not there are that many. That avoids a branch that could not be
/// predicted.
const AT_ONCE: usize = 8;

/// Writes the offsets of the delimiters and line ends, counted from `first`, to the front of `offsets`. Reads whole
/// blocks only, and stops at a quote. Returns the number of offsets, and true if there was no quote.
#[allow(unsafe_code)]
pub fn list(text: &[u8], delimiter: u8, first: u32, offsets: &mut Vec<u32>) -> (usize, bool) {
    offsets.resize(offsets.len().max(text.len() + BLOCK), 0);
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("popcnt")
    {
        // SAFETY: The processor has just said that it has what this function is compiled for. It saves 3 ns a row.
        return unsafe { list_with_avx2(text, delimiter, first, offsets) };
    }
    list_by(text, first, offsets, |block| bits_in_lanes(block, delimiter))
}

/// For a block, `bits` returns a mask of the delimiters and line ends, and a mask of the quotes.
#[inline(always)]
fn list_by(
    text: &[u8],
    first: u32,
    offsets: &mut [u32],
    bits: impl Fn(&[u8; BLOCK]) -> (u64, u64),
) -> (usize, bool) {
    let mut count = 0;
    for (block, start) in text.as_chunks::<BLOCK>().0.iter().zip((first..).step_by(BLOCK)) {
        let (marks, quotes) = bits(block);
        let mut marks = marks & (quotes.wrapping_sub(1) & !quotes);
        let (room, _) = offsets[count..count + BLOCK].as_chunks_mut::<AT_ONCE>();
        count += marks.count_ones() as usize;
        for some in room {
            for offset in some {
                *offset = start + marks.trailing_zeros();
                marks &= marks.wrapping_sub(1);
            }
            if marks == 0 {
                break;
            }
        }
        if quotes != 0 {
            return (count, false);
        }
    }
    (count, true)
}

#[inline(always)]
fn bits_in_lanes(block: &[u8; BLOCK], delimiter: u8) -> (u64, u64) {
    block.as_chunks::<16>().0.iter().rev().fold((0, 0), |(marks, quotes), lane| {
        let equal = |byte: u8| u8x16::from_array(*lane).simd_eq(u8x16::splat(byte));
        let bits = |found: u8x16| u64::from(found.to_bitmask());
        (marks << 16 | bits(equal(delimiter) | equal(b'\n')), quotes << 16 | bits(equal(b'"')))
    })
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,popcnt")]
fn list_with_avx2(text: &[u8], delimiter: u8, first: u32, offsets: &mut [u32]) -> (usize, bool) {
    use std::arch::x86_64::{_mm256_cmpeq_epi8, _mm256_movemask_epi8, _mm256_or_si256, _mm256_set1_epi8};
    list_by(text, first, offsets, |block| {
        let of_half = |half: usize| {
            let lane = wide::bytemuck::cast(block.as_chunks::<32>().0[half]);
            let equal = |byte: u8| _mm256_cmpeq_epi8(lane, _mm256_set1_epi8(byte.cast_signed()));
            let bits = |found| u64::from(_mm256_movemask_epi8(found).cast_unsigned());
            (bits(_mm256_or_si256(equal(delimiter), equal(b'\n'))), bits(equal(b'"')))
        };
        let ((low_marks, low_quotes), (high_marks, high_quotes)) = (of_half(0), of_half(1));
        (high_marks << 32 | low_marks, high_quotes << 32 | low_quotes)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_finds_the_same_marks_up_to_a_quote() {
        let mut text: Vec<u8> = (0..400_usize).map(|at| b"ab,\n,,c7."[at * at % 9]).collect();
        text[64..128].fill(b',');
        for quote in [390, 300, 256, 0] {
            text[quote] = b'"';
            let seen = (0..quote.min(384)).filter(|at| b",\n".contains(&text[*at]));
            let expected: Vec<u32> = seen.map(|at| at as u32 + 5).collect();
            let (mut best, mut plain) = (Vec::new(), vec![0; 500]);
            let outcomes = [
                list(&text, b',', 5, &mut best),
                list_by(&text, 5, &mut plain, |it| bits_in_lanes(it, b',')),
            ];
            assert_eq!(outcomes, [(expected.len(), quote >= 384); 2]);
            assert!(best.starts_with(&expected) && plain.starts_with(&expected));
        }
    }
}
