//! The rows dealt into parts, such as folds or groups, and the moments of each.

use super::Moments;
use crate::data::Rows;
use crate::error::{Result, zeros};
use crate::kernels::Workers;

pub struct Partition {
    /// The rows of each part in turn, in order within it.
    rows: Vec<usize>,
    /// Where each part's rows begin, and then where the last one's end.
    starts: Vec<usize>,
}

impl Partition {
    /// Deals `rows` rows by counting sort. `part_of` must give a number below `parts`.
    pub fn new(rows: usize, parts: usize, part_of: impl Fn(usize) -> usize) -> Result<Self> {
        let mut starts = zeros(parts + 1)?;
        (0..rows).for_each(|row| starts[part_of(row) + 1] += 1);
        let mut count = 0;
        for start in &mut starts[1..] {
            count += std::mem::replace(start, count);
        }
        let mut sorted = zeros(rows)?;
        for row in 0..rows {
            let next = &mut starts[part_of(row) + 1];
            sorted[*next] = row;
            *next += 1;
        }
        Ok(Self { rows: sorted, starts })
    }

    pub fn parts(&self) -> impl ExactSizeIterator<Item = &[usize]> {
        self.starts.windows(2).map(|span| &self.rows[span[0]..span[1]])
    }
}

impl Moments {
    /// The moments of each part, as accurate as if its rows had come alone. A part in which no
    /// row counts has none.
    pub fn gather_parts(
        rows: &Rows,
        partition: &Partition,
        fit_intercept: bool,
        workers: &Workers,
    ) -> Result<Vec<Option<Self>>> {
        let gather = |part| Self::gather(&rows.part(part), fit_intercept, workers);
        partition.parts().map(|part| Ok(gather(part)?.map(|(moments, _)| moments))).collect()
    }
}
