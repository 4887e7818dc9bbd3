use contextor_sdk::{Error, Kind, Result, bail};

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Count,
    Sum,
    Min,
    Max,
    Mean,
    Std,
    Variance,
    Rms,
    First,
    Last,
    Histogram,
    CircularMean,
    TimeMean,
    Integral,
    TimeIn,
    Changes,
    /// From 0 to 1.
    Quantile(f64),
}

const NAMED: [(&str, Function); 18] = [
    ("count", Function::Count),
    ("sum", Function::Sum),
    ("min", Function::Min),
    ("max", Function::Max),
    ("mean", Function::Mean),
    ("median", Function::Quantile(0.5)),
    ("std", Function::Std),
    ("variance", Function::Variance),
    ("rms", Function::Rms),
    ("first", Function::First),
    ("last", Function::Last),
    ("histogram", Function::Histogram),
    ("circular_mean", Function::CircularMean),
    ("time_mean", Function::TimeMean),
    ("integral", Function::Integral),
    ("time_in", Function::TimeIn),
    ("changes", Function::Changes),
    // Here so that messages show how a percentile is written.
    ("p95", Function::Quantile(0.95)),
];

impl Function {
    pub fn parse(name: &str) -> Result<Function> {
        // If the optimizer knows the list, it unrolls the loops over it, and then takes minutes to compile them.
        let named: &[_] = std::hint::black_box(&NAMED);
        if let Some((_, function)) = named.iter().find(|(known, _)| *known == name) {
            return Ok(*function);
        }
        match name.strip_prefix('p').and_then(|percent| percent.parse::<f64>().ok()) {
            Some(percent @ 0.0..=100.0) => Ok(Function::Quantile(percent / 100.0)),
            Some(_) => bail!("percentiles run from `p0` to `p100`, as in `p99.9`"),
            None if matches!(name, "avg" | "average") => bail!("`{name}` is called `mean` here"),
            None => Err(Error::unknown(name, "a function", named.iter().map(|(known, _)| *known))),
        }
    }

    pub fn takes(self, field: Kind, has_bounds: bool) -> bool {
        use Function::*;
        match self {
            Sum | Mean | Std | Variance | Rms | Quantile(_) | CircularMean => field.is_number(),
            TimeMean | Integral => field.is_number() || field == Kind::Bool,
            Histogram | TimeIn => field.is_number() || !has_bounds,
            Count | Min | Max | First | Last | Changes => true,
        }
    }

    pub fn is_time_weighted(self) -> bool {
        use Function::*;
        matches!(self, TimeMean | Integral | TimeIn | Changes)
    }

    pub fn kind(self, field: Kind) -> Kind {
        use Function::*;
        match self {
            Count | Changes => Kind::Int,
            Histogram | TimeIn => Kind::Text,
            Sum | Min | Max | First | Last => field,
            Mean | Std | Variance | Rms | Quantile(_) | CircularMean | TimeMean | Integral => Kind::Float,
        }
    }
}
