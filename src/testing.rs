//! Small problems that the unit tests share.

use ndarray::{Array2, ArrayView2, Axis};

use crate::kernels::Workers;
use crate::settings::Missing;
use crate::state::Moments;
use crate::table::{Batch, Rows};

pub fn workers() -> Workers<'static> {
    Workers::new(None, |_| Ok(()))
}

/// Lends the rows of `[X y]`.
pub fn with_rows<T>(data: ArrayView2<f64>, work: impl FnOnce(&Rows) -> T) -> T {
    let (x, y) = data.split_at(Axis(1), data.ncols() - 1);
    let batch = Batch::new(x.into(), y.into(), None).unwrap();
    work(&Rows::new(&batch, Missing::Raise, &workers()).unwrap())
}

pub fn gather(data: ArrayView2<f64>) -> Moments {
    with_rows(data, |rows| Moments::gather(rows, true, &workers()).unwrap().unwrap())
}

/// `[X y]` of seeded integers, with y = 7 + Σ (j + 1)·xⱼ exactly.
pub fn plane(rows: usize, features: usize) -> Array2<f64> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut data = Array2::from_shape_fn((rows, features + 1), |_| f64::from(random.i8(..)));
    for mut row in data.rows_mut() {
        row[features] = (0..features).fold(7.0, |sum, j| sum + (j + 1) as f64 * row[j]);
    }
    data
}

/// `plane` with noise in y.
pub fn noisy(rows: usize, features: usize) -> Array2<f64> {
    let mut data = plane(rows, features);
    let mut random = fastrand::Rng::with_seed(2);
    data.column_mut(features).mapv_inplace(|y| y + f64::from(random.i8(..)));
    data
}
