//! The two loops that every row goes through.
//!
//! Each is a function of its own whose lists are separate arguments. That tells the compiler that a write to one
//! cannot change another, so it looks up a column once and not for each row. And each is the only caller of the
//! plugin's function, which is therefore inlined: in WebAssembly a call costs as much as a simple plugin's work.
//!
//! For a plugin that only sets fields, the loop over rows has no call at all, not even on a rare path. It returns
//! instead, since any call in a loop makes wasmtime keep the loop's variables in memory.

use std::mem::MaybeUninit;

use super::Logic;
use crate::Out;
use crate::input::{Column, View};
use crate::output::{Builder, Emissions, Fittings, Manner, TableOut};
use crate::random::Random;

/// Rows of one table.
pub struct Stretch<'a> {
    pub table: View<'a>,
    pub first: usize,
    /// Up to the last of them. The next two are empty unless the plugin has timers.
    pub slots: &'a [u32],
    pub clocks: &'a [i64],
    pub arrivals: &'a [i64],
    pub most_rows: usize,
    pub manner: Manner,
}

/// A stateless plugin's slots are never opened, and it has one state for them all.
#[inline(always)]
pub fn state_of<S>(states: &mut [S], slot: u32) -> &mut S {
    &mut states[if size_of::<S>() == 0 { 0 } else { slot as usize }]
}

/// Brings the first states into the processor's cache if there are too many to stay there, and says how many
/// of `slots` are ready. This loop waits for many at once, and the next would wait for each in turn.
#[inline(never)]
#[expect(unsafe_code, reason = "it saves 50 ns a row with a million keys, and WebAssembly has no prefetch")]
pub fn fetch<S>(states: &[S], slots: &[u32]) -> usize {
    const CACHED_BYTES: usize = 1 << 20;
    /// More would push each other's pages out of the processor's table of addresses.
    const AT_ONCE: usize = 256;
    if size_of_val(states) <= CACHED_BYTES {
        return slots.len();
    }
    for state in slots.iter().take(AT_ONCE).filter_map(|slot| states.get(*slot as usize)) {
        let bytes = std::ptr::from_ref(state).cast::<MaybeUninit<u8>>();
        // SAFETY: Both are bytes of a live state, which has some. As `MaybeUninit` they may be padding.
        unsafe { _ = (bytes.read_volatile(), bytes.add(size_of::<S>() - 1).read_volatile()) }
    }
    slots.len().min(AT_ONCE)
}

pub enum Stop {
    /// At the end, at a row whose timer is due, or because the answer is long enough.
    Before(usize),
    /// The plugin has handled this item, which is yet to be emitted.
    Within { item: usize, has_values: bool },
}

#[inline(never)]
#[expect(clippy::too_many_arguments, reason = "see the module's comment")]
pub fn rows<P: Logic<M>, M>(
    plugin: &P,
    states: &mut [P::State],
    columns: &[Column],
    outputs: &mut [Emissions],
    tables: &mut [TableOut],
    builders: &mut [Builder],
    fittings: &mut Fittings,
    stretch: &Stretch,
) -> Stop {
    let Stretch { table, first, slots, clocks, arrivals, most_rows, manner } = *stretch;
    let table = table.through(columns);
    for item in first..slots.len() {
        let slot = slots[item];
        if let Some(clock) = clocks.get(item) {
            if fittings.timers[slot as usize] < *clock {
                return Stop::Before(item);
            }
            fittings.clock = arrivals[item];
        }
        let mut out = Out::new((outputs, tables, builders), fittings, manner, (item, slot));
        let result = plugin.on_row(state_of(states, slot), table.row(item), &mut out);
        if result.is_ok() && !out.decided {
            if out.try_end_undecided() {
                continue;
            }
            return Stop::Within { item, has_values: out.has_values };
        }
        out.end_item(result);
        let emitted = if manner.is_simple { tables[0].rows } else { outputs[0].causes(tables).len() };
        if emitted > most_rows {
            return Stop::Before(item + 1);
        }
    }
    Stop::Before(slots.len())
}

/// Folds each of `rows` into the partial with the handle in the same place.
#[inline(never)]
pub fn adds<P: Logic<M>, M>(
    plugin: &P,
    partials: &mut [Result<P::Partial, String>],
    columns: &[Column],
    generators: &mut [Random],
    (table, slots): (View, &[u32]),
    (handles, rows): (&[u32], &[u32]),
) {
    let (table, mut unseeded) = (table.through(columns), Random::default());
    for (handle, row) in handles.iter().zip(rows) {
        let (entry, row) = (&mut partials[*handle as usize], *row as usize);
        let random =
            slots.get(row).and_then(|slot| generators.get_mut(*slot as usize)).unwrap_or(&mut unseeded);
        if let Ok(partial) = entry
            && let Err(error) = plugin.on_add(partial, table.row(row), random)
        {
            *entry = Err(error.0.message);
        }
    }
}
