//! Each row as the window before it predicts it.

use super::columns::Number;
use super::extents::Extent;
use super::lines::RowsToPredict;
use super::solved::Solved;
use crate::error::{Result, reserve};
use crate::kernels::ColumnsMut;
use crate::table::Table;

pub struct Forecast {
    pub row: usize,
    pub predicted: f64,
    pub residual: f64,
}

/// For the row after each solved window. That may be the first of another group, which the caller blanks.
pub fn forecasts(
    solved: &Solved,
    extents: &[Extent],
    new: &RowsToPredict,
    y: &Table,
) -> Result<Vec<Forecast>> {
    let mut all = Vec::new();
    reserve(&mut all, solved.len())?;
    let next_row = |index: usize| Some((index, extents.get(solved.get(index).0.fit + 1)?.row));
    let (indexes, rows): (Vec<_>, Vec<_>) = (0..solved.len()).filter_map(next_row).unzip();
    if rows.is_empty() {
        return Ok(all);
    }
    let mut actual = vec![0.0; rows.len()];
    y.read_picked(&rows, &[0.0], ColumnsMut::single(&mut actual));
    new.for_each(&rows, |place, values| {
        let (head, line) = solved.get(indexes[place]);
        let slope = |own: &Number| line.coef[1 + own.column];
        let predicted = values.predict(line.anchor, slope, solved.ambiguity(head));
        all.push(Forecast { row: rows[place], predicted, residual: actual[place] - predicted });
        Ok(())
    })?;
    Ok(all)
}
