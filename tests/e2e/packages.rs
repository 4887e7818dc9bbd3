//! What is installed works away from the checkout.

use std::fs;
use std::process::Command;

use crate::harness::{Folder, Outcome, binary, python_tool, repository};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn dist_script() -> Command {
    Command::new(repository().join("packaging/dist.sh"))
}

#[test]
fn the_tarball_and_the_deb_run_an_example_in_an_empty_folder() {
    let folder = Folder::new();
    Outcome::of(dist_script().arg(binary()).arg(folder.path("dist"))).succeeded();
    folder.shell("mkdir tar && tar -xzf dist/*.tar.gz -C tar --strip-components 1").succeeded();
    folder
        .shell("dpkg-deb --extract dist/*.deb deb && dpkg-deb --field dist/*.deb")
        .succeeded()
        .printed("libssl");
    for (prefix, place) in [("tar", "/usr/local"), ("deb/usr", "/usr")] {
        let installed =
            format!("export PATH={}/bin:/usr/bin:/bin; cd $(mktemp -d -p .)", folder.path(prefix).display());
        folder
            .shell(&format!(
                "{installed} && contextor init && contextor run topology.yaml && contextor test topology.yaml"
            ))
            .succeeded()
            .printed("2026-03-03T14:30:00Z,north,2.7,1")
            .printed("ok      a lasting rise");

        let completing =
            "COMP_WORDS=(contextor run --thr) COMP_CWORD=2; _contextor contextor --thr run; echo $COMPREPLY";
        folder
            .shell(&format!("source {prefix}/share/bash-completion/completions/contextor; {completing}"))
            .printed("--threads");
        folder.shell(&format!("zcat {prefix}/share/man/man1/contextor-run.1.gz")).printed(r"\-\-batch\-rows");
        assert!(folder.read(&format!("{prefix}/share/doc/contextor/copyright")).contains("Apache License"));
        assert!(folder.read(&format!("{prefix}/share/contextor/topology.schema.json")).contains("\"cusum\""));
        let unit = folder.read(&format!("{prefix}/lib/systemd/system/contextor.service"));
        assert!(unit.contains(&format!("ExecStart={place}/bin/contextor serve")), "{unit}");
    }
}

#[test]
fn the_schema_accepts_every_example_and_finds_slips() {
    let folder = Folder::new();
    folder.write("schema.json", folder.contextor(&["schema"]).succeeded().stdout);
    let validate = |files: &str| {
        folder
            .shell(&format!("{} --schemafile schema.json {files}", python_tool("check-jsonschema").display()))
    };
    let root = repository().display().to_string();
    let outcome = validate(&format!(
        "$(find {root}/topologies {root}/tests/bench {root}/host/cli/templates/init -name '*.yaml')"
    ));
    assert_eq!(outcome.code, Some(0), "{}", outcome.stdout);

    let sound = "
sources: { in: { mqtt: { url: 'mqtt://broker', topic: 7, qos: '${qos}' }, fields: { value: float }, key: id } }
nodes: { drift: { from: in, use: cusum, with: { field: value, threshold: 8 } } }
sinks: { out: { from: drift, file: out.csv } }";
    folder.write("sound.yaml", sound);
    validate("sound.yaml").succeeded();
    for (right, wrong) in [
        ("topic", "topci"),
        ("key", "kye"),
        ("threshold: 8", "threshold: high"),
        ("file", "fiel"),
        ("sinks", "sink"),
    ] {
        folder.write("slip.yaml", sound.replace(right, wrong));
        validate("slip.yaml").exited_with(1).printed("Schema validation errors");
    }
}

#[test]
fn the_python_sdk_builds_a_wheel_that_can_be_imported() {
    let (folder, python) = (Folder::new(), python_tool("python").display().to_string());
    let (options, sdk) =
        ("--quiet --no-index --no-deps --no-build-isolation", repository().join("sdk/python"));
    folder.shell(&format!("{python} -m pip wheel {options} {}", sdk.display())).succeeded();
    let wheel = format!("contextor-{VERSION}-py3-none-any.whl");
    folder.shell(&format!("{python} -m zipfile --list {wheel}")).printed("py.typed").printed("LICENSE");
    folder.shell(&format!("PYTHONPATH={wheel} {python} -B -c 'import contextor.trial'")).succeeded();
}

/// `make dist` also compiles them from these packages, which takes too long for here.
#[test]
fn the_rust_sdks_packages_hold_the_contract_and_the_licence() {
    let list = |package: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["package", "--list", "--allow-dirty", "--offline", "--package", package])
            .current_dir(repository());
        Outcome::of(&mut cargo).succeeded().printed("LICENSE")
    };
    list("contextor-sdk-macros");
    list("contextor-sdk").printed("wit/plugin.wit");
    let contract = fs::read_to_string(repository().join("wit/plugin.wit")).unwrap();
    assert!(contract.contains("package contextor:plugin@1."));
}
