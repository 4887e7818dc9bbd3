//! The values to try, and their combinations.

use std::str::FromStr;

use contextor_model::Problem;
use contextor_model::wording::grouped;

/// Past this, a range is refused before its values are made.
const MAX_RANGE: i128 = 100_000;

/// A value for each variable.
pub type Setting = Vec<(String, String)>;

/// Written `NAME=a,b,c`. An item may be a range, `FROM..TO` or `FROM..TO:STEP`.
#[derive(Clone, Debug)]
pub struct Variation {
    name: String,
    values: Vec<String>,
}

impl Variation {
    pub fn new(name: &str, list: &str) -> Result<Self, String> {
        let mut values: Vec<String> = Vec::new();
        for item in items(list) {
            match range(item) {
                _ if item.is_empty() => return Err(format!("a value of `{name}` is empty")),
                Some(numbers) => values.extend(numbers?),
                None => values.push(item.into()),
            }
            if values.len() as i128 > MAX_RANGE {
                return Err(format!("`{name}` has more than {} values", grouped(MAX_RANGE as u64)));
            }
        }
        let mut seen = std::collections::HashSet::new();
        values.retain(|value| seen.insert(value.clone()));
        Ok(Variation { name: name.into(), values })
    }
}

impl FromStr for Variation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=') {
            Some((name, list)) if !name.is_empty() => Variation::new(name, list),
            _ => Err("expected NAME=a,b,c or NAME=FROM..TO:STEP".into()),
        }
    }
}

/// A comma within brackets or quotes belongs to its value.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote) = (0_usize, None);
    let separates = move |letter: char| {
        match (letter, quote) {
            (_, Some(open)) => quote = (letter != open).then_some(open),
            ('\'' | '"', None) => quote = Some(letter),
            ('[' | '{' | '(', None) => depth += 1,
            (']' | '}' | ')', None) => depth = depth.saturating_sub(1),
            _ => {}
        }
        letter == ',' && depth == 0 && quote.is_none()
    };
    list.split(separates).map(str::trim)
}

/// Returns a decimal's digits as a whole number, and how many of them follow the point.
fn decimal(text: &str) -> Option<(i128, u32)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits: i64 = format!("{whole}{fraction}").parse().ok()?;
    (fraction.len() <= 18 && fraction.bytes().all(|byte| byte.is_ascii_digit()))
        .then_some((digits.into(), fraction.len() as u32))
}

/// Expands a range, or returns None if `item` is none. Counts in decimals, so that 0.1..0.3:0.1 ends at 0.3.
fn range(item: &str) -> Option<Result<Vec<String>, String>> {
    let (from, rest) = item.split_once("..")?;
    let (to, step) = rest.split_once(':').unwrap_or((rest, "1"));
    let unit_of = |text: &'_ str| text.trim_start_matches(|it: char| !it.is_alphabetic()).to_owned();
    let (unit, parts) = (unit_of(from), [from, to, step]);
    let numbers = parts.map(|text| decimal(text.strip_suffix(&unit_of(text))?));
    let [Some(_), Some(_), _] = numbers else { return None };
    let ([Some(from), Some(to), Some(step)], true) =
        (numbers, unit_of(to) == unit && [&*unit, ""].contains(&&*unit_of(step)))
    else {
        return Some(Err(format!("`{item}` needs numbers of one unit, as in `10m..60m:10m`")));
    };
    let decimals = from.1.max(to.1).max(step.1);
    let [from, to, step] = [from, to, step].map(|(digits, own)| digits * 10_i128.pow(decimals - own));
    if step <= 0 || to < from {
        return Some(Err(format!("`{item}` must rise, by a step above 0")));
    }
    if (to - from) / step >= MAX_RANGE {
        return Some(Err(format!("`{item}` has more than {} values", grouped(MAX_RANGE as u64))));
    }
    let spell = |count: i128| {
        let (number, scale) = (from + count * step, 10_u128.pow(decimals));
        let (sign, size) = (if number < 0 { "-" } else { "" }, number.unsigned_abs());
        let text = format!("{sign}{}.{:02$}", size / scale, size % scale, decimals as usize);
        format!("{}{unit}", text.trim_end_matches('0').trim_end_matches('.'))
    };
    Some(Ok((0..=(to - from) / step).map(spell).collect()))
}

pub struct Grid(Vec<Variation>);

impl Grid {
    pub fn new(variations: Vec<Variation>, max_settings: usize) -> Result<Self, Problem> {
        let grid = Grid(variations);
        if let Some((_, name)) =
            grid.names().enumerate().find(|(at, name)| grid.names().take(*at).any(|it| it == *name))
        {
            return Err(
                Problem::error(format!("`{name}` is varied twice")).cure("List all its values at once.")
            );
        }
        if grid.size() > max_settings {
            let sizes: Vec<String> = grid.0.iter().map(|it| grouped(it.values.len() as u64)).collect();
            let message =
                format!("{} settings pass the limit of {}", sizes.join(" × "), grouped(max_settings as u64));
            return Err(
                Problem::error(message).cure("Sweep in coarse steps first, and then finely around the best.")
            );
        }
        Ok(grid)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|variation| &*variation.name)
    }

    pub fn size(&self) -> usize {
        self.0.iter().fold(1, |size, variation| size.saturating_mul(variation.values.len()))
    }

    /// The last variable changes fastest.
    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        (0..self.size()).map(|mut number| {
            let pick = |Variation { name, values }: &Variation| {
                let value = values[number % values.len()].clone();
                number /= values.len();
                (name.clone(), value)
            };
            let mut setting: Setting = self.0.iter().rev().map(pick).collect();
            setting.reverse();
            setting
        })
    }
}
