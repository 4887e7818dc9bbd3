//! `each`: the arrays and objects inside a document whose elements are the rows.

use std::ops::Range;
use std::rc::Rc;

use contextor_model::Problem;

use super::path::{Path, Step};
use super::scan::Scanner;
use crate::field::Flaw;
use crate::settings::OneOrMany;

const MAX_LEVELS: usize = 8;

/// The field that gets an element's key, unless the element has a member of that name.
pub const KEY_NAME: &str = "key";

#[derive(Clone, Debug)]
pub struct Each {
    /// For each level, the path from an element of the level above, or from the document, to the level's container. The
    /// last level has several paths if its arrays are parallel.
    pub levels: Vec<Vec<Vec<Step>>>,
    /// The names under which the elements of parallel arrays are members of a row.
    pub parallel: Vec<String>,
}

impl Each {
    pub fn parse(setting: &OneOrMany<String>) -> Result<Self, Problem> {
        let texts = setting.as_slice();
        let mut paths: Vec<Vec<Vec<Step>>> =
            texts.iter().map(|text| levels(text)).collect::<Result<_, _>>()?;
        let last: Vec<Vec<Step>> = paths.iter_mut().filter_map(Vec::pop).collect();
        let Some(outer) = paths.first().filter(|first| paths.iter().all(|path| path == *first)) else {
            return Err(Problem::error(
                "`each` needs one path, or the paths of arrays that lie side by side",
            )
            .cure("Write it as `each: readings`, or as `each: [series.times, series.values]`."));
        };
        let name = |(steps, text): (&Vec<Step>, &String)| match steps.last() {
            Some(step @ Step::Key(key)) if last.iter().filter(|it| it.last() == Some(step)).count() == 1 => {
                key.clone()
            }
            _ => text.clone(),
        };
        let is_list = matches!(setting, OneOrMany::Many(_));
        let parallel = last.iter().zip(texts).filter(|_| is_list).map(name).collect();
        Ok(Each { levels: outer.iter().map(|steps| vec![steps.clone()]).chain([last]).collect(), parallel })
    }

    /// Whether the document itself, or an item of it, is the first container.
    pub fn starts_at_array(&self) -> bool {
        !matches!(self.levels[0][0].first(), Some(Step::Key(_)))
    }

    /// Returns the name of a value at this level, where the document is 0, if a deeper level has a value of that name too.
    pub fn qualified(&self, level: usize, name: &str) -> String {
        let Some(depth) = level.checked_sub(1) else { return format!("$.{name}") };
        let key = |step: Step| if let Step::Key(key) = step { Some(key) } else { None };
        self.steps_to(depth).into_iter().filter_map(key).chain([name.into()]).collect::<Vec<_>>().join(".")
    }

    /// Returns the steps from the document to a level's container, without the wildcards.
    pub fn steps_to(&self, level: usize) -> Vec<Step> {
        self.levels[..=level].iter().flat_map(|paths| paths[0].clone()).collect()
    }
}

/// Cuts a path at its wildcards, `[*]` and `.*`. A wildcard at the end is implied.
fn levels(text: &str) -> Result<Vec<Vec<Step>>, Problem> {
    let text = format!("{}{text}", if text.starts_with('*') { "$." } else { "" }).replace(".*", "[*]");
    let parts = text.strip_suffix("[*]").unwrap_or(&text).split("[*]");
    let levels: Vec<_> = parts.map(|part| Ok(Path::parse(part)?.steps)).collect::<Result<_, Problem>>()?;
    if levels.len() > MAX_LEVELS {
        return Err(
            Problem::error(format!("`each` has more than {MAX_LEVELS} levels")).cure("Use fewer `[*]`.")
        );
    }
    Ok(levels)
}

/// An item of an array, or the value of a member with its key.
pub struct Element {
    pub key: Option<Rc<[u8]>>,
    pub span: Range<usize>,
}

/// Returns the elements of an array or an object. Beside members that are objects or arrays, a plain value such as a
/// time is about all of them, and is no element. At the last level, a member that is an array of objects gives each.
pub fn elements_of(input: &[u8], container: Range<usize>, is_last: bool) -> Result<Vec<Element>, Flaw> {
    if input[container.start] == b'[' {
        return Ok(items(input, container)?.into_iter().map(|span| Element { key: None, span }).collect());
    }
    let (mut scanner, mut elements, mut has_nested) = (Scanner::new(input, container), Vec::new(), false);
    scanner.members(|scanner, key| {
        let (first, start, key) = (scanner.peek(), scanner.at, Some(Rc::from(key)));
        scanner.skip()?;
        let span = start..scanner.at;
        has_nested |= matches!(first, Some(b'{' | b'['));
        if is_last
            && first == Some(b'[')
            && matches!(input[start + 1..].trim_ascii_start(), [b'{' | b']', ..])
        {
            elements.extend(items(input, span)?.into_iter().map(|span| Element { key: key.clone(), span }));
        } else {
            elements.push(Element { key, span });
        }
        Ok(())
    })?;
    elements.retain(|element| !has_nested || matches!(input[element.span.start], b'{' | b'['));
    Ok(elements)
}

/// Returns the spans of an array's items. Fails unless the whole array is well formed.
pub fn items(input: &[u8], array: Range<usize>) -> Result<Vec<Range<usize>>, Flaw> {
    let (mut scanner, mut spans) = (Scanner::new(input, array), Vec::new());
    scanner.peek();
    scanner.items(|scanner, _| {
        let start = scanner.at;
        scanner.skip().map(|()| spans.push(start..scanner.at))
    })?;
    scanner.finish().map(|()| spans)
}
