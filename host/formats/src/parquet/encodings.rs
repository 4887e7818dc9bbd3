//! As much of Parquet's encodings as it takes to know how large a page's values are, before they are decoded.

use parquet::basic::Encoding;
use parquet::column::page::Page;

/// Enough for the three numbers with which a page's header begins.
pub const HEADER_START_BYTES: u64 = 18;

/// Returns a page's size on disk and unpacked, from its header in Thrift's compact protocol.
pub fn page_sizes(mut header: &[u8]) -> Option<(usize, usize)> {
    const NEXT_FIELD_IS_I32: u8 = 0x15;
    let mut field = || {
        header = header.strip_prefix(&[NEXT_FIELD_IS_I32])?;
        usize::try_from(signed(&mut header)?).ok()
    };
    let (_kind, unpacked, packed) = (field()?, field()?, field()?);
    Some((packed, unpacked))
}

/// Returns the length of a dictionary's longest entry. Each entry follows its own length.
pub fn longest_entry(mut dictionary: &[u8]) -> usize {
    let mut longest = 0;
    while let Some((length, rest)) = dictionary.split_first_chunk()
        && let Some((entry, rest)) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)
    {
        (longest, dictionary) = (longest.max(entry.len()), rest);
    }
    longest
}

/// Returns the part of a data page that follows the definition levels. The column must not be repeated.
pub fn values(page: &Page, max_level: i16) -> Option<&[u8]> {
    let levels = match page {
        Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
            *def_levels_byte_len as usize + *rep_levels_byte_len as usize
        }
        Page::DataPage { buf, def_level_encoding: Encoding::RLE, .. } if max_level > 0 => {
            4 + u32::from_le_bytes(*buf.first_chunk()?) as usize
        }
        Page::DataPage { num_values, .. } if max_level > 0 => {
            (*num_values as usize * (max_level.ilog2() as usize + 1)).div_ceil(8)
        }
        _ => 0,
    };
    page.buffer().get(levels..)
}

/// Returns how many numbers a `DELTA_BINARY_PACKED` list says that it has.
pub fn delta_count(mut list: &[u8]) -> Option<usize> {
    let (_block, _miniblocks) = (unsigned(&mut list)?, unsigned(&mut list)?);
    usize::try_from(unsigned(&mut list)?).ok()
}

/// Returns the largest number of a `DELTA_BINARY_PACKED` list, and the bytes that follow the list.
pub fn delta_maximum(mut list: &[u8]) -> Option<(usize, &[u8])> {
    let mut size = || usize::try_from(unsigned(&mut list)?).ok();
    let (block, miniblocks, count) = (size()?, size()?, size()?);
    let per_miniblock = block.checked_div(miniblocks).filter(|values| *values > 0)?;
    let mut value = signed(&mut list)? as i32;
    let (mut maximum, mut left) = (value, count.saturating_sub(1));
    while left > 0 {
        let least = signed(&mut list)? as i32;
        for width in list.split_off(..miniblocks)?.iter().map(|width| usize::from(*width)) {
            let count = left.min(per_miniblock);
            if count == 0 {
                break;
            }
            let packed = list.split_off(..per_miniblock.checked_mul(width)? / 8).filter(|_| width <= 32)?;
            for first_bit in (0..count).map(|number| number * width) {
                let bytes = packed.iter().skip(first_bit / 8).take(5).rev();
                let bits = bytes.fold(0, |bits, byte| bits << 8 | u64::from(*byte)) >> (first_bit % 8);
                value = value.wrapping_add(least).wrapping_add((bits & ((1 << width) - 1)) as i32);
                maximum = maximum.max(value);
            }
            left -= count;
        }
    }
    Some((usize::try_from(maximum).ok()?, list))
}

fn unsigned(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

fn signed(bytes: &mut &[u8]) -> Option<i64> {
    unsigned(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}
