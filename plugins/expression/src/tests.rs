use contextor_sdk::*;

use crate::Expression;

/// Adds the value of one expression.
#[params]
struct Probe {
    source: String,
    #[param(skip)]
    compiled: Option<(Expression, Added<Any>)>,
}

impl RowPlugin for Probe {
    type State = ();

    fn setup(&mut self, setup: &mut Setup) -> Result<()> {
        let expression = Expression::compile(&self.source, &[], setup)?;
        let added = setup.replace_as("result", expression.kind());
        self.compiled = Some((expression, added));
        Ok(())
    }

    fn look_ahead(&mut self, rows: Rows) {
        self.compiled.as_mut().unwrap().0.evaluate(rows, &[]);
    }

    fn row(&self, _: &mut (), row: Row, out: &mut Out) -> Result<()> {
        let (expression, added) = self.compiled.as_ref().unwrap();
        out.set(added, expression.value(row));
        Ok(())
    }
}

/// The time is Thursday, 2024-02-29T13:45:30.5Z.
fn row() -> Json {
    json!({
        "n": 7, "x": 2.5, "gap": null, "name": "Küche-1", "ok": true, "time": 1_709_214_330.5,
        "Wind Speed": 3, "raw": [1, 255],
    })
}

fn problems(source: &str) -> Vec<String> {
    Probe::trial(json!({ "source": source })).problems(row())
}

/// Each line is `EXPRESSION => JSON`.
#[track_caller]
fn check(cases: &str) {
    for (source, expected) in cases.trim().lines().map(|line| line.rsplit_once(" => ").unwrap()) {
        assert_eq!(problems(source), [""; 0], "{source}");
        let outcome = Probe::trial(json!({ "source": source })).rows(json!([row()]));
        assert_eq!(outcome.rows[0]["result"].to_string(), expected, "{source}");
    }
}

#[test]
fn arithmetic() {
    check(
        r#"
        1 + n * 2 - 3 => 12
        -n / 2 => -3
        -n % 2 => -1
        n / 2.0 => 3.5
        -2 ^ 2 => 4.0
        2 ^ 3 ^ 2 => 64.0
        n / 0 => null
        x / 0 => null
        9223372036854775807 + n => null
        1e308 * x => null
        sqrt(-x) is null => true
        n & 0x0e >> 1 => 3
        N + "Wind Speed" -- a comment => 10
        round(x) + round(-0.2) => 3.0
        round(1234.567, 2) => 1234.57
        round(1234.567, -2) => 1200.0
        round(x, 400) => 2.5
        trunc(0.29, 2) => 0.29
        log(2, 8) + log(100) => 5.0
        abs(-n) => 7
        "#,
    );
}

#[test]
fn null_logic() {
    check(
        "
        gap > 1 => null
        gap > 1 or ok => true
        gap > 1 and ok => null
        gap > 1 and not ok => false
        not gap > 1 => null
        ok or ok and false => true
        gap > 1 is not true => true
        gap is not null => false
        gap is distinct from 1 => true
        gap is not distinct from null => true
        n in (1, 7.0) => true
        n in (1, null) => null
        n not in (1, 2) => true
        n between 7 and 8 and ok => true
        n not between gap and 3 => true
        coalesce(gap, n) => 7.0
        nullif(n, 7) => null
        greatest(gap, x, 1) => 2.5
        least(name, 'A') => \"A\"
        case when gap > 1 then 1 when ok then x else 3 end => 2.5
        case n when 1 then 'one' end => null
        case gap when null then 1 else 2 end => 2
        ",
    );
}

