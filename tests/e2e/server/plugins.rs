//! Plugins on a server.

use serde_json::json;

use super::{COUNTING, send};
use crate::harness::{Server, column, wait_until};

#[test]
fn an_uploaded_plugin_is_its_users_own_and_a_new_version_is_swapped_in() {
    let server = Server::start(&[]);
    let (ada, bob) = (server.user("ada", "editor"), server.user("bob", "editor"));
    server.folder.install(&["moving-average", "moving-average-2"]);
    let topology =
        COUNTING.replace("use: count", "use: moving-average, with: { field: n, count: 2, as: mean }");
    ada.submit("a", &topology).exited_with(2).said("contextor plugin upload");
    ada.contextor("plugin upload topology.yaml").exited_with(2).said("it is not WebAssembly");
    ada.contextor("plugin upload extra/moving-average.wasm --for-all").exited_with(1).said("only an admin");
    let stored = ada.contextor("plugin upload extra/moving-average.wasm").succeeded().stderr;
    bob.submit("a", &topology).exited_with(2).said("there is no plugin");

    ada.submit("a", &topology).succeeded();
    let (port, file) = (server.port_of("rows"), stored.split(['/', ' ']).nth(2).unwrap());
    send(port, 0..1);
    ada.contextor(&format!("plugin remove {file}")).exited_with(1).said("topology `a`: it uses");
    ada.contextor("plugin upload extra/moving-average-2.wasm").succeeded();
    server.await_said("ada/a: What it uses has changed: swapped");
    send(port, 7..8);
    assert_eq!(column(&ada.await_rows("out.jsonl", 2), "mean"), json!([0.0, 3.5]));
    ada.contextor(&format!("plugin remove {file}")).succeeded();
}

#[test]
fn the_servers_folder_is_watched_and_a_spoiled_file_stops_nothing() {
    let server = Server::start(&[]);
    let ada = server.user("ada", "editor");
    server.folder.install(&["moving-average"]);
    let plugin = std::fs::read(server.folder.path("extra/moving-average.wasm")).unwrap();
    server.folder.write("data/plugins/mean.wasm", &plugin);
    ada.submit("a", &COUNTING.replace("use: count", "use: moving-average, with: { field: n, count: 2 }"))
        .succeeded();
    let port = server.port_of("rows");

    server.folder.write("data/plugins/mean.wasm", &plugin[..plugin.len() / 2]);
    server.await_said("ada/a: What it uses has changed, but it goes on as it was");
    wait_until("it says so", || ada.contextor("status a").stdout.contains("may fail at its next start"));
    send(port, 0..1);
    ada.await_rows("out.jsonl", 1);

    server.stop();
    server.start_again();
    ada.contextor("status a").printed("there is no plugin `moving-average`");
    server.folder.write("data/plugins/mean.wasm", &plugin);
    ada.await_state("a", "running");
}
