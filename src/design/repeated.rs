//! One y as a target for each quantile of a list.

use crate::error::{Error, Result};
use crate::kernels::ColumnsMut;
use crate::table::{Columns, Compute, Field, Label, Selection, Table, TableBuilder};

/// How the name of a quantile's target ends. It is rounded, so that 0.1 + 0.2 is 0.3.
pub fn suffix(quantile: f64) -> String {
    format!(" at {}", format!("{quantile:.12e}").parse().unwrap_or(quantile))
}

struct Repeated<'a>(Table<'a>);

impl Compute for Repeated<'_> {
    fn write(&self, rows: &Selection, _: usize, origin: &[f64], mut out: ColumnsMut) {
        for (j, &origin) in origin.iter().enumerate() {
            self.0.read_selected(rows, 0, origin, &mut out.at(0, j).values[..rows.len()]);
        }
    }

    fn low_word(&self, row: usize) -> f64 {
        self.0.low_word(row, 0)
    }
}

/// `given` is the caller's own y, by which a gap is named.
pub fn repeated<'a>(y: Table<'a>, given: &'a Table<'a>, quantiles: &[f64]) -> Result<Table<'a>> {
    if y.columns() != 1 {
        let expected = format!(
            "one number, since y has {} columns; or fit each of them by itself",
            y.columns()
        );
        return Err(Error::setting("quantile", quantiles, expected));
    }
    let name = if y.labels.is_some() { Columns::of(&y).names('y').remove(0) } else { "y".into() };
    let labels = quantiles.iter().map(|&own| Label::Name(name.clone() + &suffix(own))).collect();
    let precision = y.precision(0);
    let mut builder = TableBuilder::new(given)?;
    builder.compute(Repeated(y), &vec![Field::Number; quantiles.len()], precision);
    builder.finish(Some(labels))
}
