//! Turns a stored text into a plan, as its owner.

use std::collections::BTreeMap;
use std::sync::Arc;

use contextor_model::allowance::Share;
use contextor_model::connector::Connector;
use contextor_model::edge::Overflow;
use contextor_model::plan::{Part, Plan};
use contextor_model::wording::excerpt;
use contextor_topology::{Checked, Draft, Secrets, Toolbox};

use super::{Host, Named, Owner};
use crate::ends::{self, Desk};
use crate::refusal::{Outcome, Refusal, blocking, problems_of};
use crate::store::{Kind, Override, Text};
use crate::{report, wire};

/// What a row in a buffer is taken to cost, for itself and for each field.
const BUFFERED_BYTES: (u64, u64) = (48, 16);

/// It gives the same source or sink again while one is in use, so a swap can tell which are untouched.
#[derive(Clone)]
pub struct Planner {
    host: Arc<Host>,
    owner: Arc<Owner>,
    name: String,
    connectors: Arc<[Arc<dyn Connector>]>,
}

pub struct Planned {
    pub plan: Arc<Plan>,
    pub warnings: Vec<wire::Problem>,
    pub secrets: Secrets,
    /// Those that still apply.
    pub overrides: BTreeMap<String, Override>,
    /// By the name of the part that uses each.
    pub named: BTreeMap<String, Arc<Named>>,
    /// The digests of plugins whose files cannot be loaded now.
    pub spoiled: Vec<u64>,
}

#[derive(PartialEq)]
enum Extent {
    Whole,
    Fragment,
}

impl Planner {
    pub fn new(host: &Arc<Host>, owner: &Arc<Owner>, name: &str, desk: &Arc<Desk>) -> Self {
        let connectors = ends::for_topology(host, owner, desk).into();
        Planner { host: host.clone(), owner: owner.clone(), name: name.into(), connectors }
    }

    /// Its sources take nothing from those that run.
    pub(super) fn for_preview(self) -> Self {
        Planner { connectors: self.connectors.iter().cloned().map(ends::Anonymous::wrap).collect(), ..self }
    }

    /// Every problem, and as many parts as can be planned.
    pub async fn check(&self, text: &Text) -> Outcome<wire::Checked> {
        let parts = |plan: &Plan| plan.parts.iter().map(|part| report::part_plan(plan, part)).collect();
        let Refusal { status, body } = match self.plan(text, &BTreeMap::new()).await {
            Ok(planned) => {
                return Ok(wire::Checked { parts: parts(&planned.plan), problems: planned.warnings });
            }
            Err(refusal) => refusal,
        };
        let problems = match *body {
            _ if status.is_server_error() => return Err(Refusal { status, body }),
            wire::Failure { error, help, problems, .. } if problems.is_empty() => {
                vec![wire::Problem::of_whole(true, error, help)]
            }
            wire::Failure { problems, .. } => problems,
        };
        Ok(wire::Checked {
            parts: self.plan_fragment(text).await.map(|it| parts(&it.plan)).unwrap_or_default(),
            problems,
        })
    }

    /// Opens no connection and writes nothing.
    pub async fn plan(&self, text: &Text, overrides: &BTreeMap<String, Override>) -> Outcome<Planned> {
        let (planner, text, overrides) = (self.clone(), text.clone(), overrides.clone());
        blocking(move || planner.plan_here(&text, overrides, Extent::Whole)).await
    }

    /// As much as can be planned, for its sources to collect. It is not to be run.
    pub async fn plan_fragment(&self, text: &Text) -> Outcome<Planned> {
        let (planner, text) = (self.clone(), text.clone());
        blocking(move || planner.plan_here(&text, BTreeMap::new(), Extent::Fragment)).await
    }

