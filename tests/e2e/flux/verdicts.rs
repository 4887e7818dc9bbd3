//! The Flux files of Storm's own examples and tests.

use std::collections::BTreeSet;
use std::path::Path;

use self::Verdict::{Converts, CountsWords, Filter, Refused};
use super::{assert_running_counts, first_rows};
use crate::harness::{Folder, Live, public_data};

enum Verdict {
    /// With this among the warnings.
    Converts(&'static str),
    /// It converts, and is run.
    CountsWords(&'static str),
    /// Each error's line, and a part of its message.
    Refused(&'static [(usize, &'static str)]),
    /// It fills in that file of its folder.
    Filter(&'static str),
}

const NO_CONFIG: &str = "`config` has no effect here: `topology.workers`";
const NO_SCRIPT: &str = "`python3 splitsentence.py` is not run";
const NO_COMPRESSION: &str = "no effect here: `topology.tuple.compression.enable`";

const EXAMPLES: &[(&str, Verdict)] = &[
    ("hbase_bolt.properties", Filter("simple_hbase.yaml")),
    ("hdfs_bolt.properties", Filter("simple_hdfs.yaml")),
    ("kafka_spout.yaml", Converts(NO_SCRIPT)),
    ("multilang.yaml", CountsWords(NO_SCRIPT)),
    ("simple_hbase.yaml", Refused(&[(71, "HBaseBolt")])),
    ("simple_hdfs.yaml", Refused(&[(71, "HdfsBolt")])),
    ("simple_stateful_wordcount.yaml", CountsWords(NO_CONFIG)),
    ("simple_windowing.yaml", Converts(NO_CONFIG)),
    ("simple_wordcount.yaml", CountsWords(NO_CONFIG)),
];

const TEST_CONFIGS: &[(&str, Verdict)] = &[
    ("bad_hbase.yaml", Refused(&[(76, "HBaseBolt")])),
    ("bad_shell_test.yaml", Refused(&[(57, "addComponentConfig"), (76, "addComponentConfig")])),
    ("bad_static_factory_test.yaml", Refused(&[(34, "TestBolt")])),
    ("component-config-invalid-key-test.yaml", Converts("no effect here: `MY.INAVLID.KEY`")),
    // Storm refuses the value, which here is never read.
    ("component-config-invalid-test.yaml", Converts(NO_COMPRESSION)),
    ("component-config-missing-test.yaml", Converts(NO_CONFIG)),
    ("component-config-override-test.yaml", Converts(NO_COMPRESSION)),
    ("component-config-test.yaml", Converts(NO_COMPRESSION)),
    (
        "config-methods-test.yaml",
        Refused(&[(55, "TestBolt"), (90, "`time2`"), (97, "TestBolt"), (102, "TestBolt"), (109, "TestBolt")]),
    ),
    ("diamond-topology.yaml", Converts("no row can reach `D`")),
    ("existing-topology-method-override.yaml", Refused(&[(21, "SimpleTopology`")])),
    ("existing-topology-reflection-config.yaml", Refused(&[(21, "SimpleTopologyWithConfigParam")])),
    ("existing-topology-reflection.yaml", Refused(&[(21, "SimpleTopology`")])),
    ("existing-topology-trident.yaml", Refused(&[(24, "TridentTopologySource")])),
    ("existing-topology.yaml", Refused(&[(20, "SimpleTopologySource")])),
    ("hdfs_test.yaml", Refused(&[(79, "HdfsBolt")])),
    ("include_test.yaml", CountsWords("shell_test.yaml:72: `python3 splitsentence.py` is not run")),
    ("invalid-existing-topology.yaml", Refused(&[(22, "SimpleTopologySource")])),
    ("kafka_test.yaml", Converts(NO_SCRIPT)),
    ("shell_test.yaml", CountsWords(NO_SCRIPT)),
    ("substitution-test.yaml", CountsWords("`list.element.property.target`")),
    ("tck.yaml", CountsWords("tck.yaml:94: the grouping `org.apache.storm.testing.NGrouping` is left out")),
    ("test.properties", Filter("substitution-test.yaml")),
    ("worker_hook.yaml", Refused(&[(47, "BaseWorkerHook")])),
];

const FUSION: &[(&str, Verdict)] = &[("pressure.yaml", Refused(&[(17, "names ZooKeeper")]))];

const TABLES: [(&str, &[(&str, Verdict)]); 3] =
    [("storm-flux/examples", EXAMPLES), ("storm-flux/test-configs", TEST_CONFIGS), ("fusion-flux", FUSION)];

fn files_under(path: &Path) -> Vec<String> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.display().to_string()],
    }
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn every_public_flux_file_gets_its_verdict() {
    let data = public_data("");
    let mut unjudged: BTreeSet<String> = ["storm-flux", "fusion-flux"]
        .iter()
        .flat_map(|folder| files_under(&Path::new(&data).join(folder)))
        .collect();
    for (folder, table) in TABLES {
        for (name, verdict) in table {
            let file = format!("{data}/{folder}/{name}");
            assert!(unjudged.remove(&file), "{file} is not there");
            let filter =
                table.iter().find(|(_, verdict)| matches!(verdict, Filter(filled) if filled == name));
            let filter = filter.map(|(filter, _)| format!("--filter={data}/{folder}/{filter}"));
            let arguments: Vec<&str> = [&file, "--env-filter"].into_iter().chain(filter.as_deref()).collect();
            judge(name, verdict, &arguments);
        }
    }
    assert!(unjudged.is_empty(), "these have no verdict: {unjudged:?}");
}

fn judge(name: &str, verdict: &Verdict, arguments: &[&str]) {
    let folder = Folder::new();
    let command = |verb: &str| folder.contextor(&[&[verb], arguments].concat());
    match verdict {
        Filter(_) => {}
        Refused(expected) => {
            let said = command("import").exited_with(2).printed("# Imported from").stderr;
            let errors: Vec<&str> = said.lines().filter(|line| line.contains(" error: ")).collect();
            assert_eq!(errors.len(), expected.len(), "{said}");
            for (error, (line, text)) in errors.iter().zip(*expected) {
                assert!(error.contains(&format!("{name}:{line}: ")) && error.contains(text), "{said}");
            }
            assert!(!said.contains("is not set"), "{said}");
        }
        Converts(warning) | CountsWords(warning) => {
            let imported = command("import").succeeded().said(warning);
            assert!(!imported.stderr.contains("is not set"), "{}", imported.stderr);
            folder.write("topology.yaml", imported.stdout);
            if matches!(verdict, CountsWords(_)) {
                let mut runs =
                    [Live::start(folder.command(&[&["run"], arguments].concat())), folder.start(&[])];
                let [direct, imported] = runs.each_mut().map(|run| first_rows(run, 10));
                assert_eq!(direct, imported, "{name}");
                assert_running_counts(&direct);
            } else {
                assert_eq!(
                    folder.check(&[]).succeeded().stdout,
                    command("check").succeeded().stdout,
                    "{name}"
                );
            }
        }
    }
}

#[test]
#[cfg_attr(no_shared_data, ignore = "needs ../shared/data")]
fn the_fusion_file_converts_once_it_has_brokers() {
    let file = public_data("fusion-flux/pressure.yaml");
    judge(
        "pressure.yaml",
        &Converts("offsets in ZooKeeper are not read"),
        &[&file, "--set", "brokers=127.0.0.1:1"],
    );
}
