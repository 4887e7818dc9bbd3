use std::fmt;

use crate::contract::algorithm::Problem;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// From `setup`, a problem that `check` reports. From a row or a window, the reason why it goes to `.errors`.
/// `?` makes one of any standard error.
#[derive(Debug)]
pub struct Error(pub(crate) Box<Problem>);

impl Error {
    pub fn new(message: impl fmt::Display) -> Self {
        Error(Box::new(Problem { parameter: None, unknown_field: None, message: message.to_string() }))
    }

    /// "`name` is not WHAT", with the nearest of the known names, or else all of them.
    pub fn unknown<'a>(name: &str, what: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        const MOST_SHOWN: usize = 24;
        let known: Vec<&str> = known.into_iter().collect();
        let name: String = name.chars().take(100).collect();
        let distance =
            |other: &str| strsim::osa_distance(&name.to_ascii_lowercase(), &other.to_ascii_lowercase());
        let nearest = known.iter().min_by_key(|other| distance(other));
        let cure = match nearest.filter(|other| distance(other) <= name.len().div_ceil(3)) {
            Some(nearest) => format!("; did you mean `{nearest}`?"),
            None if known.is_empty() || known.len() > MOST_SHOWN => String::new(),
            None => format!("; choose from `{}`", known.join("`, `")),
        };
        Error::new(format!("`{name}` is not {what}{cure}"))
    }

    pub(crate) fn unknown_field(name: &str) -> Self {
        let mut error = Error::new(format!("there is no field `{name}`"));
        error.0.unknown_field = Some(name.into());
        error
    }

    /// Names the parameter at fault, such as `field` or `set.total`, so that `check` can show its line.
    pub fn about(mut self, parameter: impl Into<String>) -> Self {
        self.0.parameter = Some(parameter.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Error::new(error)
    }
}

/// Returns an [`Error`] with a formatted message. `bail!("count" => "...")` also names a parameter.
#[macro_export]
macro_rules! bail {
    ($parameter:expr => $($message:tt)+) => {
        return Err($crate::Error::new(format_args!($($message)+)).about($parameter))
    };
    ($($message:tt)+) => {
        return Err($crate::Error::new(format_args!($($message)+)))
    };
}