#[test]
fn text_and_bytes() {
    check(
        r#"
        name || '''' || n => "Küche-1'7"
        name || gap => null
        concat(name, gap, ok) => "Küche-1true"
        name like 'K_ch%1' => true
        name like '%e' => false
        name not ilike 'KÜ%' => false
        '50%' like '%\%' and '50' not like '%\%' => true
        length(name) => 7
        upper(left(name, 2)) || right(name, -5) => "KÜ-1"
        substring(name from 0 for 3) => "Kü"
        substr(name, 6) => "-1"
        position('c' in name) => 3
        split_part('a.b.c', '.', -2) || split_part(name, '-', 9) => "b"
        replace(trim('  a-b '), '-', '+') => "a+b"
        lpad(n::text, 3, '0') || rpad('abc', 2) => "007ab"
        lpad(name, 9999999999) => null
        get_byte(raw, 0) * 256 + get_byte(raw, 1) => 511
        get_byte(raw, 2) => null
        coalesce(raw, '00') => [1,255]
        raw = '01FF' => true
        "#,
    );
}

#[test]
fn casts() {
    check(
        r#"
        x::int => 3
        (x * 1e30)::int => null
        cast(n as double precision) => 7.0
        name::float => null
        ' 21.5 '::float => 21.5
        n = '7' => true
        'on'::bool and n::bool => true
        null::int => null
        time::text => "2024-02-29T13:45:30.5Z"
        "#,
    );
}

#[test]
fn times() {
    check(
        r#"
        time > '2024-02-29' and time < '2024-02-29 15:00+01:00' => true
        time between '2024-01-01' and timestamp '2024-03-01T00:00:00Z' => true
        (time + interval '1 day' * 2 - '30m')::text => "2024-03-02T13:15:30.5Z"
        time::date = date '2024-02-29' => true
        time - '2024-02-29' > '13 hours' => true
        extract(epoch from time - date_trunc('minute', time)) => 30.5
        extract(hour from time at time zone 'Asia/Tokyo') => 22
        extract(dow from time) * 1000 + date_part('doy', time) => 4060
        extract(day from interval '49h') => 2
        date_trunc('week', time)::text => "2024-02-26T00:00:00Z"
        date_trunc('quarter', time)::text => "2024-01-01T00:00:00Z"
        date_trunc('day', to_timestamp(-1))::text => "1969-12-31T00:00:00Z"
        date_bin('20m', time, '2000-01-01')::text => "2024-02-29T13:40:00Z"
        time + interval '100000 days' => null
        "#,
    );
}

#[test]
fn problems_point_at_the_word() {
    let cases = "
        nam = 'a' => there is no field `nam`
        sqr(x) => `sqr` is not a function; did you mean `sqrt`?
        x > => after `x >`: expected a value
        x == 1 => at `==`, after `x`: write `=` to compare
        1 < x < 3 => at `<`, after `1 < x`: comparisons do not chain
        (x + 1 => after `(x + 1`: expected `)`
        name = 'a => at `'a`, after `name =`: this quote is never closed
        name = \"hall\" => at `\"hall\"`, after `name =`: `hall` is not a field (text goes in single quotes)
        name > 3 => at `>`, after `name`: `>` does not work on text and int
        x > 'warm' => at `>`, after `x`: 'warm' is not a number
        time > 'today' => at `>`, after `time`: 'today' is not a time
        time + 5m => at `5m`, after `time +`: this is not a number
        time - time => a field cannot hold an interval
        round(name) => at `round`: `round` takes (float) or (float, int), not (text)
        coalesce(n, name) => at `coalesce`: int and text do not go together
        case when n then 1 end => at `case`: `when` needs a condition, not int
        extract(huor from time) => at `extract`: `huor` is not a part of a time; did you mean `hour`?
        time at time zone 'Mars' => at `at`, after `time`: 'Mars' is not a zone
        x::flaot => at `flaot`, after `x::`: `flaot` is not a type; did you mean `float`?
    ";
    for (source, start) in cases.trim().lines().map(|line| line.trim().split_once(" => ").unwrap()) {
        let problems = problems(source);
        assert!(problems[0].starts_with(start), "{source}: {problems:?}");
    }
}

#[test]
fn depth_is_capped_but_length_is_not() {
    for opening in ["(", "not ", "- ", "abs(", "case when "] {
        assert!(problems(&opening.repeat(10_000))[0].ends_with("nested more than 64 deep"));
    }
    check(&format!("n{} => 70007", " + n".repeat(10_000)));
}

#[test]
fn any_run_of_tokens_is_refused_or_gives_one_row() {
    let words: Vec<_> = "n x gap name time raw null 0 -1 9223372036854775807 '' '1h' 'é%' ( ( ) ) , + - * / % ^ \
        || << < = and not in is like between ::int ::text ::time substr( left( round( lpad( least( date_bin( ' é ."
        .split(' ')
        .collect();
    let mut random = Random::from_seed(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let length = 1 + random.below(6);
        let source: Vec<_> = (0..length).map(|_| words[random.below(words.len() as u64) as usize]).collect();
        let trial = Probe::trial(json!({ "source": source.join(" ") }));
        if trial.problems(row()).is_empty() {
            assert_eq!(trial.rows(json!([row()])).rows.len(), 1);
            accepted += 1;
        }
    }
    assert!(accepted > 500, "{accepted}");
}
