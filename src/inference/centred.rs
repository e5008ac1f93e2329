//! A centred row is `[1, x - centre]`, less any effects. With those, its pull on the baseline takes the
//! place of the 1.

use ndarray::ArrayView2;

use super::covariance::Covariance;
use super::design::{Design, LevelledRows};
use crate::error::{Result, zeros};
use crate::kernels::{Cells, ColumnsMut, TwoWordVec, add_from_slots, vectorised};
use crate::solve::Elimination;

impl Covariance {
    /// For each level, what it adds to the entries of a centred row.
    pub(super) fn taken_by_levels(&self) -> Result<&[f64]> {
        if let Some(table) = self.taken_by_levels.get() {
            return Ok(table);
        }
        let size = 1 + self.gram().size();
        let mut table = zeros(size * self.state().levels.count())?;
        let effects = self.elimination().map_or(&[][..], |own| &own.effects);
        for (level, (row, &pull)) in table.chunks_mut(size).zip(&self.baseline.pulls).enumerate() {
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
    pub fn centred_by_row(&self, span: &LevelledRows, centre: &TwoWordVec) -> Result<Vec<f64>> {
        let size = self.size();
        let count = span.rows.len();
        if self.categories.is_empty() {
            let columns = self.centred_by_column(span, centre)?;
            let columns = ArrayView2::from_shape((size, count), &columns).expect("it was sized so");
            let mut by_row = zeros(size * count)?;
            columns.read(
                0..size,
                0,
                &vec![0.0; count],
                ColumnsMut { values: &mut by_row, stride: size },
            );
            return Ok(by_row);
        }
        let origin = self.origin_of_entries(centre);
        let constant = f64::from(span.levels.is_empty());
        let rest = origin.iter().zip(centre.iter()).map(|(&origin, centre)| (-centre + origin).hi);
        let mut by_row = [constant].into_iter().chain(rest).collect::<Vec<_>>().repeat(count);
        for levels in &span.levels {
            add_from_slots(&mut by_row, levels, self.covariance.taken_by_levels()?);
        }
        let entries = &mut by_row[..];
        self.x().visit_entries(span.rows.clone(), &origin, move |i, j, x| {
            entries[i * size + 1 + j] += x;
        });

        if let Some(own) = self.covariance.elimination() {
            for j in (0..size - 1).filter(|&j| own.cancels[j]) {
                self.centre_exactly(span, j, centre, own, by_row[1 + j..].iter_mut().step_by(size));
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
        for (i, out) in column.enumerate().filter(|(_, out)| !out.is_nan()) {
            *out =
                (exact.get(i) - centre.get(j) - span.effects_of_row(&elimination.effects[j], i)).hi;
        }
    }
}
