//! A sweep as one page that needs nothing else, not even a script.

use contextor_model::wording::counted;

use super::outcome::{Chart, Outcome, Trial};

const MAX_CHARTED: usize = 500;

/// The height of a chart's data, in SVG units. The signals' strip lies below the data.
const DATA_HEIGHT: f64 = 100.0;
const HEIGHT: u16 = 120;

pub fn html(outcome: &Outcome) -> String {
    let Outcome { topology, rule, ranking, warnings, chart, trials, .. } = outcome;
    let (title, table) = (escaped(&format!("Sweep of {topology}")), outcome.table());
    let notes: String = [rule, ranking]
        .into_iter()
        .chain(warnings)
        .map(|note| format!("<p>{}</p>", with_code(note)))
        .collect();
    let headings: String = table[0].iter().map(|name| format!("<th>{}</th>", escaped(name))).collect();
    let rows: String =
        trials.iter().zip(&table[1..]).map(|(trial, cells)| row(trial, cells, table[0].len())).collect();
    let tried = || trials.iter().zip(&table[1..]).filter(|(trial, _)| trial.error.is_none());
    let frame = frame(chart);
    let section =
        |(trial, cells): (&Trial, &Vec<String>)| section(outcome, trial, table[0].iter().zip(cells), &frame);
    let sections: String = tried().take(MAX_CHARTED).map(section).collect();
    let rest = match tried().count().saturating_sub(MAX_CHARTED) {
        0 => String::new(),
        rest => format!(
            "<p class=\"faint\">Only the table has the other {}.</p>",
            counted(rest as u64, "setting")
        ),
    };
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}</style>
<h1>{title}</h1>
{notes}
<div class="table"><table><thead><tr>{headings}</tr></thead><tbody>
{rows}</tbody></table></div>
<h2>Signals over the data</h2>
<p class="faint">{legend}</p>
<svg width="0" height="0" aria-hidden="true"><defs><g id="data">{data}</g></defs></svg>
{sections}{rest}
</html>
"#,
        style = include_str!("report.css"),
        legend = legend(chart),
        data = data(chart),
    )
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// What stands between backticks is code.
fn with_code(text: &str) -> String {
    let piece = |(number, piece)| {
        if number % 2 == 1 { format!("<code>{}</code>", escaped(piece)) } else { escaped(piece) }
    };
    text.split('`').enumerate().map(piece).collect()
}

fn row(trial: &Trial, cells: &[String], width: usize) -> String {
    let mut texts: Vec<String> = cells.iter().map(|cell| escaped(cell)).collect();
    if let Some(rank) = trial.rank.filter(|rank| *rank <= MAX_CHARTED) {
        texts[0] = format!("<a href=\"#rank-{rank}\">{rank}</a>");
    }
    let error = trial
        .error
        .as_deref()
        .map(|error| format!("<td colspan=\"{}\">{}</td>", width - cells.len(), with_code(error)));
    format!("<tr><td>{}</td>{}</tr>\n", texts.join("</td><td>"), error.unwrap_or_default())
}

fn legend(chart: &Chart) -> String {
    let entry = |class: &str, text: &str| format!("<span class=\"key {class}\"></span>{}", escaped(text));
    let field = chart.field.as_deref().unwrap_or_default();
    let series = chart.series.iter().enumerate().map(|(number, series)| {
        entry(
            &format!("s{number}"),
            &if series.key.is_empty() { field.into() } else { format!("{field} of {}", series.key) },
        )
    });
    let incidents = (!chart.incidents.is_empty()).then(|| entry("incident", "known incidents"));
    series.chain(incidents).chain([entry("signal", "signals")]).collect()
}

fn extent(chart: &Chart) -> Option<(f64, f64)> {
    let ranges =
        chart.series.iter().flat_map(|series| &series.points).map(|(_, least, most)| (*least, *most));
    ranges.reduce(|all, own| (all.0.min(own.0), all.1.max(own.1)))
}

/// Draws the readings and the incidents, which every chart shows.
fn data(chart: &Chart) -> String {
    let (least, most) = extent(chart).unwrap_or_default();
    // Halved, so that no difference overflows.
    let share = |value: f64| {
        if most > least { (value / 2.0 - least / 2.0) / (most / 2.0 - least / 2.0) } else { 0.5 }
    };
    let height = |value: f64| 2.0 + DATA_HEIGHT * (1.0 - share(value));
    let incidents = chart.incidents.iter().map(|(first, last)| {
        format!("<rect class=\"incident\" x=\"{first}\" width=\"{}\" height=\"{HEIGHT}\"/>", last - first + 1)
    });
    let lines = chart.series.iter().enumerate().rev().map(|(number, series)| {
        let points = series
            .points
            .iter()
            .map(|(step, least, most)| format!("{step}.5 {:.1}V{:.1}", height(*most), height(*least)));
        format!("<path class=\"s{number}\" d=\"M{}\"/>", points.collect::<Vec<_>>().join("L"))
    });
    incidents.chain(lines).collect()
}

/// The scale to a chart's left, and the ticks below it.
fn frame(chart: &Chart) -> (String, String) {
    let spans =
        |texts: &[String]| texts.iter().map(|text| format!("<span>{}</span>", escaped(text))).collect();
    let short = |value: f64| match format!("{value:.3e}").parse().unwrap_or(value) {
        plain if plain == 0.0 || (1e-3..1e7).contains(&f64::abs(plain)) => plain.to_string(),
        _ => format!("{value:.1e}"),
    };
    let scale = extent(chart).map(|(least, most)| spans(&[short(most), short(least)]));
    (scale.unwrap_or_default(), spans(&chart.ticks))
}

fn section<'a>(
    outcome: &Outcome,
    trial: &Trial,
    cells: impl Iterator<Item = (&'a String, &'a String)>,
    (scale, ticks): &(String, String),
) -> String {
    let named: Vec<String> = cells.skip(1).map(|(name, cell)| escaped(&format!("{name} {cell}"))).collect();
    let (setting, measures) = named.split_at(outcome.variables.len());
    let (rank, steps, setting) = (trial.rank.unwrap_or_default(), outcome.chart.steps, setting.join(", "));
    let marks =
        |top: u16| trial.marks.iter().map(|step| format!("M{step}.5 {top}V{HEIGHT}")).collect::<String>();
    format!(
        r##"<section id="rank-{rank}"><h3>{rank}. {setting}</h3><p class="faint">{measures}</p>
<div class="plot"><div class="scale">{scale}</div>
<svg viewBox="0 0 {steps} {HEIGHT}" preserveAspectRatio="none" role="img" aria-label="The signals of {setting}">
<use href="#data"/><path class="signal through" d="{through}"/><path class="signal" stroke-width="2" d="{strip}"/></svg>
<div class="ticks">{ticks}</div></div></section>
"##,
        measures = measures.join(" · "),
        through = marks(0),
        strip = marks(HEIGHT - 12),
    )
}
