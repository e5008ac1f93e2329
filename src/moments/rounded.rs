//! A pivoted Cholesky factor in plain float64, for matrices that are well conditioned.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Col, Mat, Par, Spec};

use crate::error::Result;
use crate::kernels::Workers;

pub struct RoundedCholesky {
    /// The columns that were factored, most independent first.
    pub basis: Vec<usize>,
    /// The square roots of their diagonal entries: the factor is that of the correlations.
    norms: Vec<f64>,
    lower: Mat<f64>,
}

impl RoundedCholesky {
    /// Factors as many of `columns` as keep `least_pivot` of their variance given those before.
    /// Their diagonal entries must be positive.
    pub fn new(
        columns: &[usize],
        entry: impl Fn(usize, usize) -> f64,
        least_pivot: f64,
        workers: &Workers,
    ) -> Result<Self> {
        let size = columns.len();
        let norms: Vec<f64> = columns.iter().map(|&j| entry(j, j).sqrt()).collect();
        let mut lower = Mat::identity(size, size);
        // A band of rows at a time, since the entries come by row and are stored by column.
        for top in (0..size).step_by(16) {
            workers.check()?;
            let bottom = size.min(top + 16);
            for j in 0..bottom {
                let column = lower.col_as_slice_mut(j);
                for i in top.max(j + 1)..bottom {
                    column[i] = entry(columns[i], columns[j]) / (norms[i] * norms[j]);
                }
            }
        }
        let (mut lower, order, factored) =
            workers.opaque(size.pow(3) / 6, || pivoted_cholesky(lower))?;
        let rank = (0..factored).take_while(|&i| lower[(i, i)].powi(2) >= least_pivot).count();
        lower.truncate(rank, rank);
        workers.check()?;
        Ok(Self {
            basis: order[..rank].iter().map(|&i| columns[i]).collect(),
            norms: order[..rank].iter().map(|&i| norms[i]).collect(),
            lower,
        })
    }

    fn solve_correlations(&self, b: &mut Col<f64>) {
        solve_lower_triangular_in_place(self.lower.as_ref(), b.as_mat_mut(), Par::Seq);
        solve_upper_triangular_in_place(self.lower.transpose(), b.as_mat_mut(), Par::Seq);
    }

    /// Solves for the basis columns' entries of `b`, and gives the others 0.
    pub fn solve(&self, b: &[f64]) -> Vec<f64> {
        let mut scaled = Col::from_fn(self.basis.len(), |i| b[self.basis[i]] / self.norms[i]);
        self.solve_correlations(&mut scaled);
        let mut x = vec![0.0; b.len()];
        for (i, &j) in self.basis.iter().enumerate() {
            x[j] = scaled[i] / self.norms[i];
        }
        x
    }

    /// Of the basis columns' correlations, to within a small factor, by inverse iteration.
    pub fn smallest_eigenvalue(&self) -> f64 {
        let mut random = fastrand::Rng::with_seed(0);
        let mut vector = Col::from_fn(self.basis.len(), |_| random.f64() - 0.5);
        for _ in 0..4 {
            vector /= vector.norm_l2();
            self.solve_correlations(&mut vector);
        }
        vector.norm_l2().recip().min(1.0)
    }
}

/// The factor in place of the lower triangle, the order of the pivots, and how many there were.
fn pivoted_cholesky(mut lower: Mat<f64>) -> (Mat<f64>, Vec<usize>, usize) {
    let size = lower.nrows();
    let (mut order, mut inverse) = (vec![0usize; size], vec![0usize; size]);
    let scratch = cholesky_in_place_scratch::<usize, f64>(size, Par::Seq, Spec::default());
    let mut scratch = MemBuffer::new(scratch);
    let stack = MemStack::new(&mut scratch);
    let factored = cholesky_in_place(
        lower.as_mut(),
        &mut order,
        &mut inverse,
        Par::Seq,
        stack,
        Spec::default(),
    )
    .map_or(0, |(info, _)| info.rank);
    (lower, order, factored)
}
