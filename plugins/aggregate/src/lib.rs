mod circular;
mod function;
mod histogram;
mod quantile;
mod ranking;
mod sliding;
mod summary;
#[cfg(test)]
mod tests;
mod weighted;

use std::iter::once;
use std::ops::Range;

use contextor_sdk::*;
use plugin_statistics::check_bounds;

use crate::circular::Directions;
use crate::function::Function;
use crate::sliding::Sliding;
use crate::summary::{Recipe, Summary};
use crate::weighted::{Earlier, Series, Weighting};

/// Sums up each window in one row.
///
/// | Function | Result |
/// |---|---|
/// | `count` | How many values are not null. Without a `field`, how many rows. |
/// | `sum`, `mean`, `rms` | Of numbers. A sum of ints that overflows sends its window to `.errors`. |
/// | `circular_mean` | Of angles, such as the wind's direction: 350 and 10 give 0. Null if they cancel. |
/// | `min`, `max` | Of any type. |
/// | `first`, `last` | Of any type, by event time, and then by arrival. |
/// | `std`, `variance` | Of a sample, so null for a single value. |
/// | `median`, `p95`, `p99.9`, … | Interpolated between the two nearest values. |
/// | `histogram` | A JSON object of how often each value came, or each range between `bounds`. |
/// | `time_mean` | The mean over time. Of a bool, the share of the time in which it was true. |
/// | `integral` | Each value times how long it stood, in units of `per`. With `per: 1h`, kilowatts give kilowatt-hours. |
/// | `time_in` | A JSON object of the seconds spent at each value, or in each range between `bounds`. |
/// | `changes` | How often the value differed from the one before. |
///
/// The last four are for devices that report on change. They take each value to stand until the next, carry it into
/// the windows that follow, and also [report windows that had no row](../guides/windows.md#values-that-stand).
///
/// Nulls are left out. A window keeps no rows, and costs the same however long it is, unless it needs an exact
/// median or percentile. For those, a sliding window's cost grows [with the logarithm](../guides/windows.md#exact-medians-and-percentiles)
/// of its length. A database that feeds it can [do part of the work](../guides/history.md#letting-the-store-sum-up)
/// for `count`, `sum`, `mean`, `min` and `max`.
///
/// # Adds
///
/// - `<field>_<function>` for each field and function. `count` and `changes` are ints, and `histogram` and `time_in`
///   are text; `sum`, `min`, `max`, `first` and `last` have the field's type; the others are floats.
/// - Without a `field`: `count` (int).
///
/// # Example
///
/// ```yaml
/// window: { size: 1h, slide: 10m }
/// use: aggregate
/// with: { field: value, functions: [count, mean, max] }
/// ```
#[params(takes_buckets, retracts)]
struct Aggregate {
    /// The field to sum up.
    field: Option<Field<Any>>,
    /// In place of `field`: several.
    #[param(default)]
    fields: Vec<Field<Any>>,
    /// What to work out for each field, such as `[count, mean, max, p95]`.
    #[param(min_items = 1)]
    #[param(needs_order = ["first", "last"], time_weighted = ["time_mean", "integral", "time_in", "changes"])]
    functions: Vec<String>,
    /// Take the median and percentiles from a sketch, so that windows keep no rows.
    #[param(default = false)]
    approximate: bool,
    /// With `approximate`: the greatest error, as a share of the true value.
    #[param(default = 0.005, min = 0.00001, max = 0.5)]
    accuracy: f64,
    /// With `histogram` or `time_in`: where its ranges meet, ascending. A bound belongs to the range above it.
    #[param(default)]
    bounds: Vec<f64>,
    /// With `integral`: the unit of time. By default, a second.
    per: Option<Duration>,
    /// With `time_mean`, `integral`, `time_in` or `changes`: how long a value stands if no other follows. Without it,
    /// a value stands until the next, if that comes within a year.
    #[param(max_gap)]
    max_gap: Option<Duration>,
    /// With `circular_mean`: a full turn.
    #[param(default = 360, above = 0)]
    period: f64,
    /// The name of the added field, if there is only one.
    #[param(rename = "as")]
    name: Option<String>,

