//! The exit codes of a command that does not succeed.

/// Why a command did not succeed. The user has been told already.
#[derive(Clone, Copy)]
pub enum Failure {
    RunFailed = 1,
    WrongUse = 2,
}

impl Failure {
    /// For a server's refusal, by its HTTP status.
    pub fn of_status(status: u16) -> Self {
        if matches!(status, 400 | 404 | 413 | 422) { Failure::WrongUse } else { Failure::RunFailed }
    }
}