    fn plan_here(
        &self,
        text: &Text,
        overrides: BTreeMap<String, Override>,
        extent: Extent,
    ) -> Outcome<Planned> {
        let Planner { host, owner, name, connectors } = self;
        let problems = |findings: &[_]| problems_of(findings, owner.workspace.root(), name);
        let draft = Draft::hosted(name, &text.yaml, &text.vars, &owner.hosting(&host.store)?);
        let mut draft = draft.map_err(|finding| Refusal::of_problems(problems(&[*finding])))?;
        let overrides = apply(overrides, &mut draft)?;

        let (library, spoiled) = host.library(owner, draft.plugin_places());
        let toolbox = Toolbox { connectors, plugins: &library, allowance: Some(&owner.memory) };
        let Checked { plan, fragment, findings, mut secrets, .. } = draft.check(&toolbox);
        let plan = plan.or(fragment.filter(|_| extent == Extent::Fragment));
        let plan =
            Plan { name: name.clone(), ..plan.ok_or_else(|| Refusal::of_problems(problems(&findings)))? };
        if extent == Extent::Whole {
            ends::check_calls(&plan)?;
            self.check_spills(&plan)?;
        }

        let named = self.named_in(&plan)?;
        named.values().for_each(|named| secrets.extend(&named.journal.secrets()));
        host.hide_data_folder(&mut secrets);
        let warnings = problems(&findings);
        Ok(Planned { plan: Arc::new(plan), warnings, secrets, overrides, named, spoiled })
    }

    fn named_in(&self, plan: &Plan) -> Outcome<BTreeMap<String, Arc<Named>>> {
        let find = |(part, kind, reference): (String, Kind, &str)| {
            Ok((part, self.host.find_named(&self.owner, kind, reference)?))
        };
        ends::references(plan).map(find).collect()
    }

    /// A spill's files have no names, so no count of the disk finds them.
    fn check_spills(&self, plan: &Plan) -> Outcome {
        let buffers = plan.parts.iter().flat_map(Part::edges).filter_map(|edge| edge.buffer);
        let bytes: u64 = buffers.filter(|it| it.overflow == Overflow::Spill).map(|it| it.spill_bytes).sum();
        if bytes > 0 && bytes > self.owner.disk_left() {
            let (needed, left) = (bytes >> 20, self.owner.disk_left() >> 20);
            let error = format!(
                "its buffers may spill {needed} MB, and `{}` has {left} MB of disk left",
                self.owner.name
            );
            return Err(Refusal::invalid(error).help("Give them a lower `limit`."));
        }
        Ok(())
    }

    /// The memory for the rows that its buffers and windows may hold. Plugins are charged as they grow.
    pub fn reserve(&self, plan: &Plan) -> Outcome<Share> {
        let edges = plan.parts.iter().flat_map(|part| part.inputs().iter().zip(part.edges()));
        let buffered = edges.filter_map(|(input, edge)| {
            let fields: usize = plan.streams[*input].tables.iter().map(|table| table.fields.len()).sum();
            Some(edge.buffer?.rows as u64 * (BUFFERED_BYTES.0 + BUFFERED_BYTES.1 * fields as u64))
        });
        let keeps_rows =
            |part: &Part| matches!(part, Part::Node(node) if node.window.is_some() && !node.shape.mergeable);
        let windowed =
            if plan.parts.iter().any(keeps_rows) { self.host.config.options.window_memory as u64 } else { 0 };
        let mut share = self.owner.memory.share();
        share.grow(buffered.sum::<u64>() + windowed).map_err(|exhausted| {
            Refusal::conflict(exhausted)
                .help("Make its buffers smaller, pause another topology, or ask an admin for more.")
        })?;
        Ok(share)
    }
}

impl Host {
    pub(super) fn hide_data_folder(&self, secrets: &mut Secrets) {
        secrets.add(&format!("{}{}", self.config.data.display(), std::path::MAIN_SEPARATOR), String::new());
    }
}

fn apply(overrides: BTreeMap<String, Override>, draft: &mut Draft) -> Outcome<BTreeMap<String, Override>> {
    let mut applied = BTreeMap::new();
    for (node, Override { tasks, declared: before }) in overrides {
        let declared = draft.parallelism_of(&node);
        if before.is_none() && declared.is_none() {
            return Err(Refusal::invalid(format_args!("there is no node `{}`", excerpt(&node, 80))).help(
                "`contextor status` lists them. Sources, sinks and inserted nodes cannot be rebalanced.",
            ));
        }
        if before.is_none() || before == declared {
            draft.set_parallelism(&node, tasks);
            applied.insert(node, Override { tasks, declared });
        }
    }
    Ok(applied)
}
