//! A listing shows the built-in plugins from the files in `descriptions/`, and so compiles none of them.

use std::path::Path;
use std::{env, fs};

use contextor::PluginLoader;
use contextor::defaults::{BUILT_IN, LIMITS};
use contextor_sandbox::Runtime;

#[test]
fn each_file_has_what_its_plugin_says_of_itself() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("descriptions");
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("descriptions");
    let loader = PluginLoader::new(Runtime::new(LIMITS, Some(cache), || {}).unwrap(), &[]);
    for built_in in BUILT_IN {
        let file = folder.join(format!("{}.json", built_in.name));
        let actual = serde_json::to_string(loader.load(built_in.wasm).unwrap().description()).unwrap() + "\n";
        let is_current = fs::read_to_string(&file).is_ok_and(|saved| saved == actual);
        if !is_current {
            assert!(
                env::var_os("UPDATE_GOLDEN").is_some(),
                "{} is out of date: run `make golden`",
                file.display()
            );
            fs::write(file, actual).unwrap();
        }
    }
    assert_eq!(folder.read_dir().unwrap().count(), BUILT_IN.len(), "a file is for no plugin");
}
