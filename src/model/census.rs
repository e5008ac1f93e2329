//! What a report needs of the rows that their moments don't say.

use std::f64::consts::LN_2;
use std::ops::Range;

use super::Model;
use crate::data::{Batch, Rows};
use crate::error::Result;
use crate::kernels::{Workers, chunks};
use crate::settings::{Cov, Missing, Settings};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Census {
    /// The rows that had a missing value, and a weight other than 0.
    pub dropped: u64,
    /// Over the rows that count.
    pub log_weights: f64,
    /// Whether groups were given that nothing used.
    pub has_idle_groups: bool,
}

/// The sum of the positive values' logarithms. A product of mantissas is far quicker than they are.
fn log_sum(values: &[f64]) -> f64 {
    const MANTISSA: u64 = (1 << 52) - 1;
    const RUN: usize = 512;

    let of_run = |run: &[f64]| {
        let (mut product, mut exponents, mut rest) = (1.0, 0, 0.0);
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
        let uses_groups = settings.cov == Cov::Cluster || settings.choice.is_some();
        let has_idle_groups = !batch.groups.is_empty() && !uses_groups;
        let (mut left_out, mut log_weights) = (batch.x.rows() as u64 - counted, 0.0);
        if let Some(table) = &batch.weights {
            let may_have_gaps = settings.missing == Missing::Drop && left_out > 0;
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
            workers.fold(chunks(table.rows(), 1 << 16), of_chunk, |(zeros, sum)| {
                (left_out, log_weights) = (left_out.saturating_sub(zeros), log_weights + sum);
            })?;
        }
        Ok(Self { dropped: left_out, log_weights, has_idle_groups })
    }

    /// Unknown if either is.
    pub fn sum(ours: Option<Self>, theirs: Option<Self>) -> Option<Self> {
        ours.zip(theirs).map(|(ours, theirs)| Self {
            dropped: ours.dropped.saturating_add(theirs.dropped),
            log_weights: ours.log_weights + theirs.log_weights,
            has_idle_groups: ours.has_idle_groups || theirs.has_idle_groups,
        })
    }
}

impl Model {
    /// The rows left out for a missing value. The first release didn't count them.
    pub fn rows_dropped(&self) -> Option<u64> {
        let none = (self.settings.missing == Missing::Raise).then_some(0);
        self.census.map(|census| census.dropped).or(none)
    }
}
