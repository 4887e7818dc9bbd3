use contextor_sdk::*;

/// Chooses, orders and renames fields.
///
/// A row keeps its key and its time even if their fields are dropped or renamed.
///
/// # Example
///
/// ```yaml
/// use: select
/// with: { keep: [id, timestamp, value], rename: { value: celsius } }
/// ```
#[params]
struct Select {
    /// The only fields to keep, in this order, by their names in the input.
    #[param(min_items = 1)]
    keep: Option<Vec<String>>,
    /// The fields to leave out.
    #[param(default)]
    drop: Vec<String>,
    /// New names, as `old: new`.
    #[param(default)]
    rename: Entries<String>,
}

impl Select {
    /// Not `Field` parameters, which would make the host send the columns.
    fn report_unknown_fields(&self, setup: &mut Setup) {
        let listed = |parameter: &str, names: &[String]| -> Vec<_> {
            names.iter().enumerate().map(|(at, name)| (format!("{parameter}.{at}"), name.clone())).collect()
        };
        let mut named = listed("keep", self.keep.as_deref().unwrap_or_default());
        named.extend(listed("drop", &self.drop));
        named.extend(self.rename.0.iter().map(|(old, _)| (format!("rename.{old}"), old.clone())));
        for (parameter, name) in named {
            if let Err(error) = setup.kind_of(&name) {
                setup.report(error.about(parameter));
            }
        }
    }
}

impl RowPlugin for Select {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        if self.keep.is_some() && !self.drop.is_empty() {
            bail!("drop" => "give `keep` or `drop`, not both");
        }
        if self.keep.is_none() && self.drop.is_empty() && self.rename.0.is_empty() {
            bail!("it needs `keep`, `drop` or `rename`");
        }
        self.report_unknown_fields(setup);
        let all = setup.input().fields.iter().map(|field| field.name.clone());
        let kept =
            self.keep.clone().unwrap_or_else(|| all.filter(|name| !self.drop.contains(name)).collect());
        if kept.is_empty() {
            bail!("drop" => "it would drop every field");
        }
        for (old, new) in &self.rename.0 {
            if new.is_empty() {
                bail!(format!("rename.{old}") => "a field's name cannot be empty");
            }
            if !kept.contains(old) && setup.kind_of(old).is_ok() {
                bail!(format!("rename.{old}") => "it renames `{old}`, but does not keep it");
            }
        }
        let mut names = Vec::new();
        for field in &kept {
            let name = self.rename.0.iter().find(|(old, _)| old == field).map_or(field, |(_, new)| new);
            if names.contains(&name) {
                let renamed = self.rename.0.iter().any(|(_, new)| new == name);
                bail!(if renamed { "rename" } else { "keep" } => "two fields would be named `{name}`");
            }
            names.push(name);
            if setup.kind_of(field).is_ok() {
                setup.carry(field, name)?;
            }
        }
        Ok(())
    }

    fn row(&self, _: &mut (), _: Row, _: &mut Out) -> Result<()> {
        Ok(())
    }
}

export!(Select);

#[cfg(test)]
mod tests {
    use super::*;

    fn row() -> Json {
        json!({ "a": 1, "b": 2, "c": 3 })
    }

    #[test]
    fn keeps_in_order_drops_and_swaps_names() {
        let selected = |parameters| Select::trial(parameters).rows(json!([row()])).rows[0].to_string();
        assert_eq!(selected(json!({ "keep": ["c", "a"], "rename": { "a": "x" } })), r#"{"c":3,"x":1}"#);
        assert_eq!(selected(json!({ "drop": ["b"] })), r#"{"a":1,"c":3}"#);
        assert_eq!(selected(json!({ "rename": { "a": "b", "b": "a" } })), r#"{"b":1,"a":2,"c":3}"#);
    }

    #[test]
    fn says_what_cannot_work() {
        let problems = |parameters| Select::trial(parameters).problems(row());
        assert_eq!(problems(json!({ "keep": ["a", "d"] })), ["keep.1: there is no field `d`"]);
        assert_eq!(problems(json!({ "drop": ["a", "b", "c"] })), ["drop: it would drop every field"]);
        assert_eq!(problems(json!({ "rename": { "a": "b" } })), ["rename: two fields would be named `b`"]);
        assert_eq!(
            problems(json!({ "drop": ["a"], "rename": { "a": "x" } })),
            ["rename.a: it renames `a`, but does not keep it"]
        );
    }
}
