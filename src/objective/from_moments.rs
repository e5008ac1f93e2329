//! Squared loss from the moments: O(p²) a step, whatever the number of rows.

use std::sync::Arc;

use super::{
    Context, Coordinates, Factored, FinePoint, Objective, Penalty, Point, Position, Profile,
    Source, Squared, norm,
};
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec, Workers, dot};
use crate::solve::{Gram, Workspace};

/// A gradient this small beside its terms is their rounding in two words.
const GRADIENT_ROUNDING: f64 = 1e-29;
/// Small steps on a large intercept are lost in its rounding, so this share of it is excused.
const LEVEL_ROUNDING: f64 = 1e-12;
/// Where the best coefficients are 0, distances are relative to this share of y's spread.
const LEAST_NORM: f64 = 1e-3;
/// Where a dependence holds only to rounding, the optimum is itself uncertain: by this many times
/// the relations' error, and at most by the second figure.
const UNCERTAINTY: (f64, f64) = (10.0, 1e-5);

pub struct FromMoments {
    pub gram: Arc<Gram>,
    /// The means of the features and then the targets, measured from the origin.
    offsets: TwoWordVec,
    /// Multiplies in float64: several times as fast, and wrong on ill-conditioned columns.
    is_rough: bool,
}

/// The gradient at a point in two words, and the memory to work it out in.
#[derive(Default)]
pub struct Notes {
    coef: TwoWordVec,
    /// `Xᵀ(ŷ − y)`, with both centred.
    pub residual_products: TwoWordVec,
    mean_residual: TwoWord,
    step: TwoWordVec,
    work: Workspace,
}

impl FromMoments {
    pub fn new(gram: Arc<Gram>, coordinates: &Coordinates) -> Self {
        let targets = (0..coordinates.targets()).map(|t| coordinates.target_origin(t));
        let origin = coordinates.origin.iter().copied().chain(targets);
        let offsets = gram.centre.iter().zip(origin).map(|(mean, origin)| mean - origin).collect();
        Self { gram, offsets, is_rough: false }
    }

    /// The point with these coefficients at which the residuals have a mean of 0.
    pub fn with_best_level(&self, coef: TwoWordVec, target: usize) -> FinePoint {
        FinePoint { level: self.best_level(&coef, target), coef }
    }

    /// Measures a point's level at the exact means, of which the origin is at best the rounding.
    pub fn centred(&self, point: FinePoint) -> FinePoint {
        FinePoint { level: point.level + point.coef.dot(&self.offsets), ..point }
    }

    pub fn uncentred(&self, point: FinePoint) -> FinePoint {
        FinePoint { level: point.level - point.coef.dot(&self.offsets), ..point }
    }

    fn best_level(&self, coef: &TwoWordVec, target: usize) -> TwoWord {
        self.offsets.get(coef.len() + target) - coef.dot(&self.offsets)
    }

    fn times(&self, coef: &TwoWordVec, product: &mut TwoWordVec) {
        let matrix = &self.gram.features;
        if self.is_rough {
            return product.refill((0..coef.len()).map(|i| dot(matrix.row(i).hi, coef.rounded())));
        }
        matrix.symmetric_times(coef, product);
    }

    /// `mean(residual · [x, 1])`, from the centred sums and the mean residual.
    fn uncentre(&self, sums: &TwoWordVec, mean_residual: f64, out: &mut Point) {
        for ((out, sum), offset) in
            out.coef.iter_mut().zip(sums.rounded()).zip(self.offsets.rounded())
        {
            *out = sum / self.gram.weight.hi + offset * mean_residual;
        }
        out.level = mean_residual;
    }
}

impl Source for FromMoments {
    type Loss = Squared;
    type Notes = Notes;
    const READS_ROWS: bool = false;

    fn loss(&self) -> &Squared {
        &Squared
    }

    /// Works in two words, because near a good fit the loss is a small difference of large sums.
    fn evaluate(&self, _: &Coordinates, at: &mut Position<Self>, _: Context) -> Result<()> {
        let mut coef = std::mem::take(&mut at.notes.coef);
        coef.refill(at.fine_coef());
        let mean_residual = at.fine_level() - self.best_level(&coef, at.target);
        let (products, sums) = (self.gram.targets.row(at.target), &mut at.notes.residual_products);
        self.times(&coef, sums);
        sums.add_scaled(-TwoWord::ONE, &products);
        let squares =
            self.gram.target_squares.get(at.target) + coef.dot(sums) - coef.dot(&products);
        // Unlike `max`, `clamp` lets NaN through to be noticed.
        let variance = (squares.hi / self.gram.weight.hi).clamp(0.0, f64::INFINITY);
        at.loss = variance + mean_residual.hi * mean_residual.hi;
        self.uncentre(sums, mean_residual.hi, &mut at.gradient);
        (at.notes.coef, at.notes.mean_residual) = (coef, mean_residual);
        Ok(())
    }

    fn curve(&self, _: &Coordinates, direction: &Point, out: &mut Point, _: Context) -> Result<()> {
        let (FinePoint { coef, level }, mut sums) = (direction.into(), TwoWordVec::default());
        self.times(&coef, &mut sums);
        self.uncentre(&sums, (coef.dot(&self.offsets) + level).hi, out);
        Ok(())
    }

    fn distance(objective: &Objective<Self>, at: &mut Position<Self>) -> f64 {
        match objective.hessian() {
            Some(hessian) => objective.newton_distance(hessian, at),
            None => objective.scaled_gradient(at),
        }
    }
}

