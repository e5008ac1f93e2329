//! A Cholesky factor in float64 that gains or loses a column in O(k²).

use pulp::{Simd, WithSimd};

use super::{SimdPath, dot, vectorised};

/// The rows that a solve takes together. A multiple of every vector's lanes.
const BAND: usize = 8;

#[derive(Default)]
pub struct UpdatedCholesky {
    /// The lower triangle's rows.
    rows: Vec<Vec<f64>>,
}

impl UpdatedCholesky {
    /// Adds columns in turn, for as long as those before leave this share of each unexplained, and
    /// returns how many. Each is its products with those before it, and then with itself.
    pub fn extend(&mut self, mut columns: Vec<Vec<f64>>, least_share: f64) -> usize {
        let before = self.rows.len();
        // They share each reading of a band, since a large factor is not in cache.
        let shared = before / BAND * BAND;
        for top in (0..shared).step_by(BAND) {
            for column in &mut columns {
                self.solve_band(top, column);
            }
        }
        for mut column in columns {
            let size = self.rows.len();
            (shared..size).step_by(BAND).for_each(|top| self.solve_band(top, &mut column));
            let unexplained = column[size] - dot(&column[..size], &column);
            let is_independent = unexplained > least_share * column[size];
            if !is_independent {
                break;
            }
            column[size] = unexplained.sqrt();
            self.rows.push(column);
        }
        self.rows.len() - before
    }

    /// Givens rotations make the later rows a triangle again.
    pub fn remove(&mut self, place: usize) {
        self.rows.remove(place);
        for i in place..self.rows.len() {
            let a = self.rows[i][i];
            let b = self.rows[i][i + 1];
            let cos = a / a.hypot(b);
            let sin = b / a.hypot(b);
            for row in &mut self.rows[i..] {
                let rotated = cos * row[i] + sin * row[i + 1];
                row[i + 1] = cos * row[i + 1] - sin * row[i];
                row[i] = rotated;
            }
            self.rows[i].pop();
        }
    }

    /// The least share of any column that those before it leave unexplained.
    pub fn least_share(&self) -> f64 {
        self.rows.iter().map(|row| row[row.len() - 1].powi(2) / dot(row, row)).fold(1.0, f64::min)
    }

    /// Forward substitution for the band from row `top` on, whose long products don't wait for each other.
    fn solve_band(&self, top: usize, b: &mut [f64]) {
        let band = &self.rows[top..self.rows.len().min(top + BAND)];
        let rows = std::array::from_fn(|i| &band[i.min(band.len() - 1)][..top]);
        let explained = SimdPath::active().run(BandDots { rows, vector: &b[..top] });
        for (i, row) in (top..).zip(band) {
            b[i] =
                (top..i).fold(b[i] - explained[i - top], |rest, j| rest - row[j] * b[j]) / row[i];
        }
    }

    pub fn solve(&self, b: &mut [f64]) {
        (0..self.rows.len()).step_by(BAND).for_each(|top| self.solve_band(top, b));
        for (number, band) in self.rows.chunks(BAND).enumerate().rev() {
            let top = number * BAND;
            let mut terms = [(0.0, &[][..]); BAND];
            for (offset, row) in band.iter().enumerate().rev() {
                let i = top + offset;
                b[i] /= row[i];
                (top..i).for_each(|j| b[j] -= b[i] * row[j]);
                terms[offset] = (-b[i], &row[..top]);
            }
            add_scaled_rows(&mut b[..top], &terms[..band.len()]);
        }
    }
}

/// Each row's product with a vector, whose length is a multiple of the band's.
struct BandDots<'a> {
    rows: [&'a [f64]; BAND],
    vector: &'a [f64],
}

impl WithSimd for BandDots<'_> {
    type Output = [f64; BAND];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> [f64; BAND] {
        let vector = S::as_simd_f64s(self.vector).0;
        let mut rows = [vector; BAND];
        for (row, values) in rows.iter_mut().zip(self.rows) {
            *row = &S::as_simd_f64s(values).0[..vector.len()];
        }
        let mut sums = [simd.splat_f64s(0.0); BAND];
        for (at, &x) in vector.iter().enumerate() {
            for i in 0..BAND {
                sums[i] = simd.mul_add_e_f64s(rows[i][at], x, sums[i]);
            }
        }
        let mut totals = [0.0; BAND];
        for (total, sum) in totals.iter_mut().zip(sums) {
            *total = simd.reduce_sum_f64s(sum);
        }
        totals
    }
}

/// Adds each row times its factor. Taking four at once spares three passes over the sums.
pub fn add_scaled_rows(sums: &mut [f64], rows: &[(f64, &[f64])]) {
    let (fours, rest) = rows.as_chunks();
    for &[(a, w), (b, x), (c, y), (d, z)] in fours {
        vectorised(
            #[inline(always)]
            || {
                for (sum, ((w, x), (y, z))) in
                    sums.iter_mut().zip(w.iter().zip(x).zip(y.iter().zip(z)))
                {
                    *sum += (a * w + b * x) + (c * y + d * z);
                }
            },
        );
    }
    for &(factor, row) in rest {
        add_scaled(sums, factor, row);
    }
}

/// Over the shorter of the two.
#[inline(always)]
fn add_scaled(sums: &mut [f64], factor: f64, terms: &[f64]) {
    vectorised(
        #[inline(always)]
        || sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_that_came_and_went_leaves_no_trace() {
        let mut factor = UpdatedCholesky::default();
        assert_eq!(factor.extend(vec![vec![9.0], vec![1.0, 4.0], vec![2.0, 2.0, 5.0]], 0.0), 3);
        factor.remove(0);
        let mut b = [8.0, 12.0];
        factor.solve(&mut b);
        assert!((b[0] - 1.0).abs() + (b[1] - 2.0).abs() < 1e-14);
        assert_eq!(factor.extend(vec![vec![4.0, 2.0, 4.0]], 1e-12), 0);
    }
}
