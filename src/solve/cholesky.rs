//! The two-word factor that finds the rank.

use super::System;
use super::dependence::{Dependence, Relation};
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordMatrix, TwoWordVec, Workers, vectorised};
use crate::state::Rounding;

/// Pivoting keeps a relation's weights modest. So a column whose independent part is this many
/// times the noise of all the columns has no relation, and none is sought.
const CLEAR_OF_NOISE: f64 = 1e3;
/// The most weights that are fitted anew when a relation's noise is taken out.
const MOST_REFITTED: usize = 32;
/// A pivot works on whole runs of so many slots, which fill any vector.
const RUN: usize = 8;

/// A pivoted Cholesky factor that sets aside each column that the earlier ones reproduce to
/// within their rounding. Every choice is made on ratios, so units don't affect the rank.
pub struct TwoWordCholesky {
    /// A row for each slot. The first `rank` are the factor.
    pub(super) lower: TwoWordMatrix,
    /// The same by column, so that a pivot's sums are side by side. Only the undecided slots count.
    upper: TwoWordMatrix,
    pub(super) slots: Vec<Candidate>,
    pub(super) rank: usize,
    pub(super) most_rank: usize,
    /// The slots from `rank` up to here are undecided. The later ones are set aside.
    pub(super) undecided_end: usize,
    /// What the last call of `regress` found.
    weights: TwoWordVec,
}

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub column: usize,
    norm: f64,
    /// Its squared norm, less what the basis explains.
    pub unexplained: TwoWord,
    /// Whether it differs from the basis by more than float64's rounding, but not its own dtype's.
    pub is_doubtful: bool,
    /// Once it is set aside, its row holds this many weights of this relation.
    relation: Option<(usize, Relation)>,
}

impl Candidate {
    pub fn error(&self) -> f64 {
        self.unexplained.hi.max(0.0).sqrt()
    }

    fn independence(&self) -> f64 {
        self.error() / self.norm
    }
}

impl TwoWordCholesky {
    /// Factors the columns that are clearly independent. The doubtful ones wait for `finish`.
    pub fn start(system: System, workers: &Workers) -> Result<Self> {
        let slot = |column| Candidate {
            column,
            norm: system.norm(column),
            unexplained: system.entry(column, column),
            is_doubtful: system.norm(column) <= system.gram.rounding[column].own,
            relation: None,
        };
        let slots: Vec<_> = system.columns().filter(|&j| system.varies(j)).map(slot).collect();
        let size = slots.len();
        let has_ridge = system.ridge.iter().any(|&ridge| ridge > 0.0);
        let rows = usize::try_from(system.gram.rows).unwrap_or(size);
        let most_rank = if has_ridge { size } else { size.min(rows) };
        let lower = TwoWordMatrix::zeros(size, most_rank);
        let upper = TwoWordMatrix::zeros(most_rank, size.next_multiple_of(RUN));
        let weights = TwoWordVec::default();
        let mut factor =
            Self { lower, upper, slots, rank: 0, most_rank, undecided_end: size, weights };
        factor.pivot_clear_columns(system, workers).map(|()| factor)
    }

    fn pivot_clear_columns(&mut self, system: System, workers: &Workers) -> Result<()> {
        let all_noise: f64 = self.slots.iter().map(|s| system.noise(s.column).own / s.norm).sum();

        while self.rank < self.most_rank
            && let Some(best) = self.most_independent()
        {
            workers.check()?;
            let slot = self.slots[best];
            if slot.independence() < CLEAR_OF_NOISE * all_noise {
                let noise = self.regress(best, system);
                if slot.error() <= noise.as_float64 {
                    self.set_aside(best, noise.own, system);
                    continue;
                }
                if slot.error() <= noise.own {
                    self.slots[best].is_doubtful = true;
                    continue;
                }
            }
            self.pivot(best, system);
        }
        Ok(())
    }

