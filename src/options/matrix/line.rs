//! One line of a traffic matrix: its cells, and the numbers in them.

use crate::options::values::{LARGEST_SIZE, whole};

/// The cells of a line, without a comment or the empty cells round them.
pub struct Line<'a> {
    pub number: usize,
    /// Empty cells before the first.
    indent: usize,
    pub cells: Vec<&'a str>,
    /// Separated by spaces alone, which no spreadsheet does.
    is_typed: bool,
}

/// A line of numbers, perhaps after a name.
pub struct Row<'a> {
    pub number: usize,
    pub name: Option<&'a str>,
    /// Cells before the first value.
    pub indent: usize,
    pub values: Vec<f64>,
}

impl<'a> Line<'a> {
    /// `None` for a line that is blank, a comment or a rule.
    pub fn split(number: usize, text: &'a str) -> Option<Self> {
        let text = without_comment(text);
        if !text.contains(char::is_alphanumeric) {
            return None;
        }
        let has = |separator| {
            let mut unquoted = text.split('"').step_by(2);
            unquoted.any(|part| part.contains(separator))
        };
        let separator = [';', '|', '\t', ','].into_iter().find(|&sign| has(sign));
        let is_plain = |word: &str| word.parse::<f64>().is_ok();
        // nccl-tests takes any run of tabs and spaces for one separator.
        let by_blanks = separator.is_none() || text.split_whitespace().all(is_plain);
        let mut is_quoted = false;
        let divides = |character: char| {
            is_quoted ^= character == '"';
            !is_quoted
                && match by_blanks {
                    true => character.is_whitespace(),
                    false => Some(character) == separator,
                }
        };
        let mut cells: Vec<_> = text
            .split(divides)
            .map(|cell| cell.trim().trim_matches('"').trim())
            .filter(|cell| !by_blanks || !cell.is_empty())
            .collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty())? + 1);
        let indent = cells.iter().take_while(|cell| cell.is_empty()).count();
        cells.drain(..indent);
        Some(Self {
            number,
            indent,
            cells,
            is_typed: separator.is_none(),
        })
    }

    /// Fails with the line, the column and the cause of the first cell that is no byte count.
    pub fn row(&self, scale: f64) -> Result<Row<'a>, String> {
        let is_named = self.cells.len() > 1 && self.cells[0].starts_with(char::is_alphabetic);
        let indent = self.indent + usize::from(is_named);
        let value = |(column, cell): (usize, &&str)| {
            byte_count(cell, scale, self.is_typed)
                .map_err(|cause| format!("line {}, column {column}: {cause}", self.number))
        };
        Ok(Row {
            number: self.number,
            name: is_named.then_some(self.cells[0]),
            indent,
            values: (indent + 1..)
                .zip(&self.cells[usize::from(is_named)..])
                .map(value)
                .collect::<Result<_, _>>()?,
        })
    }

    /// Whether this is a faulty row of a table `width` wide, rather than a title or a remark.
    pub fn resembles_row(&self, width: usize) -> bool {
        let is_figure = |cell: &&&str| cell.replace([',', '.'], "").parse::<f64>().is_ok();
        let figures = self.cells.iter().filter(is_figure).count();
        self.cells.len() >= width && 2 * figures >= self.cells.len()
    }
}

/// A spreadsheet's error values start with `#` too, and must not pass for the end of a row.
fn without_comment(text: &str) -> &str {
    const ERRORS: [&str; 7] = [
        "#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NUM!", "#NAME?", "#NULL!",
    ];
    match text.find('#') {
        Some(start) if !ERRORS.iter().any(|error| text[start..].starts_with(error)) => {
            &text[..start]
        }
        _ => text,
    }
}

fn byte_count(cell: &str, scale: f64, is_typed: bool) -> Result<f64, String> {
    let refuse = |why: &str| Err(format!("'{cell:.40}' {why}"));
    let is_grouped_by = |marks: &[char]| {
        let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        cell.split_once(marks).is_some_and(|(first, rest)| {
            let is_three_digits = |group: &str| group.len() == 3 && is_digits(group);
            matches!(first.parse(), Ok(1..=999u16)) && rest.split(marks).all(is_three_digits)
        })
    };
    let value = match cell.parse::<f64>() {
        Ok(value) if is_typed || !is_grouped_by(&['.']) => Some(value),
        _ if is_grouped_by(&[',', '.']) => {
            return refuse("could be a fraction or have thousands separators; write plain digits");
        }
        _ if is_grouped_by(&[' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}', '_']) => cell
            .replace(|sign: char| !sign.is_ascii_digit(), "")
            .parse()
            .ok(),
        _ if cell.starts_with("0x") => whole(cell).ok().map(|value| value as f64),
        // A comma that is left inside a cell is a decimal comma.
        _ => cell.replace(',', ".").parse().ok(),
    };
    match value {
        Some(value) if value < 0.0 => refuse("is negative"),
        Some(value) if value * scale <= LARGEST_SIZE as f64 => Ok(value),
        Some(value) if value.is_finite() => refuse("is too large"),
        _ if cell.is_empty() => Err("the cell is empty; write 0 for no traffic".into()),
        _ => refuse("is not a number of bytes; write plain digits, without a unit"),
    }
}
