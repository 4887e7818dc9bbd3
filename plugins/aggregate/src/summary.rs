//! What is known about one field in some rows.

use contextor_sdk::*;
use plugin_statistics::{Moments, Totals};

use crate::function::Function;
use crate::histogram::Histogram;
use crate::quantile::{self, Buckets, Sketch};
use crate::sliding::Sliding;

/// What a summary must keep for the functions that were asked for.
#[derive(Default)]
pub struct Recipe {
    /// None counts rows.
    field: Option<Field<Any>>,
    /// The same field, if the totals are all that is needed.
    plain: Option<Field<f64>>,
    bucket: Option<Bucket>,
    needs: Needs,
    needs_sum: bool,
}

#[state]
struct Needs {
    moments: bool,
    ends: bool,
    /// For values that a float cannot hold.
    extremes: bool,
    int_sum: bool,
    values: bool,
    sketch: Option<Buckets>,
    histogram: Option<Vec<f64>>,
}

impl Needs {
    fn are_none(&self) -> bool {
        let Needs { moments, ends, extremes, int_sum, values, sketch, histogram } = self;
        ![*moments, *ends, *extremes, *int_sum, *values, sketch.is_some(), histogram.is_some()]
            .contains(&true)
    }
}

impl Recipe {
    pub fn counting_rows() -> Recipe {
        Recipe::default()
    }

    pub fn new(
        field: &Field<Any>,
        functions: &[Function],
        accuracy: Option<f64>,
        bounds: &[f64],
        setup: &mut Setup,
    ) -> Result<Recipe> {
        use Function::*;
        let asks = |wanted: &[Function]| functions.iter().any(|function| wanted.contains(function));
        let quantiles = functions.iter().any(|function| matches!(function, Quantile(_)));
        let needs = Needs {
            moments: asks(&[Std, Variance, Rms]),
            ends: asks(&[First, Last]),
            extremes: asks(&[Min, Max]) && field.kind() != Kind::Float,
            int_sum: asks(&[Sum]) && field.kind() == Kind::Int,
            values: quantiles && accuracy.is_none(),
            sketch: accuracy.filter(|_| quantiles).map(Buckets::new),
            histogram: asks(&[Histogram]).then(|| bounds.to_vec()),
        };
        setup.state_depends_on(&needs);
        if needs.values {
            setup.not_mergeable();
        }
        let needs_only_totals = functions.iter().all(|it| matches!(it, Count | Sum | Min | Max | Mean));
        let bucket = needs_only_totals.then(|| setup.read_bucket(field.name())).flatten();
        let is_plain = field.kind().is_number() && needs.are_none() && bucket.is_none();
        let plain = is_plain.then(|| setup.read(field.name())).transpose()?;
        Ok(Recipe { field: Some(field.clone()), plain, bucket, needs, needs_sum: asks(&[Sum, Mean]) })
    }
}

#[state]
pub struct Summary {
    totals: Totals,
    details: Option<Box<Details>>,
}

