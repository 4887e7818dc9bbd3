use contextor_sdk::*;

/// Numbers each key's rows.
///
/// # Adds
///
/// - `count` (int): how many rows the key has had, this one included.
///
/// # Example
///
/// ```yaml
/// use: count
/// ```
#[params]
struct Count {
    /// The name of the added field.
    #[param(rename = "as", default = "count")]
    count: Added<i64>,
}

impl RowPlugin for Count {
    type State = i64;

    fn row(&self, count: &mut i64, _: Row, out: &mut Out) -> Result<()> {
        *count += 1;
        out.set(&self.count, *count);
        Ok(())
    }
}

export!(Count);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_from_one() {
        assert_eq!(
            Count::trial(json!({})).series("x", json!([7, null, 7])).column("count"),
            json!([1, 2, 3])
        );
    }
}
