//! Plans the streams that leave a node: the plugin's fields, and the fields that the host adds.

use contextor_model::plan::{OutputPlan, Provenance, Stream, StreamId, WINDOW_END, WINDOW_START};
use contextor_model::plugin::{
    Output, OutputField, OutputTable, Plugin, ROW_FAMILY, Setup, Shape, TableSchema, keyword,
};
use contextor_model::timing::Timing;
use contextor_model::{Field, Kind, index_of};

use super::Planner;
use super::endpoints::rows_named;
use super::graph::stream_name;
use super::node::NodeSettings;
use super::time_order::{self, NodeTiming};

/// Returns the field `error`, with underscores in front if that name is taken.
pub fn reason_field(beside: &[Field]) -> Field {
    let mut name = String::from("error");
    while index_of(beside, &name).is_some() {
        name.insert(0, '_');
    }
    Field::new(name, Kind::Text)
}

/// Returns every input's fields side by side, which is how the engine holds rows if the plugin reads its inputs
/// separately.
fn side_by_side(setup: &Setup, shape: &Shape) -> Vec<Field> {
    let prefixed = |input: &TableSchema| {
        let prefix = input.name.replace('.', "_");
        input
            .fields
            .iter()
            .map(|field| Field::new(format!("{prefix}_{}", field.name), field.kind))
            .collect::<Vec<_>>()
    };
    if shape.reads.len() == 1 {
        setup.inputs[0].fields.clone()
    } else {
        setup.inputs.iter().flat_map(prefixed).collect()
    }
}

struct Layout<'a> {
    setup: &'a Setup,
    /// The plugin is given windows.
    from_windows: bool,
    /// The output rows keep the times of the input rows.
    keeps_times: bool,
}

impl Planner<'_> {
    /// Adds and returns the plugin's outputs, `.errors`, and `.late` if rows can be late.
    pub(super) fn output_streams(
        &mut self,
        node: &str,
        plugin: &dyn Plugin,
        setup: &Setup,
        shape: &Shape,
        settings: &NodeSettings,
        node_timing: &NodeTiming,
    ) -> (Vec<OutputPlan>, OutputPlan, Option<StreamId>) {
        let description = plugin.description();
        let from_windows = description.input_family != ROW_FAMILY;
        let layout = Layout {
            setup,
            from_windows,
            keeps_times: !from_windows || description.says(keyword::KEEPS_TIMES),
        };
        let timing_of = |output: &Output| {
            time_order::of_output(output, description, settings.window.as_ref(), node_timing)
        };
        let mut add = |(stream, columns)| OutputPlan { stream: self.add_stream(stream), columns };

        let outputs = shape.outputs.iter().map(|output| {
            let name = stream_name(node, &output.name);
            add(if output.windowed {
                layout.windows(name, output, &description.output_family, timing_of(output))
            } else {
                layout.rows(name, output, timing_of(output))
            })
        });
        let outputs = outputs.collect();

        let row_fields = side_by_side(setup, shape);
        let errors = errors_output(if from_windows { &[] } else { &row_fields }, setup);
        let errors = add(layout.rows(format!("{node}.errors"), &errors, timing_of(&errors)));
        let late = node_timing.has_late_rows.then(|| {
            let time = setup.inputs[0].time.clone().filter(|_| shape.reads.len() == 1);
            self.add_stream(rows_named(
                format!("{node}.late"),
                row_fields,
                time,
                setup.key.clone(),
                time_order::of_late_rows(node_timing),
            ))
        });
        (outputs, errors, late)
    }
}

/// Describes `.errors`: the row that failed, or else the window's key and bounds, and then the reason.
fn errors_output(row: &[Field], setup: &Setup) -> Output {
    let reason = reason_field(&[row, &setup.key].concat());
    let carried = row.iter().enumerate().map(|(position, field)| (field.clone(), Some(position)));
    let fields = carried.chain([(reason, None)]).map(|(Field { name, kind }, carried)| OutputField {
        name,
        kind,
        carried,
    });
    let tables = vec![OutputTable { name: String::new(), fields: fields.collect() }];
    Output { name: "errors".into(), stands_alone: row.is_empty(), windowed: false, tables }
}

impl Layout<'_> {
    fn rows(&self, name: String, output: &Output, timing: Timing) -> (Stream, Vec<Provenance>) {
        let mut computed = 0..;
        let mut own: Vec<(Field, Provenance)> = Vec::new();
        for field in &output.tables[0].fields {
            let provenance = field.carried.map_or_else(
                || Provenance::Computed(computed.next().unwrap_or_default()),
                Provenance::Carried,
            );
            own.push((Field::new(&field.name, field.kind), provenance));
        }
        let mut front: Vec<_> = self
            .setup
            .key
            .iter()
            .cloned()
            .zip((0..).map(Provenance::Key))
            .filter(|_| output.stands_alone)
            .collect();
        let is_among = |field: &Field, others: &[(Field, Provenance)]| {
            others.iter().any(|(other, _)| other.name == field.name)
        };
        if self.from_windows {
            let bounds = [(WINDOW_START, Provenance::WindowStart), (WINDOW_END, Provenance::WindowEnd)];
            let bounds = bounds.map(|(name, provenance)| (Field::new(name, Kind::Time), provenance));
            front.retain(|(field, _)| !is_among(field, &bounds));
            front.extend(bounds);
            own.retain(|(field, _)| !is_among(field, &front));
        } else {
            front.retain(|(field, _)| !is_among(field, &own));
        }
        let (fields, columns): (Vec<Field>, Vec<Provenance>) = front.into_iter().chain(own).unzip();

        // Key and time follow their fields through a renaming.
        let input = &self.setup.inputs[0];
        let renamed = |name: &str| {
            let carried = Provenance::Carried(index_of(&input.fields, name)?);
            let names = || {
                fields
                    .iter()
                    .zip(&columns)
                    .filter(|(_, column)| **column == carried)
                    .map(|(field, _)| &field.name)
            };
            names().find(|new| *new == name).or(names().next()).cloned()
        };
        let mut key = self.setup.key.clone();
        for index in 0..key.len() {
            if let Some(name) = renamed(&key[index].name).filter(|name| index_of(&key, name).is_none()) {
                key[index].name = name;
            }
        }
        let time = input
            .time
            .as_deref()
            .filter(|_| self.keeps_times)
            .and_then(|time| renamed(time).or(time_among(time, &fields)));
        (rows_named(name, fields, time, key, timing), columns)
    }

    fn windows(
        &self,
        name: String,
        output: &Output,
        family: &str,
        timing: Timing,
    ) -> (Stream, Vec<Provenance>) {
        let table = |table: &OutputTable| {
            let fields: Vec<Field> =
                table.fields.iter().map(|field| Field::new(&field.name, field.kind)).collect();
            let input = self
                .setup
                .inputs
                .iter()
                .find(|input| input.name == table.name)
                .unwrap_or(&self.setup.inputs[0]);
            let time = input.time.as_deref().and_then(|time| time_among(time, &fields));
            let is_unnamed = table.name.is_empty();
            TableSchema { name: if is_unnamed { name.clone() } else { table.name.clone() }, fields, time }
        };
        let tables = output.tables.iter().map(table).collect();
        (Stream { name, family: family.into(), tables, key: self.setup.key.clone(), timing }, Vec::new())
    }
}

fn time_among(name: &str, fields: &[Field]) -> Option<String> {
    fields.contains(&Field::new(name, Kind::Time)).then(|| name.into())
}
