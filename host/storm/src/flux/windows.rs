//! Converts the methods of Storm's windowed bolts to a node's `window`.

use std::collections::HashSet;

use contextor_model::Problem;
use contextor_model::time::{DAY, HOUR, MILLISECOND, SECOND, format_duration};
use contextor_topology::yaml::{Content, Node, parse_inline};

use super::converter::Converter;
use super::native::{NativePart, map, map_of, plain, put, quoted};
use super::object::{Call, JavaObject};
use super::placeholders::is_unfilled;

#[derive(Clone)]
enum WindowLength {
    Rows(Node),
    Time(Node),
}

/// Returns the length of a `TimeUnit`, or of the unit that a factory of Storm's or Java's `Duration` is named for.
pub fn unit(name: &str) -> Option<i64> {
    match name.to_lowercase().trim_start_matches("of") {
        "" | "millis" | "milliseconds" => Some(MILLISECOND),
        "seconds" => Some(SECOND),
        "minutes" => Some(60 * SECOND),
        "hours" => Some(HOUR),
        "days" => Some(DAY),
        _ => None,
    }
}

impl<'a> Converter<'a> {
    /// Gives the node its window, if it has one. Returns the calls that are about something else.
    pub fn window(&mut self, node: &mut NativePart, bolt: &'a JavaObject) -> Vec<&'a Call> {
        let (mut cut, mut lag, mut time, mut about, mut others) = (None, None, None, None, Vec::new());
        for call in &bolt.calls {
            // A plugin may have a parameter `window` or `lag`.
            let word = if call.name.starts_with("with") { call.word() } else { String::new() };
            match (word.as_str(), &call.arguments[..]) {
                ("window", [size]) => {
                    cut = self.length(size).zip(Some(Some(WindowLength::Rows(plain(&call.span, 1)))))
                }
                ("window", [size, slide]) => cut = self.length(size).zip(self.length(slide).map(Some)),
                ("tumblingwindow", [size]) => cut = self.length(size).zip(Some(None)),
                ("lag", [length]) => match self.length(length) {
                    Some(WindowLength::Time(length)) => lag = Some(length),
                    Some(WindowLength::Rows(_)) => self.refuse_call(bolt, call),
                    None => {}
                },
                ("timestampfield", [field]) if field.text().is_some() => time = Some(field),
                ("latetuplestream", [id]) if id.text().is_some() => {}
                ("watermarkinterval", [_]) => {
                    self.warn(
                        &call.span,
                        format!("`{}` has no effect: every row moves its key's clock", call.name),
                    );
                }
                (
                    "window" | "tumblingwindow" | "lag" | "timestampfield" | "timestampextractor"
                    | "latetuplestream",
                    _,
                ) => {
                    self.refuse_call(bolt, call);
                }
                _ => {
                    others.push(call);
                    continue;
                }
            }
            about = about.or(Some(call));
        }
        let Some(first) = about else { return others };
        let Some((size, slide)) = cut else {
            if bolt.calls.iter().all(|call| !call.word().ends_with("window")) {
                let problem =
                    Problem::error(format!("`{}` needs `withWindow` or `withTumblingWindow`", first.name));
                self.refuse::<()>(&first.span, problem);
            }
            return others;
        };
        let closes_by_time = matches!(slide.as_ref().unwrap_or(&size), WindowLength::Time(_));
        let mut window = Vec::new();
        match size {
            WindowLength::Rows(rows) => put(&mut window, "count", rows),
            WindowLength::Time(time) => put(&mut window, "size", time),
        }
        if let Some(WindowLength::Rows(slide) | WindowLength::Time(slide)) = slide {
            put(&mut window, "slide", slide);
        }
        if closes_by_time {
            put(&mut window, "closed", plain(&first.span, "right"));
        }
        match lag {
            Some(lag) if closes_by_time && time.is_some() => put(&mut window, "lateness", lag),
            Some(lag) => {
                self.warn(&lag.span, "a lag has no effect unless event time closes the window".into())
            }
            None if closes_by_time && time.is_some() => {
                put(&mut window, "lateness", plain(&first.span, "0s"))
            }
            None => {}
        }
        if time.is_some() || closes_by_time || window[0].key == "size" {
            self.choose_time(bolt, time);
        }
        node.set("window", map_of(&first.span, window));
        others
    }

    fn length(&mut self, argument: &Node) -> Option<WindowLength> {
        if argument.text().is_some() {
            return Some(WindowLength::Rows(argument.clone()));
        }
        let component = self.component(argument)?;
        let (amount, unit) = match (component.short_class(), &component.arguments[..], &component.factory) {
            ("Count", [rows], _) => return Some(WindowLength::Rows(rows.clone())),
            ("Duration", [amount, name], _) => (amount, name.text().and_then(unit)),
            ("Duration", [amount], Some(factory)) => (amount, unit(factory)),
            ("Count" | "Duration", ..) => (argument, None),
            _ => return self.refuse_class(component, "A window's length is a `Count` or a `Duration`."),
        };
        if matches!(&amount.content, Content::Scalar(scalar) if is_unfilled(scalar)) {
            return Some(WindowLength::Time(amount.clone()));
        }
        let number = amount.text().and_then(|amount| amount.parse::<u32>().ok());
        match number.zip(unit).and_then(|(number, unit)| unit.checked_mul(number.into())) {
            Some(length) => Some(WindowLength::Time(plain(&amount.span, format_duration(length)))),
            None => {
                let problem =
                    Problem::error(format!("`{}` is not a number of rows or a length of time", component.id));
                let cure = "Give a `Count` as `constructorArgs: [100]`, and a `Duration` as `[10, SECONDS]`.";
                self.refuse(&component.class_span, problem.cure(cure))
            }
        }
    }

    /// Sets `time` on the sources upstream of a windowed bolt. Storm names the time field on the bolt instead.
    fn choose_time(&mut self, bolt: &'a JavaObject, field: Option<&Node>) {
        let (mut waiting, mut upstream) = (vec![bolt.id.as_str()], HashSet::new());
        while let Some(id) = waiting.pop() {
            let producers = self.incoming.get(id).into_iter().flatten().map(|stream| stream.from.as_str());
            waiting
                .extend(producers.filter(|producer| upstream.insert(self.definition.native_name(producer))));
        }
        let (name, mut disagreeing, definition) = (field.and_then(Node::text), None, self.definition);
        if let Some((field, name)) = field.zip(name) {
            let mut between = definition
                .vertices
                .iter()
                .filter(|it| it.section != "spouts" && upstream.contains(&definition.native_name(&it.id)));
            let declaring = between.clone().find(|it| self.says_it_sets(it, name));
            if let Some(setter) = declaring.or_else(|| between.find(|it| self.adds(it, name))) {
                let problem = Problem::error(format!(
                    "`{}` takes its time from `{name}`, which `{}` may set on the way",
                    bolt.id, setter.id
                ));
                let cure = format!(
                    "A row gets its time at the spout. Name a field that the spout emits, and let `{}` set another.",
                    setter.id
                );
                self.refuse::<()>(&field.span, problem.cure(cure));
            }
            // Inferred fields depend on the sources' time. If only they show the error, the time is still set, or the
            // rounds would never settle.
            if declaring.is_some() {
                return;
            }
        }
        for source in
            self.native.parts.iter_mut().filter(|it| it.section == "sources" && upstream.contains(&it.name))
        {
            if *self.time_fields.entry(source.name.clone()).or_insert(name.map(String::from))
                != name.map(String::from)
            {
                disagreeing = Some(source.name.clone());
            } else if let Some((field, name)) = field.zip(name) {
                source.set("time", field.clone());
                if let Some(Node { content: Content::Map(fields), .. }) = source.setting("fields")
                    && let Some(declared) =
                        fields.iter_mut().find(|it| it.key == name && it.value.text() == Some("int"))
                {
                    let span = &field.span;
                    declared.value = map(span, [("type", plain(span, "time")), ("unit", quoted(span, "ms"))]);
                }
            }
        }
        if let Some(source) = disagreeing {
            let problem = Problem::error(format!(
                "`{}` and another window disagree on the time of `{source}`",
                bolt.id
            ));
            let cure = "A source's rows have one time. Give all its windows the same `withTimestampField`.";
            self.refuse::<()>(field.map_or(&bolt.id_span, |field| &field.span), problem.cure(cure));
        }
    }

    /// Whether the parameters of the bolt or of its algorithm name `field` as one that it sets.
    fn says_it_sets(&self, bolt: &JavaObject, field: &str) -> bool {
        let algorithms =
            bolt.algorithms().filter_map(|it| self.definition.component(it.entry("ref")?.value.text()?));
        let gives = |call: &Call, value: &Node| {
            // A variable may spell a whole map.
            let spelled = match &value.content {
                Content::Scalar(scalar) if scalar.may_be_inline => parse_inline(&scalar.text, &value.span),
                _ => None,
            };
            let entries = spelled.as_ref().unwrap_or(value).entries();
            match call.word().as_str() {
                "as" => value.text() == Some(field),
                "rename" => entries.iter().any(|it| it.key != field && it.value.text() == Some(field)),
                "set" | "defaults" => entries.iter().any(|it| it.key == field),
                _ => false,
            }
        };
        let mut calls = algorithms.chain([bolt]).flat_map(|object| &object.calls);
        calls.any(|call| call.arguments.iter().any(|value| gives(call, value)))
    }

    /// Whether the bolt emits `field` although one of its inputs lacks it.
    fn adds(&self, bolt: &JavaObject, field: &str) -> bool {
        let emitted = self.inferred.fields(&self.definition.native_name(&bolt.id));
        let mut inputs = self.incoming.get(bolt.id.as_str()).into_iter().flatten();
        emitted.is_some_and(|fields| fields.contains(&field))
            && inputs.any(|stream| self.input_fields(stream).is_some_and(|fields| !fields.contains(&field)))
    }
}