#[state]
struct Details {
    moments: Moments,
    first: Option<(Time, Value<'static>)>,
    last: Option<(Time, Value<'static>)>,
    min: Option<Value<'static>>,
    max: Option<Value<'static>>,
    int_sum: i128,
    values: Vec<f64>,
    sketch: Sketch,
    histogram: Histogram,
}

impl Summary {
    #[inline(always)]
    pub fn add(&mut self, row: Row, recipe: &Recipe) {
        match &recipe.plain {
            Some(field) => row.get(field).into_iter().for_each(|number| self.totals.add(number)),
            None => self.add_in_detail(row, recipe),
        }
    }

    #[inline(never)]
    fn add_in_detail(&mut self, row: Row, Recipe { field, bucket, needs, .. }: &Recipe) {
        let Some(field) = field else { return self.totals.add(0.0) };
        bucket.iter().for_each(|bucket| _ = self.add_bucket(row, bucket, needs));
        row.get(field).into_iter().for_each(|value| self.add_value(row.time(), value, needs));
    }

    /// Sums up a sliding window, except for its quantiles.
    pub fn of_sliding(sliding: &Sliding, recipe: &Recipe) -> Summary {
        let (needs, mut summary) = (Needs { values: false, ..recipe.needs.clone() }, Summary::default());
        match needs.are_none() {
            true => summary.totals = sliding.totals(recipe.needs_sum),
            false => sliding.values().for_each(|(time, value)| summary.add_value(time, value, &needs)),
        }
        summary
    }

    #[inline]
    fn add_value(&mut self, time: Time, value: Value, needs: &Needs) {
        let number = value.as_float().unwrap_or_default();
        self.totals.add(number);
        if needs.are_none() {
            return;
        }
        let details = self.details.get_or_insert_default();
        if needs.moments {
            details.moments.add(number);
        }
        if needs.ends {
            details.widen_ends(time, &value);
        }
        if needs.extremes {
            details.widen_extremes(&value);
        }
        if let (true, Value::Int(number)) = (needs.int_sum, &value) {
            details.int_sum += i128::from(*number);
        }
        if needs.values {
            details.values.push(number);
        }
        if let Some(buckets) = needs.sketch {
            details.sketch.add(number, buckets);
        }
        if let Some(bounds) = &needs.histogram {
            details.histogram.add(value, 1, bounds);
        }
    }

    fn add_bucket(&mut self, row: Row, bucket: &Bucket, needs: &Needs) -> Option<()> {
        let count = row.get(&bucket.count)?.try_into().ok()?;
        let (sum, min, max) = (row.get(&bucket.sum)?, row.get(&bucket.min)?, row.get(&bucket.max)?);
        self.totals.merge(&Totals::of(count, sum.as_float()?, min.as_float()?, max.as_float()?));
        if needs.extremes {
            [min, max].iter().for_each(|value| self.details.get_or_insert_default().widen_extremes(value));
        }
        if let (true, Value::Int(sum)) = (needs.int_sum, sum) {
            self.details.get_or_insert_default().int_sum += i128::from(sum);
        }
        Some(())
    }

    #[inline]
    pub fn merge(&mut self, later: &Summary) {
        self.totals.merge(&later.totals);
        if let Some(later) = &later.details {
            self.details.get_or_insert_default().merge(later);
        }
    }

    /// A sum of ints that no int can hold.
    #[inline]
    pub fn overflowing_sum(&self) -> Option<i128> {
        self.details.as_ref().map(|details| details.int_sum).filter(|sum| i64::try_from(*sum).is_err())
    }

    #[inline]
    pub fn result(&mut self, function: Function, Recipe { needs, .. }: &Recipe) -> Option<Value<'_>> {
        let number = match function {
            Function::Count => return Some(Value::Int(self.totals.count() as i64)),
            Function::Mean => self.totals.mean(),
            Function::Sum if !needs.int_sum => self.totals.sum(),
            Function::Min if !needs.extremes => self.totals.min(),
            Function::Max if !needs.extremes => self.totals.max(),
            _ => return self.details.as_mut()?.result(function, needs, &self.totals),
        };
        number.map(Value::Float)
    }
}

impl Details {
    fn widen_ends(&mut self, time: Time, value: &Value) {
        if self.first.as_ref().is_none_or(|(first, _)| time < *first) {
            self.first = Some((time, value.clone().into_owned()));
        }
        if self.last.as_ref().is_none_or(|(last, _)| time >= *last) {
            self.last = Some((time, value.clone().into_owned()));
        }
    }

    fn widen_extremes(&mut self, value: &Value) {
        if self.min.as_ref().is_none_or(|min| value < min) {
            self.min = Some(value.clone().into_owned());
        }
        if self.max.as_ref().is_none_or(|max| value > max) {
            self.max = Some(value.clone().into_owned());
        }
    }

    #[inline(never)]
    fn merge(&mut self, later: &Details) {
        self.moments.merge(&later.moments);
        later.first.iter().chain(&later.last).for_each(|(time, value)| self.widen_ends(*time, value));
        later.min.iter().chain(&later.max).for_each(|value| self.widen_extremes(value));
        self.int_sum += later.int_sum;
        self.values.extend(&later.values);
        self.sketch.merge(&later.sketch);
        self.histogram.merge(&later.histogram);
    }

    fn result(&mut self, function: Function, needs: &Needs, totals: &Totals) -> Option<Value<'_>> {
        // The moments leave out a value whose square overflows, and then they are not the window's.
        let moments = Some(self.moments).filter(|moments| moments.count() == totals.count() as f64);
        let number = match function {
            Function::Sum => return self.int_sum.try_into().ok().map(Value::Int),
            Function::Min => return self.min.as_ref().map(Value::borrowed),
            Function::Max => return self.max.as_ref().map(Value::borrowed),
            Function::First => return self.first.as_ref().map(|(_, value)| value.borrowed()),
            Function::Last => return self.last.as_ref().map(|(_, value)| value.borrowed()),
            Function::Histogram => {
                return Some(Value::Text(
                    self.histogram.to_json(needs.histogram.as_ref()?, Json::from).to_string().into(),
                ));
            }
            Function::Variance => moments?.sample_variance(),
            Function::Std => moments?.sample_variance().map(f64::sqrt),
            Function::Rms => moments.map(|moments| moments.mean().hypot(moments.sigma())),
            Function::Quantile(share) => match needs.sketch {
                Some(buckets) => self.sketch.quantile(share, buckets, totals),
                None => quantile::exact(&mut self.values, share),
            },
            _ => None,
        };
        number.map(Value::Float)
    }
}
