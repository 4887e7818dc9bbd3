mod function;
mod histogram;
mod quantile;
mod summary;
#[cfg(test)]
mod tests;

use std::iter::once;
use std::ops::Range;

use contextor_sdk::*;
use plugin_statistics::check_bounds;

use crate::function::Function;
use crate::summary::{Recipe, Summary};

/// Sums up each window in one row.
///
/// | Function | Result |
/// |---|---|
/// | `count` | How many values are not null. Without a `field`, how many rows. |
/// | `sum`, `mean`, `rms` | Of numbers. |
/// | `min`, `max` | Of any type. |
/// | `first`, `last` | Of any type, by event time, and then by arrival. |
/// | `std`, `variance` | Of a sample, so null for a single value. |
/// | `median`, `p95`, `p99.9`, … | Interpolated between the two nearest values. |
/// | `histogram` | A JSON object of how often each value came, or each range between `bounds`. |
///
/// Nulls are left out. A window keeps no rows, and costs the same however long it is, unless it needs an exact
/// median or percentile. A database that feeds it can [do part of the work](history.md#letting-the-store-sum-up)
/// for `count`, `sum`, `mean`, `min` and `max`.
///
/// # Adds
///
/// - `<field>_<function>` for each field and function. `count` is an int and `histogram` is text; `sum`, `min`,
///   `max`, `first` and `last` have the field's type; the others are floats.
/// - Without a `field`: `count` (int).
///
/// # Example
///
/// ```yaml
/// window: { size: 1h, slide: 10m }
/// use: aggregate
/// with: { field: value, functions: [count, mean, max] }
/// ```
#[params(takes_buckets)]
struct Aggregate {
    /// The field to sum up.
    field: Option<Field<Any>>,
    /// In place of `field`: several.
    #[param(default)]
    fields: Vec<Field<Any>>,
    /// What to work out for each field, such as `[count, mean, max, p95]`.
    #[param(min_items = 1)]
    #[param(needs_order = ["first", "last"])]
    functions: Vec<String>,
    /// Take the median and percentiles from a sketch, so that windows keep no rows.
    #[param(default = false)]
    approximate: bool,
    /// With `approximate`: the greatest error, as a share of the true value.
    #[param(default = 0.005, min = 0.00001, max = 0.5)]
    accuracy: f64,
    /// With `histogram`: where its ranges meet, ascending. A bound belongs to the range above it.
    #[param(default)]
    bounds: Vec<f64>,
    /// The name of the added field, if there is only one.
    #[param(rename = "as")]
    name: Option<String>,

    #[param(skip)]
    recipes: Vec<Recipe>,
    #[param(skip)]
    results: Vec<Vec<(Function, Added<Any>)>>,
}

/// One summary for each field. Most nodes have one field, whose panes then need no allocation.
#[state]
struct Summaries {
    first: Summary,
    others: Vec<Summary>,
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
        if !self.bounds.is_empty() && !functions.contains(&Function::Histogram) {
            bail!("bounds" => "`bounds` are for the function `histogram`, which is not among `functions`");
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
            let binned = *function == Function::Histogram && !self.bounds.is_empty();
            if (function.needs_numbers() || binned) && !field.kind().is_number() {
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
}

impl MergeablePlugin for Aggregate {
    type State = ();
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
        Ok(())
    }

    #[inline]
    fn merge(&self, summaries: &mut Summaries, later: &Summaries) {
        summaries.first.merge(&later.first);
        if !later.others.is_empty() {
            summaries.others.resize_with(later.others.len(), Summary::default);
            summaries.others.iter_mut().zip(&later.others).for_each(|(summary, later)| summary.merge(later));
        }
    }

    fn finish(&self, _: &mut (), mut whole: Summaries, _: Range<Time>, out: &mut Out) -> Result<()> {
        whole.others.resize_with(self.recipes.len() - 1, Summary::default);
        let summaries = once(&mut whole.first).chain(&mut whole.others);
        for ((summary, recipe), results) in summaries.zip(&self.recipes).zip(&self.results) {
            for (function, added) in results {
                out.set(added, summary.result(*function, recipe));
            }
        }
        Ok(())
    }
}

export!(Aggregate);
