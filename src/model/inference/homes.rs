//! The levels that lie within one cluster, and the columns that vary in only one.
//!
//! The fit makes their residuals add up to 0 in that cluster, so clustered errors can't see their noise.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Covariance;
use super::meat::Direction;
use crate::data::{NO_KEY, Table};
use crate::error::{Result, reserve};
use crate::kernels::{TwoWord, TwoWordVec, Workers, chunks};
use crate::model::Schema;
use crate::settings::Settings;
use crate::solve::{Factor, System};

const MANY: u32 = NO_KEY - 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Homes {
    /// For each of the state's columns that is a level, the cluster of its rows, `NO_KEY` or `MANY`.
    levels: Vec<u32>,
    numbers: Vec<Steadiness>,
}

/// How a numeric column varies within the clusters.
#[derive(Clone, Serialize, Deserialize)]
struct Steadiness {
    /// The cluster that it varies in, `NO_KEY` or `MANY`.
    varies_in: u32,
    /// Its first value in each cluster, unless it varies in many.
    values: Vec<Option<TwoWord>>,
}

impl Steadiness {
    fn see(&mut self, cluster: u32, value: TwoWord) {
        if self
            .values
            .get_mut(cluster as usize)
            .is_some_and(|first| *first.get_or_insert(value) != value)
        {
            meet(&mut self.varies_in, cluster);
            if self.varies_in == MANY {
                self.values = Vec::new();
            }
        }
    }

    /// The values that the column may have everywhere outside one cluster.
    fn usual_values(&self) -> Vec<f64> {
        let steady = || {
            (0..)
                .zip(&self.values)
                .filter(|&(cluster, _)| cluster != self.varies_in)
                .filter_map(|(_, value)| *value)
        };
        let others = |usual: &TwoWord| steady().filter(|value| value != usual).take(2).count();
        let wanted = usize::from(self.varies_in == NO_KEY);
        steady()
            .take(1 + wanted)
            .filter(|usual| others(usual) == wanted)
            .map(|usual| usual.hi)
            .collect()
    }
}

fn meet(home: &mut u32, cluster: u32) {
    if cluster != NO_KEY && cluster != *home {
        *home = if *home == NO_KEY { cluster } else { MANY };
    }
}

impl Homes {
    /// `clusters` has each row's, among so many.
    pub fn of(
        x: &Table,
        schema: &Schema,
        (clusters, count): (&[u32], usize),
        workers: &Workers,
    ) -> Result<Self> {
        let (mut levels, mut numbers) = (vec![NO_KEY; schema.state_width()], Vec::new());
        for category in schema.every_level().own_indicators(x) {
            workers.check()?;
            let own = &mut levels[category.columns.clone()];
            category.visit(0..x.rows(), |row, slot| {
                if let Some(home) = own.get_mut(slot) {
                    meet(home, clusters[row]);
                }
            });
        }
        let mut values = TwoWordVec::default();
        for j in schema.numbers() {
            let mut steadiness = Steadiness { varies_in: NO_KEY, values: Vec::new() };
            reserve(&mut steadiness.values, count)?;
            steadiness.values.resize(count, None);
            for rows in chunks(x.rows(), 1024) {
                workers.check()?;
                x.read_exactly(rows.clone(), j, &mut values);
                values
                    .iter()
                    .zip(&clusters[rows])
                    .for_each(|(value, &cluster)| steadiness.see(cluster, value));
                if steadiness.varies_in == MANY {
                    break;
                }
            }
            numbers.push(steadiness);
        }
        Ok(Self { levels, numbers })
    }

    /// `places` are where the other's clusters stand among ours, which are now so many.
    pub fn add(&mut self, other: &Self, places: &[u32], count: usize) {
        let place = |theirs: u32| places.get(theirs as usize).copied().unwrap_or(theirs);
        self.levels
            .iter_mut()
            .zip(&other.levels)
            .for_each(|(ours, &theirs)| meet(ours, place(theirs)));
        for (ours, theirs) in self.numbers.iter_mut().zip(&other.numbers) {
            meet(&mut ours.varies_in, place(theirs.varies_in));
            ours.values.resize(if ours.varies_in == MANY { 0 } else { count }, None);
            for (&cluster, value) in places.iter().zip(&theirs.values) {
                value.inspect(|&value| ours.see(cluster, value));
            }
        }
    }

    fn nests(&self, levels: &Range<usize>) -> bool {
        !self.levels[levels.clone()].contains(&MANY)
    }

    /// The directions in which the coefficients move one cluster's predictions alone.
    pub fn blind(&self, schema: &Schema, settings: &Settings) -> Vec<Direction> {
        let (kept, starts) = (schema.kept(settings), schema.state_starts());
        let places = |feature: usize, entry: f64| kept.span(feature).map(move |j| (1 + j, entry));
        let ones: Option<Direction> = match schema.categories().next() {
            Some((first, _)) if !settings.fit_intercept => Some(places(first, 1.0).collect()),
            _ => settings.fit_intercept.then(|| vec![(0, 1.0)]),
        };
        // A constant, less the feature's columns.
        let from = |constant: f64, feature: usize| {
            let ones = if constant == 0.0 { &[][..] } else { ones.as_ref()? };
            Some(
                ones.iter()
                    .map(|&(j, one)| (j, constant * one))
                    .chain(places(feature, -1.0))
                    .collect(),
            )
        };
        let confined =
            kept.terms().enumerate().filter(|(_, term)| self.levels[term.state_column] < MANY);
        let mut blind: Vec<_> = confined.map(|(j, _)| vec![(1 + j, 1.0)]).collect();
        for (feature, levels) in schema.categories() {
            if kept.span(feature).len() + 1 == levels.names().len()
                && self.levels[starts[feature]] < MANY
            {
                blind.extend(from(1.0, feature));
            }
        }
        // A nested category gives each cluster a constant of its own.
        let has_constants = schema.category_spans().iter().any(|levels| self.nests(levels));
        for (feature, own) in schema.numbers().zip(&self.numbers) {
            let usual =
                if has_constants && own.varies_in < MANY { vec![0.0] } else { own.usual_values() };
            blind.extend(usual.into_iter().filter_map(|usual| from(usual, feature)));
        }
        blind
    }
}

/// The K of the small-sample factor: as in fixest, categories nested in the clusters don't count.
pub fn parameters(
    ways: &[&Homes],
    (schema, settings): (&Schema, &Settings),
    covariance: &Covariance,
    workers: &Workers,
) -> Result<usize> {
    let mut others = schema.category_spans();
    others.retain(|levels| !ways.iter().any(|homes| homes.nests(levels)));
    if others.len() == schema.categories().count() {
        return Ok(covariance.parameters());
    }
    let kept = schema.kept(settings);
    let dummies: Vec<_> =
        kept.terms().enumerate().filter_map(|(j, term)| term.level.and(Some(j))).collect();
    let among_dummies = System { columns: Some(&dummies), ..System::plain(&covariance.gram) };
    let numbers = covariance
        .inverse
        .dependence
        .rank()
        .saturating_sub(Factor::of(among_dummies, workers)?.dependence.rank());
    let counted = 1 + others.iter().map(|levels| levels.len() - 1).sum::<usize>();
    Ok(covariance.parameters().min(numbers + counted))
}
