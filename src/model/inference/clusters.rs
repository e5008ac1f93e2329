//! The sums for clustered errors, one way or two (Cameron, Gelbach and Miller 2011).

use std::hash::Hash;

use serde::{Deserialize, Serialize};

use super::homes::Homes;
use super::scores::{Chunk, Scores};
use super::totals::{Totals, Values};
use super::{Covariance, Meat};
use crate::data::{Batch, IndexSet, Keys, NO_KEY, Name};
use crate::error::{Result, zeros};
use crate::kernels::{Triangle, Workers};
use crate::model::Schema;
use crate::settings::Settings;

#[derive(Clone, Serialize, Deserialize)]
pub struct Clusterings {
    targets: usize,
    ways: Vec<(Clusters<Name>, Homes)>,
    /// With two ways, the rows that share both their clusters.
    cells: Clusters<[u32; 2]>,
    /// The products of the rows that are known to be alone in their cells, for each target.
    lone_cells: Vec<Triangle>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Clusters<Key: Hash + Eq> {
    keys: IndexSet<Key>,
    totals: Totals,
}

impl<Key: Hash + Eq> Clusters<Key> {
    fn new(keys: IndexSet<Key>, scores: &Scores) -> Result<Self> {
        Ok(Self { totals: Totals::zeros(scores.design, keys.len(), scores.targets())?, keys })
    }

    /// Adds the other's clusters, each under its key here. Returns their places.
    fn add(&mut self, other: &Self, key: impl Fn(&Key) -> Key) -> Result<Vec<u32>> {
        let place = |own: &Key| u32::try_from(self.keys.insert_full(key(own)).0).unwrap_or(NO_KEY);
        let places: Vec<_> = other.keys.iter().map(place).collect();
        self.totals.add(&other.totals, &places, self.keys.len()).map(|()| places)
    }

    fn products(
        &self,
        target: usize,
        covariance: &Covariance,
        workers: &Workers,
    ) -> Result<(Triangle, usize)> {
        self.totals.products(self.keys.len(), target, covariance, workers)
    }
}

/// Numbers the cells. If these are all the rows, those alone in their cells get `NO_KEY`.
fn cells_of(
    first: &[u32],
    second: &[u32],
    is_whole: bool,
    workers: &Workers,
) -> Result<(IndexSet<[u32; 2]>, Vec<u32>)> {
    let (mut sorted, mut cells) = (zeros::<u64>(first.len())?, zeros(first.len())?);
    let packed = |row: usize| u64::from(first[row]) << 32 | u64::from(second[row]);
    sorted.iter_mut().enumerate().for_each(|(row, cell)| *cell = packed(row));
    let sorted = workers.opaque(100 * first.len(), move || {
        sorted.sort_unstable();
        sorted
    })?;
    let shared = sorted.chunk_by(u64::eq).filter(|rows| rows.len() > usize::from(is_whole));
    #[allow(clippy::cast_possible_truncation)] // They are being unpacked.
    let keys: IndexSet<_> = shared
        .map(|rows| [(rows[0] >> 32) as u32, rows[0] as u32])
        .filter(|key| key[0] != NO_KEY)
        .collect();
    for (row, cell) in cells.iter_mut().enumerate() {
        let place = keys.get_index_of(&[first[row], second[row]]);
        *cell = place.and_then(|place| u32::try_from(place).ok()).unwrap_or(NO_KEY);
    }
    Ok((keys, cells))
}

impl Clusterings {
    pub fn of(
        scores: &Scores,
        (batch, schema): (&Batch, &Schema),
        workers: &Workers,
    ) -> Result<Self> {
        let (design, targets, is_whole) = (scores.design, scores.targets(), scores.is_whole);
        let weights = scores.rows.screen_unless_plain(workers)?;
        let counts = |row: usize| weights.get(row).is_none_or(|&weight| weight > 0.0);
        let (size, mut ways, mut places) = (design.x().columns() + 1, Vec::new(), Vec::new());
        for groups in &batch.groups {
            let Keys { names, of_rows } = Keys::of(groups, "groups", counts, workers)?;
            let homes = Homes::of(design.source, schema, (&of_rows, names.len()), workers)?;
            ways.push((Clusters::new(names, scores)?, homes));
            places.push(of_rows);
        }
        let (mut cells, mut lone_cells) = (Clusters::new(IndexSet::default(), scores)?, Vec::new());
        let mut of_rows = Vec::new();
        if let [first, second] = &places[..] {
            let keys;
            (keys, of_rows) = cells_of(first, second, is_whole, workers)?;
            cells = Clusters::new(keys, scores)?;
            if is_whole {
                lone_cells = scores.own_products(|row| of_rows[row] == NO_KEY, workers)?;
            }
        }
        let add = |(values, Chunk { rows, factors, .. }): (Values, Chunk)| {
            for ((clusters, _), places) in ways.iter_mut().zip(&places) {
                clusters.totals.add_rows(&places[rows.clone()], size, &values, &factors)?;
            }
            of_rows
                .get(rows)
                .map_or(Ok(()), |places| cells.totals.add_rows(places, size, &values, &factors))
        };
        scores.pass(0, |chunk| Ok((design.values(&chunk)?, chunk)), add, workers)?;
        Ok(Self { targets, ways, cells, lone_cells })
    }

    pub fn add(&mut self, other: &Self) -> Result<()> {
        let mut places = Vec::new();
        for ((clusters, homes), (theirs, their_homes)) in self.ways.iter_mut().zip(&other.ways) {
            let own = clusters.add(theirs, Name::clone)?;
            homes.add(their_homes, &own, clusters.keys.len());
            places.push(own);
        }
        self.cells
            .add(&other.cells, |&[a, b]| [places[0][a as usize], places[1][b as usize]])
            .map(drop)
    }

    pub fn finish(
        &self,
        meat: &mut Meat,
        (schema, settings): (&Schema, &Settings),
        covariance: &Covariance,
        workers: &Workers,
    ) -> Result<()> {
        let homes: Vec<_> = self.ways.iter().map(|(_, homes)| homes).collect();
        meat.confined = homes.iter().flat_map(|homes| homes.blind(schema, settings)).collect();
        let noisy = (0..self.targets)
            .find(|&target| covariance.sigma(target) > 0.0 && !covariance.is_exact(target));
        for target in 0..self.targets {
            let mut products =
                Triangle::zeros(covariance.gram.size() + 1, covariance.gram.size() + 1);
            for (clusters, _) in &self.ways {
                let (own, live) = clusters.products(target, covariance, workers)?;
                if Some(target) == noisy {
                    meat.add_confined_combinations(&own, live, covariance, workers)?;
                }
                products.add(&own);
            }
            if self.ways.len() > 1 {
                products.subtract(&self.cells.products(target, covariance, workers)?.0);
                self.lone_cells.get(target).inspect(|lone| products.subtract(lone));
            }
            meat.products.push(products);
        }
        meat.clusters = self.ways.iter().map(|(clusters, _)| clusters.keys.len()).collect();
        meat.parameters =
            super::homes::parameters(&homes, (schema, settings), covariance, workers)?;
        Ok(())
    }
}
