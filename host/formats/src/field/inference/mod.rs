//! Infers from a column's values its type, its decimal mark, and whether its days come before its months.

mod codes;
mod stats;

use contextor_model::time::DAY;
use contextor_model::{Kind, Problem};

use self::stats::{COMMA, POINT};
pub use self::stats::{ColumnStats, is_value};
use super::Rule;
use super::number::Decimal;
use super::time::DateOrder;

/// What is known of the input as a whole.
pub struct Scope<'a> {
    /// Every value of the input has been counted.
    pub complete: bool,
    /// The format tells text from numbers, as JSON does.
    pub quotes_text: bool,
    /// A cell without quotes is a number with a decimal point, as in a workbook.
    pub has_typed_numbers: bool,
    /// The decimal mark that the settings or the format give.
    pub decimal: Option<Decimal>,
    /// The format is usual in countries where the decimal mark is a comma, as CSV with semicolons is.
    pub suggests_comma: bool,
    /// The files are of different kinds, so what one file proves does not hold for another.
    pub mixed: bool,
    /// The field that gives event time.
    pub time: Option<&'a str>,
}

#[derive(Default)]
pub struct Diagnostics {
    pub notes: Vec<String>,
    pub problems: Vec<Problem>,
    /// The words, such as `ERR`, that reject their rows. Only the first of each column is known.
    pub stray_words: Vec<String>,
}

/// Completes each rule from its column's statistics.
pub fn conclude(columns: &mut [(Rule, ColumnStats)], scope: &Scope) -> Diagnostics {
    let mut diagnostics = Diagnostics::default();
    let is_typed = |stats: &ColumnStats| scope.has_typed_numbers && stats.has_bare_fractions;
    let written = || columns.iter().filter(|(_, stats)| !is_typed(stats));
    let proofs = |mark: usize| written().map(|(rule, stats)| stats.proofs(rule)[mark]).sum();
    let everywhere = [proofs(POINT), proofs(COMMA)];
    for (rule, stats) in columns.iter_mut() {
        let known = is_typed(stats).then_some(Decimal::Unknown).or(scope.decimal);
        rule.decimal = known.unwrap_or_else(|| stats.decimal(rule, everywhere, scope));
        if rule.inferred && scope.time == Some(&rule.name) {
            rule.kind = Kind::Time;
        } else if rule.inferred {
            diagnostics.settle_kind(rule, stats, everywhere, scope);
        }
        match rule.kind {
            Kind::Int | Kind::Float if known.is_none() => diagnostics.check_mark(rule, stats, scope),
            Kind::Time if rule.time.format.is_none() => diagnostics.settle_time(rule, stats),
            _ => {}
        }
    }
    let has_comma = |(rule, _): &(Rule, ColumnStats)| {
        rule.decimal == Decimal::Comma && matches!(rule.kind, Kind::Float | Kind::Int)
    };
    if scope.decimal.is_none() && columns.iter().any(has_comma) {
        diagnostics.notes.insert(0, "decimal comma".into());
    }
    diagnostics
}

impl Diagnostics {
    fn settle_kind(&mut self, rule: &mut Rule, stats: &ColumnStats, everywhere: [usize; 2], scope: &Scope) {
        let (name, code) = (&rule.name, stats.code(rule.decimal, everywhere, scope));
        let is_named_so = stats.is_named_as_code(name, scope);
        rule.kind = if is_named_so || code.is_some() { Kind::Text } else { stats.kind(rule, scope) };
        self.stray_words
            .extend(stats.stray_word(rule.kind).filter(|_| rule.kind != Kind::Text).map(String::from));
        let retype = |kind: &str| format!("`types: {{ {name}: {kind} }}`");
        let (doubt, cure) = match (code, stats.stray_word(rule.kind)) {
            _ if is_named_so => return,
            (Some((value, sort)), _) => (
                format!("`{name}` is read as text, because `{value}` could be {sort}"),
                format!("Say what it is, with {} or `float`.", retype("text")),
            ),
            (None, Some(word)) if rule.kind == Kind::Text => (
                format!("`{name}` has numbers, but is read as text because it also holds `{word}`"),
                format!("Say what it is, with {} or `text`. `missing` makes a word null.", retype("float")),
            ),
            (None, Some(word)) => (
                format!("`{name}` also holds `{word}`, and a row with such a word is rejected"),
                format!("To keep the row, make the word null with `missing`, or use {}.", retype("text")),
            ),
            (None, None) => return,
        };
        self.problems.push(Problem::warning(doubt).cure(cure));
    }

    fn check_mark(&mut self, rule: &Rule, stats: &ColumnStats, scope: &Scope) {
        let [points, commas] = &stats.marks;
        let has_points = points.decimal + points.either > 0;
        let (example, is_refused) = match rule.decimal {
            Decimal::Point | Decimal::Comma => return,
            Decimal::Unknown if !has_points => (commas.example.as_ref(), true),
            // `1.000` is a whole number either way.
            Decimal::Unknown if rule.kind == Kind::Int => (points.example.as_ref(), true),
            Decimal::Unknown => {
                (points.example.as_ref().filter(|_| scope.suggests_comma && points.decimal == 0), false)
            }
            Decimal::Mixed => (commas.example.as_ref().or(points.example.as_ref()), true),
        };
        let Some(value) = example else { return };
        let doubt =
            format!("in `{}`, `{value}` could hold a decimal mark or a thousands separator", rule.name);
        let problem = if is_refused {
            Problem::error(doubt)
        } else {
            Problem::warning(doubt + ", and is read as a fraction")
        };
        let format = if scope.has_typed_numbers { "workbook" } else { "csv" };
        let cure =
            format!("Name the decimal mark: `format: {{ {format}: {{ decimal: \",\" }} }}`, or \".\".");
        self.problems.push(rule.blame(problem.cure(cure)));
    }

    fn settle_time(&mut self, rule: &mut Rule, stats: &ColumnStats) {
        let name = rule.name.clone();
        let declare = |setting: &str| {
            let under = if rule.inferred { "types" } else { rule.setting };
            format!("`{name}: {{ type: time, {setting} }}` under `{under}`")
        };
        let problem = match stats.order(rule) {
            Ok(Some(order)) => {
                rule.time.order = Some(order);
                let first = if order == DateOrder::DayFirst { "day" } else { "month" };
                return self.notes.push(format!("`{name}` has the {first} first"));
            }
            Err(doubt) => Problem::error(format!("in `{name}`, {doubt}"))
                .cure(format!("Say which, as in {}.", declare("format: \"%d/%m/%Y %H:%M:%S\""))),
            Ok(None) if rule.time.unit.is_some() || stats.values == 0 => return,
            Ok(None) if stats.are_days(&name) => {
                rule.time.unit = Some(DAY);
                return self.notes.push(format!("`{name}` has a spreadsheet's day numbers"));
            }
            Ok(None) if stats.packed_dates == stats.values => Problem::error(format!(
                "the numbers in `{name}` could be dates, such as 20240310, or counts since 1970"
            ))
            .cure(format!("Give a `unit`, or a format, as in {}.", declare("format: \"%Y%m%d\""))),
            Ok(None) if stats.small == stats.values => Problem::warning(format!(
                "the numbers in `{name}` are too small to show their unit, and are read as seconds since 1970"
            ))
            .cure(format!(
                "Say what they count, as in {}. A spreadsheet counts days: `unit: excel`.",
                declare("unit: s")
            )),
            Ok(None) => return,
        };
        self.problems.push(rule.blame(problem));
    }
}
