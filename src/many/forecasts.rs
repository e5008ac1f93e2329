//! Each row as the window before it predicts it.

use super::columns::Number;
use super::extents::Extent;
use super::lines::RowsToPredict;
use super::solved::Solved;
use crate::error::Result;
use crate::kernels::ColumnsMut;
use crate::table::Table;

pub struct Forecasts {
    pub rows: Vec<usize>,
    pub predicted: Vec<f64>,
    pub actual: Vec<f64>,
}

impl Forecasts {
    /// For the row after each solved window. That may be the first of another group, which the caller blanks.
    pub fn of(solved: &Solved, extents: &[Extent], new: &RowsToPredict, y: &Table) -> Result<Self> {
        let next_row = |index: usize| Some((index, extents.get(solved.get(index).0.fit + 1)?.row));
        let (indexes, rows): (Vec<_>, Vec<_>) = (0..solved.len()).filter_map(next_row).unzip();
        let mut predicted = vec![0.0; rows.len()];
        new.for_each(&rows, |place, row| {
            let (head, line) = solved.get(indexes[place]);
            let slope = |own: &Number| line.coef[1 + own.column];
            predicted[place] = row.predict(line.anchor, slope, solved.ambiguity(head));
            Ok(())
        })?;
        let mut actual = vec![0.0; rows.len()];
        if !rows.is_empty() {
            y.read_picked(&rows, &[0.0], ColumnsMut::single(&mut actual));
        }
        Ok(Self { rows, predicted, actual })
    }
}
