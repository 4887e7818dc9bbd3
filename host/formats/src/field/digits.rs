//! Reads the numbers of a column four at a time, with AVX2.
//!
//! It reads a cell of up to 16 bytes that has only digits, perhaps a minus before them, and in a float perhaps a
//! decimal mark before the last of them. Every other cell is left to the code that reads one value at a time, and so are
//! all cells on a processor without AVX2.

#![allow(unsafe_code)]

use super::cell::Spans;

/// The values of a column's first rows.
#[derive(Default)]
pub struct Prefix<T> {
    pub values: Vec<T>,
    /// The rows among them whose value is still to be read.
    pub unread: Vec<usize>,
}

impl<T> Prefix<T> {
    /// Marks the rows as unread for which `keep` returns false. It may change the value.
    #[inline(always)]
    pub fn keep(mut self, mut keep: impl FnMut(usize, &mut T) -> bool) -> Self {
        for (row, value) in self.values.iter_mut().enumerate() {
            if !keep(row, value) {
                self.unread.push(row);
            }
        }
        self
    }
}

pub fn ints(spans: Spans) -> Prefix<i64> {
    read::<i64, false>(spans, 0)
}

/// The floats are correctly rounded. With a mark there are at most 15 digits, so one division of exact floats gives the
/// value.
pub fn floats(spans: Spans, mark: u8) -> Prefix<f64> {
    read::<f64, true>(spans, mark)
}

