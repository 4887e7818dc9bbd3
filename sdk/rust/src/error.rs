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
