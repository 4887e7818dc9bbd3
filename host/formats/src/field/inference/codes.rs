//! Tells versions, lists and addresses from the numbers that they are spelled like.

use crate::field::{number, shown};

/// What a column's values with marks in them have been like.
#[derive(Clone, Debug, Default)]
pub struct CodeStats {
    marked: usize,
    /// Values such as `100,200,300` or `10.100.100.200`.
    lists: usize,
    /// Values such as `1.9` or `2.14`.
    versions: usize,
    /// The versions that have only one digit after the point.
    short_versions: usize,
    /// A value that a number would print in another way, such as `1.10` or `1,2`.
    changing: Option<String>,
}

impl CodeStats {
    /// Adds a value that can be read as a number, and is more than digits.
    pub fn add(&mut self, text: &[u8]) {
        // One value of another sort settles the question, and most columns have one at once.
        let may_be_code = self.marked == self.lists.max(self.versions);
        self.marked += 1;
        if may_be_code {
            let minor = match text {
                [b'1'..=b'9', b'.', minor @ ..] if matches!(minor, [_] | [b'1' | b'2', _]) => minor,
                _ => &[],
            };
            self.lists += usize::from(is_list(text));
            self.versions += usize::from(!minor.is_empty());
            self.short_versions += usize::from(minor.len() == 1);
        }
        if self.changing.is_none() && (matches!(text, [.., b'0'..=b'9', b'0']) || text.contains(&b',')) {
            self.changing = Some(shown(text));
        }
    }

    /// Returns an example, and what it may be, if the values all look like versions or all like lists.
    pub fn by_values(&self, may_be_grouped: bool) -> Option<(&str, &'static str)> {
        let example = self.changing.as_deref();
        // A program writes readings with a fixed number of decimals, or with no zero at the end.
        if self.versions == self.marked && self.short_versions > 0 {
            return Some((example?, "a version"));
        }
        (self.marked > 0 && self.lists == self.marked && !may_be_grouped)
            .then_some((example.unwrap_or("100 200 300"), "a list"))
    }

    /// Whether the name says that the values are no quantities, and a number would or might change one.
    pub fn by_name(&self, name: &str, is_complete: bool) -> bool {
        const NAMES: [&str; 10] =
            ["version", "firmware", "revision", "fw", "fwver", "swver", "ids", "list", "channels", "ports"];
        let name = name.to_lowercase();
        let last =
            name.rsplit(|letter: char| !letter.is_alphanumeric()).find(|word| !word.is_empty()).unwrap_or("");
        let is_version = ["ver", "rev", "release", "build"].contains(&last) && self.versions == self.marked;
        let is_named_so = is_version || NAMES.contains(&last) || last.ends_with("version");
        is_named_so && self.marked > 0 && (self.changing.is_some() || !is_complete)
    }

    pub fn example(&self) -> Option<&str> {
        self.changing.as_deref()
    }
}

/// Whether the groups of digits are as likely items as thousands. Items are of one size, and have no leading zeros.
fn is_list(text: &[u8]) -> bool {
    let Some(mark) = text.iter().find(|byte| !byte.is_ascii_digit()) else { return false };
    let item = |group: &[u8]| number::plain_int(group).filter(|_| group[0] != b'0');
    let Some(items) = text.split(|byte| byte == mark).map(item).collect::<Option<Vec<i64>>>() else {
        return false;
    };
    match (mark, &items[..]) {
        (b'.', [_, _, _, _]) => items.iter().all(|item| *item < 256),
        (b',', [first @ 100..1000, second @ 100..1000]) => first.max(second) <= &(2 * first.min(second)),
        (b',' | b' ', [100..1000, _, _, ..]) => true,
        _ => false,
    }
}