impl Objective<FromMoments> {
    pub fn on_moments(
        mut gram: Gram,
        penalty: Penalty,
        standardised: bool,
        workers: &Workers,
    ) -> Result<Self> {
        penalty.trust_covered(&mut gram);
        let mut coordinates = Coordinates::new(Profile::of_gram(&gram), standardised);
        let factored = Factored::new(Arc::new(gram), &penalty, penalty.is_smooth(), workers)?;
        for &j in &factored.factor.dependence.constant {
            coordinates.spreads[j] = 0.0;
        }
        let source = FromMoments::new(factored.gram.clone(), &coordinates);
        Ok(Self::new(source, coordinates, penalty, Some(Arc::new(factored))))
    }

    /// For the active-set method, which factors only the columns that it needs.
    pub fn unfactored(mut gram: Gram, penalty: Penalty) -> Self {
        penalty.trust_covered(&mut gram);
        let coordinates = Coordinates::new(Profile::of_gram(&gram), true);
        Self::new(FromMoments::new(Arc::new(gram), &coordinates), coordinates, penalty, None)
    }

    /// One target's objective with only some columns, worked in float64 for speed.
    pub fn roughly_on_columns(&self, features: &[usize], target: usize) -> Self {
        let coordinates = self.coordinates.of_columns(features, target);
        let gram = Arc::new(self.source.gram.of_columns(features, target));
        let source = FromMoments { is_rough: true, ..FromMoments::new(gram, &coordinates) };
        Self::new(source, coordinates, self.penalty.of_columns(features), None)
    }

    /// The factored Hessian, if the objective is a quadratic.
    pub fn hessian(&self) -> Option<&Arc<Factored>> {
        self.factored.as_ref().filter(|factored| factored.is_hessian())
    }

    /// The gradient in two words and in centred coordinates. The coefficients' part is times the
    /// total weight, as the Hessian is.
    pub fn centred_gradient(&self, at: &Position<FromMoments>) -> FinePoint {
        FinePoint {
            coef: self.centred_slopes(&at.notes.residual_products, &at.notes.coef).collect(),
            level: at.notes.mean_residual,
        }
    }

    fn centred_slopes(
        &self,
        sums: &TwoWordVec,
        coef: &TwoWordVec,
    ) -> impl Iterator<Item = TwoWord> {
        let weight = self.source.gram.weight;
        let terms = sums.iter().zip(coef.iter()).zip(&self.penalty.l2);
        terms.map(move |((sum, coef), &l2)| if l2 > 0.0 { sum + weight * l2 * coef } else { sum })
    }

    /// The length of Newton's step from here, relative to where it would land. It is never less
    /// than the gradient's backward error, which doesn't rest on the factor.
    fn newton_distance(&self, hessian: &Factored, at: &mut Position<FromMoments>) -> f64 {
        let (coordinates, dependence, notes) =
            (&self.coordinates, &hessian.factor.dependence, &mut at.notes);
        notes.step.refill(self.centred_slopes(&notes.residual_products, &notes.coef));
        let (on_basis, on_rest) = backward_errors(hessian, notes, at.target, at.loss);
        if on_basis <= GRADIENT_ROUNDING {
            notes.step.refill_zeros(self.features());
        } else {
            hessian.factor.estimate(&mut notes.step, &mut notes.work);
        }
        let length = coordinates.norm(notes.step.rounded());
        let level = notes.mean_residual.hi.abs() - LEVEL_ROUNDING * at.point.level.abs();

        // Dependent columns are folded into the others, so that equally good answers are one point.
        let landing = &mut notes.step;
        (0..landing.len()).for_each(|j| landing.set(j, notes.coef.get(j) - landing.get(j)));
        hessian.factor.fold(landing, &mut notes.work);
        let size = coordinates
            .norm(landing.rounded())
            .max(LEAST_NORM * coordinates.target_size(at.target));
        let distance = norm([length, level.max(0.0)].into_iter()) / size;
        // A backward error can exceed the distance by a factor of the column count.
        let distance = distance.max(on_basis.max(on_rest) / self.features() as f64);
        let uncertainty = (UNCERTAINTY.0 * dependence.relative_error).min(UNCERTAINTY.1);
        if !at.loss.is_finite() {
            f64::MAX
        } else if distance <= uncertainty.max(GRADIENT_ROUNDING) {
            0.0
        } else {
            distance
        }
    }
}

/// The largest slope in `notes.step`, relative to the terms that make it: on the basis, and on
/// the dependent columns beyond what their rounding could give.
fn backward_errors(hessian: &Factored, notes: &Notes, target: usize, loss: f64) -> (f64, f64) {
    let (system, gram, dependence) = (hessian.system(), &*hessian.gram, &hessian.factor.dependence);
    let terms =
        notes.coef.rounded().iter().enumerate().map(|(j, coef)| coef.abs() * system.norm(j));
    let size = gram.norm(gram.size() + target) + terms.sum::<f64>();
    let relative = |j: usize, excused: f64| {
        (notes.step.hi[j].abs() - excused) / system.norm(j).max(f64::MIN_POSITIVE) / size
    };
    let residual_norm = (loss * gram.weight.hi).sqrt();
    let related = dependence.relations.iter().map(|r| (r.column, r.error + r.noise));
    let constant = dependence.constant.iter().map(|&j| (j, gram.rounding[j].own));
    let on_rest = related.chain(constant).map(|(j, error)| relative(j, error * residual_norm));
    (
        dependence.basis.iter().map(|&j| relative(j, 0.0)).fold(0.0, f64::max),
        on_rest.fold(0.0, f64::max),
    )
}
