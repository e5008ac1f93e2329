//! Two-word vectors and matrices, with the words in separate planes so that they vectorise.

use pulp::{Simd, WithSimd};

use super::{SimdPath, Triangle, TwoWord, vectorised};

#[derive(Clone, Debug, Default)]
pub struct TwoWordVec {
    hi: Vec<f64>,
    lo: Vec<f64>,
}

impl TwoWordVec {
    pub fn zeros(len: usize) -> Self {
        Self { hi: vec![0.0; len], lo: vec![0.0; len] }
    }

    pub fn len(&self) -> usize {
        self.hi.len()
    }

    #[inline(always)]
    pub fn get(&self, i: usize) -> TwoWord {
        TwoWord { hi: self.hi[i], lo: self.lo[i] }
    }

    #[inline(always)]
    pub fn set(&mut self, i: usize, value: TwoWord) {
        (self.hi[i], self.lo[i]) = (value.hi, value.lo);
    }

    pub fn push(&mut self, value: TwoWord) {
        self.hi.push(value.hi);
        self.lo.push(value.lo);
    }

    pub fn iter(&self) -> impl Iterator<Item = TwoWord> {
        self.hi.iter().zip(&self.lo).map(|(&hi, &lo)| TwoWord { hi, lo })
    }

    /// The entries rounded to float64.
    pub fn rounded(&self) -> &[f64] {
        &self.hi
    }

    /// The dot product over the shorter of the two.
    pub fn dot(&self, other: &Self) -> TwoWord {
        let len = self.len().min(other.len());
        let planes = [&self.hi, &self.lo, &other.hi, &other.lo].map(|plane| &plane[..len]);
        SimdPath::active().run(Dot(planes))
    }

    /// Adds `factor * other` over the shorter of the two.
    pub fn add_scaled(&mut self, factor: TwoWord, other: &Self) {
        vectorised(
            #[inline(always)]
            || {
                let ours = self.hi.iter_mut().zip(&mut self.lo);
                for ((hi, lo), term) in ours.zip(other.iter()) {
                    let sum = TwoWord { hi: *hi, lo: *lo } + factor * term;
                    (*hi, *lo) = (sum.hi, sum.lo);
                }
            },
        );
    }
}

impl<T: Into<TwoWord>> FromIterator<T> for TwoWordVec {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let (hi, lo) = values.into_iter().map(Into::into).map(|v| (v.hi, v.lo)).unzip();
        Self { hi, lo }
    }
}

/// A list of rows. A lower triangle is one whose row `i` has `i + 1` entries.
#[derive(Clone, Debug, Default)]
pub struct TwoWordMatrix {
    pub rows: Vec<TwoWordVec>,
}

impl TwoWordMatrix {
    /// The products among a triangle's leading columns.
    pub fn symmetric(triangle: &Triangle) -> Self {
        /// Mirroring this many rows at once writes whole cache lines.
        const BAND: usize = 16;
        let size = triangle.leading();
        let mut rows = vec![TwoWordVec::zeros(size); size];
        for top in (0..size).step_by(BAND) {
            let band: Vec<_> = (top..size.min(top + BAND)).map(|i| triangle.row(i)).collect();
            for (row, values) in rows[top..].iter_mut().zip(&band) {
                values.iter().enumerate().for_each(|(j, &value)| row.set(j, value));
            }
            for (j, row) in rows[..top + band.len()].iter_mut().enumerate() {
                for (i, values) in (top..).zip(&band).filter(|&(i, _)| i > j) {
                    row.set(i, values[j]);
                }
            }
        }
        Self { rows }
    }

    /// This matrix must be symmetric, so that a sparse vector can pick out rows for columns.
    pub fn symmetric_times(&self, vector: &TwoWordVec) -> TwoWordVec {
        let nonzero = || (0..vector.len()).filter(|&j| vector.hi[j] != 0.0);
        if 2 * nonzero().count() > vector.len() {
            return self.rows.iter().map(|row| row.dot(vector)).collect();
        }
        let mut product = TwoWordVec::zeros(vector.len());
        nonzero().for_each(|j| product.add_scaled(vector.get(j), &self.rows[j]));
        product
    }

    /// Extends this Cholesky factor by a row of its matrix: the entries before the diagonal, and
    /// the one on it.
    pub fn extend_factor(&mut self, before: impl Iterator<Item = TwoWord>, diagonal: TwoWord) {
        let mut row = self.solve_lower(before);
        row.push((diagonal - row.dot(&row)).sqrt());
        self.rows.push(row);
    }

    /// Solves `L x = b` for this lower triangle.
    pub fn solve_lower(&self, b: impl Iterator<Item = TwoWord>) -> TwoWordVec {
        let mut x = TwoWordVec::default();
        for (i, (row, b)) in self.rows.iter().zip(b).enumerate() {
            x.push((b - row.dot(&x)) / row.get(i));
        }
        x
    }

    /// Solves `Lᵀ x = b` for as much of this lower triangle as `b` is long.
    pub fn solve_transposed(&self, mut b: TwoWordVec) -> TwoWordVec {
        for (i, row) in self.rows[..b.len()].iter().enumerate().rev() {
            let x = b.get(i) / row.get(i);
            b.add_scaled(-x, row);
            b.set(i, x);
        }
        b
    }
}

/// The high and low planes of one vector, then of the other.
struct Dot<'a>([&'a [f64]; 4]);

impl WithSimd for Dot<'_> {
    type Output = TwoWord;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> TwoWord {
        let [(a, a_tail), (a_lo, a_lo_tail), (b, b_tail), (b_lo, b_lo_tail)] =
            self.0.map(S::as_simd_f64s);
        let mut total = TwoWord::ZERO;
        if !a.is_empty() {
            let (mut hi, mut lo) = (simd.splat_f64s(0.0), simd.splat_f64s(0.0));
            for ((&a, &a_lo), (&b, &b_lo)) in a.iter().zip(a_lo).zip(b.iter().zip(b_lo)) {
                let product = simd.mul_f64s(a, b);
                let rest = simd.mul_add_f64s(a, b, simd.neg_f64s(product));
                let rest = simd.mul_add_e_f64s(a, b_lo, simd.mul_add_e_f64s(a_lo, b, rest));
                let sum = simd.add_f64s(hi, product);
                let taken = simd.sub_f64s(sum, hi);
                let lost = simd.add_f64s(
                    simd.sub_f64s(hi, simd.sub_f64s(sum, taken)),
                    simd.sub_f64s(product, taken),
                );
                (hi, lo) = (sum, simd.add_f64s(lo, simd.add_f64s(rest, lost)));
            }
            total.lo = simd.reduce_sum_f64s(lo);
            for &lane in bytemuck::cast_slice::<_, f64>(&[hi]) {
                total += lane;
            }
        }
        for i in 0..a_tail.len() {
            total += TwoWord { hi: a_tail[i], lo: a_lo_tail[i] }
                * TwoWord { hi: b_tail[i], lo: b_lo_tail[i] };
        }
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_keeps_the_small_terms_of_a_dot_product() {
        let big = 2f64.powi(40);
        // Σ (big + i)(big − i) − 37·big² = −Σ i²
        let mut a: Vec<f64> = (0..37).map(|i| big + f64::from(i)).collect();
        let mut b: Vec<f64> = (0..37).map(|i| big - f64::from(i)).collect();
        a.push(-37.0 * big);
        b.push(big);
        let zeros = vec![0.0; a.len()];
        for path in SimdPath::available() {
            assert_eq!(path.run(Dot([&a, &zeros, &b, &zeros])).hi, -16206.0, "{}", path.name);
        }
    }
}
