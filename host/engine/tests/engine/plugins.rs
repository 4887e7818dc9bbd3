//! Native plugins. Each reads the field `value`, and keeps one int for each key or partial result.
//!
//! - `sum` adds the key's running sum, times `scale`, to each row. It breaks down on the value `fault_on`.
//! - `ordered_sum` is the same, and needs each key's rows in order of time.
//! - `total` gives the sum of each window, from its rows or, if `mergeable`, from partial results.
//! - `silence` gives a row, with the second at which it was due, when a key has had none for [`SILENCE`] seconds.
//!
//! Each claims that its setup has loaded `table_megabytes`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::Int64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use contextor_model::plugin::{
    Answer, Call, Catalog, Description, Emitted, EmittedTable, Fault, Finished, Instance, Layout, NO_TIMER,
    Objection, Operation, Output, OutputField, OutputTable, Plugin, ROW_FAMILY, RandomSeed, Role, Saved,
    Scope, Setup, Shape, States, Steps, WINDOW_FAMILY,
};
use contextor_model::time::SECOND;
use contextor_model::{Field, Kind, index_of};
use serde_json::{Value, json};

pub const SILENCE: i64 = 20;
const NAMES: [&str; 4] = ["sum", "ordered_sum", "total", "silence"];

/// How many instances with `table_megabytes` have been prepared.
pub static LOADED_TABLES: AtomicUsize = AtomicUsize::new(0);

pub struct NativeCatalog;

impl Catalog for NativeCatalog {
    fn names(&self) -> Vec<String> {
        NAMES.map(String::from).into()
    }

    fn find(&self, name: &str) -> Option<Result<Arc<dyn Plugin>, Fault>> {
        let (int, flag) = (json!({ "type": "integer" }), json!({ "type": "boolean" }));
        let properties = json!({
            "scale": int, "fault_on": int, "state_version": int, "table_megabytes": int, "mergeable": flag
        });
        let description = Description {
            name: name.into(),
            version: "1.0.0".into(),
            digest: NAMES.iter().position(|known| *known == name)? as u64,
            summary: String::new(),
            details: String::new(),
            parameters: json!({ "type": "object", "properties": properties, "x-needs-order": name == "ordered_sum" }),
            input_family: if name == "total" { WINDOW_FAMILY } else { ROW_FAMILY }.into(),
            output_family: ROW_FAMILY.into(),
            role: Role::Algorithm,
        };
        Some(Ok(Arc::new(NativePlugin(description))))
    }

    fn versions(&self, _: &str) -> Vec<String> {
        Vec::new()
    }

    fn formatters(&self) -> Vec<Arc<dyn Plugin>> {
        Vec::new()
    }

    fn refused(&self) -> Vec<(PathBuf, Fault)> {
        Vec::new()
    }
}

struct NativePlugin(Description);

impl Plugin for NativePlugin {
    fn description(&self) -> &Description {
        &self.0
    }

    fn transform_fields(&self, setup: &Setup) -> Result<Result<Shape, Vec<Objection>>, Fault> {
        let (name, input) = (&*self.0.name, &setup.inputs[0].fields);
        let stands_alone = !name.ends_with("sum");
        let carried = input.iter().enumerate().filter(|(_, field)| !stands_alone && field.name != "result");
        let fields = carried
            .map(|(at, field)| (field.clone(), Some(at)))
            .chain([(Field::new("result", Kind::Int), None)]);
        let fields =
            fields.map(|(Field { name, kind }, carried)| OutputField { name, kind, carried }).collect();
        let tables = vec![OutputTable { name: String::new(), fields }];
        Ok(Ok(Shape {
            setup_bytes: (setup.parameters["table_megabytes"].as_u64().unwrap_or(0) as usize) << 20,
            reads: vec![Vec::from_iter(index_of(input, "value"))],
            outputs: vec![Output { name: String::new(), stands_alone, windowed: false, tables }],
            scope: if name == "total" { Scope::Stateless } else { Scope::Keyed },
            timers: name == "silence",
            mergeable: setup.parameters["mergeable"] == true,
            state_signature: setup.parameters["state_version"].to_string(),
        }))
    }

    fn prepare(&self, setup: &Setup, shape: &Shape) -> Result<Box<dyn Instance>, Fault> {
        LOADED_TABLES.fetch_add(usize::from(shape.setup_bytes > 0), Ordering::Relaxed);
        let initial = if shape.timers { NO_TIMER } else { 0 };
        Ok(Box::new(NativeInstance { parameters: setup.parameters.clone(), initial, states: HashMap::new() }))
    }
}

struct NativeInstance {
    parameters: Value,
    initial: i64,
    /// A sum or a timer, by slot or by handle. No plugin here has both slots and handles.
    states: HashMap<u32, i64>,
}

fn values<'a>(call: &Call<'a>) -> &'a [i64] {
    call.tables[0].columns[0].as_primitive::<Int64Type>().values()
}

