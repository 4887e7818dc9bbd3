//! `contextor plugin new`, `build` and `test`.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use crate::harness::{Folder, Outcome};

#[test]
fn a_rust_plugin_is_made_built_tested_and_run_inside_another_workspace() {
    let folder = Folder::new();
    folder.write("Cargo.toml", "[workspace]\nmembers = []\n");
    folder.contextor(&["plugin", "new", "my work/smooth-2"]).succeeded().printed("cd 'my work/smooth-2'");
    let project = folder.path("my work/smooth-2");
    // Where the built-ins were built, so that the SDK's dependencies are there already.
    let target_dir = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("plugins");
    let inside = |mut command: Command| {
        command.current_dir(&project).env("CARGO_TARGET_DIR", &target_dir);
        Outcome::of(command.env("CARGO_BUILD_BUILD_DIR", &target_dir).env_remove("CARGO_INCREMENTAL"))
    };
    let contextor = |arguments: &[&str]| inside(folder.command(arguments));
    contextor(&["run", "topology.yaml"]).exited_with(2).said("contextor plugin build");

    let pinned = folder.read("my work/smooth-2/Cargo.lock");
    contextor(&["plugin", "build"]).succeeded().said("Built smooth-2 0.1.0");
    assert!(!project.join("target").exists());
    for line in folder.read("my work/smooth-2/Cargo.lock").lines().filter(|line| line.starts_with("checksum"))
    {
        assert!(pinned.contains(line), "a dependency was not pinned");
    }
    contextor(&["run", "topology.yaml"]).succeeded().printed("boiler,55.0,2026-01-01T00:02:00Z,52.0\n");

    let identity = || project.join("smooth-2.wasm").metadata().unwrap().ino();
    let built = identity();
    let tested = contextor(&["plugin", "test"]).succeeded();
    assert_eq!(tested.stdout.lines().filter(|line| line.starts_with("ok ")).count(), 4);
    assert_eq!(identity(), built);

    let mut native = Command::new(env!("CARGO"));
    native.args(["test", "--profile=plugin", "--config=profile.plugin.lto=false"]);
    inside(native).succeeded().printed("averages_the_last_readings ... ok");

    let source = folder.read("my work/smooth-2/src/lib.rs");
    let line = source.lines().position(|line| line.contains("recent.push_front")).unwrap() + 1;
    let edit =
        |code| folder.write("my work/smooth-2/src/lib.rs", source.replace("recent.push_front(value)", code));
    edit("no such thing");
    contextor(&["plugin", "build"]).exited_with(1).said("src/lib.rs").said("did not build");
    assert_eq!(identity(), built);
    edit("assert!(value < 60.0, \"too hot\")");
    contextor(&["plugin", "test"]).exited_with(1).printed(&format!("src/lib.rs:{line}:")).printed("too hot");
    assert_ne!(identity(), built);
}

#[test]
fn new_refuses_bad_names_and_folders_in_use() {
    let folder = Folder::new();
    for name in ["Smooth", "2fast", "a b", "a--b", "a.b", "a@1", "null", "..", "é", &"a".repeat(65)] {
        folder.contextor(&["plugin", "new", name]).exited_with(2).said("cannot be a plugin's name");
    }
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 0);
    folder.write("taken/README.md", "mine").write("file", "mine");
    for name in ["taken", "file"] {
        folder.contextor(&["plugin", "new", name]).exited_with(2).said("exists already");
    }
    assert_eq!(folder.read("taken/README.md"), "mine");
    folder.contextor(&["plugin", "build", "taken"]).exited_with(2).said("not a plugin's project");
    fs::create_dir(folder.path("cusum")).unwrap();
    folder.contextor(&["plugin", "new", "cusum"]).succeeded().said("also a built-in");
}