#[cfg(target_arch = "x86_64")]
fn read<T: wide::bytemuck::Pod + Default, const IS_FLOAT: bool>(spans: Spans, mark: u8) -> Prefix<T> {
    match is_x86_feature_detected!("avx2") {
        // SAFETY: The processor has AVX2.
        true => unsafe { avx2::read::<T, IS_FLOAT>(spans, mark) },
        false => Prefix::default(),
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn read<T: Default, const IS_FLOAT: bool>(_: Spans, _: u8) -> Prefix<T> {
    Prefix::default()
}

/// A vector holds a word of eight bytes from each of four cells. The low word is the last eight bytes of a cell, and the
/// high word is the eight before those.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{
        _mm256_add_epi64 as add, _mm256_and_si256 as and, _mm256_andnot_si256 as unless,
        _mm256_or_si256 as or, _mm256_set1_epi64x as words, _mm256_sub_epi64 as subtract,
        _mm256_xor_si256 as xor, *,
    };

    use wide::bytemuck::{Pod, cast};

    use super::{Prefix, Spans};
    use crate::field::cell::Cell;

    const MAX_BYTES: usize = 16;

    /// After this many unread cells, the rest of the column is left unread if most of its cells have been.
    const TRIAL: usize = 64;

    #[target_feature(enable = "avx2")]
    pub fn read<T: Pod + Default, const IS_FLOAT: bool>(spans: Spans, mark: u8) -> Prefix<T> {
        let Spans { input, cells, width, column, .. } = spans;
        let (Some(last_window), true) = (input.len().checked_sub(MAX_BYTES), column < width) else {
            return Prefix::default();
        };
        let window = |cell: Cell| {
            let start = cell.span().end.wrapping_sub(MAX_BYTES).min(last_window);
            // SAFETY: The 16 bytes from `start` are in the input, since `start` is at most `last_window`.
            unsafe { _mm_loadu_si128(input.as_ptr().add(start).cast()) }
        };
        let (mut values, mut unread, mut is_long) = (Vec::with_capacity(spans.rows()), Vec::new(), false);
        for rows in cells.chunks_exact(4 * width) {
            let (a, b, c, d) =
                (rows[column], rows[width + column], rows[2 * width + column], rows[3 * width + column]);
            let (even, odd) =
                (_mm256_set_m128i(window(c), window(a)), _mm256_set_m128i(window(d), window(b)));
            let text = [_mm256_unpackhi_epi64(even, odd), _mm256_unpacklo_epi64(even, odd)];
            let cells: __m256i = cast([a.to_bits(), b.to_bits(), c.to_bits(), d.to_bits()]);
            let ends = and(_mm256_srli_epi64::<32>(cells), words(Cell::MAX_END as i64));
            let lengths = subtract(ends, and(cells, words(u32::MAX.into())));
            // Once a cell has needed the high word, it is read for all, so that this branch can be predicted.
            is_long = is_long || lanes(_mm256_cmpgt_epi64(lengths, words(8))) != 0;
            let (numbers, flaws) = match is_long {
                true => numbers::<IS_FLOAT, true>(text, lengths, mark),
                false => numbers::<IS_FLOAT, false>(text, lengths, mark),
            };
            let misfits = unless(words(MAX_BYTES as i64 - 1), subtract(lengths, words(1)));
            let outside = or(
                _mm256_cmpgt_epi64(words(MAX_BYTES as i64), ends),
                _mm256_cmpgt_epi64(ends, words(input.len() as i64)),
            );
            let flaws = or(flaws, or(misfits, outside));
            let first = values.len();
            values.extend_from_slice(&cast::<_, [T; 4]>(numbers));
            if _mm256_testz_si256(flaws, flaws) == 0 {
                std::hint::cold_path();
                let read = lanes(is_zero(flaws));
                unread.extend((0..4).filter(|lane| read >> lane & 1 == 0).map(|lane| first + lane));
                if unread.len() > TRIAL && unread.len() > first / 4 * 3 {
                    break;
                }
            }
        }
        Prefix { values, unread }
    }

    /// Returns the numbers, and words that are not zero for the cells that are no such numbers.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn numbers<const IS_FLOAT: bool, const IS_LONG: bool>(
        [low, high]: [__m256i; 2],
        lengths: __m256i,
        mark: u8,
    ) -> (__m256i, __m256i) {
        let bits = _mm256_slli_epi64::<3>(lengths);
        let (mut low, low_minus) = unsigned(low, bits);
        let (mut high, high_minus) = match IS_LONG {
            true => unsigned(high, _mm256_subs_epu16(bits, words(64))),
            false => (words(0), words(0)),
        };
        let is_positive = is_zero(or(low_minus, high_minus));
        if !IS_FLOAT {
            let size = add(_mm256_mul_epu32(value(high), words(100_000_000)), value(low));
            let flaws = or(_mm256_srli_epi64::<56>(low_minus), or(non_digits(low), non_digits(high)));
            return (subtract(is_positive, xor(size, is_positive)), flaws);
        }

        let low_mark = equal(low, mark);
        let high_mark = if IS_LONG { equal(high, mark) } else { words(0) };
        let (low_lacks, high_lacks) = (is_zero(low_mark), is_zero(high_mark));
        let (low_before, high_before) = (before(low_mark), before(high_mark));
        let mut flaws = or(_mm256_srli_epi64::<56>(or(low_minus, low_mark)), repeats(low_mark, low_before));
        low = close_gap(unless(low_mark, low), unless(low_lacks, low_before));
        let decimals = _mm256_sad_epu8(and(or(low_mark, high_mark), words(0x0001_0203_0405_0607)), words(0));
        let powers = _mm256_setr_epi32(1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000);
        let mut divisor = float(_mm256_permutevar8x32_epi32(powers, decimals));
        let mantissa = if IS_LONG {
            low = or(low, unless(low_lacks, _mm256_srli_epi64::<56>(high)));
            high = close_gap(unless(high_mark, high), unless(and(low_lacks, high_lacks), high_before));
            flaws = or(
                or(flaws, non_digits(high)),
                or(repeats(high_mark, high_before), unless(low_lacks, high_mark)),
            );
            let eight_digits = _mm256_set1_pd(1e8);
            divisor = _mm256_blendv_pd(_mm256_mul_pd(divisor, eight_digits), divisor, cast(high_lacks));
            _mm256_add_pd(_mm256_mul_pd(float(value(high)), eight_digits), float(value(low)))
        } else {
            float(value(low))
        };
        let signs = unless(is_positive, words(i64::MIN));
        (or(cast(_mm256_div_pd(mantissa, divisor)), signs), or(flaws, non_digits(low)))
    }

    /// Turns the last `bits` of each word from characters into digits, and clears the rest. A leading minus becomes a
    /// zero, and is returned as a mask.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn unsigned(text: __m256i, bits: __m256i) -> (__m256i, __m256i) {
        let digits = unless(_mm256_srlv_epi64(words(-1), bits), xor(text, _mm256_set1_epi8(b'0' as i8)));
        let minus = and(equal(digits, b'-'), _mm256_srlv_epi64(words(-1), subtract(bits, words(8))));
        (unless(minus, digits), minus)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn equal(digits: __m256i, character: u8) -> __m256i {
        _mm256_cmpeq_epi8(digits, _mm256_set1_epi8((character ^ b'0').cast_signed()))
    }

    /// Returns the bytes before a mask's first byte, which are all bytes if the mask is empty.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn before(mask: __m256i) -> __m256i {
        unless(mask, subtract(mask, words(1)))
    }

    /// Returns a mask without its first byte.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn repeats(mask: __m256i, before: __m256i) -> __m256i {
        unless(before, _mm256_srli_epi64::<8>(mask))
    }

    /// Moves the digits before a decimal mark one place on, into the mark's place.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn close_gap(digits: __m256i, before: __m256i) -> __m256i {
        or(unless(before, digits), _mm256_slli_epi64::<8>(and(before, digits)))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn non_digits(digits: __m256i) -> __m256i {
        _mm256_subs_epu8(digits, _mm256_set1_epi8(9))
    }

    /// Adds up neighbouring digits, then pairs, then fours.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn value(digits: __m256i) -> __m256i {
        let pairs = _mm256_maddubs_epi16(digits, _mm256_set1_epi16(1 << 8 | 10));
        let fours = _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100));
        add(_mm256_mul_epu32(fours, words(10_000)), _mm256_srli_epi64::<32>(fours))
    }

    /// Converts the lower half of each word, by making it the last bits of the float 2^52.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn float(numbers: __m256i) -> __m256d {
        let base = _mm256_set1_pd((1_u64 << 52) as f64);
        _mm256_sub_pd(cast(_mm256_blend_epi32::<0b1010_1010>(numbers, cast(base))), base)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn is_zero(vector: __m256i) -> __m256i {
        _mm256_cmpeq_epi64(vector, words(0))
    }

    /// Returns a bit for each word of a mask.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn lanes(mask: __m256i) -> i32 {
        _mm256_movemask_pd(cast(mask))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::field::cell::{Cell, Form};

    fn column() -> impl Strategy<Value = Vec<String>> {
        let texts = |pattern: &'static str| prop::collection::vec(pattern, 0..40);
        prop_oneof![
            texts("-?[0-9]{0,4}\\.?[0-9]{0,3}"),
            texts("-?[0-9]{0,10}\\.?[0-9]{0,10}"),
            texts("[0-9]{0,8}[-.,/: eé]?[0-9]{0,8}[-.]?[0-9]{0,2}"),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded(600))]

        #[test]
        fn plain_numbers_are_what_the_standard_library_reads_and_others_stay_unread(texts in column()) {
            let (mut input, mut cells) = (String::new(), Vec::new());
            for text in &texts {
                cells.extend([Cell::NULL, Cell::new(input.len()..input.len() + text.len(), Form::Bare)]);
                input += text;
            }
            let spans = Spans { input: input.as_bytes(), made: &[], cells: &cells, width: 2, column: 1 };
            let is_plain = |row: usize| {
                let text = &texts[row];
                spans.cell(row).span().end >= 16
                    && text.len() <= 16
                    && text.ends_with(|last: char| last.is_ascii_digit())
                    && !text.contains('e')
            };
            let (ints, floats) = (ints(spans), floats(spans, b'.'));
            for (row, value) in ints.values.iter().enumerate() {
                let expected = texts[row].parse().ok().filter(|_| is_plain(row));
                prop_assert_eq!((!ints.unread.contains(&row)).then_some(*value), expected, "{}", texts[row]);
            }
            for (row, value) in floats.values.iter().enumerate() {
                let expected = texts[row].parse().ok().filter(|_| is_plain(row)).map(f64::to_bits);
                let read = (!floats.unread.contains(&row)).then_some(value.to_bits());
                prop_assert_eq!(read, expected, "{}", texts[row]);
            }
        }
    }
}
