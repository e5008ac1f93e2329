//! Normal equations that are weighted anew at each step, and solved for any scores.

use std::sync::Arc;

use crate::error::{Result, zeros};
use crate::kernels::{TwoWord, Workers};
use crate::objective::Point;
use crate::solve::{Factored, Line, Reduction, Roles};
use crate::table::{Rows, Table};

/// Some rows of a table. The values that go in and come out have an entry for each of those.
pub struct Regressors<'a> {
    pub x: &'a Table<'a>,
    /// `None` is all of them.
    pub picked: Option<&'a [usize]>,
    /// The point that a move's bias is at.
    pub origin: &'a [f64],
    pub roles: &'a Roles,
    /// The kept columns that may move, unless they all may.
    pub basis: Option<&'a [usize]>,
    pub workers: &'a Workers<'a>,
}

pub struct NewtonSystem {
    reduction: Reduction,
    factored: Factored,
    /// The weights were divided by this.
    unit: f64,
}

impl NewtonSystem {
    pub fn rank(&self) -> usize {
        self.factored.factor.dependence.rank()
    }

    /// The move whose weighted predictions have these `sums`. Both are measured from the `origin`.
    pub fn solve(&self, sums: &Point, origin: &[f64], workers: &Workers) -> Result<Point> {
        let Self { reduction, factored, unit } = self;
        let total = TwoWord::from(sums.bias / unit);
        let about_zero =
            sums.coef.iter().zip(origin).map(|(sum, &origin)| total * origin + sum / unit);
        let sums = Line { coef: about_zero.collect(), intercept: total };
        let Line { coef, intercept } = reduction.solve(factored, &sums, workers)?;
        let at_origin: TwoWord = coef.iter().zip(origin).map(|(coef, &origin)| coef * origin).sum();
        Ok(Point { coef: coef.hi.into(), bias: (intercept + at_origin).hi })
    }
}

impl Regressors<'_> {
    /// With 0 for the rows that are not picked.
    fn scattered(&self, values: &[f64], unit: f64) -> Result<Vec<f64>> {
        let mut all = zeros(self.x.rows())?;
        let factor = unit.recip();
        match self.picked {
            Some(picked) => {
                picked.iter().zip(values).for_each(|(&row, value)| all[row] = value * factor);
            }
            None => all.iter_mut().zip(values).for_each(|(own, value)| *own = value * factor),
        }
        Ok(all)
    }

    /// `None` if no weight is positive.
    pub fn weighted(&self, weights: &[f64]) -> Result<Option<NewtonSystem>> {
        let unit = weights.iter().copied().fold(0.0, f64::max);
        let weights = self.scattered(weights, unit)?;
        // With a target of zeros, only the columns decide how accurate the sums must be.
        let no_target = zeros(self.x.rows())?;
        let y = Table::of_bytes(&no_target);
        let weights = Table::from(&weights[..]);
        let rows = Rows::screened(self.x, &y, &weights);
        let pose = |_: &_| Ok((self.roles.clone(), Vec::new()));
        let Some((reduction, gram, _)) = Reduction::of_rows(&rows, self.roles, pose, self.workers)?
        else {
            return Ok(None);
        };
        let basis = self.basis.map(<[usize]>::to_vec);
        let factored = Factored::new(Arc::new(gram), basis, Vec::new(), None, self.workers)?;
        Ok(Some(NewtonSystem { reduction, factored, unit }))
    }

    /// `Σᵢ scores[i] · [x − origin, 1]`.
    pub fn sums(&self, scores: &[f64]) -> Result<Point> {
        let scattered = self.picked.map(|_| self.scattered(scores, 1.0)).transpose()?;
        let scores = scattered.as_deref().unwrap_or(scores);
        let of_chunk = |rows: std::ops::Range<usize>| {
            Ok(Point::of_scores(self.x, rows.clone(), self.origin, &scores[rows]))
        };
        let mut total = Point::zeros(self.x.columns());
        self.workers.fold(self.x.chunks(), of_chunk, |own| total.combine(&own, |a, b| a + b))?;
        Ok(total)
    }

    /// The move whose weighted predictions have the sums of these scores. It writes those predictions.
    pub fn solve(&self, system: &NewtonSystem, scores: &[f64], out: &mut [f64]) -> Result<Point> {
        let step = system.solve(&self.sums(scores)?, self.origin, self.workers)?;
        self.predict(&step, out)?;
        Ok(step)
    }

    pub fn predict(&self, step: &Point, out: &mut [f64]) -> Result<()> {
        let Some(picked) = self.picked else { return self.predict_all(step, out) };
        let mut all = zeros(self.x.rows())?;
        self.predict_all(step, &mut all)?;
        out.iter_mut().zip(picked).for_each(|(out, &row)| *out = all[row]);
        Ok(())
    }

    fn predict_all(&self, step: &Point, out: &mut [f64]) -> Result<()> {
        self.workers.for_each(self.x.chunks_of(out, 1), |(rows, out)| {
            out.fill(step.bias);
            self.x.add_row_sums(rows, self.origin, step.coefs(), out);
            Ok(())
        })
    }
}
