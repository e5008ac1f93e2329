//! Centred rows with each row's entries side by side, as sums by cluster take them.

use super::covariance::Covariance;
use super::design::{Design, LevelledRows};
use crate::error::{Result, zeros};
use crate::kernels::{Cells, ColumnsMut, add_from_slots};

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
    /// The means, but 0 for the dummies, so that each row has only one entry for a category.
    pub fn origin_of_entries(&self) -> Vec<f64> {
        let mut origin = self.covariance.means.hi[..self.x().columns()].to_vec();
        for category in self.x().encoding.iter().flat_map(|own| &own.categories) {
            origin[category.columns.clone()].fill(0.0);
        }
        origin
    }

    /// As `centred` about the means, but by row, and meaningless in the rows that don't count. A level's
    /// effects are then side by side, and a dummy costs only its 1.
    pub fn centred_by_row(&self, span: &LevelledRows) -> Result<Vec<f64>> {
        let Self { covariance, .. } = self;
        let size = self.size();
        let means = &covariance.means;
        if self.categories.is_empty() {
            let mut by_row = zeros(size * span.rows.len())?;
            let out = ColumnsMut { values: &mut by_row, stride: size };
            self.centred(span, means)?.view().read(0..size, 0, &vec![0.0; span.rows.len()], out);
            return Ok(by_row);
        }
        let origin = self.origin_of_entries();
        let constant = f64::from(span.levels.is_empty());
        let rest = origin.iter().zip(means.iter()).map(|(&origin, mean)| (-mean + origin).hi);
        let mut by_row =
            [constant].into_iter().chain(rest).collect::<Vec<_>>().repeat(span.rows.len());
        for levels in &span.levels {
            add_from_slots(&mut by_row, levels, covariance.taken_by_levels()?);
        }
        let entries = &mut by_row[..];
        self.x().visit_entries(span.rows.clone(), &origin, move |i, j, x| {
            entries[i * size + 1 + j] += x;
        });
        if let Some(own) = covariance.elimination() {
            for j in (0..size - 1).filter(|&j| own.cancels[j]) {
                self.centre_exactly(span, j, means, own, by_row[1 + j..].iter_mut().step_by(size));
            }
        }
        Ok(by_row)
    }
}
