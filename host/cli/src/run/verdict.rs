//! Decides the exit code of a run that has ended without an error.

use std::sync::Arc;

use contextor_engine::{Ending, Meter, SetAside};
use contextor_model::plan::{Part, Plan, SourcePlan};

use crate::failure::Failure;
use crate::terminal::say_error;

/// Fails if a source had most of its rows rejected or a plugin crashed on every row, or under `--strict` if any row was lost.
pub fn judge(plan: &Plan, meters: &[Arc<Meter>], ending: Ending, strict: bool) -> Result<(), Failure> {
    let mut verdict = Ok(());
    for (part, meter) in plan.parts.iter().zip(meters) {
        let (rejected, failed) = (meter.count_of(SetAside::Rejected), meter.count_of(SetAside::Failed));
        // A sort passes its rejects on before its rows, so a run that was stopped may have seen only those.
        let may_hold_rows = |source: &SourcePlan| {
            source.sorts && !source.source.info().is_live && ending != Ending::InputEnded
        };
        if matches!(part, Part::Source(source) if !may_hold_rows(source)) && rejected * 2 > meter.rows_in() {
            let cure =
                "Compare its `fields` and `format` with the data; `contextor check` shows what was detected.";
            let (name, is_all) = (part.name(), rejected == meter.rows_in());
            let (share, verb) = if is_all { ("every row", "was") } else { ("most rows", "were") };
            say_error(format_args!("{share} of source `{name}` {verb} rejected"), Some(cure));
        } else if ending == Ending::InputEnded
            && meter.rows_out(0) == 0
            && meter.crashes() >= meter.rows_in().max(1)
        {
            say_error(format_args!("the plugin of `{}` broke down on every row", part.name()), None);
        } else if strict && rejected + failed + meter.crashes() > 0 {
            say_error(
                format_args!("`{}` set rows aside, which `--strict` does not allow", part.name()),
                None,
            );
        } else {
            continue;
        }
        verdict = Err(Failure::RunFailed);
    }
    verdict
}
