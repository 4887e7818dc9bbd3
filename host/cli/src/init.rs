//! `contextor init`.

use std::path::Path;

use contextor_model::Problem;

use crate::diagnostics;
use crate::failure::Failure;
use crate::templates::{for_a_shell, write_files};
use crate::terminal::{print, say_error};

const FILES: [(&str, &str); 3] = [
    ("topology.yaml", include_str!("../templates/init/topology.yaml")),
    ("readings.csv", include_str!("../templates/init/readings.csv")),
    ("incidents.csv", include_str!("../templates/init/incidents.csv")),
];

const NEXT: &str = "    contextor run topology.yaml
    contextor test topology.yaml
    contextor sweep topology.yaml --vary threshold=0.5..3:0.5 --signals alarms --labels incidents.csv
";

pub fn init(folder: &Path) -> Result<(), Failure> {
    if let Some(taken) =
        FILES.iter().map(|(name, _)| folder.join(name)).find(|it| it.symlink_metadata().is_ok())
    {
        let problem = Problem::error(format!("{} exists already", taken.display()));
        return Err(diagnostics::refuse_for(problem.cure("Name a new folder: `contextor init DIR`.")));
    }
    write_files(folder, &FILES.map(|(name, text)| (name.into(), text.into()))).map_err(|error| {
        say_error(format_args!("cannot write to {}: {error}", folder.display()), None);
        Failure::RunFailed
    })?;
    let going_there = match folder == Path::new(".") {
        true => String::new(),
        false => format!("    cd {}\n", for_a_shell(&folder.to_string_lossy())),
    };
    print(&format!(
        "Wrote a topology, a week of two pumps' readings, and their known incidents. Next:\n\n{going_there}{NEXT}"
    ))
}
