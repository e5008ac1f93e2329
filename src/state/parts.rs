//! The rows dealt into parts, such as folds or groups.

use crate::error::{Result, zeros};
use crate::kernels::CountingSort;

pub struct Partition {
    /// The rows of each part in turn, in order within it.
    rows: Vec<usize>,
    /// Where each part's rows begin, and then where the last one's end.
    starts: Vec<usize>,
}

impl Partition {
    /// Deals `rows` rows by counting sort. `part_of` must give a number below `parts`.
    pub fn new(rows: usize, parts: usize, part_of: impl Fn(usize) -> usize) -> Result<Self> {
        let mut sort = CountingSort::new(parts, (0..rows).map(&part_of))?;
        let mut sorted = zeros(rows)?;
        for row in 0..rows {
            sorted[sort.place(part_of(row))] = row;
        }
        Ok(Self { rows: sorted, starts: sort.into_starts() })
    }

    /// The rows of each part in turn, and where each part's begin.
    pub fn order(&self) -> (&[usize], &[usize]) {
        (&self.rows, &self.starts)
    }

    pub fn parts(&self) -> impl ExactSizeIterator<Item = &[usize]> + Send {
        self.starts.windows(2).map(|span| &self.rows[span[0]..span[1]])
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::state::Moments;
    use crate::testing::{with_rows, workers};

    #[test]
    fn each_part_has_the_moments_of_its_own_rows_and_they_merge_into_the_whole() {
        // Row i holds x = 10⁹ + i and y = 3i, and goes to part i mod 3. The last part stays empty.
        for n in [12usize, 60_000] {
            let data = Array2::from_shape_fn((n, 2), |(i, j)| [1e9 + i as f64, 3.0 * i as f64][j]);
            let partition = Partition::new(n, 4, |row| row % 3).unwrap();
            let parts = with_rows(data.view(), |rows| {
                let gather = |part| Moments::gather(&rows.part(part), true, &workers()).unwrap();
                partition.parts().map(gather).collect::<Vec<_>>()
            });
            let variation =
                |count: usize, step: usize| (step * step * (count.pow(3) - count) / 12) as f64;
            let [Some(mut all), Some(second), Some(third), None] =
                <[_; 4]>::try_from(parts).unwrap()
            else {
                panic!()
            };
            assert_eq!(second.means[0].hi, 1e9 + 1.0 + (n - 3) as f64 / 2.0);
            assert!((second.squares(0) / variation(n / 3, 3) - 1.0).abs() < 1e-15);
            all.merge(&second);
            all.merge(&third);
            assert!(all.rows == n as u64 && (all.squares(0) / variation(n, 1) - 1.0).abs() < 1e-15);
        }
    }
}