#[test]
fn build_names_a_missing_tool() {
    let folder = Folder::new();
    folder.contextor(&["plugin", "new", "smooth"]).succeeded();
    let build = || {
        let mut command = folder.command(&["plugin", "build", "smooth"]);
        Outcome::of(command.env("PATH", folder.path("bin")).env_remove("RUSTC")).exited_with(1)
    };
    build().said("`cargo` is not installed").said("rustup.rs");
    folder.write("bin/rustc", "#!/bin/sh\necho /no/such/folder\n");
    fs::set_permissions(folder.path("bin/rustc"), fs::Permissions::from_mode(0o755)).unwrap();
    build().said("target is not installed").said("`rustup target add wasm32-wasip2`");
}

const NUMBERS: &str = "n,time\n1,2026-01-01T00:00:00Z\n2,2026-01-01T00:00:01Z\n3,2026-01-01T00:00:02Z\n";

/// A later node hides all that the plugin adds, so only a look at its own output can find a flaw.
fn project(plugin: &str, node: &str) -> Folder {
    let folder = Folder::new();
    folder.install(&[plugin]).write("extra/numbers.csv", NUMBERS).write("extra/out.csv", "precious");
    let topology = format!(
        "
sources: {{ numbers: {{ file: numbers.csv, time: time }} }}
nodes:
  tried: {{ from: numbers, {node} }}
  hidden: {{ from: tried, use: filter, with: {{ where: 'n < 0' }} }}
sinks: {{ out: {{ from: hidden, file: out.csv }} }}
"
    );
    folder.write("extra/topology.yaml", topology);
    folder
}

/// The first word of each check's line.
#[track_caller]
fn tested(folder: &Folder, expected: [&str; 4]) -> Outcome {
    let outcome = folder.contextor(&["plugin", "test", "extra"]);
    let verdicts =
        outcome.stdout.lines().filter_map(|line| line.split(' ').next()).filter(|word| !word.is_empty());
    assert_eq!(verdicts.collect::<Vec<_>>(), expected, "{outcome:?}");
    assert_eq!(folder.read("extra/out.csv"), "precious");
    outcome.exited_with(i32::from(expected != ["ok"; 4]))
}

#[test]
fn each_check_of_the_contract_can_fail() {
    let fickle = |flaw: &str| project("fickle", &format!("use: fickle, with: {{ flaw: {flaw} }}"));
    tested(&fickle("none"), ["ok"; 4]).printed("3 rows in, 3 out").printed("states moved");
    tested(&project("raw", "use: raw, with: { flaw: type }"), ["not", "FAILED", "not", "not"])
        .printed("field `mark`: it was declared text");
    tested(&fickle("counts-the-batch"), ["ok", "ok", "FAILED", "ok"])
        .printed("row 1 of `tried` differs")
        .printed("in batches of 8192: n=1, time=2026-01-01T00:00:00Z, seen=3");
    tested(&fickle("keeps-state-aside"), ["ok", "ok", "ok", "FAILED"])
        .printed("row 2 of `tried` differs")
        .printed("with its state moved: n=2, time=2026-01-01T00:00:01Z, seen=1");
}

#[test]
fn a_test_that_shows_nothing_does_not_pass() {
    let fails = |folder: &Folder| tested(folder, ["FAILED", "not", "not", "not"]);
    fails(&project("fickle", "use: fickle, with: { flaw: panics }")).printed("twice is too often");
    fails(&project("fickle", "use: fickle, with: { flaw: refuses-all }")).printed("not this one");
    fails(&project("fickle", "use: pass")).printed("no node of topology.yaml uses `fickle`");

    let folder = project("fickle", "use: fickle");
    let typed = folder.read("extra/topology.yaml").replace("time: time", "fields: { n: int }");
    fails(folder.write("extra/topology.yaml", &typed).write("extra/numbers.csv", "n\n"))
        .printed("given no rows");
    let following = typed.replace("fields:", "follow: true, fields:");
    fails(folder.write("extra/topology.yaml", following)).printed("cannot be read twice");
}