/// `causes` is None if each item has exactly one result.
fn answer(handled: usize, causes: Option<Vec<u32>>, results: Vec<i64>) -> Answer {
    let table = EmittedTable {
        times: Vec::new(),
        columns: vec![Arc::new(Int64Array::from(results))],
        ends: Vec::new(),
    };
    let outputs = vec![Emitted { causes, fired: Vec::new(), tables: vec![table] }];
    Answer { handled, is_unfinished: false, outputs, failures: Vec::new(), pending: Vec::new() }
}

impl NativeInstance {
    /// Fires each item's timer if it is due. With `arrivals`, the items are rows, which set a new timer.
    fn fire(&mut self, slots: &[u32], clocks: &[i64], arrivals: Option<&[i64]>) -> Answer {
        let (mut causes, mut fired, mut pending) = (Vec::new(), Vec::new(), Vec::new());
        for (item, slot) in slots.iter().enumerate() {
            let timer = self.states.get_mut(slot).unwrap();
            if *timer < clocks[item] {
                causes.push(item as u32);
                fired.push(std::mem::replace(timer, NO_TIMER));
            }
            *timer = arrivals.map_or(*timer, |arrivals| arrivals[item] + SILENCE * SECOND);
            pending.push(*timer);
        }
        let mut answer = answer(slots.len(), Some(causes), fired.iter().map(|due| due / SECOND).collect());
        (answer.outputs[0].fired, answer.pending) = (fired, pending);
        answer
    }
}

impl Instance for NativeInstance {
    fn memory_bytes(&self) -> usize {
        0
    }

    fn execute(&mut self, call: &Call<'_>) -> Result<Answer, Fault> {
        let (values, mut results) = (values(call), Vec::new());
        if let Layout::Windows { ranges, .. } = &call.layout {
            let total = |(first, end): (&u32, &u32)| values[*first as usize..*end as usize].iter().sum();
            return Ok(answer(
                call.slots.len(),
                None,
                ranges[0].0.iter().zip(ranges[0].1).map(total).collect(),
            ));
        }
        for (slot, value) in call.slots.iter().zip(values) {
            let sum = self.states.get_mut(slot).unwrap();
            // The sum changes first, so the engine has to undo that.
            *sum += value;
            if self.parameters["fault_on"] == *value {
                return Err(Fault::Failed("a deliberate fault".into()));
            }
            results.push(*sum * self.parameters["scale"].as_i64().unwrap_or(1));
        }
        Ok(answer(results.len(), None, results))
    }

    fn execute_timed(&mut self, call: &Call<'_>, clocks: &[i64], arrivals: &[i64]) -> Result<Answer, Fault> {
        Ok(self.fire(call.slots, clocks, Some(arrivals)))
    }

    fn wake(&mut self, slots: &[u32], clocks: &[i64]) -> Result<Answer, Fault> {
        Ok(self.fire(slots, clocks, None))
    }

    fn fold(&mut self, rows: &Call<'_>, steps: &Steps, windows: &Finished<'_>) -> Result<Answer, Fault> {
        let mut totals = vec![0; windows.slots.len()];
        for (operation, handle, operand) in steps.iter() {
            let own = self.states.remove(&handle).unwrap_or(0);
            match operation {
                Operation::Add => _ = self.states.insert(handle, own + values(rows)[operand as usize]),
                Operation::Merge => {
                    _ = self.states.insert(handle, own + self.states.get(&operand).unwrap_or(&0))
                }
                Operation::Finish => totals[operand as usize] = own,
                Operation::Drop => {}
                other => panic!("{other:?} is only for a plugin that retracts"),
            }
        }
        Ok(answer(totals.len(), None, totals))
    }

    fn open(&mut self, slots: &[u32], _: &[u64]) -> Result<(), Fault> {
        self.states.extend(slots.iter().map(|slot| (*slot, self.initial)));
        Ok(())
    }

    fn export_slots(&mut self, slots: &[u32]) -> Result<States, Fault> {
        Ok(slots.iter().map(|slot| self.states.get(slot).unwrap_or(&self.initial).to_le_bytes()).collect())
    }

    fn import_slots(&mut self, slots: &[u32], states: &States) -> Result<(), Fault> {
        let states = states.iter().map(|bytes| i64::from_le_bytes(bytes.try_into().unwrap()));
        self.states.extend(slots.iter().copied().zip(states));
        Ok(())
    }

    fn export_partials(&mut self, handles: &[u32]) -> Result<States, Fault> {
        self.export_slots(handles)
    }

    fn import_partials(&mut self, handles: &[u32], partials: &States) -> Result<(), Fault> {
        self.import_slots(handles, partials)
    }

    fn migrate(&mut self, _: &str, _: Saved, _: &States) -> Result<Result<States, String>, Fault> {
        Ok(Err("it migrates nothing".into()))
    }

    fn mute(&mut self, _: bool) {}

    fn last_random_seed(&self) -> Option<RandomSeed> {
        None
    }

    fn reuse_random_seed(&mut self, _: RandomSeed) {}
}
