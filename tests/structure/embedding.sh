#!/usr/bin/env bash
# Builds the library's example as a user would: in a project outside the workspace, with the last commit as a git
# dependency and no connector features. Then checks that each feature compiles by itself.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT

cd "$project"
cargo init --quiet --name embedding --vcs none
cargo add --quiet contextor --git "file://$root"
cargo add --quiet tokio --features macros,rt
cp "$root/host/contextor/examples/cusum.rs" src/main.rs
cargo run | diff - <(echo "the boiler has drifted, at 56 degrees")

cd "$root"
for feature in amqp cassandra http influxdb kafka mqtt sql; do
    cargo clippy --locked --package contextor-connectors --features "$feature" -- --deny warnings
done
