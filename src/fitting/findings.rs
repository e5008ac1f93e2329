//! What is found of the data on the way to an objective.

use std::ops::Range;
use std::sync::Arc;

use ndarray::Array1;

use super::redundancy::Redundancy;
use crate::design::Coding;
use crate::error::Result;
use crate::kernels::Workers;
use crate::objective::{RowWeights, Standardisation};
use crate::plan::Plan;
use crate::solve::{Factor, Factored, Reduction, System};
use crate::state::{Column, ConnectedSets, Retained, State, check_magnitude};
use crate::table::Rows;

#[derive(Clone)]
pub struct FactoredSystem {
    pub reduction: Arc<Reduction>,
    pub factored: Arc<Factored>,
}

#[derive(Clone, Default)]
pub struct Findings {
    pub rows: u64,
    /// Of X, with any eliminated levels.
    pub rank: Option<usize>,
    pub redundancy: Redundancy,
    pub retained: Option<Retained>,
    pub system: Option<FactoredSystem>,
    /// The features that are also targets.
    pub leaks: Vec<usize>,
    /// Whether some column has more digits than a float64: long integers, or dates.
    pub has_long_values: bool,
    /// The mean of each coefficient's column, unless a state of numbers alone has them.
    pub means: Option<Array1<f64>>,
    pub sets: Vec<ConnectedSets>,
    /// Among the descent's columns, the categories whose coefficients can all move by a constant,
    /// which the intercept or the first category takes back.
    pub shiftable: Vec<Range<usize>>,
}

fn is_long_integer(epsilon: f64, mean: f64) -> bool {
    epsilon == 0.0 && mean.abs() >= 2f64.powi(f64::MANTISSA_DIGITS.cast_signed())
}

/// Refuses a state whose squares have lost digits.
pub fn check_magnitudes(state: &State, coding: &Coding) -> Result<()> {
    let numbers = &state.numbers;
    for j in (0..numbers.columns()).filter(|&j| numbers.nonzero[j]) {
        check_magnitude(numbers.root_mean_square(j), || coding.schema.number_label(j))?;
    }
    Ok(())
}

/// Of X, centred if there is an intercept, whatever the penalty.
pub fn rank_of(state: Arc<State>, plan: &Plan, workers: &Workers) -> Result<usize> {
    let roles = plan.roles_for(&state);
    let (reduction, gram) = Reduction::new(state, roles, &[], workers)?;
    let factor = Factor::of(System::plain(&gram), workers)?;
    Ok(reduction.rank_given(factor.dependence.rank()))
}

impl Findings {
    pub fn of_state(reduction: &Reduction, coding: &Coding) -> Self {
        let Reduction { state, roles, kept, .. } = reduction;
        let numbers = &state.numbers;
        let layout = &roles.layout;
        let is_leak = |&(j, target): &(usize, usize)| match layout.column(coding.place_of(j)) {
            Column::Number(own) => numbers.are_equal(own, numbers.features() + target),
            Column::Level(_) => false,
        };
        let is_long = |j: usize| is_long_integer(numbers.epsilons[j], numbers.means[j].hi);
        let whole = layout.categories.iter().filter(|own| !own.has_baseline());
        let among_kept = |coefs: &Range<usize>| {
            let start = kept.binary_search(&coefs.start).ok()?;
            Some(start..start + coefs.len())
        };
        let shiftable = whole.skip(usize::from(!roles.fit_intercept));
        Self {
            rows: numbers.rows,
            leaks: coding
                .schema
                .targets_among_features()
                .into_iter()
                .filter(is_leak)
                .map(|(j, _)| j)
                .collect(),
            has_long_values: coding.schema.has_dates() || (0..numbers.features()).any(is_long),
            means: (!layout.categories.is_empty()).then(|| state.rounded_means(layout).into()),
            sets: reduction.sets.clone(),
            shiftable: shiftable.filter_map(|own| among_kept(&own.coefs)).collect(),
            ..Self::default()
        }
    }

    /// The rows have a column for each coefficient.
    pub fn of_rows(
        rows: &Rows,
        weights: &RowWeights,
        standardisation: &Standardisation,
        has_intercept: bool,
        coding: &Coding,
        workers: &Workers,
    ) -> Result<Self> {
        let mut leaks = Vec::new();
        for (j, target) in coding.schema.targets_among_features() {
            let x = rows.x.copy_column(coding.place_of(j), workers)?;
            let y = rows.y.copy_column(target, workers)?;
            leaks.extend(weights.live_rows().all(|i| x[i] == y[i]).then_some(j));
        }
        let is_long =
            |j: usize| is_long_integer(rows.precision(j).epsilon, standardisation.centres[j]);
        let means = || -> Result<_> {
            let centred = (!has_intercept)
                .then(|| Standardisation::of_rows(rows, weights, true, workers))
                .transpose()?;
            Ok(centred
                .as_ref()
                .unwrap_or(standardisation)
                .centres
                .iter()
                .copied()
                .take(rows.features())
                .collect())
        };
        Ok(Self {
            rows: weights.live as u64,
            leaks,
            has_long_values: coding.schema.has_dates() || (0..rows.features()).any(is_long),
            means: Some(means()?),
            sets: ConnectedSets::of_rows(rows, &weights.values, workers)?,
            ..Self::default()
        })
    }
}
