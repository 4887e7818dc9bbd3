//! A plugin without the SDK, which exports only `algorithm`. It adds the text `x` to each row, and its one
//! parameter picks a way to get the answer wrong.

#![cfg(target_arch = "wasm32")]
// The bindings are foreign functions.
#![allow(unsafe_code)]

use std::cell::RefCell;

use contextor::plugin::types::{Answer, Batch, Column, Emitted, Failure, Kind, Spans, Table, Values};
use exports::contextor::plugin::algorithm::{
    Description, Guest, Output, OutputField, OutputTable, Plan, Problem, Role, Scope, Setup,
};

wit_bindgen::generate!({ path: "../../../wit", world: "stateless-plugin" });

thread_local! {
    static PARAMETERS: RefCell<String> = const { RefCell::new(String::new()) };
}

fn has(flaw: &str) -> bool {
    PARAMETERS.with_borrow(|parameters| parameters.contains(flaw))
}

struct Raw;

impl Guest for Raw {
    fn describe() -> Description {
        Description {
            name: "raw".into(),
            version: "1.0.0".into(),
            summary: "Adds `x`.".into(),
            details: String::new(),
            parameters: r#"{"type": "object", "properties": {"flaw": {"type": "string"}}}"#.into(),
            input_family: "row".into(),
            output_family: "row".into(),
            role: Role::Algorithm,
        }
    }

    fn transform_fields(setup: Setup) -> Result<Plan, Vec<Problem>> {
        PARAMETERS.set(setup.parameters);
        let carried = Some(if has("carries") { 99 } else { 0 });
        let first = &setup.inputs[0].fields[0];
        let fields = vec![
            OutputField { name: first.name.clone(), kind: first.kind, carried },
            OutputField { name: "mark".into(), kind: Kind::Text, carried: None },
        ];
        let tables = vec![OutputTable { name: String::new(), fields }];
        Ok(Plan {
            reads: vec![if has("reads") { vec![99] } else { Vec::new() }],
            outputs: vec![Output { name: String::new(), stands_alone: false, tables }],
            scope: if has("keyed") { Scope::Keyed } else { Scope::Stateless },
            timers: false,
            mergeable: false,
            state_signature: String::new(),
        })
    }

    fn prepare(setup: Setup) -> Result<(), String> {
        PARAMETERS.set(setup.parameters);
        if has("unprepared") { Err("not today".into()) } else { Ok(()) }
    }

    fn execute(batch: Batch) -> Answer {
        let rows = if has("deluge") { 5_000_000 } else { batch.slots.len() };
        let offsets =
            (0..=rows as u32 - u32::from(has("short"))).map(|offset| offset << u8::from(has("offsets")));
        let spans = Spans {
            offsets: offsets.collect(),
            bytes: vec![if has("encoding") { 0xff } else { b'x' }; rows],
        };
        let values = if has("type") { Values::Int(vec![0; rows]) } else { Values::Text(spans) };
        let validity = if has("validity") { vec![1] } else { Vec::new() };
        let tables = vec![Table { times: Vec::new(), columns: vec![Column { values, validity }] }];
        let causes =
            (has("causes") || has("deluge")).then(|| vec![u32::MAX * u32::from(has("causes")); rows]);
        let failures = has("failures").then(|| Failure { item: rows as u32, message: String::new() });
        Answer {
            outputs: vec![Emitted { causes, tables, ends: Vec::new() }],
            failures: failures.into_iter().collect(),
            postponed: if has("postponed") { rows as u32 } else { 0 },
        }
    }
}

export!(Raw);
