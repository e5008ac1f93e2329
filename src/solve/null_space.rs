//! The moves of the coefficients that change no prediction, with the eliminated levels' part in them.

use faer::Mat;
use faer::linalg::solvers::SolveLstsq;

use super::dependence::Dependence;
use super::elimination::Elimination;
use super::gram::Gram;
use super::reduction::{Line, Reduction};
use crate::error::{Result, require_memory};
use crate::kernels::{TwoWord, TwoWordVec, Workers};

/// Refined effects are right to this share of their column's spread.
const EFFECT_ROUNDING: f64 = 1e-10;
/// Among levels alone, a null vector's noise is below this.
const LEVEL_ROUNDING: f64 = 1e-6;
/// Leaving out an entry below this moves no prediction by more than a solve does.
const HARMLESS: f64 = 1e-13;
/// A step within this many times a relation's noise is that noise.
const NOISE_MARGIN: f64 = 8.0;
/// A relation that holds to this share of its columns is exact, so following it harms no fit.
const EXACT: f64 = 1e-12;

/// Takes a line to the one of least norm that predicts the same.
pub struct NullSpace {
    pub vectors: Vec<Line>,
    factor: faer::linalg::solvers::Qr<f64>,
    norms: Vec<f64>,
}

impl Reduction {
    /// A move of the kept coefficients and of the prediction at the centre, in every coefficient.
    /// `noise` is the norm of the error in the rows' predictions. Steps within that become 0.
    pub fn direction(&self, gram: &Gram, coef: TwoWordVec, at_centre: f64, noise: f64) -> Line {
        let sizes = coef.rounded().iter().zip(self.columns());
        let size: f64 = sizes.map(|(c, column)| c.abs() * self.state.squares(column).sqrt()).sum();
        let offsets = coef.rounded().iter().zip(gram.centre.rounded());
        let offset: f64 = offsets.map(|(c, centre)| (c * centre).abs()).sum();
        let rounding = (NOISE_MARGIN * noise).max(EFFECT_ROUNDING * size) / gram.weight.hi.sqrt();
        let intercept = -coef.dot(&gram.centre) + at_centre;
        let mut line = self.expand(Line { coef, intercept }, None);
        let rounding_at_zero = rounding + NOISE_MARGIN * f64::EPSILON * offset;
        self.prune(&mut line, rounding, rounding_at_zero);
        line
    }

    fn prune(&self, line: &mut Line, of_levels: f64, of_intercept: f64) {
        if line.intercept.hi.abs() <= of_intercept {
            line.intercept = TwoWord::ZERO;
        }
        for &category in &self.roles.eliminated {
            for place in self.roles.layout.categories[category].coefs.clone() {
                if line.coef.hi[place].abs() <= of_levels {
                    line.coef.set(place, TwoWord::ZERO);
                }
            }
        }
    }

    /// The null vector of a kept column that doesn't vary, once the effects are out.
    pub fn null_of_constant(&self, gram: &Gram, column: usize) -> Line {
        let coef = (0..gram.size()).map(|j| f64::from(j == column)).collect();
        self.direction(gram, coef, 0.0, gram.rounding[column].own)
    }

    pub fn null_of_relation(&self, gram: &Gram, dependence: &Dependence, index: usize) -> Line {
        let mut coef = TwoWordVec::zeros(gram.size());
        for (j, entry) in dependence.null_vector(index) {
            coef.hi[j] = entry;
        }
        self.direction(gram, coef, 0.0, dependence.relations[index].noise)
    }

    /// A null vector among the eliminated levels, from the network's own.
    pub fn null_of_levels(&self, effects: Vec<f64>) -> Line {
        self.line_of_levels(effects, LEVEL_ROUNDING)
    }

    fn line_of_levels(&self, effects: Vec<f64>, rounding: f64) -> Line {
        let mut line = self.scattered(&Line::default());
        let effects = TwoWordVec { lo: vec![0.0; effects.len()], hi: effects };
        self.add_effects(&self.roles.eliminated, &effects, &mut line);
        self.prune(&mut line, rounding, rounding);
        line
    }

