//! Fits without some rows. They tell a leverage of exactly 1 from one that is only near it, and give
//! a far row its error and its influence, however far out it lies.

use serde::{Deserialize, Serialize};

use super::covariance::Covariance;
use super::design::{Design, Observation};
use crate::design::Coding;
use crate::error::{Result, require_memory};
use crate::kernels::{TwoWord, TwoWordVec, Workers};
use crate::state::{Column, LevelSums, Link, Links, Moments, State, owned_pairs};
use crate::table::{Name, Rows, Table, key_names};

/// Some rows, and the state of all the others.
#[derive(Clone, Serialize, Deserialize)]
pub struct SetAside {
    rest: Option<State>,
    pub rows: Vec<LeftOutRow>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LeftOutRow {
    pub weight: f64,
    /// Of the numbers and then the targets.
    values: Vec<TwoWord>,
    /// In each category.
    levels: Vec<usize>,
    /// In each way.
    pub clusters: Vec<Name>,
}

pub enum LeftOut<'a> {
    /// Each of some rows has a leverage of exactly 1.
    Decisive,
    /// This one has less.
    Far(usize, &'a LeftOutRow),
}

/// The state of a design's rows under other weights, which are in the covariance's unit.
pub fn state_with(
    weights: &[f64],
    design: &Design,
    coding: &Coding,
    y: &Table,
    workers: &Workers,
) -> Result<Option<State>> {
    let encoded = coding.encode_own(design.source)?;
    let weights = Table::from(weights);
    let rows = Rows::screened(encoded.as_ref().unwrap_or(design.source), y, &weights);
    let fit_intercept = design.covariance.gram().is_centred;
    Ok(State::gather(&rows, fit_intercept, true, workers)?.map(|gathered| gathered.state))
}

impl LeftOutRow {
    pub fn point(&self, covariance: &Covariance) -> Observation {
        let value = |column| match column {
            Column::Number(j) => self.values[j],
            Column::Level(level) => f64::from(self.levels.contains(&level)).into(),
        };
        let eliminated = covariance.roles().eliminated.iter();
        Observation {
            values: covariance.reduction.columns().map(value).collect(),
            dummies: eliminated.map(|&category| (self.levels[category], 1.0)).collect(),
        }
    }

    pub fn residual(&self, covariance: &Covariance, target: usize) -> f64 {
        let y = self.values[covariance.state().numbers.features() + target];
        (y - covariance.prediction_at(&self.point(covariance), target)).hi
    }
}

/// The state of a few rows, with the columns of `like`.
fn state_of(rows: &[&LeftOutRow], like: &State) -> Result<Option<State>> {
    let alone = |row: &LeftOutRow| Moments {
        weight: row.weight.into(),
        heaviest: row.weight,
        means: row.values.clone().into(),
        epsilons: like.numbers.epsilons.clone(),
        nonzero: like.numbers.nonzero.clone(),
        ..Moments::blank(like.numbers.features(), like.targets())
    };
    let Some((first, others)) = rows.split_first() else { return Ok(None) };
    let mut numbers = alone(first);
    for row in others {
        numbers.merge(&alone(row));
    }
    let categories = like.levels.categories.clone();
    if categories.is_empty() {
        return Ok(Some(numbers.into()));
    }
    let mut weights = TwoWordVec::zeros(like.levels.count());
    let mut sums = vec![weights.clone(); numbers.columns()];
    let mut links = Vec::new();
    for row in rows {
        for &level in &row.levels {
            weights.set(level, weights.get(level) + row.weight);
            for ((sums, &value), &mean) in sums.iter_mut().zip(&row.values).zip(&numbers.means) {
                sums.set(level, sums.get(level) + (value - mean) * row.weight);
            }
        }
        for [owner, partner] in owned_pairs(&categories).map(|pair| pair.map(|c| row.levels[c])) {
            links.push((owner, Link { partner, weight: row.weight.into() }));
        }
    }
    let links = Links::new(weights.len(), links.iter().copied())?;
    Ok(Some(State { numbers, levels: LevelSums::new(categories, weights, sums, links) }))
}

impl SetAside {
    /// Sets aside the `picked` rows. `weights` are those of them all, and `groups` their clusters.
    pub fn gather(
        picked: &[usize],
        weights: &[f64],
        design: &Design,
        coding: &Coding,
        batch: &crate::table::Batch,
        groups: &[Table],
        workers: &Workers,
    ) -> Result<Self> {
        let numbers = &design.covariance.state().numbers;
        require_memory(8 * weights.len() + picked.len() * (16 * numbers.columns() + 256))?;
        let is_number = |&j: &usize| design.categories.iter().all(|category| category.feature != j);
        let features = (0..batch.x.columns()).filter(is_number).map(|j| (&batch.x, j));
        let columns: Vec<_> =
            features.chain((0..batch.y.columns()).map(|j| (&batch.y, j))).collect();
        let mut others = weights.to_vec();
        let mut exact = TwoWordVec::default();
        let set_aside = |&row: &usize| {
            let value = |&(table, j): &(&Table, usize)| {
                table.read_exactly(row..row + 1, j, &mut exact);
                exact.get(0)
            };
            LeftOutRow {
                weight: std::mem::take(&mut others[row]),
                values: columns.iter().map(value).collect(),
                levels: design.levels_of(row).collect(),
                clusters: key_names(groups, row).unwrap_or_default(),
            }
        };
        let rows = picked.iter().map(set_aside).collect();
        Ok(Self { rest: state_with(&others, design, coding, &batch.y, workers)?, rows })
    }

    pub fn add(&mut self, other: &Self) -> Result<()> {
        self.rows.extend_from_slice(&other.rows);
        State::merge_into(&mut self.rest, other.rest.as_ref())
    }

    /// Visits each verdict with the fit that lacks its rows. Rows that each take a parameter with
    /// them are judged together, so that only the far ones cost fits of their own.
    pub fn judge(
        &self,
        whole: &Covariance,
        mut visit: impl FnMut(LeftOut, &Covariance) -> Result<()>,
        workers: &Workers,
    ) -> Result<()> {
        let all = 0..self.rows.len();
        let mut waiting = vec![all];
        while let Some(range) = waiting.pop() {
            let others: Vec<_> =
                self.rows[..range.start].iter().chain(&self.rows[range.end..]).collect();
            let mut state = state_of(&others, whole.state())?;
            State::merge_into(&mut state, self.rest.as_ref())?;
            let without = state.map(|state| whole.refit(state, workers)).transpose()?;
            match without {
                Some(fit) if fit.parameters() + range.len() <= whole.parameters() => {
                    visit(LeftOut::Decisive, &fit)?;
                }
                Some(fit) if range.len() == 1 => {
                    visit(LeftOut::Far(range.start, &self.rows[range.start]), &fit)?;
                }
                _ if range.len() > 1 => {
                    let middle = range.start.midpoint(range.end);
                    waiting.extend([middle..range.end, range.start..middle]);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
