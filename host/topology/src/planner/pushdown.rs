//! Pushes an aggregation down into a store, if one node reads the store's rows and its results stay the same.

use std::sync::Arc;

use contextor_model::connector::Buckets;
use contextor_model::edge::Edge;
use contextor_model::plan::{NodePlan, Part, Plan, SourcePlan, StreamId};
use contextor_model::time::{HOUR, MINUTE, SECOND};
use contextor_model::window::{Alignment, TimeScale, WindowAssigner};
use contextor_model::{Kind, index_of};

/// A plugin with this keyword is offered the fields of buckets. It reads them all if buckets can replace its rows.
const TAKES_BUCKETS: &str = "x-takes-buckets";

/// Every time zone's offset from UTC is a multiple of this.
const ZONE_STEP: i64 = 15 * MINUTE;

pub fn push_down(plan: &mut Plan) {
    for index in 0..plan.parts.len() {
        let Part::Source(source) = &plan.parts[index] else { continue };
        let mut source = SourcePlan::clone(source);
        let past = source.history.as_ref().map_or(&source.source, |history| &history.source);
        if past.store().is_none() {
            continue;
        }
        match with_buckets(plan, &source) {
            Ok((buckets, reader, node)) => {
                source.pushdown = Some(Ok(buckets));
                for stream in [source.output].into_iter().chain(node.late) {
                    plan.streams[stream].tables[0].fields = source.fields();
                }
                plan.parts[reader] = Part::Node(Arc::new(node));
            }
            Err(reason) => source.pushdown = Some(Err(reason)),
        }
        plan.parts[index] = Part::Source(Arc::new(source));
    }
}

/// Returns the buckets, the index of the node that reads them and that node's new plan, or the reason against
/// pushdown.
fn with_buckets(plan: &Plan, source: &SourcePlan) -> Result<(Buckets, usize, NodePlan), String> {
    let (index, node) = only_reader(plan, source.output)?;
    let (name, fields) = (&node.name, &source.source.info().fields);
    let needs_rows = || format!("`{name}` needs the rows themselves");
    let takes_buckets = node.plugin.description().parameters[TAKES_BUCKETS] == true;
    let window =
        node.window.as_ref().filter(|_| node.shape.mergeable && takes_buckets).ok_or_else(needs_rows)?;
    if source.history.is_none() && source.source.info().is_live {
        return Err("it is polled".into());
    }
    if source.time.is_none() {
        return Err("the source has no `time`".into());
    }
    let (width, phase) =
        grid(&window.assigner).ok_or_else(|| format!("the windows of `{name}` fit no buckets"))?;
    let mut key = source.key.clone();
    key.extend(
        node.setup
            .key
            .iter()
            .filter_map(|it| index_of(fields, &it.name))
            .filter(|it| !source.key.contains(it)),
    );
    let values = node.shape.reads[0].clone();
    let is_summable =
        |value: &usize| matches!(fields[*value].kind, Kind::Int | Kind::Float) && !key.contains(value);
    if values.is_empty() || !values.iter().all(is_summable) {
        return Err(needs_rows());
    }
    let tail = source.history.as_ref().map_or(0, |history| history.overlap);
    let buckets = Buckets { width, phase, key, values, tail };

    let mut setup = node.setup.clone();
    setup.inputs[0].fields = SourcePlan { pushdown: Some(Ok(buckets.clone())), ..source.clone() }.fields();
    let shape = node.plugin.transform_fields(&setup).ok().and_then(Result::ok).ok_or_else(needs_rows)?;
    if !(fields.len()..setup.inputs[0].fields.len()).all(|added| shape.reads[0].contains(&added))
        || !shape.mergeable
    {
        return Err(needs_rows());
    }
    let (past, own) = match &source.history {
        Some(history) => (&history.source, history.own(&buckets).ok_or("the history lacks a field")?),
        None => (&source.source, buckets.clone()),
    };
    past.store().and_then(|store| store.why_no_pushdown(&own)).map_or(Ok(()), Err)?;
    Ok((buckets, index, NodePlan { setup, shape, ..node.clone() }))
}

fn only_reader(plan: &Plan, stream: StreamId) -> Result<(usize, &NodePlan), String> {
    let readers =
        |stream| plan.parts.iter().enumerate().filter(move |(_, part)| part.inputs().contains(&stream));
    let [(index, reader)] = readers(stream).collect::<Vec<_>>()[..] else {
        return Err("no single node reads them".into());
    };
    let name = reader.name();
    let Part::Node(node) = reader else { return Err(format!("`{name}` needs the rows themselves")) };
    if node.edges != [Edge::default()] || node.retention.max_keys.is_some() {
        return Err(format!("`{name}` has other inputs, a grouping, a buffer or `max_keys`"));
    }
    match node.late.and_then(|late| readers(late).next()) {
        Some(_) => Err(format!("`{name}.late` is read")),
        None => Ok((index, node)),
    }
}

/// Returns the width and the phase of buckets that never straddle a window's bound.
fn grid(cut: &WindowAssigner) -> Option<(i64, i64)> {
    let (alignment, lengths, moments): (&Alignment, _, _) = match cut {
        WindowAssigner::Time { size, slide, alignment, .. } => (alignment, [*size, *slide], [None, None]),
        WindowAssigner::Landmark { since: since @ Some(_), until, every, alignment } => {
            (alignment, [*every, 0], [*since, *until])
        }
        _ => return None,
    };
    let width = match alignment.scale {
        TimeScale::Elapsed => common_divisor(lengths[0], lengths[1]),
        TimeScale::WallClock(_) => lengths.into_iter().fold(ZONE_STEP, common_divisor),
        TimeScale::Months(_) => ZONE_STEP,
    };
    let width = moments
        .into_iter()
        .flatten()
        .map(|it| it.saturating_sub(alignment.offset))
        .fold(width, common_divisor);
    // The newest bucket is read as single rows, so buckets should be short.
    let width = if width > HOUR { common_divisor(width, HOUR) } else { width };
    (width >= SECOND)
        .then(|| (width, (alignment.offset + i64::from(alignment.closed_right)).rem_euclid(width)))
}

fn common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a.saturating_abs() } else { common_divisor(b, a % b) }
}