    #[param(skip)]
    recipes: Vec<Recipe>,
    #[param(skip)]
    results: Vec<Vec<(Function, Added<Any>)>>,
    /// The fields that need [`Extras`].
    #[param(skip)]
    extended: Vec<Field<Any>>,
    #[param(skip)]
    weighting: Option<Weighting>,
    #[param(skip)]
    has_directions: bool,
}

/// One summary for each field. Most nodes have one field, whose panes then need no allocation.
#[state]
struct Summaries {
    first: Summary,
    others: Vec<Summary>,
    /// For each field, or else empty.
    extras: Vec<Extras>,
}

/// As release 1.0.0 saved them.
#[state]
struct SummariesV1 {
    first: Summary,
    others: Vec<Summary>,
}

#[state]
struct Extras {
    series: Series,
    directions: Directions,
    /// Only in a window that the host slides row by row.
    sliding: Option<Box<Sliding>>,
}

impl Aggregate {
    fn parse_functions(&self) -> Result<Vec<Function>> {
        let parse = |(position, name): (usize, &String)| {
            let repeated = self.functions[..position].contains(name);
            let function = if repeated {
                Err(Error::new(format!("`{name}` is there twice")))
            } else {
                Function::parse(name)
            };
            function.map_err(|error| error.about(format!("functions.{position}")))
        };
        self.functions.iter().enumerate().map(parse).collect()
    }

    fn check(&self, functions: &[Function]) -> Result<()> {
        check_bounds(&self.bounds, "bounds")?;
        let asks = |wanted: &[Function]| functions.iter().any(|function| wanted.contains(function));
        if !self.bounds.is_empty() && !asks(&[Function::Histogram, Function::TimeIn]) {
            bail!("bounds" => "`bounds` are for `histogram` and `time_in`, which are not among `functions`");
        }
        if self.per.is_some() && !asks(&[Function::Integral]) {
            bail!("per" => "`per` is for the function `integral`, which is not among `functions`");
        }
        if self.max_gap.is_some() && !functions.iter().any(|function| function.is_time_weighted()) {
            bail!("max_gap" => "`max_gap` is for `time_mean`, `integral`, `time_in` and `changes`, which are not among `functions`");
        }
        for (name, duration) in [("per", self.per), ("max_gap", self.max_gap)] {
            if duration.is_some_and(|duration| duration <= Duration::ZERO) {
                bail!(name => "`{name}` must be longer than zero");
            }
        }
        if self.field.is_some() && !self.fields.is_empty() {
            bail!("fields" => "give `field` or `fields`, not both");
        }
        if self.field.is_none() && self.fields.is_empty() && functions != [Function::Count] {
            bail!("functions" => "it needs a `field` or `fields`; only `count` can do without");
        }
        if self.name.is_some() && (functions.len() > 1 || self.fields.len() > 1) {
            bail!("as" => "`as` names one field, but this adds several; rename them with `select`");
        }
        Ok(())
    }

    fn plan(&mut self, field: &Field<Any>, functions: &[Function], setup: &mut Setup) -> Result<()> {
        let mut results = Vec::new();
        for (function, name) in functions.iter().zip(&self.functions) {
            if !function.takes(field.kind(), !self.bounds.is_empty()) {
                bail!("functions" => "`{name}` needs numbers, but field `{}` is {}", field.name(), field.kind());
            }
            let name = self.name.clone().unwrap_or_else(|| format!("{}_{name}", field.name()));
            results.push((*function, setup.add_as(Table::default(), &name, function.kind(field.kind()))));
        }
        let accuracy = self.approximate.then_some(self.accuracy);
        self.recipes.push(Recipe::new(field, functions, accuracy, &self.bounds, setup)?);
        self.results.push(results);
        Ok(())
    }

