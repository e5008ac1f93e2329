//! What a test reports.

use crate::kernels::f_tail;

/// `f` and `p` are NaN where the errors of the coefficients are, or are too few to tell them apart.
#[derive(Clone, Copy, Debug)]
pub struct Wald {
    pub f: f64,
    pub df: (usize, u64),
    pub p: f64,
}

impl Wald {
    pub fn new(f: f64, df: (usize, u64)) -> Self {
        Self { f, df, p: f_tail(f, df.0 as f64, df.1 as f64) }
    }
}

/// The test that the instruments agree with each other. It is NaN unless there are some to spare.
#[derive(Clone, Copy, Debug)]
pub struct Sargan {
    pub statistic: f64,
    pub df: usize,
    pub p: f64,
}
