//! The sums of the pass for robust errors. Like moments they add up, so lazy sources and Dask make it too.

use serde::{Deserialize, Serialize};

use super::Meat;
use super::clusters::Clusterings;
use super::scores::{Scores, Tally, add_products, moved};
use super::serial::Serial;
use crate::data::{Batch, Rows};
use crate::error::{Error, Result};
use crate::kernels::{Triangle, Workers};
use crate::model::{Model, Observer, Unobserved};
use crate::settings::{Cov, Unseen};

const WHAT: &str = "cov";

#[derive(Clone, Serialize, Deserialize)]
pub struct ScoreSums {
    tally: Tally,
    sums: Sums,
    /// Whether they are of the very rows that the fit read.
    is_whole: bool,
}

#[derive(Clone, Serialize, Deserialize)]
enum Sums {
    /// The products of each row's score with itself, for each target.
    Own(Vec<Triangle>),
    Serial(Serial),
    Clustered(Box<Clusterings>),
}

impl Model {
    /// Whether the errors need a pass over the rows, once the answer is known.
    pub fn needs_scores(&self) -> bool {
        self.settings.cov != Cov::Classical && self.settings.bars_errors().is_none()
    }

    /// The sums over a batch, which `is_whole` if it is the one that `fit` read.
    pub fn score_sums(
        &self,
        batch: &Batch,
        is_whole: bool,
        observer: &dyn Observer,
    ) -> Result<ScoreSums> {
        let (settings, workers) = (&self.settings, &self.workers(observer)?);
        let (schema, covariance) =
            (&self.learned()?.schema, self.covariance_at_optimum(WHAT, workers)?);
        if !is_whole {
            schema.check(batch, &Unobserved)?;
        }
        settings.check_groups(batch.groups.len())?;
        let lags = settings.lags_for(self.rows_seen())?;
        if settings.cov == Cov::Hc3 {
            covariance.require_leverage("cov=\"HC3\"", workers)?;
        }
        let design = &self.design_for(covariance, &batch.x, Unseen::Nan)?;
        let rows = &Rows::new(batch, settings.missing, workers)?.with_x(Some(design.x()));
        let scores = Scores::new(design, rows, settings.cov == Cov::Hc3, is_whole);
        let sums = match settings.cov {
            Cov::Cluster => {
                Sums::Clustered(Box::new(Clusterings::of(&scores, (batch, schema), workers)?))
            }
            Cov::Hac => Sums::Serial(Serial::of(&scores, lags, workers)?),
            _ => Sums::Own(scores.own_products(|_| true, workers)?),
        };
        Ok(ScoreSums { tally: scores.into_tally(), sums, is_whole })
    }

    /// Completes a fit with the sums over all its rows.
    pub fn take_score_sums(&self, all: &ScoreSums, observer: &dyn Observer) -> Result<()> {
        let (learned, workers) = (self.learned()?, &self.workers(observer)?);
        let covariance = self.covariance_at_optimum(WHAT, workers)?;
        let agrees = |(target, &squares): (usize, &f64)| {
            let is_noise = covariance.squares(target).1.sqrt() <= 1e3 * covariance.rounding(target)
                || covariance.df_resid == 0;
            is_noise || (squares / covariance.df_resid as f64 - 1.0).abs() < 1e-3
        };
        if !(all.is_whole
            || (all.tally.rows == learned.rows && all.tally.squares.iter().enumerate().all(agrees)))
        {
            let reason = format!(
                "X gave other rows when it was read again for the errors ({}, and {} before); make it \
                 repeatable, or collect it first",
                all.tally.rows, learned.rows
            );
            return Err(Error::unavailable(WHAT, reason));
        }
        let mut meat = Meat::new(covariance.parameters(), all.tally.lone.clone());
        match &all.sums {
            Sums::Own(products) => meat.products.clone_from(products),
            Sums::Serial(serial) => meat.products.clone_from(&serial.products),
            Sums::Clustered(sums) => {
                sums.finish(&mut meat, (&learned.schema, &self.settings), covariance, workers)?;
            }
        }
        for products in &mut meat.products {
            *products = moved(products, &covariance.means, &covariance.gram.centre);
        }
        drop(learned.meat.set(meat));
        Ok(())
    }
}

impl ScoreSums {
    /// Adds the rows that come next.
    pub fn add(&mut self, next: &Self) -> Result<()> {
        self.tally.add(&next.tally);
        match (&mut self.sums, &next.sums) {
            (Sums::Own(ours), Sums::Own(theirs)) => add_products(ours, theirs),
            (Sums::Serial(ours), Sums::Serial(theirs)) => {
                ours.add(theirs, &Workers::new(Some(1), |_| Ok(())))?;
            }
            (Sums::Clustered(ours), Sums::Clustered(theirs)) => ours.add(theirs)?,
            _ => return Err(Error::Mismatch("these sums are for different kinds of cov".into())),
        }
        Ok(())
    }
}
