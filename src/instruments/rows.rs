//! The rows of each stage, for errors that read them again.

use super::stages::Stages;
use crate::error::{Result, zeros};
use crate::inference::Design;
use crate::kernels::{ColumnsMut, Precision, Workers};
use crate::settings::{Settings, Unseen};
use crate::table::{Batch, Compute, Field, Rows, Selection, Table, TableBuilder};

/// A column, less multiples of the first stage's residuals.
struct Less<'a> {
    table: &'a Table<'a>,
    column: usize,
    terms: Vec<(f64, &'a [f64])>,
}

impl Compute for Less<'_> {
    fn write(&self, rows: &Selection, _: usize, origin: &[f64], out: ColumnsMut) {
        let out = &mut out.values[..rows.len()];
        self.table.read_selected(rows, self.column, origin[0], out);
        for &(factor, residuals) in &self.terms {
            rows.zip(residuals, out, |out, residual| *out -= factor * residual);
        }
    }

    fn low_word(&self, row: usize) -> f64 {
        self.table.low_word(row, self.column)
    }
}

impl<'a> Less<'a> {
    fn add_to(self, builder: &mut TableBuilder<'a>) {
        let precision = self.table.precision(self.column).or(Precision::of::<f64>());
        builder.compute(self, &[Field::Number], precision);
    }
}

impl Stages {
    /// From a batch of the model's features.
    pub fn first_rows<'a>(&self, batch: &'a Batch<'a>) -> Result<Batch<'a>> {
        let mut x = TableBuilder::new(&batch.x)?;
        for &j in &self.exogenous {
            x.pass(j, batch.x.field(j).clone());
        }
        let mut y = TableBuilder::new(&batch.x)?;
        for &j in &self.endogenous {
            y.pass(j, Field::Number);
        }
        for column in 0..batch.y.columns() {
            Less { table: &batch.y, column, terms: Vec::new() }.add_to(&mut y);
        }
        batch.with_tables(x.finish(self.schema.features.labels.clone())?, Some(y.finish(None)?))
    }

    /// Each endogenous column's, with NaN for the rows that don't count.
    pub fn residuals(
        &self,
        batch: &Batch,
        settings: &Settings,
        is_whole: bool,
        workers: &Workers,
    ) -> Result<Vec<Vec<f64>>> {
        let batch = &self.first_rows(batch)?;
        let design = Design::new(
            &self.first,
            &self.first_inference(settings).coding,
            &batch.x,
            Unseen::Nan,
        )?;
        let rows = Rows::new(batch, settings.missing, workers)?;
        let fits: Vec<_> = (0..self.endogenous.len()).map(|k| self.first.predictor(k)).collect();
        let mut all = fits.iter().map(|_| zeros(rows.len())).collect::<Result<Vec<_>>>()?;
        let in_chunk = |range: std::ops::Range<usize>| {
            let weights = if is_whole && rows.is_plain() {
                Vec::new()
            } else {
                rows.screen_with_levels(range.clone())?
            };
            let span = design.span(range.clone())?;
            let mut own: Vec<_> =
                fits.iter().map(|fit| design.residuals(fit, &batch.y, &span)).collect();
            for i in (0..weights.len()).filter(|&i| weights[i] == 0.0) {
                own[0][i] = f64::NAN;
            }
            Ok((range, own))
        };
        workers.fold(design.chunks(0), in_chunk, |(range, own)| {
            all.iter_mut().zip(own).for_each(|(all, own)| all[range.clone()].copy_from_slice(&own));
        })?;
        Ok(all)
    }

    /// From a batch of the model's features, and its `residuals`.
    pub fn second_rows<'a>(
        &self,
        batch: &'a Batch<'a>,
        residuals: &'a [Vec<f64>],
    ) -> Result<Batch<'a>> {
        let mut x = TableBuilder::new(&batch.x)?;
        for column in 0..batch.x.columns() {
            match self.endogenous.binary_search(&column) {
                Ok(k) => Less { table: &batch.x, column, terms: vec![(1.0, &residuals[k])] }
                    .add_to(&mut x),
                Err(_) => x.pass(column, batch.x.field(column).clone()),
            }
        }
        let mut x = x.finish(batch.x.labels.clone())?;
        x.spares = batch.x.spares;
        let mut y = TableBuilder::new(&batch.y)?;
        for (column, slopes) in self.slopes.iter().enumerate() {
            let terms =
                slopes.coef.iter().copied().zip(residuals.iter().map(Vec::as_slice)).collect();
            Less { table: &batch.y, column, terms }.add_to(&mut y);
        }
        batch.with_tables(x, Some(y.finish(batch.y.labels.clone())?))
    }
}
