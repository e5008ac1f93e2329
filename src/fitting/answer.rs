//! The answer, and how the descent came to it.

use std::ops::Range;

use ndarray::{Array1, Array2};

use super::redundancy::Redundancy;
use crate::descent::StopReason;
use crate::kernels::contiguous;
use crate::select::Path;
use crate::state::ConnectedSets;
use crate::table::Table;

/// A fit farther from the optimum than this has no classical errors, whatever its `tol` was.
pub(super) const FARTHEST: f64 = 1e-5;

#[derive(Clone, Debug, PartialEq)]
pub struct Fit {
    /// A row for each target.
    pub coef: Array2<f64>,
    pub intercept: Array1<f64>,
    pub(crate) anchor: Option<Anchor>,
    /// The mean of each coefficient's column, unless a state of numbers alone has them.
    pub(crate) means: Option<Array1<f64>>,
    /// For each pair of categories whose levels are not all linked.
    pub(crate) sets: Vec<ConnectedSets>,
    /// Entry k is the loss after k steps.
    pub losses: Array1<f64>,
    pub stop_reason: StopReason,
    pub converged: bool,
    /// The relative distance from the optimum at the end, and the one that was asked for.
    pub distance: f64,
    pub tol: f64,
    /// Whether it fell short of a goal that the settings set.
    pub fell_short: bool,
    /// `Model::rank` finds it where this is `None`.
    pub(crate) rank: Option<usize>,
    /// The kept columns whose coefficients neither the data nor a penalty determine.
    pub unidentified: Vec<usize>,
    /// How many eliminated levels have effects that the data can't tell, beyond the baselines.
    pub spare_levels: usize,
    /// Only the warnings need it, so it is not saved.
    pub(crate) redundancy: Redundancy,
    /// The features that are also targets.
    pub leaks: Vec<usize>,
    /// Each target's R², for a fit that has no classical errors to give it.
    pub r2: Vec<Option<f64>>,
    pub path: Option<Path>,
    /// For a robust loss, each target's scale.
    pub scales: Option<Array1<f64>>,
}

/// A point to predict from. From 0, the rounding of the coefficients and of their products would
/// swamp the last digits of long integers and of dates.
#[derive(Clone, Debug, PartialEq)]
pub struct Anchor {
    pub origin: Array1<f64>,
    /// Each target's, there.
    pub prediction: Array1<f64>,
}

impl Fit {
    /// X has a column for each coefficient, and so many `zeros`.
    pub(crate) fn predict_into(
        &self,
        x: &Table,
        rows: Range<usize>,
        target: usize,
        zeros: &[f64],
        out: &mut [f64],
    ) {
        let origin = self.anchor.as_ref().map_or(zeros, |anchor| contiguous(&anchor.origin));
        out.fill(self.anchor.as_ref().map_or(&self.intercept, |anchor| &anchor.prediction)[target]);
        x.add_row_sums(rows, origin, contiguous(self.coef.row(target)), out);
    }

    pub(crate) fn is_near_optimum(&self) -> bool {
        self.distance <= FARTHEST
    }

    pub(super) fn describe_distance(&self) -> String {
        if self.distance == f64::MAX {
            return "at an unknown distance from the optimum".into();
        }
        format!("at a relative distance of {:.1e} from the optimum", self.distance)
    }
}
