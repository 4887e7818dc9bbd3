//! Tells versions, lists and addresses from the numbers that they are spelled like.

use std::collections::BTreeSet;

use crate::field::number;

/// A column with more different values than this is taken for readings, unless its name says otherwise.
const MAX_DISTINCT: usize = 24;

/// A column's first few different values that can be read as numbers, and are more than digits.
#[derive(Clone, Debug, Default)]
pub struct CodeStats {
    distinct: BTreeSet<String>,
    /// Some value, even after those, is not like `100,200,300` or `10.100.100.200`.
    has_other_than_lists: bool,
}

impl CodeStats {
    pub fn add(&mut self, text: &[u8]) {
        self.has_other_than_lists = self.has_other_than_lists || !is_list(text);
        if self.distinct.len() <= MAX_DISTINCT
            && let Ok(text) = str::from_utf8(text)
            && !self.distinct.contains(text)
        {
            self.distinct.insert(text.into());
        }
    }

    pub fn example(&self) -> Option<&str> {
        self.distinct.first().map(String::as_str)
    }

    /// Returns a value such as `1.10`, if the column also has `1.1`, or the `1.9` that comes before it.
    pub fn version(&self) -> Option<&str> {
        let follows = |text: &&str| {
            let has = |other: &str| self.distinct.contains(other);
            is_version(text)
                && (text.strip_suffix('0').is_some_and(has)
                    || text.strip_suffix(".10").is_some_and(|it| has(&format!("{it}.9"))))
        };
        self.distinct.iter().map(String::as_str).find(follows).filter(|_| self.distinct.len() <= MAX_DISTINCT)
    }

    /// Returns an example if the groups of digits are as likely items as thousands. The first group of a large number
    /// hardly changes.
    pub fn grouped_list(&self) -> Option<&str> {
        let leading: BTreeSet<_> = self.distinct.iter().filter_map(|text| text.get(..3)).collect();
        let is_address = self.example()?.contains('.');
        self.example().filter(|_| {
            !self.has_other_than_lists && (is_address || leading.len() > 1 || self.distinct.len() == 1)
        })
    }

    /// Whether there are values such as `1,2` and `10,20`. A program writes its fractions with a fixed number of decimals,
    /// or with no zero at the end.
    pub fn has_uneven_commas(&self) -> bool {
        let fractions = || self.distinct.iter().filter_map(|text| Some(text.split_once(',')?.1));
        fractions()
            .any(|it| it.len() > 1 && it.ends_with('0') && fractions().any(|other| other.len() != it.len()))
    }

    /// Whether the name and the shape of the values say that those are versions or lists, and a number would or might
    /// change one.
    pub fn by_name(&self, name: &str, is_complete: bool) -> bool {
        let words = words_of(name);
        let last = words.last().map_or("", String::as_str);
        let values = || self.distinct.iter();
        let is_of_software =
            |word: &str| ["fw", "firmware", "sw", "software", "hw", "app", "os"].contains(&word);
        match last {
            "version" | "firmware" | "software" | "revision" | "fwver" | "swver" | "fwversion"
            | "swversion" => {}
            "ver" | "rev" | "release" | "build" | "fw"
                if words.iter().rev().nth(1).is_none_or(|it| is_of_software(it)) => {}
            "ids" | "channels" | "ports" | "zones" | "tags" => {
                return values().any(|it| it.contains(',') && !it.contains('.'));
            }
            _ => return false,
        }
        let would_change = |text: &String| !is_complete || text.ends_with('0') && !text.ends_with(".0");
        values().all(|it| is_version(it)) && values().any(would_change)
    }
}

fn is_version(text: &str) -> bool {
    let is_part = |part: &str, most: usize| {
        (1..=most).contains(&part.len()) && part.bytes().all(|it| it.is_ascii_digit())
    };
    text.split_once('.').is_some_and(|(major, minor)| is_part(major, 4) && is_part(minor, 3))
}

/// Splits `FirmwareRev` and `firmware_rev` alike, into lower case.
fn words_of(name: &str) -> Vec<String> {
    let (mut spaced, mut last) = (String::new(), ' ');
    for letter in name.chars() {
        spaced.extend((letter.is_uppercase() && last.is_lowercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
        last = letter;
    }
    spaced.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty()).map(String::from).collect()
}

/// The items of a list are of one size, and have no leading zeros.
fn is_list(text: &[u8]) -> bool {
    let Some(mark) = text.iter().find(|byte| !byte.is_ascii_digit()) else { return false };
    let item = |group: &[u8]| number::plain_int(group).filter(|_| group[0] != b'0');
    let Some(items) = text.split(|byte| byte == mark).map(item).collect::<Option<Vec<i64>>>() else {
        return false;
    };
    let are_within =
        |ratio: i64| items.iter().all(|a| *a >= 100 && items.iter().all(|b| *a <= b.saturating_mul(ratio)));
    match (mark, items.len()) {
        (b'.', 4) => items.iter().all(|item| *item < 256),
        (b',', 2) => are_within(2),
        (b',' | b' ', 3..) => are_within(3),
        _ => false,
    }
}
