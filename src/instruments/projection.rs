//! Projects a state on the instruments.

use crate::error::Result;
use crate::inference::Covariance;
use crate::kernels::{TwoWord, TwoWordMatrix, TwoWordVec, Workers};
use crate::solve::{Factored, Gram};
use crate::state::{Shear, State};

/// One target's coefficients for the endogenous columns.
pub struct Slopes {
    pub coef: Vec<f64>,
    /// The sum of squares that the instruments explain of its residuals.
    pub overidentified: f64,
}

impl Slopes {
    /// From a first stage whose last columns are the instruments, and whose first targets are the
    /// endogenous columns. The inner error has those of them that are not identified.
    pub fn of_each(
        first: &Covariance,
        instruments: usize,
        endogenous: usize,
        workers: &Workers,
    ) -> Result<std::result::Result<Vec<Self>, Vec<usize>>> {
        let shared = first.gram().size() - instruments;
        let factored = Factored::plain(of_fits(first, shared, endogenous, workers)?, workers)?;
        let unidentified = factored.factor.dependence.unidentified();
        let unidentified: Vec<_> =
            unidentified.into_iter().filter_map(|j| j.checked_sub(shared)).collect();
        if !unidentified.is_empty() {
            return Ok(Err(unidentified));
        }
        let gram = &factored.gram;
        let of_target = |target: usize| {
            let products = gram.targets.row(target).iter().collect();
            let (coef, left) = factored.regress(&products, gram.target_squares.get(target));
            Self { coef: coef.hi[shared..].to_vec(), overidentified: left.hi.max(0.0) }
        };
        Ok(Ok((0..gram.target_squares.len()).map(of_target).collect()))
    }
}

/// The normal equations of the `shared` columns and of the first stage's fits, of which the first few
/// are features and the others targets.
fn of_fits(
    first: &Covariance,
    shared: usize,
    endogenous: usize,
    workers: &Workers,
) -> Result<Gram> {
    let gram = first.gram();
    let fits = gram.target_squares.len();
    let optima: Vec<_> = (0..fits).map(|fit| first.regressed(fit)).collect();
    let coef = |fit: usize| &optima[fit].coef;
    let mut misses = vec![TwoWordVec::default(); fits];
    for (fit, miss) in misses.iter_mut().enumerate() {
        workers.check()?;
        gram.features.symmetric_times(coef(fit), miss);
        miss.subtract(&gram.targets.row(fit));
    }
    let product =
        |i: usize, j: usize| match (i.max(j).checked_sub(shared), i.min(j).checked_sub(shared)) {
            (None, _) => gram.features.get(i, j),
            (Some(fit), None) => gram.targets.get(fit, i.min(j)),
            // With the second term, its error is the square of the coefficients' own.
            (Some(a), Some(b)) => coef(a).dot(&gram.targets.row(b)) - coef(b).dot(&misses[a]),
        };
    let size = shared + endogenous;
    let columns = || (0..shared).chain(gram.size()..gram.size() + fits);
    let mut small = Gram {
        features: TwoWordMatrix::zeros(size, size),
        targets: TwoWordMatrix::zeros(fits - endogenous, size),
        target_squares: (size..shared + fits).map(|j| product(j, j)).collect(),
        centre: columns().map(|j| gram.centre.get(j)).collect(),
        rounding: columns().map(|j| gram.rounding[j]).collect(),
        ..gram.of_columns(&[], 0)
    };

    for i in 0..shared + fits {
        workers.check()?;
        let mut row = match i.checked_sub(size) {
            Some(target) => small.targets.row_mut(target),
            None => small.features.row_mut(i),
        };
        row.assign((0..size).map(|j| product(i, j)));
    }
    Ok(small)
}

/// The state of the second stage. `regressors` and `outcomes` are the first's columns among its numbers.
pub fn projected(
    state: &State,
    first: &Covariance,
    regressors: &[usize],
    outcomes: &[usize],
    slopes: &[Slopes],
    workers: &Workers,
) -> Result<State> {
    let features = state.numbers.features();
    let fitted = features..features + outcomes.len();
    let blank = fitted.clone().map(|_| None);
    let order: Vec<_> = (0..features)
        .map(Some)
        .chain(blank)
        .chain((features..state.numbers.columns()).map(Some))
        .collect();
    let mut wider = state.copied()?.rearranged(&order, fitted.end);
    let layout = &first.roles().layout;
    let mut order: Vec<_> =
        (0..features).chain(fitted.end..wider.numbers.columns()).map(Some).collect();
    let of_outcome = |k: usize| {
        let line = first.line(k);
        Ok(state.predictions(layout, |j| regressors[j], &line.coef, line.intercept))
    };
    let mut all = Vec::new();
    let serial = workers.serial();
    let workers = if state.levels.are_few() { &serial } else { workers };
    workers.fold(0..outcomes.len(), of_outcome, |own| all.push(own))?;
    for (k, (column, predictions)) in fitted.clone().zip(all).enumerate() {
        let outcome = outcomes[k];
        wider.set_predictions(column, predictions);
        let mut shears = Vec::new();
        for (target, own) in (fitted.end..).zip(slopes) {
            let slope = TwoWord::from(own.coef[k]);
            shears.push(Shear { column: target, source: column, factor: slope });
            shears.push(Shear { column: target, source: outcome, factor: -slope });
        }

        wider.shear(&shears);
        wider.numbers.epsilons[column] = wider.numbers.epsilons[outcome].max(f64::EPSILON);
        order[outcome] = Some(column);
    }
    Ok(wider.rearranged(&order, features))
}
