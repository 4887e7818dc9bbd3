//! What the macros expand to. Not for use by hand.

use std::cell::RefCell;
use std::marker::PhantomData;

pub use {schemars, serde};

pub use crate::contract::bindings;
use crate::contract::{algorithm, migration, partials, state, timers, wire};
use crate::driver::{Driver, Logic, describe, set_up};

/// Makes a plugin type this crate's component.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        // The exports are foreign functions.
        #[allow(unsafe_code, dead_code)]
        const _: () = {
            struct Entry;

            impl $crate::__private::Entry for Entry {
                const VERSION: &str = env!("CARGO_PKG_VERSION");
                const PLUGIN: $crate::__private::Erased = $crate::__private::Erased::of::<$plugin, _>();
            }

            type Component = $crate::__private::Component<Entry>;

            #[cfg(target_arch = "wasm32")]
            $crate::__private::bindings::export_bindings!(Component);
        };
    };
}

pub fn default_value<T: serde::de::DeserializeOwned>(value: serde_json::Value) -> T {
    T::deserialize(&value)
        .unwrap_or_else(|error| panic!("the default {value} does not fit its type: {error}"))
}

type Problems = Vec<algorithm::Problem>;
type Ready = Result<Box<dyn Driver>, String>;

/// A plugin type as plain functions.
#[derive(Clone, Copy)]
pub struct Erased {
    pub(crate) describe: fn(&str) -> algorithm::Description,
    pub(crate) plan: fn(algorithm::Setup) -> Result<algorithm::Plan, Problems>,
    pub(crate) prepare: fn(algorithm::Setup) -> Ready,
}

impl Erased {
    pub const fn of<P: Logic<M>, M: 'static>() -> Self {
        Erased {
            describe: describe::<P, M>,
            plan: |setup| set_up::<P, M>(setup).map(|(plan, _)| plan),
            prepare: |setup| {
                let messages = |problems: Problems| problems.into_iter().map(|problem| problem.message);
                let (_, mut prepared) = set_up::<P, M>(setup)
                    .map_err(|problems| messages(problems).collect::<Vec<_>>().join("; "))?;
                prepared.prepare().map_err(|error| error.0.message)?;
                Ok(Box::new(prepared))
            },
        }
    }
}

pub trait Entry {
    const VERSION: &str;
    const PLUGIN: Erased;
}

pub struct Component<E>(PhantomData<E>);

thread_local! {
    static DRIVER: RefCell<Option<Box<dyn Driver>>> = const { RefCell::new(None) };
}

fn drive<T>(call: impl FnOnce(&mut dyn Driver) -> T) -> T {
    DRIVER.with_borrow_mut(|driver| call(driver.as_deref_mut().expect("the host prepares a plugin first")))
}

fn joined<T>(items: Vec<T>, mut write: impl FnMut(T, &mut Vec<u8>)) -> wire::Spans {
    let mut bytes = Vec::new();
    let ends = items.into_iter().map(|item| {
        write(item, &mut bytes);
        bytes.len() as u32
    });
    wire::Spans { offsets: [0].into_iter().chain(ends).collect(), bytes }
}

fn each_of(states: &wire::Spans) -> impl Iterator<Item = &[u8]> {
    states.offsets.windows(2).map(|span| &states.bytes[span[0] as usize..span[1] as usize])
}

fn import_each(
    places: Vec<u32>,
    saved: wire::Spans,
    import: impl Fn(&mut dyn Driver, u32, &[u8]) -> crate::Result<()>,
) -> Result<(), String> {
    drive(|driver| {
        places.into_iter().zip(each_of(&saved)).try_for_each(|(place, bytes)| import(driver, place, bytes))
    })
    .map_err(|error| error.0.message)
}

impl<E: Entry> algorithm::Guest for Component<E> {
    fn describe() -> algorithm::Description {
        (E::PLUGIN.describe)(E::VERSION)
    }

    fn transform_fields(setup: algorithm::Setup) -> Result<algorithm::Plan, Problems> {
        (E::PLUGIN.plan)(setup)
    }

    fn prepare(setup: algorithm::Setup) -> Result<(), String> {
        (E::PLUGIN.prepare)(setup).map(|driver| DRIVER.set(Some(driver)))
    }

    fn execute(batch: wire::Batch) -> wire::Answer {
        drive(|driver| driver.execute(batch, &[], &[]).answer)
    }
}

impl<E: Entry> state::Guest for Component<E> {
    fn open(slots: Vec<u32>, seeds: Vec<u64>) {
        drive(|driver| slots.into_iter().zip(seeds).for_each(|(slot, seed)| driver.open(slot, seed)));
    }

    fn export_slots(slots: Vec<u32>) -> wire::Spans {
        drive(|driver| joined(slots, |slot, bytes| driver.export_slot(slot, bytes)))
    }

    fn import_slots(slots: Vec<u32>, states: wire::Spans) -> Result<(), String> {
        import_each(slots, states, |driver, slot, bytes| driver.import_slot(slot, bytes))
    }
}

impl<E: Entry> timers::Guest for Component<E> {
    fn execute_timed(batch: wire::Batch, clocks: Vec<i64>, arrivals: Vec<i64>) -> timers::TimedAnswer {
        drive(|driver| driver.execute(batch, &clocks, &arrivals))
    }

    fn wake(slots: Vec<u32>, clocks: Vec<i64>) -> timers::TimedAnswer {
        drive(|driver| driver.wake(&slots, &clocks))
    }
}

impl<E: Entry> partials::Guest for Component<E> {
    fn fold(rows: wire::Batch, steps: partials::Steps, windows: partials::FinishedWindows) -> wire::Answer {
        drive(|driver| driver.fold(rows, steps, windows))
    }

    fn export_partials(handles: Vec<u32>) -> wire::Spans {
        drive(|driver| joined(handles, |handle, bytes| driver.export_partial(handle, bytes)))
    }

    fn import_partials(handles: Vec<u32>, partials: wire::Spans) -> Result<(), String> {
        import_each(handles, partials, |driver, handle, bytes| driver.import_partial(handle, bytes))
    }
}

impl<E: Entry> migration::Guest for Component<E> {
    fn migrate(
        signature: String,
        what: migration::Saved,
        states: wire::Spans,
    ) -> Result<wire::Spans, String> {
        let migrated =
            drive(|driver| driver.migrate(&signature, what, each_of(&states).map(Vec::from).collect()));
        Ok(joined(migrated.map_err(|error| error.0.message)?, |state, bytes| bytes.extend(state)))
    }
}
