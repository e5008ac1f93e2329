//! Packed storage for the cross-products of a set of columns.

use super::{TwoWord, vectorised};

/// The products of every column with itself and with each of the first `leading` columns.
///
/// Products among the trailing columns are never needed, and would make many targets quadratic.
/// Row `i` holds its products with the leading columns before it, and then its own square.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Triangle {
    leading: usize,
    columns: usize,
    pub values: Vec<TwoWord>,
}

impl Triangle {
    pub fn zeros(leading: usize, columns: usize) -> Self {
        Self { leading, columns, values: vec![TwoWord::ZERO; Self::entries(leading, columns)] }
    }

    /// Drops the first column, in place. `amend` is given each row that is left, while that is in cache.
    #[inline(always)]
    pub fn without_first(self, mut amend: impl FnMut(usize, &mut [TwoWord])) -> Self {
        let mut rest = Self { leading: self.leading - 1, columns: self.columns - 1, ..self };
        for i in 0..rest.columns {
            let own =
                Self::entries(rest.leading + 1, i + 1) + 1..Self::entries(rest.leading + 1, i + 2);
            rest.values.copy_within(own, Self::entries(rest.leading, i));
            amend(i, rest.row_mut(i));
        }
        rest.values.truncate(Self::entries(rest.leading, rest.columns));
        rest
    }

    /// How many values the first `columns` rows hold.
    #[inline(always)]
    pub fn entries(leading: usize, columns: usize) -> usize {
        let full = columns.min(leading);
        full * (full + 1) / 2 + (columns - full) * (leading + 1)
    }

    pub fn leading(&self) -> usize {
        self.leading
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Whether the product of column `i` with column `j` is stored in row `i`.
    #[inline(always)]
    pub fn holds(&self, i: usize, j: usize) -> bool {
        i < self.columns && (i == j || j < i.min(self.leading))
    }

    #[inline(always)]
    fn position(&self, i: usize, j: usize) -> usize {
        Self::entries(self.leading, i.max(j)) + i.min(j).min(self.leading)
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> &[TwoWord] {
        &self.values[self.position(i, 0)..=self.position(i, i)]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, i: usize) -> &mut [TwoWord] {
        let span = self.position(i, 0)..=self.position(i, i);
        &mut self.values[span]
    }

    pub fn rows_mut(&mut self) -> Vec<&mut [TwoWord]> {
        let Self { leading, columns, .. } = *self;
        let mut rest = &mut self.values[..];
        let lens = (0..columns).map(|i| Self::entries(leading, i + 1) - Self::entries(leading, i));
        lens.map(|len| rest.split_off_mut(..len).expect("it holds every row")).collect()
    }

    /// Visits each stored product as `(i, j, value)`, with `j <= i`.
    #[inline(always)]
    pub fn update(&mut self, mut visit: impl FnMut(usize, usize, &mut TwoWord)) {
        vectorised(
            #[inline(always)]
            || {
                for i in 0..self.columns {
                    let start = self.position(i, 0);
                    let square = self.position(i, i);
                    for (j, value) in self.values[start..square].iter_mut().enumerate() {
                        visit(i, j, value);
                    }
                    visit(i, i, &mut self.values[square]);
                }
            },
        );
    }

    pub fn add(&mut self, other: &Self) {
        vectorised(
            #[inline(always)]
            || {
                for (sum, &term) in self.values.iter_mut().zip(&other.values) {
                    *sum += term;
                }
            },
        );
    }

    pub fn subtract(&mut self, other: &Self) {
        self.values.iter_mut().zip(&other.values).for_each(|(sum, &term)| *sum -= term);
    }

    /// The corners of the `size`-square tiles that cover the stored products. Each band of
    /// `band` columns stays in the first-level cache while the others stream past it.
    pub(super) fn tiles(&self, size: usize, band: usize) -> Vec<(usize, usize)> {
        let Self { leading, columns, .. } = *self;
        let mut corners = Vec::with_capacity(columns.div_ceil(size) * (leading.div_ceil(size) + 1));
        for first in (0..leading).step_by(band) {
            for i in (first..columns).step_by(size) {
                let end = (first + band).min(leading).min(i + 1);
                corners.extend((first..end).step_by(size).map(|j| (i, j)));
            }
        }
        corners.extend((leading.next_multiple_of(size)..columns).step_by(size).map(|i| (i, i)));
        corners
    }
}

impl std::ops::Index<(usize, usize)> for Triangle {
    type Output = TwoWord;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &TwoWord {
        &self.values[self.position(i, j)]
    }
}

impl std::ops::IndexMut<(usize, usize)> for Triangle {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut TwoWord {
        let position = self.position(i, j);
        &mut self.values[position]
    }
}
