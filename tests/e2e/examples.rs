//! Every file in `topologies/` is a test: however it is run, it gives what `topologies/expected/` has.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::{Folder, WAYS_TO_RUN, assert_golden, assert_same_text, repository};

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

fn name_of(file: &Path) -> String {
    file.file_name().unwrap().to_str().unwrap().into()
}

/// Standard output and every file written, by name.
fn outputs(example: &Path, options: &[&str], legs: &[usize]) -> BTreeMap<String, String> {
    let folder = Folder::new();
    let mut arguments = [&["run", example.to_str().unwrap()], options].concat();
    if fs::read_to_string(example).unwrap().contains("${out}") {
        arguments.extend(["--set", "out=."]);
    }
    let outcome = if legs.is_empty() {
        folder.contextor(&arguments).succeeded()
    } else {
        folder.in_legs(&arguments, legs)
    };
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    let written = files_in(&folder.path(""))
        .into_iter()
        .map(|file| (name_of(&file), fs::read_to_string(file).unwrap()));
    written
        .chain([("stdout".into(), outcome.stdout)].into_iter().filter(|(_, text)| !text.is_empty()))
        .collect()
}

#[test]
fn every_example_gives_its_expected_output_however_it_is_run() {
    let folder = repository().join("topologies");
    let only = std::env::var("EXAMPLE").ok();
    let mut examples = files_in(&folder);
    examples.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    examples.retain(|file| only.as_ref().is_none_or(|name| file.file_stem().unwrap() == name.as_str()));
    assert!(!examples.is_empty());
    for example in examples {
        let expected = folder.join("expected").join(example.file_stem().unwrap());
        let first = outputs(&example, WAYS_TO_RUN[0], &[]);
        assert!(!first.is_empty(), "{} writes nothing", example.display());
        first.iter().for_each(|(name, text)| assert_golden(&expected.join(name), text));
        assert!(
            first.keys().cloned().eq(files_in(&expected).iter().map(|file| name_of(file))),
            "{}",
            expected.display()
        );
        let with_stops: (&[&str], &[usize]) = (&[], &[2, 17, 301]);
        for (options, legs) in WAYS_TO_RUN[1..].iter().map(|options| (*options, &[][..])).chain([with_stops])
        {
            let other = outputs(&example, options, legs);
            for (name, text) in &first {
                assert_same_text(
                    text,
                    &other[name],
                    &format!("{name} of {} with {options:?} and stops after {legs:?}", name_of(&example)),
                );
            }
        }
    }
}