    /// Sets aside every column that is still undecided.
    pub fn finish(&mut self, system: System, workers: &Workers) -> Result<Dependence> {
        while self.undecided_end > self.rank {
            workers.check()?;
            let noise = self.regress(self.undecided_end - 1, system);
            self.set_aside(self.undecided_end - 1, noise.own, system);
        }
        Ok(self.dependence(system))
    }

    /// Ties go to the first column.
    fn most_independent(&self) -> Option<usize> {
        let candidates = (self.rank..self.undecided_end).filter(|&i| !self.slots[i].is_doubtful);
        let scored = candidates.map(|i| (self.slots[i].independence(), self.slots[i].column, i));
        scored.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1))).map(|(_, _, i)| i)
    }

    fn swap(&mut self, a: usize, b: usize) {
        self.slots.swap(a, b);
        self.lower.swap_rows(a, b, self.rank);
        self.upper.swap_columns(a, b, self.rank);
    }

    /// Adds a slot to the basis, and a column to the factor.
    pub(super) fn pivot(&mut self, slot: usize, system: System) {
        let rank = self.rank;
        self.swap(slot, rank);
        let column = self.slots[rank].column;
        let root = self.slots[rank].unexplained.sqrt();
        let later = rank + 1..self.undecided_end;
        for i in later.clone() {
            self.upper.set(rank, i, system.entry(column, self.slots[i].column));
        }
        let runs = later.start / RUN * RUN..later.end.next_multiple_of(RUN);
        self.upper.substitute_row(runs, self.lower.row(rank).head(rank), root);
        // Elsewhere, each fused multiply-add is a call.
        vectorised(
            #[inline(always)]
            || {
                for i in later {
                    let entry = self.upper.get(rank, i);
                    self.lower.set(i, rank, entry);
                    self.slots[i].unexplained -= entry * entry;
                }
            },
        );
        self.lower.set(rank, rank, root);
        self.rank += 1;
    }

    /// Undoes the pivots from `rank` on.
    pub(super) fn truncate(&mut self, rank: usize, system: System) {
        for i in rank..self.undecided_end {
            let column = self.slots[i].column;
            let row = self.lower.row(i);
            self.slots[i].unexplained = system.entry(column, column) - row.head(rank).dot(&row);
        }
        self.rank = rank;
    }

    /// Leaves the weights that best reproduce a slot from the basis in `weights`, and
    /// returns the error that the columns' rounding could leave in that combination.
    pub(super) fn regress(&mut self, slot: usize, system: System) -> Rounding {
        let weights = &mut self.weights;
        weights.refill(self.lower.row(slot).head(self.rank).iter());
        self.lower.solve_transposed(weights);
        let terms = weights.rounded().iter().zip(&self.slots);
        terms.fold(system.noise(self.slots[slot].column), |sum, (weight, basis)| {
            sum.plus(weight.abs(), system.noise(basis.column))
        })
    }

    /// Records the weights that `regress` left as the slot's relation.
    fn set_aside(&mut self, slot: usize, noise: f64, system: System) {
        let column = self.slots[slot].column;
        let error = self.slots[slot].error().hypot(self.prune(column, noise, system));
        self.undecided_end -= 1;
        self.swap(slot, self.undecided_end);
        self.lower.row_mut(self.undecided_end).assign(self.weights.iter());
        self.slots[self.undecided_end].relation =
            Some((self.rank, Relation { column, error, noise }));
    }

    /// Weights that are only noise must be exact zeros, or an unrelated column in tiny units
    /// would dominate the least-norm answer. A poor basis magnifies that noise, so the widest
    /// cut is tried first, and kept if the relation still holds. Returns the error that it adds.
    fn prune(&mut self, column: usize, noise: f64, system: System) -> f64 {
        let weights = &mut self.weights;
        let basis = &self.slots[..self.rank];
        let poorest = basis.iter().map(Candidate::independence).fold(1.0, f64::min);
        for cut in [4.0 * noise / poorest, noise, noise / basis.len() as f64] {
            let kept: Vec<_> =
                (0..basis.len()).filter(|&i| weights.hi[i].abs() * basis[i].norm > cut).collect();
            if kept.len() == basis.len() {
                break;
            }
            let mut values: TwoWordVec = kept.iter().map(|&i| weights.get(i)).collect();
            if kept.len() <= MOST_REFITTED {
                let mut small_factor = TwoWordMatrix::zeros(kept.len(), kept.len());
                for (row, &i) in kept.iter().enumerate() {
                    small_factor
                        .factor_row(row, |j| system.entry(basis[i].column, basis[kept[j]].column));
                }
                values.refill(kept.iter().map(|&i| system.entry(column, basis[i].column)));
                small_factor.solve_factored(&mut values);
            }
            let mut pruned = TwoWordVec::zeros(basis.len());
            kept.iter().zip(values.iter()).for_each(|(&i, weight)| pruned.set(i, weight));

            let mut gap = TwoWordVec::zeros(basis.len());
            for i in (0..basis.len()).filter(|&i| weights.get(i) != pruned.get(i)) {
                gap.add_scaled(weights.get(i) - pruned.get(i), &self.lower.row(i).head(i + 1));
            }
            let change = gap.dot(&gap).hi.sqrt();
            if change <= 2.0 * noise {
                *weights = pruned;
                return change;
            }
        }
        0.0
    }

    fn dependence(&self, system: System) -> Dependence {
        let (basis, rest) = self.slots.split_at(self.rank);
        let basis = basis.iter().map(|slot| slot.column).collect();
        let mut found = Dependence::new(basis, system, rest.len());
        for (i, slot) in (self.rank..self.slots.len()).zip(rest).rev() {
            if slot.norm <= system.gram.rounding[slot.column].own {
                found.constant.push(slot.column);
            } else if let Some((count, relation)) = slot.relation {
                found.push(relation, self.lower.row(i).head(count), slot.norm);
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;
    use crate::solve::Gram;
    use crate::testing::{gather, workers};

    fn factored(data: &Array2<f64>) -> (TwoWordCholesky, Dependence) {
        let gram = Gram::of(&gather(data.view()), false);
        let mut factor = TwoWordCholesky::start(System::plain(&gram), &workers()).unwrap();
        let found = factor.finish(System::plain(&gram), &workers()).unwrap();
        (factor, found)
    }

    #[test]
    fn the_factor_of_a_triangle_is_its_transpose() {
        let (factor, found) = factored(&array![[2.0, 6.0, 0.0], [0.0, 8.0, 0.0], [0.0, 0.0, 1.0]]);
        let lower = [(0, 0), (1, 0), (1, 1)].map(|(i, j)| factor.lower.get(i, j).hi);
        assert_eq!((lower, found.basis), ([2.0, 6.0, 8.0], vec![0, 1]));
    }

    #[test]
    fn the_most_independent_column_is_the_next_pivot() {
        let data = array![[1.0, 1.0, 0.0, 0.0], [0.0, 0.125, 0.0, 0.0], [0.0, 0.0, 1e-30, 1.0]];
        assert_eq!(factored(&data).1.basis, [0, 2, 1]);
    }

    #[test]
    fn a_multiple_and_a_column_of_zeros_are_set_aside_with_exact_weights() {
        let data = array![
            [1.0, 0.0, 0.0, 3.0, 1.0],
            [2.0, 0.1, 0.0, 6.0, 0.0],
            [5.0, 0.7, 0.0, 15.0, 2.0]
        ];
        let (_, found) = factored(&data);
        assert_eq!(found.null_vector(0).collect::<Vec<_>>(), [(0, -3.0), (3, 1.0)]);
        assert_eq!((found.rank(), found.unidentified()), (2, vec![0, 2, 3]));
    }

    #[test]
    fn columns_that_differ_in_the_thirteenth_digit_are_told_apart() {
        let gap = 2f64.powi(-42);
        let (factor, _) = factored(&array![[1.0, 1.0, 0.0], [0.0, gap, 1.0]]);
        assert!((factor.lower.get(1, 1).hi / gap - 1.0).abs() < 1e-5);
    }
}