    /// Which levels are held at 0 depends on the rows' weights. This takes a line along the null
    /// space to where they have their `earlier` effects, so that new weights move no level for nothing.
    pub fn hold_spare_levels(
        &self,
        line: &mut Line,
        earlier: &Line,
        workers: &Workers,
    ) -> Result<()> {
        let Some(Elimination { network, .. }) = &self.elimination else { return Ok(()) };
        if network.spare_levels().is_empty() {
            return Ok(());
        }
        let mut gaps = vec![0.0; self.state.levels.count()];
        for placement in self.roles.eliminated.iter().map(|&own| &self.roles.layout.categories[own])
        {
            for (place, level) in placement.pairs() {
                gaps[level] = (earlier.coef.get(place) - line.coef.get(place)).hi;
            }
        }
        let held: Vec<_> =
            network.held.concat().into_iter().map(|level| (level, gaps[level])).collect();
        let effects = network.null_vector(&held, workers)?;
        let effects = TwoWordVec { lo: vec![0.0; effects.len()], hi: effects };
        self.add_effects(&self.roles.eliminated, &effects, line);
        Ok(())
    }

    /// A basis for the moves that involve eliminated levels. It costs a solve for each spare level.
    pub fn null_space(
        &self,
        gram: &Gram,
        dependence: Option<&Dependence>,
        workers: &Workers,
    ) -> Result<Option<NullSpace>> {
        let Some(elimination) = &self.elimination else { return Ok(None) };
        let network = &elimination.network;
        let spare = network.spare_levels();
        let mut vectors = Vec::new();
        if let Some(dependence) = dependence {
            let is_exact = |error: f64, j: usize| {
                let column = self.roles.layout.column(self.kept[j]);
                error <= gram.rounding[j].as_float64.max(EXACT * self.state.squares(column).sqrt())
            };
            let constant = dependence.constant.iter().filter(|&&j| is_exact(gram.norm(j), j));
            vectors.extend(constant.map(|&j| self.null_of_constant(gram, j)));
            let relations = dependence.relations.iter().enumerate();
            let exact = relations.filter(|(_, own)| is_exact(own.error, own.column));
            vectors.extend(exact.map(|(index, _)| self.null_of_relation(gram, dependence, index)));
        }
        let width = self.roles.layout.width;
        require_memory(48 * width * (vectors.len() + spare.len()))?;
        let of_level = |&level: &usize| network.null_vector(&[(level, 1.0)], workers);
        // Among three categories, true entries can be of any size, and a fit would miss them.
        workers
            .fold(spare.iter(), of_level, |own| vectors.push(self.line_of_levels(own, HARMLESS)))?;
        if vectors.is_empty() {
            return Ok(None);
        }
        let norms: Vec<_> = vectors.iter().map(|own| own.coef.dot(&own.coef).hi.sqrt()).collect();
        let matrix = Mat::from_fn(width, vectors.len(), |i, j| vectors[j].coef.hi[i] / norms[j]);
        let factor = workers.opaque(2 * width * vectors.len().pow(2), move || matrix.qr())?;
        Ok(Some(NullSpace { vectors, factor, norms }))
    }
}

impl NullSpace {
    /// It moves along the vectors themselves, so that rounding can cost norm but no fit.
    pub fn minimise_norm(&self, line: &mut Line) {
        /// The second takes up what the first one's float64 left.
        const ROUNDS: usize = 2;

        for _ in 0..ROUNDS {
            let coef = Mat::from_fn(line.coef.len(), 1, |i, _| line.coef.hi[i]);
            let lengths = self.factor.solve_lstsq(&coef);
            for (j, (vector, norm)) in self.vectors.iter().zip(&self.norms).enumerate() {
                let length = TwoWord::from(-lengths[(j, 0)] / norm);
                line.coef.add_scaled(length, &vector.coef);
                line.intercept += length * vector.intercept;
            }
        }
    }
}
