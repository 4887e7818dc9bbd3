//! OpenDocument writes a run of equal rows, cells or spaces once, with a count. calamine makes every copy in memory.

use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

/// What calamine needs for a cell, whether or not the cell is empty.
pub const CELL_BYTES: u64 = size_of::<calamine::Data>() as u64;

/// Returns about how many bytes the sheets in this `content.xml` take once every run is spelled out.
pub fn unfolded_size(content: &[u8]) -> u64 {
    static START: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)<table:(?:table|table-row|table-cell|covered-table-cell)[\s/>]")
            .expect("the pattern is valid")
    });
    let mut starts = START.find_iter(content).peekable();
    // Floats, so that no count can overflow. `height` and `width` reach to the sheet's last cell that has a value.
    let (mut size, mut height, mut width, mut row, mut column, mut rows) = (0.0, 0.0, 0.0_f64, 0.0, 0.0, 1.0);
    while let Some(start) = starts.next() {
        let element = &content[start.start()..starts.peek().map_or(content.len(), |next| next.start())];
        match &start.as_bytes()["<table:".len()..start.len() - 1] {
            b"table" => {
                size += height * width * CELL_BYTES as f64;
                (height, width, row) = (0.0, 0.0, 0.0);
            }
            b"table-row" => {
                rows = counted(element, "number-rows-repeated").max(1.0);
                (row, column) = (row + rows, 0.0);
            }
            _ => {
                // What follows a sheet's last row is not part of its last cell.
                let cell = &element[..memmem::find(element, b"</table:table-row").unwrap_or(element.len())];
                let columns = counted(cell, "number-columns-repeated").max(1.0);
                column += columns;
                if [&b"value"[..], b"formula"].iter().any(|word| memmem::find(cell, word).is_some()) {
                    (height, width) = (row, width.max(column));
                    size += (cell.len() as f64 + counted(cell, "text:c")) * rows * columns;
                }
            }
        }
    }
    (size + height * width * CELL_BYTES as f64) as u64
}

/// Returns the sum of the attributes that have this name.
fn counted(element: &[u8], name: &str) -> f64 {
    let value = |at: usize| {
        let quoted = element[at + name.len()..].trim_ascii_start().strip_prefix(b"=")?.trim_ascii_start();
        Some(fast_float2::parse_partial::<f64, _>(quoted.get(1..)?).ok()?.0.max(0.0))
    };
    memmem::find_iter(element, name).filter_map(value).sum()
}
