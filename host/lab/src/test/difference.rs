//! A diff of expected and actual rows. Rows can agree without being equal, since a row may leave fields open and floats may be near.

/// Past this many pairs, the middle of the lists is not searched for rows that agree.
const MAX_PAIRS: usize = 4_000_000;
const LINES_AROUND: usize = 2;
const MAX_LINES: usize = 40;

#[derive(Clone, Copy)]
pub enum Line {
    /// Holds the index of the actual row.
    Both(usize),
    Expected(usize),
    Actual(usize),
}

pub fn align(expected: usize, actual: usize, agree: impl Fn(usize, usize) -> bool) -> Vec<Line> {
    let shorter = expected.min(actual);
    let head = (0..shorter).take_while(|at| agree(*at, *at)).count();
    let tail = (1..=shorter - head).take_while(|back| agree(expected - back, actual - back)).count();
    let (rows, columns) = (expected - head - tail, actual - head - tail);
    let mut lines: Vec<Line> = (0..head).map(Line::Both).collect();
    let (mut row, mut column) = (0, 0);
    if rows.saturating_mul(columns) <= MAX_PAIRS {
        // The most rows that agree from each pair on.
        let mut longest = vec![vec![0_u32; columns + 1]; rows + 1];
        for (row, column) in
            (0..rows).rev().flat_map(|row| (0..columns).rev().map(move |column| (row, column)))
        {
            let with_pair = longest[row + 1][column + 1] + u32::from(agree(head + row, head + column));
            longest[row][column] = with_pair.max(longest[row + 1][column]).max(longest[row][column + 1]);
        }
        while row < rows && column < columns {
            let here = longest[row][column];
            if agree(head + row, head + column) && here == longest[row + 1][column + 1] + 1 {
                lines.push(Line::Both(head + column));
                (row, column) = (row + 1, column + 1);
            } else if here == longest[row + 1][column + 1] {
                lines.extend([Line::Expected(head + row), Line::Actual(head + column)]);
                (row, column) = (row + 1, column + 1);
            } else if here == longest[row + 1][column] {
                lines.push(Line::Expected(head + row));
                row += 1;
            } else {
                lines.push(Line::Actual(head + column));
                column += 1;
            }
        }
    }
    for step in 0..(rows - row).max(columns - column) {
        lines.extend((row + step < rows).then_some(Line::Expected(head + row + step)));
        lines.extend((column + step < columns).then_some(Line::Actual(head + column + step)));
    }
    lines.extend((actual - tail..actual).map(Line::Both));
    lines
}

/// Keeps the lines near a difference. None stands for lines that are left out.
pub fn around_changes(lines: &[Line]) -> Vec<Option<Line>> {
    let is_near_change = |at: usize| {
        let mut near = lines.iter().take(at + LINES_AROUND + 1).skip(at.saturating_sub(LINES_AROUND));
        near.any(|line| !matches!(line, Line::Both(_)))
    };
    let mut shown = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        if shown.len() < MAX_LINES && is_near_change(at) {
            shown.push(Some(*line));
        } else if !matches!(shown.last(), Some(None)) {
            shown.push(None);
        }
    }
    shown
}
