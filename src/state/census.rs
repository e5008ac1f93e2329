//! What a report needs of the rows that their moments don't say.

use std::f64::consts::LN_2;
use std::ops::Range;

use crate::error::Result;
use crate::kernels::{Workers, chunks};
use crate::settings::{Cov, Missing, Settings};
use crate::table::{Batch, Gaps, Rows, Table};
use crate::warning::Warning;

/// So many weights are worth a job.
const CHUNK_ROWS: usize = 1 << 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Census {
    /// The rows that had a missing value, and a weight other than 0.
    pub dropped: u64,
    /// Over the rows that count.
    pub log_weights: f64,
    /// Whether groups were given that nothing used.
    pub has_idle_groups: bool,
    /// How many of the dropped rows were traced to their columns, and what that found.
    pub traced: u64,
    pub gaps: Gaps,
}

/// Tracing costs a pass, so it is spared a batch that drops at most one row in this many. Such
/// batches can never be why half of all the rows are gone.
const FEW_DROPPED: u64 = 5;

/// The sum of the positive values' logarithms. A product of mantissas is far quicker than they are.
fn log_sum(values: &[f64]) -> f64 {
    const MANTISSA: u64 = (1 << 52) - 1;
    /// The product of so many mantissas can't overflow.
    const RUN: usize = 512;

    let of_run = |run: &[f64]| {
        let mut product = 1.0;
        let mut exponents = 0;
        let mut rest = 0.0;
        for &value in run.iter().filter(|&&value| value > 0.0) {
            if value.is_normal() {
                product *= f64::from_bits(value.to_bits() & MANTISSA | 1f64.to_bits());
                exponents += (value.to_bits() >> 52).cast_signed() - 1023;
            } else {
                rest += value.ln();
            }
        }
        f64::ln(product) + exponents as f64 * LN_2 + rest
    };
    values.chunks(RUN).map(of_run).sum()
}

impl Census {
    /// Of a batch in which this many rows counted.
    pub fn of(settings: &Settings, batch: &Batch, counted: u64, workers: &Workers) -> Result<Self> {
        Self::with_labels(settings, batch, &batch.groups_as("groups"), counted, workers)
    }

    /// The same, where a gap in these `labels` drops a row too.
    pub fn with_labels(
        settings: &Settings,
        batch: &Batch,
        labels: &[(&str, &Table)],
        counted: u64,
        workers: &Workers,
    ) -> Result<Self> {
        // A gap in X that is filled costs no row.
        let others = (settings.missing == Missing::Fill)
            .then(|| batch.with_tables(batch.x.without_columns(), None))
            .transpose()?;
        let batch = others.as_ref().unwrap_or(batch);
        let uses_groups = settings.cov == Cov::Cluster
            || settings.cov.is_over_time()
            || settings.choice.is_some();
        let has_idle_groups = !batch.groups.is_empty() && !uses_groups;
        let mut left_out = batch.x.rows() as u64 - counted;
        let mut log_weights = 0.0;
        if let Some(table) = &batch.weights {
            let may_have_gaps = settings.missing.drops_rows() && left_out > 0;
            let rows =
                may_have_gaps.then(|| Rows::new(batch, settings.missing, workers)).transpose()?;
            let of_chunk = |range: Range<usize>| {
                let mut weights = vec![0.0; range.len()];
                table.read_column(range.clone(), 0, 0.0, &mut weights);
                let zeros = weights.iter().filter(|&&weight| weight == 0.0).count() as u64;
                if let Some(rows) = &rows {
                    let screened = rows.screen_with_levels(range)?;
                    weights
                        .iter_mut()
                        .zip(screened)
                        .filter(|(_, own)| *own == 0.0)
                        .for_each(|(weight, _)| *weight = 0.0);
                }
                Ok((zeros, log_sum(&weights)))
            };
            workers.fold(chunks(table.rows(), CHUNK_ROWS), of_chunk, |(zeros, sum)| {
                left_out = left_out.saturating_sub(zeros);
                log_weights += sum;
            })?;
        }
        let mut census =
            Self { dropped: left_out, log_weights, has_idle_groups, ..Self::default() };
        if left_out > (left_out + counted) / FEW_DROPPED {
            let in_chunk = |rows| Ok(Gaps::of(batch, labels, rows));
            workers.fold(batch.x.chunks(), in_chunk, |gaps| census.gaps.add(&gaps))?;
            census.traced = left_out;
        }
        Ok(census)
    }

    /// A warning, if more rows were dropped than the `kept` ones.
    pub fn heavy_loss(&self, kept: u64) -> Option<Warning> {
        (self.dropped > kept).then(|| {
            // Files before version 3 don't say where the gaps were.
            let culprits =
                self.culprits().unwrap_or_else(|| "Most rows have a missing value".into());
            Warning::MostRowsDropped { culprits, dropped: self.dropped, kept }
        })
    }

    pub fn culprits(&self) -> Option<String> {
        self.gaps.culprits(self.traced == self.dropped)
    }

    /// Unknown if either is.
    pub fn sum(ours: Option<&Self>, theirs: Option<&Self>) -> Option<Self> {
        let (ours, theirs) = ours.zip(theirs)?;
        let mut gaps = ours.gaps.clone();
        gaps.add(&theirs.gaps);
        Some(Self {
            dropped: ours.dropped.saturating_add(theirs.dropped),
            log_weights: ours.log_weights + theirs.log_weights,
            has_idle_groups: ours.has_idle_groups || theirs.has_idle_groups,
            traced: ours.traced.saturating_add(theirs.traced),
            gaps,
        })
    }
}
