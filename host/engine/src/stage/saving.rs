//! A task's keys, into a checkpoint and out of one.

use std::collections::HashMap;

use super::operator::Operator;
use super::router::{Resident, Router};
use super::task::{Pace, Task};
use super::{Chain, Work};
use crate::checkpoint::{Checkpoint, Piece, SavedKey, SavedKeys};
use crate::error::Flow;
use crate::key::Key;
use contextor_model::plugin::Scope;

/// Gives every key that some node of the chain has saved a slot, and each task its share of the state.
pub fn restore(chain: &Chain, checkpoint: &Checkpoint, router: &mut Router, tasks: &mut [Task]) -> Flow {
    let shares = |name: &str| checkpoint.keys(name).collect::<Vec<_>>();
    let shares: Vec<Vec<&SavedKeys>> = chain.nodes.iter().map(|(_, node)| shares(&node.name)).collect();
    let mut keys: Vec<_> =
        shares.iter().flatten().flat_map(|share| share.keys.iter().map(|key| (key, share.now))).collect();
    // A key that had no place in the order counts as heard at the checkpoint.
    keys.sort_by_key(|(saved, _)| saved.touch.map_or(u32::MAX, |touch| touch.rank));
    let arrivals =
        keys.iter().map(|(saved, now)| (&saved.key[..], saved.touch.map_or(*now, |it| it.arrival)));
    for (task, opened) in tasks.iter_mut().zip(router.readmit(arrivals)) {
        task.restore(opened, &shares)?;
    }
    Ok(())
}

impl Task {
    fn restore(&mut self, opened: Vec<(u32, Key)>, shares: &[Vec<&SavedKeys>]) -> Flow {
        let slots: HashMap<&[u8], u32> = opened.iter().map(|(slot, key)| (&key[..], *slot)).collect();
        let own = |node: usize| -> Vec<(u32, &SavedKey)> {
            let all = shares[node].iter().flat_map(|share| &share.keys);
            all.filter_map(|saved| Some((*slots.get(&saved.key[..])?, saved))).collect()
        };
        for (node, operator) in [&mut self.head].into_iter().chain(&mut self.downstream.followers).enumerate()
        {
            operator.open(&opened)?;
            let global = shares[node].iter().filter_map(|share| Some((0, share.global.as_ref()?)));
            let keyed =
                own(node).into_iter().filter_map(|(slot, saved)| Some((slot, saved.plugin.as_ref()?)));
            operator.import_slots(&global.chain(keyed).collect::<Vec<_>>())?;
        }
        let heads = own(0).into_iter();
        match &mut self.pace {
            Pace::Rows => {}
            Pace::Timers(timers) => {
                timers.restore(opened.clone(), heads.filter_map(|(slot, saved)| Some((slot, saved.timer?))))
            }
            Pace::Windows(windower) => {
                let saved: Vec<_> =
                    heads.filter_map(|(slot, saved)| Some((slot, saved.windows.as_deref()?))).collect();
                windower.restore(&mut self.head, opened.clone(), &saved)?
            }
        }
        Ok(())
    }

    /// After the work that has the barrier.
    pub(super) fn save(&mut self, work: &Work) -> Flow<Vec<(String, Piece)>> {
        let (residents, now) = (&work.residents, work.through.now);
        let slots: Vec<u32> = residents.iter().map(|resident| resident.slot).collect();
        let mut head = save_plugin(&mut self.head, residents, &slots, now)?;
        match &mut self.pace {
            Pace::Rows => {}
            Pace::Timers(timers) => {
                head.keys.iter_mut().zip(&slots).for_each(|(saved, slot)| saved.timer = timers.due(*slot))
            }
            Pace::Windows(windower) => {
                let windows = windower.save(&mut self.head, &slots)?;
                head.keys.iter_mut().zip(windows).for_each(|(saved, it)| saved.windows = Some(Box::new(it)));
            }
        }
        let mut pieces = vec![(self.head.node.name.clone(), Piece::Keys(head))];
        for follower in &mut self.downstream.followers {
            pieces.push((
                follower.node.name.clone(),
                Piece::Keys(save_plugin(follower, residents, &slots, now)?),
            ));
        }
        Ok(pieces)
    }
}

fn save_plugin(operator: &mut Operator, residents: &[Resident], slots: &[u32], now: i64) -> Flow<SavedKeys> {
    let (scope, has_windows) = (operator.node.shape.scope, operator.node.window.is_some());
    let global = if scope == Scope::Global { operator.export_slots(&[0])?.pop() } else { None };
    let mut states =
        if scope == Scope::Keyed { operator.export_slots(slots)? } else { Vec::new() }.into_iter();
    let saved = |Resident { key, touch, .. }: &Resident| SavedKey {
        key: key.clone(),
        touch: *touch,
        plugin: states.next(),
        timer: None,
        windows: None,
    };
    let keys =
        if scope == Scope::Keyed || has_windows { residents.iter().map(saved).collect() } else { Vec::new() };
    Ok(SavedKeys { now, global, keys })
}
