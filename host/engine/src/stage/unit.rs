//! All that one task holds of one node, and how that goes into a checkpoint and comes out of one.

use std::collections::HashMap;
use std::sync::Arc;

use contextor_model::plan::{NodePlan, Plan};
use contextor_model::plugin::Scope;

use super::operator::Operator;
use super::router::Resident;
use super::timers::Timers;
use crate::agenda::NEVER;
use crate::checkpoint::{SavedKey, SavedKeys};
use crate::error::Flow;
use crate::key::Key;
use crate::meter::Meter;
use crate::run::Options;
use crate::window::{Folders, Windower};

pub struct Unit {
    pub operator: Operator,
    pub pace: Pace,
}

/// What makes the plugin run. Only a chain's head has another than rows.
pub enum Pace {
    Rows,
    Timers(Timers),
    Windows(Box<Windower>),
}

impl Pace {
    pub fn next_due(&self) -> i64 {
        match self {
            Pace::Rows => NEVER,
            Pace::Timers(timers) => timers.agenda.next_due(),
            Pace::Windows(windower) => windower.agenda.next_due(),
        }
    }
}

pub fn is_timed_by_arrival(plan: &Plan, node: &NodePlan) -> bool {
    node.inputs.iter().all(|input| plan.streams[*input].timing.by_arrival)
}

impl Unit {
    pub fn prepare(plan: &Plan, node: &Arc<NodePlan>, meter: Arc<Meter>, options: Options) -> Flow<Self> {
        let pace = match &node.window {
            Some(window) => {
                let tasks = node.parallelism.unwrap_or(options.parallelism);
                let folders = node.combines().then(|| Folders::prepare(node, &meter, tasks)).transpose()?;
                Pace::Windows(Box::new(Windower::new(
                    node,
                    window,
                    is_timed_by_arrival(plan, node),
                    folders,
                    options,
                )))
            }
            None if node.shape.timers => Pace::Timers(Timers::default()),
            None => Pace::Rows,
        };
        Ok(Unit { operator: Operator::prepare(node.clone(), meter)?, pace })
    }

    /// For the same node in another plan.
    pub fn rebind(&mut self, node: &Arc<NodePlan>, meter: &Arc<Meter>) {
        self.operator.rebind(node.clone(), meter.clone());
        if let Pace::Windows(windower) = &mut self.pace {
            windower.reopen_inputs();
        }
    }

    /// Opens the task's slots, and takes from `shares` what belongs to their keys.
    pub fn restore(
        &mut self,
        opened: &[(u32, Key)],
        live: &HashMap<&[u8], u32>,
        shares: &[&SavedKeys],
    ) -> Flow {
        self.operator.open(opened)?;
        let all = shares.iter().flat_map(|share| &share.keys);
        let own: Vec<(u32, &SavedKey)> =
            all.filter_map(|saved| Some((*live.get(&saved.key[..])?, saved))).collect();
        let signature = shares.first().map_or("", |share| &share.signature);
        let global = shares.iter().filter_map(|share| Some((0, share.global.as_ref()?)));
        let keyed = own.iter().filter_map(|(slot, saved)| Some((*slot, saved.plugin.as_ref()?)));
        self.operator.guard.import_slots(signature, &global.chain(keyed).collect::<Vec<_>>())?;
        match &mut self.pace {
            Pace::Rows => {}
            Pace::Timers(timers) => timers
                .restore(opened.into(), own.iter().filter_map(|(slot, saved)| Some((*slot, saved.timer?)))),
            Pace::Windows(windower) => {
                let saved: Vec<_> =
                    own.iter().filter_map(|(slot, it)| Some((*slot, it.windows.as_deref()?))).collect();
                windower.restore(
                    &mut self.operator,
                    (signature, shares.first().map_or(0, |share| share.now)),
                    opened.into(),
                    &saved,
                )?
            }
        }
        Ok(())
    }

    /// To be called between works.
    pub fn save(&mut self, residents: &[Resident], now: i64) -> Flow<SavedKeys> {
        let Operator { node, guard, .. } = &mut self.operator;
        let is_keyed = node.shape.scope == Scope::Keyed;
        let residents = if is_keyed || node.window.is_some() { residents } else { &[] };
        let slots: Vec<u32> = residents.iter().map(|resident| resident.slot).collect();
        let global = if node.shape.scope == Scope::Global { guard.export_slots(&[0])?.pop() } else { None };
        let mut states = if is_keyed { guard.export_slots(&slots)? } else { Vec::new() }.into_iter();
        let mut windows =
            if let Pace::Windows(windower) = &self.pace { windower.save(guard, &slots)? } else { Vec::new() }
                .into_iter();
        let saved = |Resident { slot, key, touch }: &Resident| SavedKey {
            key: key.clone(),
            touch: *touch,
            plugin: states.next(),
            timer: if let Pace::Timers(timers) = &self.pace { timers.due(*slot) } else { None },
            windows: windows.next().map(Box::new),
        };
        let (signature, keys) = (node.shape.state_signature.clone(), residents.iter().map(saved).collect());
        Ok(SavedKeys { now, signature, global, keys })
    }
}
