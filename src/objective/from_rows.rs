//! Any loss from the rows, at the cost of a pass over them for each step.

use std::sync::Arc;

use super::context::Context;
use super::coordinates::Coordinates;
use super::loss::{Loss, Squared};
use super::penalised::Objective;
use super::penalty::Penalty;
use super::point::Point;
use super::residuals::Residuals;
use super::row_weights::RowWeights;
use super::source::{Position, Source};
use super::standardisation::Standardisation;
use crate::error::Result;

#[derive(Clone)]
pub struct FromRows<L> {
    pub weights: Arc<RowWeights>,
    pub loss: L,
}

pub type SquaredRows = FromRows<Squared>;

impl<L> FromRows<L> {
    /// Without a target, the predictions.
    pub fn residuals<'a>(
        &'a self,
        coordinates: &'a Coordinates,
        point: &'a Point,
        target: Option<usize>,
    ) -> Residuals<'a> {
        Residuals { point, target, coordinates, weights: &self.weights }
    }
}

impl<L: Loss> Source for FromRows<L> {
    type Loss = L;
    type Cache = ();
    const READS_ROWS: bool = true;

    fn loss(&self) -> &L {
        &self.loss
    }

    fn evaluate(
        &self,
        coordinates: &Coordinates,
        at: &mut Position<Self>,
        cx: Context,
    ) -> Result<()> {
        let residuals = self.residuals(coordinates, &at.point, Some(at.target));
        at.loss = self.loss.sweep(residuals, &mut at.estimate, &mut at.gradient, cx)?;
        Ok(())
    }

    fn hessian_times(
        &self,
        coordinates: &Coordinates,
        direction: &Point,
        out: &mut Point,
        cx: Context,
    ) -> Result<()> {
        self.residuals(coordinates, direction, None).sweep_squares(out, cx).map(drop)
    }
}

impl Objective<SquaredRows> {
    /// In standardised coordinates. Some row must have a positive weight.
    pub fn on_rows(
        weights: RowWeights,
        fit_intercept: bool,
        penalty: Penalty,
        cx: Context,
    ) -> Result<Self> {
        let standardisation =
            Standardisation::of_rows(cx.rows()?, &weights, fit_intercept, cx.workers)?;
        let source = FromRows { weights: weights.into(), loss: Squared };
        Ok(Self::new(source, Coordinates::new(standardisation, true), penalty, None))
    }
}
