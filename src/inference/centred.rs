//! A centred row is `[1, x - centre]`, less any effects. With those, its pull on the baseline takes the
//! place of the 1.

use std::iter::once;

use super::covariance::Covariance;
use super::design::{Design, LevelledRows};
use crate::error::{Result, zeros};
use crate::kernels::{ColumnRun, ColumnsMut, PaddedRows, Prefetch, TwoWordVec, chunks, vectorised};
use crate::solve::Elimination;

impl Covariance {
    /// For each level, what it adds to the entries of a centred row.
    pub(super) fn taken_by_levels(&self) -> Result<&PaddedRows> {
        if let Some(table) = self.taken_by_levels.get() {
            return Ok(table);
        }
        let mut table = PaddedRows::zeros(self.baseline.pulls.len(), 1 + self.gram().size())?;
        let effects = self.elimination().map_or(&[][..], |own| &own.effects);
        for (level, &pull) in self.baseline.pulls.iter().enumerate() {
            let row = table.row_mut(level);
            row[0] = pull;
            row[1..].iter_mut().zip(effects).for_each(|(entry, own)| *entry = -own.hi[level]);
        }
        Ok(self.taken_by_levels.get_or_init(|| table))
    }
}

impl Design<'_> {
    /// The centre, but 0 for the dummies, so that each row has only one entry for a category.
    pub fn origin_of_entries(&self, centre: &TwoWordVec) -> Vec<f64> {
        let mut origin = centre.hi[..self.x().columns()].to_vec();
        for category in self.x().encoding.iter().flat_map(|own| &own.categories) {
            origin[category.columns.clone()].fill(0.0);
        }
        origin
    }

    /// One column after another, which suits numbers best.
    pub fn centred_by_column(&self, span: &LevelledRows, centre: &TwoWordVec) -> Result<Vec<f64>> {
        let gram = self.covariance.gram();
        let stride = span.rows.len();
        let mut values = zeros(self.size() * stride)?;
        let (first, columns) = values.split_at_mut(stride);
        first.fill(f64::from(span.levels.is_empty()));
        span.add_effects(1.0, &self.covariance.baseline.pulls, first);
        let origin = &centre.hi[..self.x().columns()];
        self.x().read(span.rows.clone(), 0, origin, ColumnsMut { values: columns, stride });
        for (j, column) in columns.chunks_mut(stride.max(1)).enumerate() {
            if let Some(elimination) = self.covariance.elimination() {
                if elimination.cancels[j] {
                    self.centre_exactly(span, j, centre, elimination, column.iter_mut());
                    continue;
                }
                span.add_effects(-1.0, &elimination.effects[j].hi, column);
            }
            // Unless the column has a large offset, this is below its values' own rounding.
            let low = centre.lo[j];
            let norm = gram.norm(j).min(self.covariance.squares[j].sqrt());
            if low.abs() * gram.weight.hi.sqrt() > f64::EPSILON * norm {
                vectorised(
                    #[inline(always)]
                    || column.iter_mut().for_each(|x| *x -= low),
                );
            }
        }
        Ok(values)
    }

    /// One row after another. A level's effects are then side by side, and a dummy costs only its 1.
    /// A row that lacks an eliminated level means nothing.
    pub fn centred_by_row(&self, span: &LevelledRows, centre: &TwoWordVec) -> Result<PaddedRows> {
        self.centred_into(PaddedRows::default(), span, centre)
    }

    /// The same in the memory of earlier rows, which then needs no clearing.
    pub fn centred_into(
        &self,
        mut by_row: PaddedRows,
        span: &LevelledRows,
        centre: &TwoWordVec,
    ) -> Result<PaddedRows> {
        let count = span.rows.len();
        let x = self.x();
        let categories = || {
            x.encoding.iter().flat_map(|own| &own.categories).filter(|own| !own.columns.is_empty())
        };
        let ends = categories().map(|own| own.columns.start).chain([x.columns()]);
        let starts = once(0).chain(categories().map(|own| own.columns.end));
        let numbers: Vec<_> = starts.zip(ends).map(|(start, end)| start..end).collect();
        let constant = f64::from(span.levels.is_empty());
        let rest = self
            .origin_of_entries(centre)
            .into_iter()
            .zip(centre.iter())
            .map(|(origin, centre)| (-centre + origin).hi);
        let varying = numbers.iter().cloned().flatten().map(|j| 1 + j);
        let mut run = ColumnRun::new(&once(constant).chain(rest).collect::<Vec<_>>(), varying)?;
        by_row.reshape(count, self.size())?;
        let mut ahead = Prefetch::default();
        for part in chunks(count, ColumnRun::ROWS) {
            let rows = span.rows.start + part.start..span.rows.start + part.end;
            for columns in numbers.iter().filter(|own| !own.is_empty()) {
                x.read(
                    rows.clone(),
                    columns.start,
                    &centre.hi[columns.clone()],
                    run.columns_from(1 + columns.start),
                );
            }
            // The next span's rows come from memory meanwhile.
            ahead.clear();
            self.source.prefetch(
                x.rows().min(rows.start + count)..x.rows().min(rows.end + count),
                &mut ahead,
            );
            by_row.write(part, &run, &span.levels, self.covariance.taken_by_levels()?, &mut ahead);
        }
        for category in categories() {
            let ColumnsMut { values, stride } = by_row.transposed_at(0, 1 + category.columns.start);
            category.visit_entries(span.rows.clone(), move |i, j, x| values[i * stride + j] += x);
        }
        if let Some(own) = self.covariance.elimination() {
            for j in (0..self.x().columns()).filter(|&j| own.cancels[j]) {
                let ColumnsMut { values, stride } = by_row.transposed_at(0, 1 + j);
                self.centre_exactly(span, j, centre, own, values.iter_mut().step_by(stride));
            }
        }
        Ok(by_row)
    }

    /// Writes a column that the effects nearly absorb in two words, but for its gaps.
    fn centre_exactly<'v>(
        &self,
        span: &LevelledRows,
        j: usize,
        centre: &TwoWordVec,
        elimination: &Elimination,
        column: impl Iterator<Item = &'v mut f64>,
    ) {
        let mut exact = TwoWordVec::default();
        self.x().read_exactly(span.rows.clone(), j, &mut exact);
        span.subtract_exactly(centre.get(j), &elimination.effects[j], &mut exact);
        for (out, value) in column.zip(exact.hi).filter(|(out, _)| !out.is_nan()) {
            *out = value;
        }
    }
}