    fn plan_extras(&mut self, fields: Vec<Field<Any>>, functions: &[Function], setup: &mut Setup) {
        self.has_directions = functions.contains(&Function::CircularMean);
        if self.has_directions {
            setup.state_depends_on(("period", self.period));
        }
        if functions.iter().any(|function| function.is_time_weighted()) {
            let states = functions.contains(&Function::TimeIn).then(|| self.bounds.clone());
            setup.state_depends_on(("weighted", &states));
            let has_no_panes =
                !self.approximate && functions.iter().any(|it| matches!(it, Function::Quantile(_)));
            let per = self.per.unwrap_or(Duration::SECOND);
            self.weighting = Some(Weighting { max_gap: self.max_gap, per, states, has_no_panes });
        } else {
            setup.no_state();
        }
        if self.has_directions || self.weighting.is_some() {
            self.extended = fields;
        }
    }

    fn set_results(&self, whole: &mut Summaries, out: &mut Out) -> Result<()> {
        let summaries = once(&mut whole.first).chain(&mut whole.others);
        for (number, ((summary, recipe), results)) in
            summaries.zip(&self.recipes).zip(&self.results).enumerate()
        {
            if let Some(sum) = summary.overflowing_sum() {
                let field = self.field.iter().chain(&self.fields).nth(number).map_or("", Field::name);
                bail!("the sum of `{field}`, {sum}, is too large for an int; make the field a float");
            }
            for (position, (function, added)) in results.iter().enumerate() {
                let result = match (function, &self.weighting) {
                    (Function::CircularMean, _) => {
                        whole.extras[number].directions.mean(self.period).map(Value::Float)
                    }
                    (_, Some(weighting)) if function.is_time_weighted() => {
                        whole.extras[number].series.result(*function, weighting)
                    }
                    (Function::Quantile(share), _)
                        if let Some(Extras { sliding: Some(sliding), .. }) = whole.extras.get_mut(number) =>
                    {
                        sliding.ranking.quantile(*share, position).map(Value::Float)
                    }
                    _ => summary.result(*function, recipe),
                };
                out.set(added, result);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn add_extras(&self, extras: &mut Vec<Extras>, row: Row) {
        extras.resize_with(self.extended.len(), Extras::default);
        for (Extras { series, directions, .. }, field) in extras.iter_mut().zip(&self.extended) {
            let Some(value) = row.get(field) else { continue };
            if let Some(angle) = value.as_float().filter(|_| self.has_directions) {
                directions.add(angle, self.period);
            }
            self.weighting.iter().for_each(|weighting| series.add(row.time(), value.borrowed(), weighting));
        }
    }

    #[inline(never)]
    fn merge_extras(&self, extras: &mut Vec<Extras>, later: &[Extras]) {
        extras.resize_with(later.len(), Extras::default);
        for (extras, later) in extras.iter_mut().zip(later) {
            extras.directions.merge(&later.directions);
            self.weighting.iter().for_each(|weighting| extras.series.merge(&later.series, weighting));
        }
    }
}

impl MergeablePlugin for Aggregate {
    /// For each field.
    type State = Vec<Earlier>;
    type Partial = Summaries;

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        let functions = self.parse_functions()?;
        self.check(&functions)?;
        let fields: Vec<_> = self.field.iter().chain(&self.fields).cloned().collect();
        if fields.is_empty() {
            let count = setup.add_as(Table::default(), self.name.as_deref().unwrap_or("count"), Kind::Int);
            self.recipes.push(Recipe::counting_rows());
            self.results.push(vec![(Function::Count, count)]);
        }
        for (position, field) in fields.iter().enumerate() {
            if fields[..position].iter().any(|earlier| earlier.name() == field.name()) {
                bail!(format!("fields.{position}") => "`{}` is there twice", field.name());
            }
            self.plan(field, &functions, setup)?;
        }
        self.plan_extras(fields, &functions, setup);
        Ok(())
    }

    #[inline(always)]
    fn add(&self, summaries: &mut Summaries, row: Row, _: &mut Random) -> Result<()> {
        summaries.first.add(row, &self.recipes[0]);
        if self.recipes.len() > 1 {
            summaries.others.resize_with(self.recipes.len() - 1, Summary::default);
            for (summary, recipe) in summaries.others.iter_mut().zip(&self.recipes[1..]) {
                summary.add(row, recipe);
            }
        }
        if !self.extended.is_empty() {
            self.add_extras(&mut summaries.extras, row);
        }
        Ok(())
    }

    #[inline]
    fn merge(&self, summaries: &mut Summaries, later: &Summaries) {
        summaries.first.merge(&later.first);
        if !later.others.is_empty() {
            summaries.others.resize_with(later.others.len(), Summary::default);
            summaries.others.iter_mut().zip(&later.others).for_each(|(summary, later)| summary.merge(later));
        }
        if !later.extras.is_empty() {
            self.merge_extras(&mut summaries.extras, &later.extras);
        }
    }

    fn finish(
        &self,
        earlier: &mut Vec<Earlier>,
        mut whole: Summaries,
        bounds: Range<Time>,
        out: &mut Out,
    ) -> Result<()> {
        if self.recipes.len() > 1 || !self.extended.is_empty() {
            whole.others.resize_with(self.recipes.len() - 1, Summary::default);
            whole.extras.resize_with(self.extended.len(), Extras::default);
        }
        if let Some(weighting) = &self.weighting {
            earlier.resize_with(self.extended.len(), Earlier::default);
            for (extras, earlier) in whole.extras.iter_mut().zip(earlier) {
                extras.series.complete(earlier, bounds.clone(), weighting);
            }
        }
        self.set_results(&mut whole, out)
    }

    fn append(&self, window: &mut Summaries, row: Row) {
        window.extras.resize_with(self.recipes.len(), Extras::default);
        for (extras, field) in window.extras.iter_mut().zip(self.field.iter().chain(&self.fields)) {
            extras.sliding.get_or_insert_default().append(row.time(), row.get(field));
        }
    }

    fn retract(&self, window: &mut Summaries, oldest: usize, newest: usize) {
        window.extras.iter_mut().flat_map(|it| &mut it.sliding).for_each(|it| it.retract(oldest, newest));
    }

    fn report(
        &self,
        _: &mut Vec<Earlier>,
        window: &mut Summaries,
        _: Range<Time>,
        out: &mut Out,
    ) -> Result<()> {
        window.others.resize_with(self.recipes.len() - 1, Summary::default);
        window.extras.resize_with(self.recipes.len(), Extras::default);
        let summaries = once(&mut window.first).chain(&mut window.others);
        for ((summary, extras), recipe) in summaries.zip(&mut window.extras).zip(&self.recipes) {
            let sliding = extras.sliding.get_or_insert_default();
            (*summary, extras.directions) = (Summary::of_sliding(sliding, recipe), Directions::default());
            if self.has_directions {
                let angles = sliding.values().filter_map(|(_, value)| value.as_float());
                angles.for_each(|angle| extras.directions.add(angle, self.period));
            }
        }
        self.set_results(window, out)
    }

    fn carry_over(&self, earlier: &mut Vec<Earlier>, rows: Summaries) {
        earlier.resize_with(self.extended.len(), Earlier::default);
        rows.extras.into_iter().zip(earlier).for_each(|(extras, earlier)| extras.series.carry_over(earlier));
    }

    fn migrate_partial(&self, old: Old) -> Result<Summaries> {
        old.read().map(|SummariesV1 { first, others }| Summaries { first, others, extras: Vec::new() })
    }
}

export!(Aggregate);
