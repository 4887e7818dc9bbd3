use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU8;
use std::ops::Range;

use serde::Deserialize;

use super::*;
use crate::__private::Erased;
use crate::contract::{algorithm, migration};
use crate::driver::Driver;
use crate::*;

#[derive(Deserialize)]
#[expect(dead_code)]
enum Tree {
    Fork(Box<Tree>, Box<Tree>),
    Leaf { weight: Option<f32> },
    Bare,
}

#[test]
fn a_layout_reaches_every_part_of_a_type() {
    assert_eq!(layout_of::<(NonZeroU8, Time, BTreeMap<String, [i8; 2]>)>(), "(u8, i64, map<text, (i8, i8)>)");
    assert_eq!(layout_of::<VecDeque<Range<Duration>>>(), "[{start: i64, end: i64}]");
    assert_eq!(layout_of::<Vec<Tree>>(), "[enum<Fork: (^0, ^0), Leaf: {weight: option<f32>}, Bare: ()>]");
}

#[test]
fn a_field_that_refuses_samples_hides_no_other() {
    #[derive(Deserialize)]
    enum Never {}
    #[derive(Deserialize)]
    #[expect(dead_code)]
    struct Guarded {
        never: Never,
        last: u16,
    }
    assert!(layout_of::<Guarded>().ends_with("last: u16}"));
}

#[test]
fn long_layouts_differ_by_their_ends() {
    assert_ne!(layout_of::<([[u8; 32]; 4], u8)>(), layout_of::<([[u8; 32]; 4], i8)>());
}

#[params]
struct First {}

impl MergeablePlugin for First {
    type State = u8;
    type Partial = u8;

    fn add(&self, _: &mut u8, _: Row, _: &mut Random) -> Result<()> {
        Ok(())
    }

    fn merge(&self, _: &mut u8, _: &u8) {}

    fn finish(&self, _: &mut u8, _: u8, _: Range<Time>, _: &mut Out) -> Result<()> {
        Ok(())
    }
}

#[params]
struct Second {}

impl MergeablePlugin for Second {
    type State = String;
    type Partial = f64;

    fn add(&self, _: &mut f64, _: Row, _: &mut Random) -> Result<()> {
        Ok(())
    }

    fn merge(&self, _: &mut f64, _: &f64) {}

    fn finish(&self, _: &mut String, _: f64, _: Range<Time>, _: &mut Out) -> Result<()> {
        Ok(())
    }

    fn migrate(&self, old: Old) -> Result<String> {
        Ok(old.read::<u8>()?.to_string())
    }

    fn migrate_partial(&self, old: Old) -> Result<f64> {
        Ok(old.read::<u8>()?.into())
    }
}

fn prepared(plugin: Erased) -> (String, Box<dyn Driver>) {
    let inputs = vec![algorithm::Input { name: "in".into(), fields: Vec::new(), time: None }];
    let setup = algorithm::Setup { parameters: "{}".into(), inputs, key: Vec::new() };
    ((plugin.plan)(setup.clone()).unwrap().state_signature, (plugin.prepare)(setup).unwrap())
}

#[test]
fn a_migration_converts_state_and_partials_and_keeps_the_timer_and_the_generator() {
    use migration::Saved::{Partials, Slots};
    let (old, first) = prepared(Erased::of::<First, _>());
    let (new, second) = prepared(Erased::of::<Second, _>());
    assert_eq!([&*old, &*new], ["rust 1; []; state u8; partial u8", "rust 1; []; state text; partial f64"]);

    let fittings: Fittings = (Some(5), Some(6));
    let slot = encode(&(fittings, Some(7u8)));
    assert_eq!(second.migrate(&old, Slots, vec![slot.clone()]).unwrap(), [encode(&(fittings, Some("7")))]);
    let spoiled = encode(&Err::<u8, _>("a bad row"));
    let partials = second.migrate(&old, Partials, vec![encode(&Ok::<_, ()>(3u8)), spoiled.clone()]).unwrap();
    assert_eq!(partials, [encode(&Ok::<_, ()>(3.0)), spoiled]);
    let unchanged = first.migrate("rust 1; []; state u8; partial i8", Slots, vec![slot.clone()]).unwrap();
    assert_eq!(unchanged, std::slice::from_ref(&slot));

    for (driver, signature, reason) in [
        (&second, "rust 1; []; state i8", "saved as `i8`, but the migration reads `u8`"),
        (&second, "rust 1; [\"x\"]; state u8", "other fields or settings"),
        (&second, "v1", "not saved by"),
        (&first, &new, "has no `migrate`"),
    ] {
        let refusal = driver.migrate(signature, Slots, vec![slot.clone()]).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
}
