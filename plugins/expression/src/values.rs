//! One batch's values of a fixed-size type. Nulls are kept apart, so that a loop can handle several values at once.

/// A list of one value stands for that value in every row.
#[derive(Clone, Default)]
pub struct Values<T> {
    /// A null has some value here too.
    values: Vec<T>,
    /// Empty if no value is null.
    nulls: Vec<bool>,
}

impl<T: Copy + Default> Values<T> {
    pub const NULL: Self = Values { values: Vec::new(), nulls: Vec::new() };

    pub fn without_nulls(values: Vec<T>) -> Self {
        Values { values, nulls: Vec::new() }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<T> {
        let row = if self.values.len() == 1 { 0 } else { row };
        self.values.get(row).copied().filter(|_| self.nulls.get(row) != Some(&true))
    }

    pub fn has_nulls(&self) -> bool {
        !self.nulls.is_empty() || self.values.is_empty()
    }

    /// Makes null the values that fail `test`.
    #[inline(always)]
    pub fn retain(mut self, test: impl Fn(T) -> bool) -> Self {
        // With no early way out, it tests several at once.
        if self.values.iter().fold(false, |any, value| any | !test(*value)) {
            self.nulls.resize(self.values.len(), false);
            self.nulls.iter_mut().zip(&self.values).for_each(|(null, value)| *null |= !test(*value));
        }
        self
    }

    /// Applies `operator` to each row. It also gets whatever stands in for a null, so it must be cheap and never panic.
    #[inline(always)]
    pub fn zip<R: Copy + Default>(&self, other: &Self, operator: impl Fn(T, T) -> Option<R>) -> Values<R> {
        let mut has_failed = false;
        let mut apply = |a: T, b: T| {
            let result = operator(a, b);
            has_failed |= result.is_none();
            result.unwrap_or_default()
        };
        let values: Vec<R> = match (&self.values[..], &other.values[..]) {
            (each, [b]) => each.iter().map(|a| apply(*a, *b)).collect(),
            ([a], each) => each.iter().map(|b| apply(*a, *b)).collect(),
            (own, others) => own.iter().zip(others).map(|(a, b)| apply(*a, *b)).collect(),
        };
        let nulls = match has_failed {
            true => (0..values.len())
                .map(|row| self.get(row).zip(other.get(row)).and_then(|(a, b)| operator(a, b)).is_none())
                .collect(),
            false => either([&self.nulls, &other.nulls], values.len()),
        };
        Values { values, nulls }
    }
}

fn either(nulls: [&[bool]; 2], rows: usize) -> Vec<bool> {
    match nulls {
        [[true], _] | [_, [true]] => vec![true; rows],
        [[], only] | [only, []] => only[..only.len().min(rows)].into(),
        [own, others] => own.iter().zip(others).map(|(a, b)| a | b).collect(),
    }
}

impl<T: Default> FromIterator<Option<T>> for Values<T> {
    #[inline(always)]
    fn from_iter<All: IntoIterator<Item = Option<T>>>(all: All) -> Self {
        let mut null_rows = Vec::new();
        let value = |(row, value): (usize, Option<T>)| {
            value.unwrap_or_else(|| {
                null_rows.push(row);
                T::default()
            })
        };
        let values: Vec<T> = all.into_iter().enumerate().map(value).collect();
        let mut nulls = vec![false; if null_rows.is_empty() { 0 } else { values.len() }];
        null_rows.into_iter().for_each(|row| nulls[row] = true);
        Values { values, nulls }
    }
}
