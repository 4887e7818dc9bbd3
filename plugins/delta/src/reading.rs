use contextor_sdk::{Time, Value, state};

#[state]
#[derive(Copy)]
pub struct Reading {
    pub time: Time,
    /// An int as it is, and 0 for a float.
    whole: i64,
    /// A float as it is, and 0 for an int.
    float: f64,
}

impl Reading {
    #[inline]
    pub fn new(time: Time, value: Value) -> Self {
        match value {
            Value::Int(whole) => Reading { time, whole, float: 0.0 },
            other => Reading { time, whole: 0, float: other.as_float().unwrap_or_default() },
        }
    }

    #[inline]
    pub fn value(self) -> f64 {
        self.whole as f64 + self.float
    }

    /// Ints are subtracted before they become floats, so large ones lose no digits.
    #[inline]
    pub fn minus(self, earlier: Reading) -> f64 {
        match self.whole.checked_sub(earlier.whole) {
            Some(change) => change as f64 + (self.float - earlier.float),
            None => self.minus_across(earlier, 0.0),
        }
    }

    /// The same, for a counter of this width that has wrapped in between.
    pub fn minus_across(self, earlier: Reading, width: f64) -> f64 {
        let whole = (i128::from(self.whole) - i128::from(earlier.whole)).saturating_add(width as i128);
        whole as f64 + width.fract() + (self.float - earlier.float)
    }
}
