//! Functions of text and bytes. Positions in text count characters, from 1.

use super::Function;
use crate::column::{Column, byte_at};
use crate::program::Arguments;

/// No function makes a longer text, so that a wild argument cannot use up the memory.
const LONGEST: usize = 1 << 20;

pub const FUNCTIONS: &[Function] = functions! {
    "||" (a: Text, b: Text) -> Text = [a, b].concat();
    "like" (text: Text, pattern: Text) -> Bool = like(text, pattern);
    "ilike" (text: Text, pattern: Text) -> Bool = like(&text.to_lowercase(), &pattern.to_lowercase());
    "length" | "char_length" (text: Text) -> Int = length(text);
    "lower" (text: Text) -> Text = text.to_lowercase();
    "upper" (text: Text) -> Text = text.to_uppercase();
    "trim" | "btrim" (text: Text) -> Text = text.trim();
    "trim" | "btrim" (text: Text, set: Text) -> Text = text.trim_matches(|one| set.contains(one));
    "ltrim" (text: Text) -> Text = text.trim_start();
    "ltrim" (text: Text, set: Text) -> Text = text.trim_start_matches(|one| set.contains(one));
    "rtrim" (text: Text) -> Text = text.trim_end();
    "rtrim" (text: Text, set: Text) -> Text = text.trim_end_matches(|one| set.contains(one));
    "left" (text: Text, count: Int) -> Text =
        split(text, if count < 0 { length(text) + count } else { count }).0;
    "right" (text: Text, count: Int) -> Text =
        split(text, if count < 0 { count.saturating_neg() } else { length(text) - count }).1;
    "substr" (text: Text, start: Int) -> Text = split(text, start.saturating_sub(1)).1;
    "substr" (text: Text, start: Int, count: Int) -> Text = substring(text, start, count)?;
    "strpos" (text: Text, sought: Text) -> Int = text.find(sought).map_or(0, |at| length(&text[..at]) + 1);
    "starts_with" (text: Text, prefix: Text) -> Bool = text.starts_with(prefix);
    "replace" (text: Text, old: Text, new: Text) -> Text = replace(text, old, new)?;
    "split_part" (text: Text, between: Text, part: Int) -> Text = split_part(text, between, part)?;
    "reverse" (text: Text) -> Text = text.chars().rev().collect::<String>();
    "lpad" (text: Text, width: Int) -> Text = padding(text, width, " ")? + split(text, width).0;
    "lpad" (text: Text, width: Int, fill: Text) -> Text = padding(text, width, fill)? + split(text, width).0;
    "rpad" (text: Text, width: Int) -> Text = [split(text, width).0, &padding(text, width, " ")?].concat();
    "rpad" (text: Text, width: Int, fill: Text) -> Text =
        [split(text, width).0, &padding(text, width, fill)?].concat();
    "to_hex" (number: Int) -> Text = format!("{number:x}");
    "length" (digits: Bytes) -> Int = digits.len() as i64 / 2;
    "get_byte" (digits: Bytes, index: Int) -> Int = byte_at(digits, index.try_into().ok()?)?.into();
};

/// Skips nulls, unlike `||`.
pub fn concat((columns, rows): Arguments) -> Column {
    let joined = |row| columns.iter().filter_map(|column| column.texts()(row)).collect::<String>();
    Column::of_texts((0..rows).map(joined).map(Some))
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// After so many characters, or as near to that as there is.
fn split(text: &str, characters: i64) -> (&str, &str) {
    let characters = usize::try_from(characters.max(0)).unwrap_or(usize::MAX);
    text.split_at(text.char_indices().nth(characters).map_or(text.len(), |(at, _)| at))
}

fn substring(text: &str, start: i64, count: i64) -> Option<&str> {
    let skipped = start.saturating_sub(1);
    (count >= 0).then(|| split(split(text, skipped.saturating_add(count)).0, skipped).1)
}

fn replace(text: &str, old: &str, new: &str) -> Option<String> {
    if old.is_empty() {
        return Some(text.into());
    }
    let growth = text.matches(old).count().checked_mul(new.len().saturating_sub(old.len()))?;
    (growth == 0 || growth.checked_add(text.len())? <= LONGEST).then(|| text.replace(old, new))
}

fn split_part<'a>(text: &'a str, between: &str, part: i64) -> Option<&'a str> {
    let skipped = usize::try_from(part.unsigned_abs().checked_sub(1)?).unwrap_or(usize::MAX);
    let found = match between {
        "" => (skipped == 0).then_some(text),
        _ if part > 0 => text.split(between).nth(skipped),
        _ => text.rsplit(between).nth(skipped),
    };
    Some(found.unwrap_or_default())
}

fn padding(text: &str, width: i64, fill: &str) -> Option<String> {
    let missing = width.saturating_sub(length(text)).max(0);
    (width <= LONGEST as i64).then(|| fill.chars().cycle().take(missing as usize).collect())
}

/// Only the latest `%` is ever tried again, which keeps the time within the product of the lengths.
fn like(text: &str, pattern: &str) -> bool {
    let (mut text, mut pattern) = (text.chars(), pattern.chars());
    let mut retry = None;
    loop {
        let matched = match pattern.next() {
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some('\\') => text.next() == pattern.next().or(Some('\\')),
            Some(literal) => text.next() == Some(literal),
            None if text.next().is_none() => return true,
            None => false,
        };
        if !matched {
            let Some((from, rest)) = &mut retry else { return false };
            if from.next().is_none() {
                return false;
            }
            (text, pattern) = (from.clone(), rest.clone());
        }
    }
}
