//! Reads alltoallv's traffic matrix, as typed or as a spreadsheet saves it.

use std::io::Read;
use std::path::Path;

use super::values::LARGEST_SIZE;
use crate::collectives::Matrix;
use crate::failure::{Kind, Result};
use crate::kernels::VECTOR;

/// Enough for about 10,000 ranks.
const LARGEST_FILE: u64 = 1 << 30;

pub fn read(path: &Path, scale: f64) -> Result<Matrix> {
    let origin = format!("traffic matrix {}", path.display());
    let refuse = |cause: String| Kind::Usage.because(format!("{origin}: {cause}"));
    let mut bytes = Vec::new();
    let load = |file: std::fs::File| match file.metadata()?.len() {
        length if length > LARGEST_FILE => Ok(length),
        _ => {
            let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
                .strip_bom(true)
                .build(file);
            decoded
                .take(LARGEST_FILE + 1)
                .read_to_end(&mut bytes)
                .map(|length| length as u64)
        }
    };
    if std::fs::File::open(path)
        .and_then(load)
        .map_err(|error| refuse(error.to_string()))?
        > LARGEST_FILE
    {
        return Err(refuse("larger than the limit of 1 GiB".into()));
    }
    let matrix = parse(&String::from_utf8_lossy(&bytes), scale).map_err(refuse)?;
    Ok(Matrix {
        origin: format!("{origin}: {}", matrix.origin),
        ..matrix
    })
}

pub fn parse(text: &str, scale: f64) -> Result<Matrix, String> {
    let (mut cells, mut side, mut rows) = (Vec::new(), 0, 0);
    let (mut first_line, mut last_line) = (0, 0);
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let words = split_row(line);
        // A title or column headings; but a row with a typo must not pass for one.
        let is_heading = rows == 0 && words.first().is_some_and(|word| !looks_numeric(word));
        if words.is_empty() || (is_heading && !words[1..].iter().any(|word| looks_numeric(word))) {
            continue;
        }
        if is_heading && is_prose(&words) {
            continue;
        }
        if rows == 0 {
            (side, first_line) = (words.len(), number);
        }
        for (column, word) in (1..).zip(&words) {
            cells.push(
                cell(word, scale)
                    .map_err(|cause| format!("line {number}, column {column}: {cause}"))?,
            );
        }
        if words.len() != side {
            return Err(format!(
                "line {number} has {} values, but line {first_line} has {side}",
                words.len()
            ));
        }
        (rows, last_line) = (rows + 1, number);
        if rows > side {
            return Err(format!(
                "line {number} is row {rows} of a table {side} wide, which must be square"
            ));
        }
    }
    let origin = format!("lines {first_line} to {last_line}");
    match rows {
        0 => Err("it holds no numbers".into()),
        _ if rows < side => Err(format!(
            "{origin} are {rows} rows of {side} values, and the table must be square"
        )),
        _ => Ok(Matrix {
            side,
            cells,
            scale,
            origin,
        }),
    }
}

/// The values of one line, without a comment or the empty cells round them.
fn split_row(line: &str) -> Vec<&str> {
    let line = line.split('#').next().unwrap_or_default().trim();
    let separator = [';', '\t', '|', ',']
        .into_iter()
        .find(|&separator| line.contains(separator));
    let is_padding = |character: char| {
        character.is_whitespace() || character == '"' || Some(character) == separator
    };
    let line = line.trim_matches(is_padding);
    match separator {
        _ if line.is_empty() => Vec::new(),
        // With every cell quoted, a comma inside one is no separator.
        Some(',') if line.contains("\",\"") => line.split("\",\"").collect(),
        Some(separator @ (';' | '|' | ',')) => line
            .split(separator)
            .map(|word| word.trim_matches(is_padding))
            .collect(),
        _ => line
            .split_whitespace()
            .map(|word| word.trim_matches('"'))
            .collect(),
    }
}

fn looks_numeric(word: &str) -> bool {
    word.trim_start_matches(['-', '+', '.'])
        .starts_with(|first: char| first.is_ascii_digit())
        && !word.contains(' ')
}

/// Whether a line that starts with a word is a title that mentions a number, not a labelled row.
fn is_prose(words: &[&str]) -> bool {
    words[1..]
        .iter()
        .any(|word| !looks_numeric(word) || word.parse::<f64>().is_err())
}

fn cell(word: &str, scale: f64) -> Result<usize, String> {
    let groups: Vec<_> = word.split(['.', ',']).collect();
    if groups.len() > 1
        && (1..=3).contains(&groups[0].len())
        && groups[0] != "0"
        && groups[1].len() == 3
        && groups[1].bytes().all(|byte| byte.is_ascii_digit())
    {
        return Err(format!(
            "'{word}' could be a fraction or have thousands separators; write plain digits"
        ));
    }
    // A comma that is left inside a cell is a decimal comma.
    match word.replace(',', ".").parse::<f64>() {
        Ok(value) if value < 0.0 => Err(format!("'{word}' is negative")),
        Ok(value) if value * scale <= LARGEST_SIZE as f64 => {
            Ok((value * scale) as usize / VECTOR * VECTOR)
        }
        Ok(value) if value.is_finite() => Err(format!("'{word}' is too large")),
        _ if word.is_empty() => Err("the cell is empty; write 0 for no traffic".into()),
        _ => Err(format!(
            "'{word}' is not a number of bytes; the table takes no labels or units"
        )),
    }
}
