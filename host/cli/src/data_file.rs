//! Points to `contextor inspect` when a file of readings is given in place of a topology.

use std::io::Read;
use std::path::Path;

use contextor_formats::file::extension;

use crate::failure::Failure;
use crate::terminal::wrong_use;

const DATA_EXTENSIONS: &str = "csv tsv txt dat log jsonl ndjson senml parquet xlsx xlsm xlsb xls ods lvm lp avro cbor msgpack mpk db sqlite";

/// Fails if the file is there, its name is that of data, and it has none of a topology's main keys.
pub fn refuse(file: &Path) -> Result<(), Failure> {
    let (ending, _) = extension(file);
    if !file.is_file()
        || ending != "json" && !DATA_EXTENSIONS.split(' ').any(|known| known == ending)
        || has_parts(file)
    {
        return Ok(());
    }
    let file = file.display();
    let cure = format!(
        "`contextor inspect {file}` shows what is in it, and with `--write topology.yaml` writes one that reads it."
    );
    Err(wrong_use(format_args!("`{file}` seems to be data, not a topology"), Some(&cure)))
}

fn has_parts(file: &Path) -> bool {
    let mut start = Vec::new();
    _ = std::fs::File::open(file).and_then(|file| file.take(1 << 20).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    ["sources", "sinks", "spouts", "include"]
        .iter()
        .any(|key| start.contains(&format!("{key}:")) || start.contains(&format!("\"{key}\"")))
}
