//! The levels and columns that lie within one cluster.
//!
//! The fit makes their residuals add up to 0 in that cluster, so clustered errors can't see their noise.

use serde::{Deserialize, Serialize};

use super::Covariance;
use super::meat::Direction;
use crate::data::{NO_KEY, Table};
use crate::error::Result;
use crate::kernels::{Workers, chunks};
use crate::model::Schema;
use crate::settings::Settings;
use crate::solve::{Factor, System};

const MANY: u32 = NO_KEY - 1;

/// For each of the state's columns, the cluster of the rows where it is not 0, and that of those
/// where it is not 1. Either may be `NO_KEY` or `MANY`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Homes(Vec<[u32; 2]>);

fn meet(home: &mut u32, cluster: u32) {
    if cluster != NO_KEY && cluster != *home {
        *home = if *home == NO_KEY { cluster } else { MANY };
    }
}

impl Homes {
    pub fn of(x: &Table, schema: &Schema, clusters: &[u32], workers: &Workers) -> Result<Self> {
        let (mut homes, starts) = (vec![[NO_KEY; 2]; schema.state_width()], schema.state_starts());
        for category in schema.every_level().own_indicators(x) {
            workers.check()?;
            let own = &mut homes[category.columns.clone()];
            category.visit(0..x.rows(), |row, slot| {
                if let Some([home, _]) = own.get_mut(slot) {
                    meet(home, clusters[row]);
                }
            });
        }
        let mut values = Vec::new();
        for j in schema.numbers() {
            let homes = &mut homes[starts[j]];
            for rows in chunks(x.rows(), 1024) {
                workers.check()?;
                values.resize(rows.len(), 0.0);
                x.read_column(rows.clone(), j, 0.0, &mut values);
                for (&value, &cluster) in values.iter().zip(&clusters[rows]) {
                    let others =
                        homes.iter_mut().zip([0.0, 1.0]).filter(|&(_, usual)| value != usual);
                    others.for_each(|(home, _)| meet(home, cluster));
                }
                if *homes == [MANY; 2] {
                    break;
                }
            }
        }
        Ok(Self(homes))
    }

    /// `places` are where the other's clusters stand among ours.
    pub fn add(&mut self, other: &Self, places: &[u32]) {
        for (ours, &theirs) in self.0.iter_mut().flatten().zip(other.0.iter().flatten()) {
            meet(ours, places.get(theirs as usize).copied().unwrap_or(theirs));
        }
    }

    /// The directions in which the coefficients move one cluster's predictions alone.
    pub fn blind(&self, schema: &Schema, settings: &Settings) -> Vec<Direction> {
        let (kept, starts) = (schema.kept(settings), schema.state_starts());
        let is_confined = |column: usize, side: usize| self.0[column][side] < MANY;
        let places = |feature: usize, entry: f64| kept.span(feature).map(move |j| (1 + j, entry));
        let constant: Option<Direction> = match schema.categories().next() {
            Some((first, _)) if !settings.fit_intercept => Some(places(first, 1.0).collect()),
            _ => settings.fit_intercept.then(|| vec![(0, 1.0)]),
        };
        let complement = |feature| {
            constant
                .as_ref()
                .map(|ones| ones.iter().copied().chain(places(feature, -1.0)).collect())
        };
        let mut blind = Vec::new();
        for (j, term) in kept.terms().enumerate() {
            blind.extend(is_confined(term.state_column, 0).then(|| vec![(1 + j, 1.0)]));
            if term.level.is_none() && is_confined(term.state_column, 1) {
                blind.extend(complement(term.feature));
            }
        }
        for (feature, levels) in schema.categories() {
            if kept.span(feature).len() + 1 == levels.names().len()
                && is_confined(starts[feature], 0)
            {
                blind.extend(complement(feature));
            }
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
    others.retain(|levels| {
        ways.iter().all(|homes| homes.0[levels.clone()].iter().any(|home| home[0] == MANY))
    });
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
