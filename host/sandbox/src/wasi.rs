//! As much of WASI as language runtimes need to start and to print. There are no files, no environment and no network,
//! and the clock stands still. Only the random bytes are real. Any other WASI import links, but traps if it is called.

use contextor_model::plugin::Fault;
use wasmtime::StoreContextMut;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, Resource, ResourceType, Val};

use crate::host_state::HostState;

/// Stands for every stream and pollable. They have no state, so one type serves for all.
struct Handle;

const MAX_RANDOM_BYTES: u64 = 1 << 16;
/// Fixed, so that hash tables list their entries in the same order in every run.
const HASH_SEED: u64 = 0x9e37_79b9_7f4a_7c15;

pub fn link(linker: &mut Linker<HostState>, component: &Component) -> wasmtime::Result<()> {
    let engine = linker.engine().clone();
    for (name, import) in component.component_type().imports(&engine) {
        let (Some(interface), ComponentItem::ComponentInstance(items)) =
            (name.strip_prefix("wasi:"), import.ty)
        else {
            continue;
        };
        let interface = interface.split('@').next().unwrap_or(interface);
        let mut instance = linker.instance(name)?;
        for (function, item) in items.exports(&engine) {
            match item.ty {
                ComponentItem::Resource(_) => {
                    instance.resource(function, ResourceType::host::<Handle>(), |_, _| Ok(()))?
                }
                ComponentItem::ComponentFunc(_) => {
                    let names = (interface.to_owned(), function.to_owned());
                    instance.func_new(function, move |store, _, arguments, results| {
                        let result = call(store, &names.0, &names.1, arguments)?;
                        if let Some(slot) = results.first_mut() {
                            *slot = result;
                        }
                        Ok(())
                    })?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn call(
    mut store: StoreContextMut<HostState>,
    interface: &str,
    function: &str,
    arguments: &[Val],
) -> wasmtime::Result<Val> {
    // A borrowed handle must be given back before the call returns.
    for argument in arguments.iter().flat_map(|argument| match argument {
        Val::List(items) if interface == "io/poll" => items.as_slice(),
        single => std::slice::from_ref(single),
    }) {
        if let Val::Resource(handle) = argument {
            handle.resource_drop(&mut store)?;
        }
    }
    let refuse = |what: &str| Err(Fault::Failed(format!("it tried to {what}, which a plugin cannot")).into());
    let done = Val::Result(Ok(None));
    let method = function.rsplit('.').next().unwrap_or(function);
    Ok(match (interface, method, arguments) {
        ("cli/environment", "initial-cwd", _) => Val::Option(None),
        ("cli/environment" | "filesystem/preopens", ..) => Val::List(Vec::new()),
        ("cli/terminal-stdin" | "cli/terminal-stdout" | "cli/terminal-stderr", ..) => Val::Option(None),
        ("cli/stdin" | "cli/stdout" | "cli/stderr", ..) | ("io/streams", "subscribe", _) => {
            Val::Resource(Resource::<Handle>::new_own(0).try_into_resource_any(store)?)
        }
        ("io/streams", "check-write", _) => Val::Result(Ok(Some(Box::new(Val::U64(4096))))),
        ("io/streams", "write" | "blocking-write-and-flush", [_, Val::List(bytes)]) => {
            store
                .data_mut()
                .print(bytes.iter().map(|byte| if let Val::U8(byte) = byte { *byte } else { b'?' }));
            done
        }
        ("io/streams", "flush" | "blocking-flush", _) => done,
        ("io/streams", "read" | "blocking-read", _) => {
            Val::Result(Err(Some(Box::new(Val::Variant("closed".into(), None)))))
        }
        ("io/poll", "ready" | "block", _) => Val::Bool(true),
        ("io/poll", "poll", [Val::List(pollables)]) => {
            Val::List((0..pollables.len() as u32).map(Val::U32).collect())
        }
        ("clocks/monotonic-clock", "now" | "resolution", _) => Val::U64(1),
        ("clocks/monotonic-clock", ..) => return refuse("sleep"),
        ("clocks/wall-clock", ..) => {
            Val::Record(vec![("seconds".into(), Val::U64(0)), ("nanoseconds".into(), Val::U32(1))])
        }
        ("random/insecure-seed", ..) => Val::Tuple(vec![Val::U64(HASH_SEED); 2]),
        ("random/random" | "random/insecure", _, []) => Val::U64(
            random(store, interface, 8)?.into_iter().fold(0, |bits, byte| bits << 8 | u64::from(byte)),
        ),
        ("random/random" | "random/insecure", _, [Val::U64(length @ ..=MAX_RANDOM_BYTES)]) => {
            Val::List(random(store, interface, *length as usize)?.into_iter().map(Val::U8).collect())
        }
        ("random/random" | "random/insecure", ..) => {
            return refuse("draw more than 64 KiB of random bytes at once");
        }
        ("cli/exit", ..) => return refuse("end the process"),
        _ if interface.starts_with("sockets/") || interface.starts_with("http/") => {
            return refuse("use the network");
        }
        _ => return refuse(&format!("call `{function}` of wasi:{interface}")),
    })
}

fn random(mut store: StoreContextMut<HostState>, interface: &str, length: usize) -> Result<Vec<u8>, Fault> {
    let random = &mut store.data_mut().random;
    if interface == "random/random" { random.secure(length) } else { Ok(random.insecure(length)) }
}
